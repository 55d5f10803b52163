"""DeepMind Control tasks as Gymnasium environments."""

import os
from typing import Any

import gymnasium
import mujoco
import numpy as np
from dm_control import suite
from dm_control.rl.control import PhysicsError

from plasticine.envs.episodes import SimulatorError
from plasticine.envs.named_access import remember_indices
from plasticine.errors import did_you_mean, require

TASKS = {f"{domain}-{task}": (domain, task) for domain, task in suite.ALL_TASKS}


class ControlEnv(gymnasium.Env):
    """A task such as `walker-walk`, with its observations by key."""

    def __init__(self, name: str) -> None:
        require(name in TASKS, f"DeepMind Control has no such task.{did_you_mean(name, TASKS)}")
        # The LQR tasks draw their model from this seed; every copy must be the same task.
        self._env = suite.load(*TASKS[name], task_kwargs={"random": 0})
        self.physics = self._env.physics
        remember_indices(self.physics)
        self.metadata = {"render_fps": 1 / self._env.control_timestep()}
        if name == "quadruped-escape" and os.environ.get("MUJOCO_GL") == "disable":
            # Its reset opens a GL context only to upload the terrain for drawing.
            self.physics.__class__ = type("Physics", (type(self.physics),), {"contexts": None})
        self.observation_space = gymnasium.spaces.Dict(
            [
                (key, gymnasium.spaces.Box(-np.inf, np.inf, spec.shape, np.float64))
                for key, spec in self._env.observation_spec().items()
            ]
        )
        actions = self._env.action_spec()
        unlimited = actions.maximum >= mujoco.mjMAXVAL
        self.action_space = gymnasium.spaces.Box(
            np.where(unlimited, -np.inf, actions.minimum),
            np.where(unlimited, np.inf, actions.maximum),
            dtype=np.float64,
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._env.task.random.seed(seed)
        return self._env.reset().observation, {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            result = self._env.step(action)
        except PhysicsError as error:
            raise SimulatorError(str(error)) from error
        terminated = result.last() and result.discount == 0
        truncated = result.last() and not terminated
        return result.observation, float(result.reward), terminated, truncated, {}

    def render(self) -> Any:
        return self.physics.render(480, 640, camera_id=0)

    def set_friction(self, coefficient: float) -> None:
        """Set the sliding friction of every contact."""
        model = self.physics.model
        collides = (model.geom_contype | model.geom_conaffinity) > 0
        require(
            not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONTACT.value
            and (model.geom_condim[collides] > 1).any(),
            "it has no contacts with friction",
        )
        # A contact takes the larger value of its two geoms, or that of the one with priority.
        # Changing only the feet or only the floor can therefore do nothing.
        model.geom_friction[:, 0] = coefficient

    def close(self) -> None:
        self.physics.free()
