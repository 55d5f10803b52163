"""A data set as a task."""

from collections.abc import Callable

import gymnasium
import numpy as np

from plasticine.envs.datasets import Split, load_dataset
from plasticine.envs.settings import Dataset
from plasticine.errors import require


class LabelledData(gymnasium.Env):
    """An environment for its spaces alone: the samples are served in batches, not step by step.

    Attributes:
        train, test: Inputs as rows, and their classes. `test` is None if nothing is held out.
    """

    def __init__(self, name: str, settings: Dataset) -> None:
        self.train, self.test = load_dataset(name, settings.folder)
        inputs = self.train.inputs
        self.classes = 1 + max(int(each.labels.max()) for each in (self.train, self.test) if each)
        self.action_space = gymnasium.spaces.Discrete(self.classes)
        self.observation_space = (
            gymnasium.spaces.Box(0, 255, inputs.shape[1:], np.uint8)
            if inputs.dtype == np.uint8
            else gymnasium.spaces.Box(-np.inf, np.inf, inputs.shape[1:], np.float32)
        )
        self.edit(lambda split: Split(split.inputs.reshape(len(split.inputs), -1), split.labels))
        if settings.samples:
            require(
                settings.samples <= len(inputs),
                f"data.dataset.samples is {settings.samples:,}, but it has {len(inputs):,}",
            )
            # Not the first ones, since a file may be sorted by class.
            order = np.random.default_rng(0).permutation(len(inputs))
            self.train = self.train.select(order[: settings.samples])

    def edit(self, change: Callable[[Split], Split]) -> None:
        self.train, self.test = change(self.train), self.test and change(self.test)
