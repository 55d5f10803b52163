"""Procgen's games, from EnvPool, since the original package has no wheel for these Pythons."""

from dataclasses import replace
from typing import Any

import envpool
import gymnasium
import numpy as np
from envpool.procgen.registration import procgen_game_config

from plasticine.envs.settings import PROCGEN_LEVELS, Procgen
from plasticine.errors import ConfigError, did_you_mean, require

GAMES = [name for name, *_ in procgen_game_config]


class ProcgenEnv(gymnasium.Env):
    """A game such as `starpilot`.

    Every end is a true one: the game does not show its last frame, so a time limit has nothing to
    bootstrap from.
    """

    def __init__(self, name: str, settings: Procgen) -> None:
        require(name in GAMES, f"Procgen has no such game.{did_you_mean(name, GAMES)}")
        self._id, self._settings = f"{name.capitalize()}{settings.mode.capitalize()}-v0", settings
        try:
            spec = envpool.make_spec(self._id)
        except ImportError as error:
            raise ConfigError(
                "Procgen draws with Qt 5, which is not installed. On Debian or Ubuntu, run: "
                "apt install libqt5gui5"
            ) from error
        self.observation_space = spec.gymnasium_observation_space
        self.action_space = spec.gymnasium_action_space
        self.metadata = {"render_fps": 15}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        settings = self._settings
        level = settings.start_level + int(
            self.np_random.integers(settings.levels or PROCGEN_LEVELS)
        )
        # A pool cannot be seeded again or saved, but an episode replays from its level.
        self._pool = envpool.make_gymnasium(
            self._id, num_envs=1, num_threads=1, start_level=level, num_levels=1
        )
        observation, info = self._pool.reset()
        self._shown = observation[0]
        return observation[0], {"level": int(info["level_seed"][0])}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self._pool.step(np.array([action]))
        self._shown = observation[0]
        return observation[0], float(reward[0]), bool(terminated[0] or truncated[0]), False, {}

    def render(self) -> Any:
        return self._shown.transpose(1, 2, 0)

    def close(self) -> None:
        # Only dropping it stops its threads.
        vars(self).pop("_pool", None)

    def move_levels(self, offset: int) -> None:
        require(self._settings.levels, "it already plays all levels. Set data.procgen.levels.")
        self._settings = replace(self._settings, start_level=self._settings.start_level + offset)
