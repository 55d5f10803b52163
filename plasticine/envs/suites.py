"""From a task name, `suite/name`, to a Gymnasium environment."""

import re
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium

from plasticine.envs.remade import Remade
from plasticine.envs.repeat import Repeated
from plasticine.envs.settings import SETTINGS
from plasticine.errors import ConfigError, did_you_mean, require

SUITES = {
    "ale": "atari.AtariEnv",
    "craftax": "craftax.CraftaxEnv",
    "dataset": "labelled.LabelledData",
    "dmc": "dmc.ControlEnv",
    "metaworld": "metaworld.MetaWorldEnv",
    "procgen": "procgen.ProcgenEnv",
}
"""Imported on demand: each takes seconds, and some are extras."""

REPEATABLE = ("dmc", "gym", "metaworld", "procgen")


def make_env(task: str, settings: Mapping[str, Any] = {}, action_repeat: int = 1) -> gymnasium.Env:
    """`settings` are by suite; one that is left out has its defaults."""
    suite, _, name = task.partition("/")
    try:
        if suite not in ("gym", *SUITES) or not name:
            # Gymnasium's Atari ids lack the usual preprocessing, so they are not offered.
            known = (f"gym/{each}" for each in gymnasium.registry if not each.startswith("ALE/"))
            prefixes = ", ".join(f"{each}/" for each in SUITES)
            raise ConfigError(
                f"a task name starts with {prefixes} or gym/, as in dmc/walker-walk or "
                "gym/CartPole-v1." + did_you_mean(task, known)
            )
        require(
            action_repeat == 1 or suite in REPEATABLE,
            f"data.action_repeat is only for {', '.join(REPEATABLE)}. Atari has "
            "data.ale.frame_skip.",
        )
        own = [settings.get(suite, SETTINGS[suite]())] if suite in SETTINGS else []
        env = _gymnasium(name) if suite == "gym" else _of_suite(suite, name, *own)
    except ConfigError as error:
        raise ConfigError(f"data.tasks: {task}: {error}") from error
    return env if action_repeat == 1 else Repeated(env, action_repeat)


def _of_suite(suite: str, *arguments: Any) -> gymnasium.Env:
    module, name = SUITES[suite].split(".")
    try:
        return getattr(import_module(f"plasticine.envs.{module}"), name)(*arguments)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise ConfigError(
            f"{package} is not installed. In Plasticine's folder, run: pip install '.[{suite}]'"
        ) from error


def _gymnasium(name: str) -> gymnasium.Env:
    try:
        make = partial(gymnasium.make, name, disable_env_checker=True)
        # It keeps one Box2D world, whose order of contacts depends on earlier episodes.
        return Remade(make) if name.startswith("BipedalWalker") else make()
    except gymnasium.error.Error as error:
        # These already offer the nearest name, or the command that installs what is missing.
        raise ConfigError(str(error)) from error
    except ImportError as error:
        entry_point = getattr(gymnasium.registry.get(name), "entry_point", "")
        family = re.match(r"gymnasium\.envs\.(box2d|mujoco)", str(entry_point))
        cure = f'. Run: pip install "gymnasium[{family[1]}]"' if family else ""
        raise ConfigError(f"{error}{cure}") from error
