"""Tasks with rescaled rewards, named `gym/scaled_envs:<Name>-v0`."""

import math
from functools import partial

import gymnasium
import toy_envs  # noqa: F401
from gymnasium.wrappers import TransformReward

PENDULUM_MAX_COST = math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2


def make_scaled_env(env_id, scale, offset=0.0, **kwargs):
    return TransformReward(gymnasium.make(env_id, **kwargs), lambda reward: scale * reward + offset)


for name, entry_point in {
    # Rewards in [0, 1], as in DeepMind Control.
    "UnitPendulum": partial(make_scaled_env, "Pendulum-v1", 1 / PENDULUM_MAX_COST, 1.0),
    # -100 when the pole falls, and otherwise 0.
    "LargeCartPole": partial(make_scaled_env, "CartPole-v1", 100, sutton_barto_reward=True),
    "LargeMatch": partial(make_scaled_env, "Match-v0", 100),
    "LargeMatchImage": partial(make_scaled_env, "MatchImage-v0", 100),
}.items():
    gymnasium.register(f"{name}-v0", entry_point)
