"""Tiny environments whose right answers are known. Tasks name them as `gym/toy_envs:Name-v0`."""

import random
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from plasticine.envs import SimulatorError


def box(low, high, size=1):
    return spaces.Box(low, high, (size,), np.float32)


class Echo(gymnasium.Env):
    """Pays 1 for repeating the observation. Actions span [0, 4], so they must be rescaled."""

    observation_space = box(-1, 1)
    action_space = box(0, 4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = 1 - abs(float(action[0]) - 2 - float(self.shown[0]))
        return self.draw(), reward, False, False, {}

    def draw(self):
        self.shown = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.shown


class Match(gymnasium.Env):
    """Pays 1 for the action that names the observation. Actions are numbered from 5."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(3))
        return self.shown, {}

    def step(self, action):
        reward = float(action - 5 == self.shown)
        return self.reset()[0], reward, False, False, {}


class Constant(gymnasium.Env):
    """Pays 1 a step. Each step is a true end, or else only a time limit."""

    observation_space = box(1, 2)
    action_space = box(-1, 1)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, self.terminates, not self.terminates, {}


class Counter(gymnasium.Env):
    """Shows its episode's name and step. It ends truly at 3 or 5 steps, or by a limit at 7."""

    observation_space = box(0, np.inf, 2)
    action_space = box(-1, 1)

    def __init__(self, breaks=False, reward=1.0):
        self.breaks, self.reward = breaks, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.name, self.count = self.np_random.random(), 0
        self.end = self.np_random.choice([3, 5, 100])
        return np.array([self.name, 0], np.float32), {}

    def step(self, action):
        self.count += 1
        if self.breaks and self.end == 5 and self.count == 4:
            raise SimulatorError("it broke")
        observation = np.array([self.name, self.count], np.float32)
        return observation, self.reward, bool(self.count == self.end), False, {}


class Unrepeatable(Echo):
    """Ignores its seed."""

    rng: ClassVar = np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        self.np_random = self.rng
        return self.draw(), {}


def draw_on_globals():
    return random.random() + np.random.rand() + float(torch.rand(()))


class Lottery(Echo):
    """Draws on every global generator. Its episodes take one step, so a resume replays none."""

    def __init__(self):
        draw_on_globals()

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + draw_on_globals(), *rest


class Steady(Counter):
    """Pays 1 a step and shows how many have passed, until a true end, a breakdown or a limit."""

    def __init__(self, end=None, breaks=False):
        self.end, self.breaks = end, breaks

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.count += 1
        if self.breaks and self.count == self.end:
            raise SimulatorError("it broke")
        return np.array([0, self.count], np.float32), 1.0, self.count == self.end, False, {}


class Unbounded(Echo):
    action_space = box(-np.inf, np.inf)


class Pixels(Echo):
    observation_space = spaces.Box(0, 255, (8, 8, 3), np.uint8)


class PixelsAndMore(Echo):
    observation_space = spaces.Dict(image=Pixels.observation_space, speed=box(0, 1))


class Choosing(gymnasium.ActionWrapper):
    """An environment that ignores its actions, with three discrete ones."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(3)

    def action(self, action):
        return np.zeros(1, np.float32)


class Drawn(gymnasium.ObservationWrapper):
    """Shows each entry of an observation in [0, 8) as one band of a 44 × 44 image."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(0, 255, (44, 44), np.uint8)

    def observation(self, observation):
        if isinstance(self.env.observation_space, spaces.Discrete):
            observation = 7 * np.eye(self.env.observation_space.n)[observation]
        bands = (31 * observation[np.arange(44) * len(observation) // 44]).astype(np.uint8)
        return np.repeat(bands[:, None], 44, axis=1)


class Blind(Counter):
    def step(self, action):
        observation, *rest = super().step(action)
        return observation * np.nan, *rest


def register(name, make, limit, settings):
    """Also as `<name>Discrete`, and that as `<name>Image`."""

    def discrete():
        env = make(**settings)
        return env if isinstance(env.action_space, spaces.Discrete) else Choosing(env)

    gymnasium.register(f"{name}-v0", make, max_episode_steps=limit, kwargs=settings)
    gymnasium.register(f"{name}Discrete-v0", discrete, max_episode_steps=limit)
    gymnasium.register(f"{name}Image-v0", lambda: Drawn(discrete()), max_episode_steps=limit)


def needs_extra():
    raise gymnasium.error.DependencyNotInstalled('run `pip install "gymnasium[toy]"`')


for name, entry_point, limit, settings in [
    ("Echo", Echo, 10, {}),
    ("Match", Match, 10, {}),
    ("Terminal", Constant, None, {"terminates": True}),
    ("TimeLimit", Constant, None, {"terminates": False}),
    ("Counter", Counter, 7, {}),
    ("RicherCounter", Counter, 7, {"reward": 2.0}),
    ("BreakingCounter", Counter, 7, {"breaks": True}),
    ("NanCounter", Counter, 7, {"reward": float("nan")}),
    ("Unrepeatable", Unrepeatable, 10, {}),
    ("Lottery", Lottery, 1, {}),
    ("Endless", Steady, None, {}),
    ("Limit200", Steady, 200, {}),
    ("End5", Steady, None, {"end": 5}),
    ("End400", Steady, None, {"end": 400}),
    ("Broken", Steady, None, {"end": 100, "breaks": True}),
    ("Unbounded", Unbounded, 10, {}),
    ("Pixels", Pixels, 10, {}),
    ("PixelsAndMore", PixelsAndMore, 10, {}),
    ("Blind", Blind, 7, {}),
    ("NeedsExtra", needs_extra, 10, {}),
]:
    register(name, entry_point, limit, settings)
