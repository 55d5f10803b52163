"""Parameters of a task that a stream redraws each round."""

import math
from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np

from plasticine.core import ConfigError, Spaces
from plasticine.errors import require, require_positive

MAX_OFFSET = 1_000_000


class Shift(ABC):
    """A change to the tasks that holds for one round, in every environment and on every rank.

    Attributes:
        min_rounds: With fewer rounds it would have no effect.
        fresh_each_round: If false, `draw` gets the same random numbers in every round.
    """

    min_rounds = 1
    fresh_each_round = True

    @abstractmethod
    def draw(self, round_index: int, spaces: Spaces, rng: np.random.Generator) -> Any:
        """The round's value: a number or an array."""

    @abstractmethod
    def apply(self, env: gymnasium.Env, value: Any) -> gymnasium.Env:
        """Change or wrap a new environment, whose observations are already one vector."""


class Friction(Shift):
    """The sliding friction of a DeepMind Control task, drawn log-uniformly.

    Args:
        low: The smallest coefficient.
        high: The largest coefficient.
    """

    def __init__(self, low: float = 0.02, high: float = 2.0) -> None:
        require_positive("Friction", low=low, high=high)
        require(low <= high, f"Friction.low ({low}) is above Friction.high ({high})")
        self.low, self.high = low, high

    def draw(self, round_index: int, spaces: Spaces, rng: np.random.Generator) -> float:
        return self.low * math.pow(self.high / self.low, rng.random())

    def apply(self, env: gymnasium.Env, value: float) -> gymnasium.Env:
        set_friction = getattr(env.unwrapped, "set_friction", None)
        if set_friction is None:
            raise ConfigError("only dmc/ tasks have a friction to set")
        set_friction(value)
        return env


class ObservationOffset(Shift):
    """A Gaussian vector added to every observation. It is zero in the first round.

    Args:
        std: The deviation of each entry.
    """

    min_rounds = 2

    def __init__(self, std: float = 2.0) -> None:
        require_positive("ObservationOffset", std=std)
        self.std = std

    def draw(self, round_index: int, spaces: Spaces, rng: np.random.Generator) -> np.ndarray:
        std = self.std if round_index else 0.0
        return rng.normal(0, std, spaces.observation_size).astype(np.float32)

    def apply(self, env: gymnasium.Env, value: np.ndarray) -> gymnasium.Env:
        require(env.observation_space.dtype != np.uint8, "its observations are pixels")
        return gymnasium.wrappers.TransformObservation(env, value.__add__, env.observation_space)


class LevelOffset(Shift):
    """Moves a Procgen task's levels on by a fixed number in each round after the first.

    Args:
        offset: That number.
    """

    min_rounds = 2

    def __init__(self, offset: int = 5) -> None:
        require(0 < offset <= MAX_OFFSET, f"LevelOffset.offset must be 1 to {MAX_OFFSET:,}")
        self.offset = offset

    def draw(self, round_index: int, spaces: Spaces, rng: np.random.Generator) -> int:
        return round_index * self.offset

    def apply(self, env: gymnasium.Env, value: int) -> gymnasium.Env:
        move_levels = getattr(env.unwrapped, "move_levels", None)
        if move_levels is None:
            raise ConfigError("only procgen/ tasks have levels")
        move_levels(value)
        return env
