"""One environment's episodes, each of which can be replayed from its seed and its actions."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

from plasticine.core.randomness import derive_seed
from plasticine.core.stream import Score

LEARNING_REWARD, LIFE_LOST, SUCCESS = (
    f"plasticine/{key}" for key in ("learning_reward", "life_lost", "success")
)


class SimulatorError(RuntimeError):
    """The simulation broke down. It costs the episode, not the run."""


class Outcome(NamedTuple):
    """One step, as the learner sees it. After a `failure` it must not be learned from."""

    observation: np.ndarray
    reward: float
    terminated: bool
    done: bool
    failure: str | None = None


class EpisodeRunner:
    """Steps an environment, and resumes it without any access to the simulator's state.

    A step's `info` may hold the reward to learn from under `LEARNING_REWARD`, an end for the
    learner alone under `LIFE_LOST`, and `SUCCESS`.

    Attributes:
        observation: What the agent acts on next.
        total_reward: The raw return of the current episode so far.
        over: Whether that episode has ended. For the learner one may end sooner, at a lost life.
    """

    _success: bool | None

    def __init__(self, env: gymnasium.Env, seed: int) -> None:
        self.env = env
        self._seed = seed
        self._start(0)

    @property
    def length(self) -> int:
        return len(self._actions)

    @property
    def score(self) -> Score:
        return Score(self.total_reward, self.length, self._success)

    def step(self, action: Any) -> Outcome:
        """Once the episode is `over`, call `next_episode`."""
        try:
            self.observation, reward, terminated, truncated, info = self.env.step(action)
        except SimulatorError as error:
            self.over = True
            return Outcome(self.observation, 0.0, terminated=False, done=True, failure=str(error))
        self._actions.append(action)
        self.total_reward += float(reward)
        self.over = bool(terminated or truncated)
        if SUCCESS in info:
            self._success = bool(self._success or info[SUCCESS])
        terminated = terminated or info.get(LIFE_LOST, False)
        learned = float(info.get(LEARNING_REWARD, reward))
        return Outcome(self.observation, learned, terminated, terminated or truncated)

    def next_episode(self) -> None:
        self._start(self._episode + 1)

    def state_dict(self) -> dict[str, Any]:
        return {
            "episode": self._episode,
            "actions": torch.from_numpy(np.array(self._actions)),
            "observation": torch.tensor(self.observation),
            "total_reward": self.total_reward,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Replay the saved episode. If it turns out differently, start the next and say False."""
        self._start(state["episode"])
        for action in state["actions"].numpy().copy():
            if not self.over:
                self.step(action)
        exact = (
            not self.over
            and self.total_reward == state["total_reward"]
            and np.array_equal(self.observation, state["observation"].numpy())
        )
        if not exact:
            self.next_episode()
        return exact

    def _start(self, episode: int) -> None:
        self._episode = episode
        self._actions: list[Any] = []
        self.total_reward, self.over = 0.0, False
        self._success = None
        self.observation, _ = self.env.reset(seed=derive_seed(self._seed, episode))
