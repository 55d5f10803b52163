"""Replay of discrete actions, from which the steps that followed a transition can be read too."""

from typing import Any, NamedTuple

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor

from plasticine.core import Spaces
from plasticine.data.buffer import Buffer
from plasticine.data.frames import Frames

FRAMES_PER_TRANSITION = 1.05
"""For planning memory: one each, and a whole stack more at the start of each episode."""


class Sequences(NamedTuple):
    """Steps from each sampled transition on, as (samples, steps).

    Where an episode ends sooner, or its next step has not been taken yet, the last one repeats and
    is not `real`.
    """

    indices: np.ndarray
    real: Tensor
    action: Tensor
    reward: Tensor
    terminated: Tensor


class _Latest(NamedTuple):
    """An environment's newest row, as the count of rows before it, and where that step led."""

    row: int
    observation: Tensor
    frames: list[int]
    done: bool


class SequenceReplay:
    """The latest `capacity` transitions. A row holds images as the numbers of their frames."""

    def __init__(self, capacity: int, spaces: Spaces, generator: torch.Generator) -> None:
        self.capacity, self._stack = capacity, spaces.frames
        self._frame_bytes = spaces.observation_size // spaces.frames if spaces.image else 0
        self._frames = Frames(self._frame_bytes) if spaces.image else None
        seen = (spaces.frames if spaces.image else spaces.observation_size,)
        shapes = {"before": seen, "after": seen, "action": (), "reward": (), "terminated": ()}
        # Float32 cannot number the frames of a long run.
        self._rows = Buffer(capacity, shapes, generator, np.float64 if spaces.image else np.float32)
        # How many rows later each one's next step is; 0 if it has none.
        self._gaps = np.zeros(capacity, np.int64)
        self._latest: dict[int, _Latest] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def bytes_for(self, transitions: int) -> int:
        each = self._gaps.itemsize + FRAMES_PER_TRANSITION * self._frame_bytes
        return self._rows.bytes_for(transitions) + int(each * min(transitions, self.capacity))

    def add(self, batch: TensorDict) -> np.ndarray:
        """Add a collector's batch, but for failed steps, and return the new rows' indices."""
        result, first = batch["next"], self._rows.rows_added
        # In order of time, so that the oldest steps are overwritten first.
        before, after, action, reward, terminated, done, failed = (
            field.transpose(0, 1)
            for field in (
                batch["observation"],
                result["observation"],
                batch["action"],
                *(result[key] for key in ("reward", "terminated", "done", "failed")),
            )
        )
        pages = self._frames and self._frames.pages
        numbers = self._link(before, after, done[..., 0].tolist(), failed[..., 0].tolist())
        if self._frames:
            before, after = numbers[..., :-1], numbers[..., 1:]
        self._rows.add(
            ~failed, before=before, after=after, action=action, reward=reward, terminated=terminated
        )
        if self._frames and self._frames.pages != pages:
            in_rows = int(self._rows.at(slice(None))["before"][:, 0].min())
            self._frames.drop_before(min([in_rows, *(x.frames[0] for x in self._latest.values())]))
        return np.arange(first, self._rows.rows_added) % self.capacity

    def sequences(self, starts: np.ndarray, length: int) -> Sequences:
        indices = np.repeat(starts[:, None], length, axis=1)
        real = np.ones(indices.shape, bool)
        for step in range(1, length):
            gaps = self._gaps[indices[:, step - 1]]
            indices[:, step], real[:, step] = (
                (indices[:, step - 1] + gaps) % self.capacity,
                gaps > 0,
            )
        rows = self._rows.at(indices.ravel())
        action, reward, terminated = (
            rows[key].reshape(indices.shape) for key in ("action", "reward", "terminated")
        )
        return Sequences(
            indices, torch.from_numpy(real), action.long(), reward.float(), terminated.bool()
        )

    def observations(self, indices: np.ndarray, after: bool = False) -> Tensor:
        """What the agent saw before, or after, each of these transitions."""
        stored = self._rows.at(indices.ravel())["after" if after else "before"]
        if self._frames is None:
            return stored
        return torch.from_numpy(self._frames.stacks(stored.long().numpy()))

    def end_episodes(self) -> None:
        self._latest.clear()

    def clear(self) -> None:
        self.end_episodes()
        for store in self._stores().values():
            store.clear()

    def state_dict(self) -> dict[str, Any]:
        return {
            "gaps": torch.tensor(self._gaps[: len(self)]),
            "latest": {env: tuple(latest) for env, latest in self._latest.items()},
            **{name: store.state_dict() for name, store in self._stores().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, store in self._stores().items():
            store.load_state_dict(state[name])
        self._gaps[: len(self)] = state["gaps"].numpy()
        self._latest = {env: _Latest(*latest) for env, latest in state["latest"].items()}

    def _stores(self) -> dict[str, Buffer | Frames]:
        return {"rows": self._rows, **({"frames": self._frames} if self._frames else {})}

    def _link(
        self, before: Tensor, after: Tensor, done: list[list[bool]], failed: list[list[bool]]
    ) -> Tensor:
        """Tie each step to the one before it, store its new frames, and return their numbers."""
        numbers = np.zeros((*before.shape[:2], self._stack + 1), np.int64)
        row, seen, reached = self._rows.rows_added, before.numpy(), after.numpy()
        for time, env in np.ndindex(*before.shape[:2]):
            latest = self._latest.pop(env, None)
            if failed[time][env]:
                continue
            # By what was seen, since a lost life is done but goes on, and a resume may start anew.
            if latest and not np.array_equal(latest.observation.numpy(), seen[time, env]):
                latest = None
            self._gaps[row % self.capacity] = 0
            if latest and not latest.done and row - latest.row < self.capacity:
                self._gaps[latest.row % self.capacity] = row - latest.row
            frames = []
            if self._frames:
                stack = seen[time, env].reshape(self._stack, -1)
                known = latest.frames if latest else [self._frames.add(frame) for frame in stack]
                frames = [*known, self._frames.add(reached[time, env, -self._frame_bytes :])]
                numbers[time, env] = frames
            observation = torch.from_numpy(reached[time, env].copy())
            self._latest[env] = _Latest(row, observation, frames[1:], done[time][env])
            row += 1
        return torch.from_numpy(numbers)
