"""Action repeat."""

from typing import Any

import gymnasium

from plasticine.envs.episodes import SUCCESS


class Repeated(gymnasium.Wrapper):
    """Takes each action several times, or until the episode ends, and sums the rewards."""

    def __init__(self, env: gymnasium.Env, times: int) -> None:
        super().__init__(env)
        self._times = times

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, succeeded = 0.0, False
        for _ in range(self._times):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if SUCCESS in info:
                info[SUCCESS] = succeeded = succeeded or info[SUCCESS]
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
