"""CartPole as CleanRL's PQN learns it: the time limit counts as a true end."""

from typing import Any

import gymnasium


class LimitEnds(gymnasium.Wrapper):
    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, False, info


gymnasium.register("CartPoleLimitEnds-v1", lambda **_: LimitEnds(gymnasium.make("CartPole-v1")))
