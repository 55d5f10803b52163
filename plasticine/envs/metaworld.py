"""MetaWorld's tasks."""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE

from plasticine.envs.episodes import SUCCESS, SimulatorError
from plasticine.envs.settings import MetaWorld
from plasticine.errors import did_you_mean, require

TASKS = {
    name.removesuffix("-v3-goal-observable"): task
    for name, task in ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE.items()
}
INSTABILITIES = [
    getattr(mujoco.mjtWarning, f"mjWARN_BAD{part}").value for part in ("QPOS", "QVEL", "QACC")
]


class MetaWorldEnv(gymnasium.Env):
    """A task such as `drawer-close`. Success does not end an episode; only the time limit does."""

    reports_success = True

    def __init__(self, name: str, settings: MetaWorld) -> None:
        require(name in TASKS, f"MetaWorld has no such task.{did_you_mean(name, TASKS)}")
        self._task = TASKS[name](seed=0, render_mode="rgb_array")
        self.metadata = {"render_fps": self._task.metadata["render_fps"]}
        # Otherwise it draws its layouts from NumPy's global generator.
        self._task.seeded_rand_vec = True
        self._task.max_path_length = settings.episode_steps
        self.observation_space = self._task.sawyer_observation_space
        self.action_space = self._task.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._task.seed(seed)
        # A reset lays the scene out twice. Unless both times are alike, some tasks keep positions
        # from the first in their observation and their reward.
        self._task._freeze_rand_vec = False
        self._task.reset_model()
        self._task._freeze_rand_vec = True
        return self._task.reset()[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, _, truncated, info = self._task.step(action)
        # MuJoCo answers these by putting everything back at the origin, and goes on.
        if self._task.data.warning.number[INSTABILITIES].any():
            raise SimulatorError("the simulation is unstable")
        return observation, float(reward), False, truncated, {SUCCESS: bool(info["success"])}

    def render(self) -> Any:
        return self._task.render()

    def close(self) -> None:
        self._task.close()
