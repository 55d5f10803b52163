"""One observation vector and one action space for all the tasks of a stream."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import gymnasium
import numpy as np
from gymnasium import spaces

from plasticine.core import ConfigError, Spaces
from plasticine.envs.images import channels_first, holds_pixels, image_shape
from plasticine.envs.labelled import LabelledData
from plasticine.errors import require

Value = TypeVar("Value")

WHOLE = "observation"
"""The key of an observation that is not a dictionary."""


class Layout:
    """Gives each observation key one place in a vector, in the order in which keys first appear.

    Args:
        envs: An environment for each task name.
    """

    def __init__(self, envs: Mapping[str, gymnasium.Env]) -> None:
        self.places: dict[str, slice] = {}
        images = {task: image_shape(env.observation_space) for task, env in envs.items()}
        image = _shared(images, lambda shape: f"images of {shape}" if shape else "no images")
        labelled = _shared(
            {task: isinstance(env.unwrapped, LabelledData) for task, env in envs.items()},
            lambda is_labelled: "labels" if is_labelled else "rewards",
        )
        owners: dict[str, str] = {}
        end = 0
        for task, env in envs.items():
            for key, space in _keyed(env.observation_space).items():
                size = spaces.flatdim(space) if image else _flat_size(task, space)
                if key not in self.places:
                    self.places[key], owners[key] = slice(end, end + size), task
                    end += size
                expected = self.places[key].stop - self.places[key].start
                difference = f"{key!r} has {expected} values in one and {size} in the other"
                require(size == expected, _cannot_share(owners[key], task, difference))

        actions = {task: _action_kind(task, env.action_space) for task, env in envs.items()}
        all_atari = all(task.startswith("ale/") for task in envs)
        cure = ". Set data.ale.all_actions: true." if all_atari else ""
        size, kind = _shared(actions, lambda each: f"{each[0]} {each[1]} actions", cure)
        boxes = [e.action_space for e in envs.values() if isinstance(e.action_space, spaces.Box)]
        bounded = all(box.is_bounded() for box in boxes)
        frames = math.gcd(*(getattr(env.unwrapped, "stacked_frames", 1) for env in envs.values()))
        self.spaces = Spaces(end, size, kind == "discrete", bounded, image, frames, labelled)


class Aligned(gymnasium.Wrapper):
    """A task seen through a layout.

    Keys that the task lacks read as zero, and an image stays bytes. A continuous action in [−1, 1]
    is mapped onto the task's limits, and clipped to them.
    """

    def __init__(self, env: gymnasium.Env, layout: Layout) -> None:
        super().__init__(env)
        self._size = layout.spaces.observation_size
        self._is_keyed = isinstance(env.observation_space, spaces.Dict)
        keyed = _keyed(env.observation_space)
        self._parts = [(key, space, layout.places[key]) for key, space in keyed.items()]
        self._is_image = layout.spaces.image is not None
        self.observation_space = (
            spaces.Box(0, 255, (self._size,), np.uint8)
            if self._is_image
            else spaces.Box(-np.inf, np.inf, (self._size,), np.float32)
        )
        self._native = native = cast(Any, env.action_space)
        if layout.spaces.discrete:
            self.action_space = spaces.Discrete(layout.spaces.action_size)
            return
        limited = native.bounded_below & native.bounded_above
        low, high = np.where(limited, native.low, -1), np.where(limited, native.high, 1)
        self._middle, self._reach = (high + low) / 2, (high - low) / 2
        limit = np.where(limited, 1, np.inf).astype(np.float32).ravel()
        self.action_space = spaces.Box(-limit, limit)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._vector(observation), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._to_native(action))
        return self._vector(observation), reward, terminated, truncated, info

    def _to_native(self, action: Any) -> Any:
        native = self._native
        if isinstance(native, spaces.Discrete):
            return int(action) + int(native.start)
        scaled = self._middle + self._reach * action.reshape(native.shape)
        return np.minimum(np.maximum(scaled, native.low), native.high).astype(native.dtype)

    def _vector(self, observation: Any) -> np.ndarray:
        if self._is_image:
            return channels_first(np.asarray(observation, np.uint8)[None]).flatten()
        vector = np.zeros(self._size, np.float32)
        for key, space, place in self._parts:
            part = observation[key] if self._is_keyed else observation
            is_box = type(space) is spaces.Box
            flat = np.asarray(part, space.dtype).ravel() if is_box else spaces.flatten(space, part)
            vector[place] = cast(np.ndarray, flat)
        return vector


def _keyed(space: spaces.Space) -> Mapping[str, spaces.Space]:
    return space.spaces if isinstance(space, spaces.Dict) else {WHOLE: space}


def _flat_size(task: str, space: spaces.Space) -> int:
    require(
        space.is_np_flattenable and not holds_pixels(space),
        f"data.tasks: {task} observes {space}, but the networks take one image or vectors of a "
        "fixed size, not both, nor graphs or sequences",
    )
    return spaces.flatdim(space)


def _action_kind(task: str, space: spaces.Space) -> tuple[int, str]:
    if isinstance(space, spaces.Discrete):
        return int(space.n), "discrete"
    if isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating):
        return spaces.flatdim(space), "continuous"
    raise ConfigError(f"data.tasks: {task} acts in {space}, not in Discrete or a Box of floats")


def _shared(values: Mapping[str, Value], describe: Callable[[Value], str], cure: str = "") -> Value:
    """What every task has in common."""
    first, value = next(iter(values.items()))
    for task, other in values.items():
        difference = f"one has {describe(value)} and the other {describe(other)}{cure}"
        require(other == value, _cannot_share(first, task, difference))
    return value


def _cannot_share(first: str, second: str, difference: str) -> str:
    return f"data.tasks: {first} and {second} cannot share a network: {difference}"
