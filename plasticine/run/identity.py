"""Which settings make an experiment what it is."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from plasticine.run.migrations import fill_added_settings, remove_added_settings

Settings = dict[str, Any]

INVOCATION = ("run_dir", "stop_after", "extend")
"""About one command, so not even saved in `config.yaml`."""

INCIDENTAL = (
    *INVOCATION,
    "checkpoint",
    "compile",
    "threads",
    "trainer.accelerator",
    "trainer.enable_progress_bar",
    "trainer.logger",
    "trainer.profiler",
    "trainer.strategy",
)


def class_name(section: Settings) -> str:
    return section["class_path"].rpartition(".")[2]


def callback_names(settings: Settings) -> list[str]:
    return [class_name(callback) for callback in settings["trainer"]["callbacks"] or []]


def fires_at_switches(callback: Settings) -> bool:
    return callback.get("init_args", {}).get("unit") == "switches"


def without_invocation(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key not in INVOCATION}


def identity(settings: Settings) -> Settings:
    """The settings that matter, by dotted key."""
    return dict(_leaves(fill_added_settings(settings), ""))


def fingerprint(settings: Settings) -> str:
    """A short hash that all seeds of an experiment share."""
    leaves = dict(_leaves(remove_added_settings(settings), ""))
    text = json.dumps({**leaves, "seed": None}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def differences(stored: Settings, given: Settings) -> dict[str, tuple[Any, Any]]:
    """Each key that matters and differs, with its stored and its given value."""
    old, new = identity(stored), identity(given)
    changed = {
        key: (old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)
    }
    # Where the class itself differs, so do all of its arguments; naming the class is enough.
    classes = [key.removesuffix("class_path") for key in changed if key.endswith(".class_path")]
    return {
        key: values
        for key, values in changed.items()
        if key.endswith(".class_path") or not key.startswith(tuple(classes))
    }


def is_extension(stored: Settings, changed: Mapping[str, tuple[Any, Any]]) -> bool:
    """Whether the only change is a larger budget, of a kind that leaves the past as it was."""
    if len(changed) != 1:
        return False
    [(key, (old, new))] = changed.items()
    one_task = len(stored["data"]["tasks"]) * stored["data"]["rounds"] == 1
    return (key == "data.rounds" or (key == "data.steps_per_task" and one_task)) and new > old


def is_same_experiment(stored: Settings, given: Settings) -> bool:
    """Whether `given` continues or extends a run with the `stored` settings."""
    changed = differences(stored, given)
    return not changed or is_extension(stored, changed)


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if key in INCIDENTAL or value is None or value == []:
        return
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield key, value
        return
    for name, item in value.items():
        yield from _leaves(item, key if name == "init_args" else f"{key}.{name}".lstrip("."))
