"""Measure and restore plasticity in deep reinforcement learning."""

from importlib import import_module
from typing import Any

_PACKAGES = ("algorithms", "callbacks", "core", "data", "envs", "functional", "nn", "optim")
_FUNCTIONS = {
    "fit": "config.fit",
    "load": "analysis.saved_run",
    "report": "reporting.report",
    "sweep": "study.sweep",
}


def __getattr__(name: str) -> Any:
    # Lightning takes seconds to import, and neither `--help` nor `plasticine.optim` needs it.
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _FUNCTIONS:
        return getattr(import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
