"""Craftax, whose environments step together in one compiled JAX function."""

import math
import os
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any

import gymnasium
import jax
import numpy as np
import platformdirs
import torch
from craftax.craftax_env import make_craftax_env_from_name

from plasticine.core import Score
from plasticine.envs.batched import Ending, Steps, Vectorized
from plasticine.errors import require

GAMES = {"symbolic": "Craftax-Symbolic-v1", "classic-symbolic": "Craftax-Classic-Symbolic-v1"}
ENVS_PER_WORLD = 16
BLOCK_PIXELS = 16

# JAX would otherwise take three quarters of a GPU that PyTorch needs too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Compiling takes minutes, at each start.
if not jax.config.values["jax_compilation_cache_dir"]:
    _compiled = platformdirs.user_cache_path("plasticine") / "jax"
    jax.config.update("jax_compilation_cache_dir", str(_compiled))


class CraftaxEnv(Vectorized):
    """One environment, for evaluation. Training steps many, through `together`."""

    def __init__(self, name: str) -> None:
        require(name in GAMES, f"Craftax's tasks are {' and '.join(GAMES)}")
        self._game = _game(name)
        rules = self._game.rules
        shape = rules.observation_space(rules.default_params).shape
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.action_space = gymnasium.spaces.Discrete(rules.num_actions)
        self.metadata = {"render_fps": 8}

    def together(self, count: int, seed: int) -> "Worlds":
        return Worlds(self._game, count, seed)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._worlds = self.together(1, int(self.np_random.integers(2**31)))
        return self._worlds.observations[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        steps, _ = self._worlds.step(np.array([action]))
        terminated, done = bool(steps.terminated[0]), bool(steps.done[0])
        return steps.observation[0], float(steps.reward[0]), terminated, done and not terminated, {}

    def render(self) -> Any:
        return self._worlds.picture(0)


class Worlds:
    """Environments with optimistic resets: worlds are made for one in 16, not for all at each step.

    Matthews et al. 2024 make that many at each step, and share them if more episodes end. Here
    they are kept until they are used, so that none is wasted and no two episodes get the same.
    """

    def __init__(self, game: "_Game", count: int, seed: int) -> None:
        self._game, self._stock_size = game, math.ceil(count / ENVS_PER_WORLD)
        self._world_key, self._step_key = jax.random.split(jax.random.PRNGKey(seed % 2**31))
        self._stock_number = -1
        self._steps = self._worlds_used = 0
        self._returns, self._lengths = np.zeros(count), np.zeros(count, np.int64)
        observations, states = self._stock(0)
        self._states = jax.tree.map(
            lambda x: jax.numpy.zeros((count, *x.shape[1:]), x.dtype), states
        )
        self.observations = np.empty((count, observations.shape[1]), np.float32)
        for index in range(count):
            self._start(index)

    def step(self, actions: np.ndarray) -> tuple[Steps, list[Ending]]:
        self._states, *results = self._game.step(
            self._step_key, self._steps, self._states, actions.astype(np.int32)
        )
        observation, reward, terminated, done = map(np.array, results)
        self._steps += 1
        self._returns += reward
        self._lengths += 1
        self.observations, endings = observation.copy(), []
        for index in np.flatnonzero(done).tolist():
            endings.append(Ending(Score(float(self._returns[index]), int(self._lengths[index]))))
            self._start(index)
        return Steps(observation, reward, terminated, done, np.zeros_like(done)), endings

    def picture(self, index: int) -> np.ndarray:
        state = jax.tree.map(lambda field: field[index], self._states)
        return np.asarray(self._game.draw(state)).clip(0, 255).astype(np.uint8)

    def state_dict(self) -> dict[str, Any]:
        arrays = [self.observations, self._returns, self._lengths, *jax.tree.leaves(self._states)]
        return {
            "arrays": [torch.from_numpy(np.array(array)) for array in arrays],
            "counts": (self._steps, self._worlds_used),
        }

    def restore(self, state: dict[str, Any]) -> list[int]:
        arrays = (tensor.numpy().copy() for tensor in state["arrays"])
        self.observations, self._returns, self._lengths, *leaves = arrays
        structure = jax.tree.structure(self._states)
        self._states = jax.tree.unflatten(structure, map(jax.numpy.array, leaves))
        self._steps, self._worlds_used = state["counts"]
        return []

    def _start(self, index: int) -> None:
        number, place = divmod(self._worlds_used, self._stock_size)
        observations, states = self._stock(number)
        self._states = _place(self._states, index, states, place)
        self.observations[index] = observations[place]
        self._returns[index] = self._lengths[index] = 0
        self._worlds_used += 1

    def _stock(self, number: int) -> tuple[np.ndarray, Any]:
        if number != self._stock_number:
            observations, states = self._game.generate(self._world_key, number, self._stock_size)
            self._stock_number, self._in_stock = number, (np.asarray(observations), states)
        return self._in_stock


class _Game:
    def __init__(self, name: str) -> None:
        self.rules = make_craftax_env_from_name(GAMES[name], auto_reset=False)
        self.generate = jax.jit(self._generate, static_argnames="count")
        self.step = jax.jit(self._step, donate_argnames="states")

    @cached_property
    def draw(self) -> Any:
        package = type(self.rules).__module__.partition(".envs.")[0]
        renderer = import_module(f"{package}.renderer")
        return jax.jit(renderer.make_craftax_pixel_renderer(BLOCK_PIXELS))

    def _generate(self, key: Any, number: int, count: int) -> Any:
        keys = jax.random.split(jax.random.fold_in(key, number), count)
        return jax.vmap(partial(self.rules.reset_env, params=self.rules.default_params))(keys)

    def _step(self, key: Any, number: int, states: Any, actions: Any) -> Any:
        keys = jax.random.split(jax.random.fold_in(key, number), len(actions))
        params = self.rules.default_params
        step = jax.vmap(partial(self.rules.step_env, params=params))
        observation, after, reward, done, _ = step(keys, states, actions)
        # With the types that they came in, or the next step would be compiled again.
        after = jax.tree.map(lambda new, old: new.astype(old.dtype), after, states)
        without_limit = params.replace(max_timesteps=2**31 - 1)
        terminated = jax.vmap(partial(self.rules.is_terminal, params=without_limit))(after)
        return after, observation, reward, terminated, done


_game = cache(_Game)


@partial(jax.jit, donate_argnames="states")
def _place(states: Any, index: int, stock: Any, place: int) -> Any:
    return jax.tree.map(lambda ours, fresh: ours.at[index].set(fresh[place]), states, stock)
