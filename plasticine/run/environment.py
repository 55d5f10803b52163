"""What `run.json` records each time that a run starts or continues."""

import os
import platform
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch

from plasticine.core import Agent
from plasticine.run.migrations import DEFAULTS_VERSION

PACKAGES = (
    "plasticine",
    "torch",
    "torchrl",
    "tensordict",
    "lightning",
    "gymnasium",
    "dm-control",
    "mujoco",
    "ale-py",
    "craftax",
    "envpool",
    "jax",
    "metaworld",
    "numpy",
    "scipy",
)


def describe_start(agent: Agent) -> dict[str, Any]:
    position = {"step": agent.clock.steps, "budget": agent.stream.total_steps}
    setup = {"ranks": agent.ranks.count, "defaults_version": DEFAULTS_VERSION}
    return {**position, **setup, **_environment(agent.device)}


def _environment(device: torch.device) -> dict[str, Any]:
    packages = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            packages[package] = version(package)
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "packages": packages,
        "hardware": {
            "platform": platform.platform(),
            "cpu": torch.backends.cpu.get_cpu_capability(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        },
    }
