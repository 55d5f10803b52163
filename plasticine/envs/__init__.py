"""Simulators, by task name, behind one interface."""

import os

# Before TorchRL imports MuJoCo, which would load a GL library that a compute node may lack.
os.environ.setdefault("MUJOCO_GL", "disable")

from plasticine.envs.batched import BatchedEnv, InTurn
from plasticine.envs.episodes import EpisodeRunner, SimulatorError
from plasticine.envs.label_shifts import ClassSplit, PermutedPixels, ShuffledLabels
from plasticine.envs.layout import Aligned, Layout
from plasticine.envs.settings import Atari, Dataset, MetaWorld, Procgen
from plasticine.envs.shifts import Friction, LevelOffset, ObservationOffset, Shift
from plasticine.envs.suites import make_env

__all__ = [
    "Aligned",
    "Atari",
    "BatchedEnv",
    "ClassSplit",
    "Dataset",
    "EpisodeRunner",
    "Friction",
    "InTurn",
    "Layout",
    "LevelOffset",
    "MetaWorld",
    "ObservationOffset",
    "PermutedPixels",
    "Procgen",
    "Shift",
    "ShuffledLabels",
    "SimulatorError",
    "make_env",
]
