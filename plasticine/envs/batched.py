"""Parallel environments as one TorchRL environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np
import torch
from tensordict import TensorDict
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from plasticine.core import Score, Spaces
from plasticine.envs.episodes import EpisodeRunner
from plasticine.errors import DivergenceError


class Ending(NamedTuple):
    """An episode that ended, or was lost to a `failure`."""

    score: Score
    failure: str | None = None


class Steps(NamedTuple):
    """One step of each environment. `observation` is always that of the same episode."""

    observation: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    failed: np.ndarray


class Simulators(Protocol):
    """Environments that start their next episode as soon as one ends."""

    @property
    def observations(self) -> np.ndarray:
        """What the agent acts on next. A step leaves the array as it is."""

    def step(self, actions: np.ndarray) -> tuple[Steps, list[Ending]]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> list[int]:
        """Returns the environments that had to begin a new episode."""


class Vectorized(gymnasium.Env):
    """An environment whose simulator is much faster on many at once."""

    def together(self, count: int, seed: int) -> Simulators:
        raise NotImplementedError


class InTurn:
    """Simulators that are stepped one after another."""

    def __init__(self, runners: Sequence[EpisodeRunner]) -> None:
        self.runners = runners

    @property
    def observations(self) -> np.ndarray:
        return np.array([runner.observation for runner in self.runners])

    def step(self, actions: np.ndarray) -> tuple[Steps, list[Ending]]:
        outcomes, endings = [], []
        for runner, action in zip(self.runners, actions, strict=True):
            outcomes.append(runner.step(action))
            if runner.over:
                endings.append(Ending(runner.score, outcomes[-1].failure))
                runner.next_episode()
        observation, reward, terminated, done, failure = zip(*outcomes, strict=True)
        steps = Steps(
            np.array(observation),
            np.array(reward, np.float32),
            np.array(terminated, bool),
            np.array(done, bool),
            np.array([reason is not None for reason in failure]),
        )
        return steps, endings

    def state_dict(self) -> dict[str, Any]:
        return {"runners": [runner.state_dict() for runner in self.runners]}

    def restore(self, state: dict[str, Any]) -> list[int]:
        saved = enumerate(zip(self.runners, state["runners"], strict=True))
        return [number for number, (runner, own) in saved if not runner.restore(own)]


class BatchedEnv(EnvBase):
    """Simulators for a TorchRL collector.

    A reset here only reads the current observations, so a collector can be made or replaced at any
    point without disturbing them. `failed` marks a step that the simulator could not complete.
    """

    def __init__(self, task: str, simulators: Simulators, spaces: Spaces) -> None:
        first = torch.from_numpy(simulators.observations)
        count = len(first)
        super().__init__(batch_size=torch.Size([count]))
        self.simulators, self._task = simulators, task
        self._size, self._endings = self.batch_size, list[list[Ending]]()
        flag = Categorical(2, shape=(count, 1), dtype=torch.bool)
        self.observation_spec = Composite(
            observation=Unbounded(first.shape, dtype=first.dtype), shape=(count,)
        )
        self.action_spec = (
            Categorical(spaces.action_size, shape=(count,))
            if spaces.discrete
            else Unbounded((count, spaces.action_size))
        )
        self.full_reward_spec = Composite(
            reward=Unbounded((count, 1)), failed=flag.clone(), shape=(count,)
        )
        self.full_done_spec = Composite(done=flag.clone(), terminated=flag.clone(), shape=(count,))

    def take_endings(self) -> list[tuple[int, Ending]]:
        """The episodes that ended since the last call, each with how many steps later it did."""
        endings = [(after, end) for after, step in enumerate(self._endings, 1) for end in step]
        self._endings.clear()
        return endings

    def step_and_maybe_reset(self, tensordict: TensorDict) -> tuple[TensorDict, TensorDict]:
        # The general version spends longer on masks and copies than most simulators on a step.
        tensordict.set("next", self._step(tensordict))
        return tensordict, self._pack(observation=self.simulators.observations)

    def _step(self, tensordict: TensorDict) -> TensorDict:
        actions = tensordict.get("action").numpy()
        if not _is_finite(actions):
            raise DivergenceError(
                f"the actor produced an action that is not finite on {self._task}"
            )
        (observation, *columns), endings = self.simulators.step(actions)
        self._endings.append(endings)
        self._require_finite("a reward", columns[0])
        self._require_finite("an observation", observation)
        if endings:
            self._require_finite("an observation", self.simulators.observations)
        named = zip(Steps._fields[1:], columns, strict=True)
        return self._pack(observation=observation, **{key: each[:, None] for key, each in named})

    def _reset(self, tensordict: TensorDict | None, **_: Any) -> TensorDict:
        self._require_finite("an observation", self.simulators.observations)
        return self._pack(observation=self.simulators.observations)

    def _set_seed(self, seed: int | None) -> None:
        raise NotImplementedError("the simulators have the seeds that they were made with")

    def _require_finite(self, what: str, values: np.ndarray) -> None:
        """Otherwise it could wait in a replay buffer, and spoil each checkpoint from here on."""
        if not _is_finite(values):
            raise DivergenceError(f"{self._task} gave {what} that is not finite")

    def _pack(self, **arrays: np.ndarray) -> TensorDict:
        tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
        # As in TorchRL's own environments. Checking the shapes takes longer than most steps.
        return TensorDict._new_unsafe(tensors, self._size, nested=False)


def _is_finite(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or np.count_nonzero(np.isfinite(values)) == values.size
