"""What an agent may know about the sequence of tasks that feeds it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from lightning.pytorch import LightningDataModule
from torch import Generator, Tensor

if TYPE_CHECKING:
    from plasticine.core.agent import Agent

Chooser = Callable[[Tensor, Generator], Tensor]


@dataclass(frozen=True)
class Spaces:
    """The inputs and outputs that serve every task of a stream.

    Attributes:
        observation_size: The length of an observation vector.
        action_size: The number of discrete actions, or of continuous action dimensions.
        discrete: Whether an action is an index.
        bounded: Whether every continuous dimension has limits, to which [−1, 1] is mapped.
        image: Channels, height and width, if the vector is an image's bytes in that order.
        frames: How many consecutive frames the channels hold, oldest first.
        labelled: Whether observations are a data set's samples, and actions their classes.
    """

    observation_size: int
    action_size: int
    discrete: bool
    bounded: bool
    image: tuple[int, int, int] | None = None
    frames: int = 1
    labelled: bool = False

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.image else np.float32)

    @property
    def observation_bytes(self) -> int:
        return self.observation_size * self.dtype.itemsize


class Score(NamedTuple):
    """A whole episode's raw return, and whether it succeeded, on a task that says so."""

    total_reward: float
    length: int
    success: bool | None = None


class Trajectory(NamedTuple):
    """An episode as a learner would see it, up to its first end, such as a lost life.

    `observations` includes the last one.
    """

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    terminated: bool


@dataclass
class TrainingSamples:
    """The inputs of a data set's current task. The first task has `capacity` of them."""

    capacity: int
    inputs: np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)


class Stream(LightningDataModule):
    """Tasks of equal length, one after another. Lengths and spaces are known after `setup`.

    Attributes:
        reports_success: Whether any task says if an episode succeeded.
        clips_rewards: Whether every task is an Atari game with rewards clipped to ±1.
        can_evaluate: False for a data set that holds no samples out.
        samples: Only on data sets.
    """

    seed: int
    spaces: Spaces
    num_envs: int
    task_count: int
    task_steps: int
    samples: TrainingSamples
    reports_success = False
    clips_rewards = False
    can_evaluate = True

    @property
    def total_steps(self) -> int:
        return self.task_count * self.task_steps

    @property
    def last_batch_start(self) -> int:
        """The step at which the run's last batch begins: the last chance to intervene."""
        raise NotImplementedError

    def replay_spans(self) -> list[tuple[int, int]]:
        """The first and last step of each stretch in which no switch empties the replay buffer."""
        raise NotImplementedError

    def batch_sizes_within(self, steps: int) -> Counter[int]:
        """How many batches of each size one rank gets in the run's first `steps` steps."""
        raise NotImplementedError

    def task_name(self, index: int) -> str:
        raise NotImplementedError

    def distinct_tasks(self) -> dict[str, int]:
        """A label for each task that differs from all before it, and its index in the stream."""
        raise NotImplementedError

    def label_of(self, index: int) -> str:
        raise NotImplementedError

    def score(
        self, index: int, episodes: Iterable[int], choose: Chooser, max_steps: int
    ) -> Iterator[Score | str]:
        """As `play`, but whole episodes, of which only the result is kept."""
        raise NotImplementedError

    def play(
        self, index: int, episodes: Iterable[int], choose: Chooser, max_steps: int
    ) -> Iterator[Trajectory | str]:
        """Play numbered episodes of a task in an environment of their own.

        An episode's number fixes its seed and its noise. One that the simulator cannot finish
        gives the reason instead.
        """
        raise NotImplementedError

    def describe(self) -> str:
        """The tasks and the budget, for the start of a run."""
        raise NotImplementedError

    def require_settings_apply(self, agent: Agent) -> None:
        """Refuse settings that would have no effect on this agent, once it is built."""
