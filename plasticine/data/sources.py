"""Where a task's batches come from: a TorchRL collector on simulators, or a data set."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import gymnasium
import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor
from torchrl.collectors import Collector

from plasticine.core import Score, Spaces
from plasticine.envs import BatchedEnv, EpisodeRunner, InTurn
from plasticine.envs.batched import Ending, Vectorized
from plasticine.envs.datasets import Split
from plasticine.envs.labelled import LabelledData
from plasticine.errors import require

Act = Callable[[Tensor], dict[str, Tensor]]


def open_source(
    task: str, envs: Iterator[gymnasium.Env], seeds: Sequence[int], spaces: Spaces, steps: int
) -> "Collected | Passes":
    """`envs` makes one environment for each seed, when asked. Each is to take `steps` steps."""
    first = next(envs)
    if isinstance(first.unwrapped, LabelledData):
        return Passes(task, first.unwrapped.train, seeds[0], steps)
    if isinstance(first.unwrapped, Vectorized):
        return Collected(BatchedEnv(task, first.unwrapped.together(len(seeds), seeds[0]), spaces))
    runners = list(map(EpisodeRunner, chain([first], envs), seeds))
    return Collected(BatchedEnv(task, InTurn(runners), spaces))


class Collected:
    def __init__(self, env: BatchedEnv) -> None:
        self.env, self._length = env, 0
        self.take_endings = env.take_endings
        self.state_dict, self.restore = env.simulators.state_dict, env.simulators.restore

    def collect(self, act: Act, length: int) -> TensorDict:
        if length != self._length:
            collector = Collector(
                self.env,
                _Policy(act),
                frames_per_batch=length * self.env.batch_size[0],
                trust_policy=True,
                track_traj_ids=False,
                use_buffers=False,
                return_same_td=True,
                auto_register_policy_transforms=False,
            )
            self._batches, self._length = iter(collector), length
        return next(self._batches)


class _Policy:
    """The agent's own networks, so there is no copy of the weights to go stale."""

    # Declared so that a new collector does not act once, and use up noise, to find them.
    out_keys = ("action",)

    def __init__(self, act: Act) -> None:
        self._act = act

    def __call__(self, tensordict: TensorDict) -> TensorDict:
        for key, value in self._act(tensordict.get("observation")).items():
            tensordict.set(key, value)
        return tensordict


class Passes:
    """Passes over a data set, each in a new order.

    A pass is logged as an episode, and so is a task that is shorter than one. Its return is the
    share of its samples that the agent classified correctly just before it learned from them.
    """

    def __init__(self, task: str, data: Split, seed: int, steps: int) -> None:
        self._task, self.data, self._seed, self._steps = task, data, seed, steps
        self._served = self._correct = 0
        self._ordered_pass = -1
        self._endings: list[tuple[int, Ending]] = []

    def collect(self, act: Act, length: int) -> TensorDict:
        size, pieces = len(self.data.labels), list[np.ndarray]()
        while (taken := sum(map(len, pieces))) < length:
            number, start = divmod(self._served + taken, size)
            pieces.append(self._order(number)[start : start + length - taken])
        observation, label = map(torch.from_numpy, self.data.select(np.concatenate(pieces)))
        with torch.no_grad():
            fields = {"observation": observation, "label": label, **act(observation)}
        correct, after = (fields["action"] == label).numpy(), 0
        for count in map(len, pieces):
            self._correct += int(correct[after : after + count].sum())
            self._served, after = self._served + count, after + count
            is_whole = self._served % size == 0
            if is_whole or self._served == self._steps < size:
                seen = min(size, self._served)
                self._endings.append((after, Ending(Score(self._correct / seen, seen))))
            if is_whole:
                self._correct = 0
        return TensorDict({key: field[None] for key, field in fields.items()}, (1, length))

    def take_endings(self) -> list[tuple[int, Ending]]:
        endings, self._endings = self._endings, []
        return endings

    def state_dict(self) -> dict[str, Any]:
        return {"served": self._served, "correct": self._correct, "checksum": self.data.checksum()}

    def restore(self, state: dict[str, Any]) -> list[int]:
        require(
            state["checksum"] == self.data.checksum(),
            f"data.tasks: the samples of {self._task} are not those that the run began with",
        )
        self._served, self._correct = state["served"], state["correct"]
        return []

    def _order(self, number: int) -> np.ndarray:
        if number != self._ordered_pass:
            rng = np.random.default_rng([self._seed, number])
            self._ordered_pass, self._indices = number, rng.permutation(len(self.data.labels))
        return self._indices
