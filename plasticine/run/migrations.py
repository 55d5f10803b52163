"""Settings that were added or changed since version 1, so that stored runs keep their values."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

DEFAULTS_VERSION = 2
"""Recorded in `run.json` and `study.json`. A record without one has version 1."""

ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "plasticine.algorithms.PQN": {"loss_scale": 1.0},
    "plasticine.algorithms.SAC": {"normalize_observations": False},
    "plasticine.algorithms.TD3": {"normalize_observations": False},
    "plasticine.callbacks.SelfNormalizedResets": {"min_threshold": 100},
    "plasticine.callbacks.SimbaV2": {"head_scale": 1.0},
    "plasticine.callbacks.SpectralNorm": {"layers": "all"},
    "plasticine.callbacks.TRAC": {"max_scale": None},
}
"""By class, the values that reproduce its behaviour from before each setting existed."""

MARKER_SETTINGS = {
    "head_scale": "hidden",
    "layers": "where",
    "loss_scale": "q_lambda",
    "max_scale": "initial_scale",
    "min_threshold": "max_threshold",
    "normalize_observations": "warmup_steps",
}
"""For each added setting, an older one of the same class. Together they identify users'
subclasses without importing them, which reports and sweeps must not do."""

_SUPPORT = {"min_return": -10.0, "max_return": 10.0}
VERSION_1_MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "plasticine.algorithms.C51": _SUPPORT,
    "plasticine.algorithms.PQN": {"loss_scale": 1.0},
    "plasticine.algorithms.SPR": {**_SUPPORT, "target_rate": 0.01},
}
"""Methods need no table: their version 1 defaults are their `published_defaults`."""


def iterate_class_sections(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the `class_path` and `init_args` mapping of the model and of each callback."""
    if "model" in settings:
        yield settings["model"]
    yield from settings.get("trainer", {}).get("callbacks") or []


def fill_added_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `settings` that is the same whichever version stored them."""
    settings = remove_added_settings(settings)
    for section in iterate_class_sections(settings):
        for name, value in ADDED_SETTINGS.get(section["class_path"], {}).items():
            section.setdefault("init_args", {}).setdefault(name, value)
    return settings


def remove_added_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `settings` as version 1 would store them, which keeps their fingerprint."""
    settings = deepcopy(settings)
    added = {name: value for each in ADDED_SETTINGS.values() for name, value in each.items()}
    for section in iterate_class_sections(settings):
        arguments = section.get("init_args", {})
        for name in added.keys() & arguments.keys():
            if arguments[name] == added[name] and MARKER_SETTINGS[name] in arguments:
                del arguments[name]
    return settings
