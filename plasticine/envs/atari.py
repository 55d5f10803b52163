"""Atari games, with the preprocessing that ale-py does in C++."""

import re
from typing import Any

import ale_py
import gymnasium
import numpy as np
from ale_py.registration import rom_id_to_name
from ale_py.roms import get_all_rom_ids
from ale_py.vector_env import AtariVectorEnv

from plasticine.envs.episodes import LEARNING_REWARD, LIFE_LOST
from plasticine.envs.settings import Atari
from plasticine.errors import did_you_mean, require

# ALE aborts the process on the games that need two players.
TWO_PLAYERS = ("combat", "joust", "maze_craze", "warlords")
GAMES = {rom_id_to_name(rom): rom for rom in get_all_rom_ids() if rom not in TWO_PLAYERS}


class AtariEnv(gymnasium.Env):
    """A game such as `DemonAttack`. An episode is a whole game, with its raw rewards."""

    stacked_frames = 4

    def __init__(self, name: str, settings: Atari) -> None:
        nearest = did_you_mean(re.sub(r"(NoFrameskip)?-v\d$", "", name), GAMES)
        require(name in GAMES, f"ALE has no such game.{nearest}")
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._settings, self.metadata = settings, {"render_fps": 60 / settings.frame_skip}
        # One game to a vector, so that each has a seed of its own and replays from it.
        self._game = AtariVectorEnv(
            GAMES[name],
            num_envs=1,
            num_threads=1,
            stack_num=self.stacked_frames,
            frameskip=settings.frame_skip,
            repeat_action_probability=settings.sticky_actions,
            noop_max=settings.max_noops,
            use_fire_reset=settings.fire_on_start,
            max_num_frames_per_episode=settings.max_frames,
            full_action_space=settings.all_actions,
            reward_clipping=False,
        )
        self.observation_space = self._game.single_observation_space
        self.action_space = self._game.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self._game.reset(seed=int(self.np_random.integers(2**31)))
        self._lives, self._shown = info["lives"][0], observation[0, -1]
        return observation[0], {"frame": int(info["episode_frame_number"][0])}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, rewards, terminated, truncated, state = self._game.step(np.array([action]))
        reward, lives = float(rewards[0]), state["lives"][0]
        info = {
            "frame": int(state["episode_frame_number"][0]),
            LEARNING_REWARD: max(-1, min(reward, 1)) if self._settings.clip_rewards else reward,
            LIFE_LOST: self._settings.life_loss_ends_episode and bool(lives < self._lives),
        }
        self._lives, self._shown = lives, observation[0, -1]
        return observation[0], reward, bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        """The latest frame that the agent saw. ALE's vector environment keeps no other."""
        return np.stack([self._shown] * 3, axis=-1)

    def close(self) -> None:
        # Only dropping it stops its threads.
        vars(self).pop("_game", None)
