"""How a stream changes a data set from round to round."""

from typing import Literal

import gymnasium
import numpy as np

from plasticine.core import ConfigError, Spaces
from plasticine.envs.datasets import Split
from plasticine.envs.labelled import LabelledData
from plasticine.envs.shifts import Shift
from plasticine.errors import require


class _Permutation(Shift):
    """Its value, which is logged, is the seed of a permutation."""

    def draw(self, round_index: int, spaces: Spaces, rng: np.random.Generator) -> int:
        return int(rng.integers(2**32))

    def apply(self, env: gymnasium.Env, value: int) -> gymnasium.Env:
        self.permute(_data_of(env), np.random.default_rng(value))
        return env

    def permute(self, data: LabelledData, rng: np.random.Generator) -> None:
        raise NotImplementedError


class ShuffledLabels(_Permutation):
    """New labels in each round, the first included.

    Args:
        by: `sample` deals the labels out at random, so they can only be memorised, and evaluation
            uses the training samples. `class` renames the classes.
    """

    def __init__(self, by: Literal["sample", "class"] = "sample") -> None:
        require(by in ("sample", "class"), f"ShuffledLabels.by must be sample or class, not {by!r}")
        self.by = by

    def permute(self, data: LabelledData, rng: np.random.Generator) -> None:
        if self.by == "sample":
            data.train = data.test = Split(data.train.inputs, rng.permutation(data.train.labels))
        else:
            renamed = rng.permutation(data.classes)
            data.edit(lambda split: Split(split.inputs, renamed[split.labels]))


class PermutedPixels(_Permutation):
    """A new order of the inputs in each round, the first included."""

    def permute(self, data: LabelledData, rng: np.random.Generator) -> None:
        order = rng.permutation(data.train.inputs.shape[1])
        data.edit(lambda split: Split(split.inputs.take(order, axis=1), split.labels))


class ClassSplit(Shift):
    """A few classes in each round. None comes again until all have been used.

    The network keeps an output for every class of the data set.

    Args:
        classes: How many in a round.
    """

    fresh_each_round = False

    def __init__(self, classes: int = 5) -> None:
        require(classes > 1, f"ClassSplit.classes must be at least 2, not {classes}")
        self.classes = classes

    def draw(self, round_index: int, spaces: Spaces, rng: np.random.Generator) -> np.ndarray:
        groups = max(1, spaces.action_size // self.classes)
        start = round_index % groups * self.classes
        return np.sort(rng.permutation(spaces.action_size)[start : start + self.classes])

    def apply(self, env: gymnasium.Env, value: np.ndarray) -> gymnasium.Env:
        data = _data_of(env)
        require(
            data.classes > self.classes and data.classes % self.classes == 0,
            f"its {data.classes} classes do not make two or more groups of {self.classes}",
        )
        for split in filter(None, (data.train, data.test)):
            missing = np.setdiff1d(np.arange(data.classes), split.labels)
            require(not len(missing), f"it has no samples of class {missing[:5].tolist()}")
        data.edit(lambda split: split.select(np.isin(split.labels, value)))
        return env


def _data_of(env: gymnasium.Env) -> LabelledData:
    if not isinstance(env.unwrapped, LabelledData):
        raise ConfigError("it is only for dataset/ tasks")
    return env.unwrapped
