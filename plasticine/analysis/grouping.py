"""Which runs are one method, and what it is called. Runs that differ in a setting never are."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plasticine.analysis.buckets import by
from plasticine.analysis.course import Course
from plasticine.analysis.discovery import Entry
from plasticine.analysis.scratch import is_scratch
from plasticine.config import catalog
from plasticine.run.identity import Settings, callback_names, class_name, fingerprint, identity

SCRATCH = "from scratch"
MAX_KEYS_IN_NAME = 3


@dataclass
class Group:
    name: str
    entries: list[Entry]

    @property
    def settings(self) -> Settings:
        """The first run's, with the section of every suite that any run is in."""
        first = self.entries[0].settings
        suites = {k: v for entry in self.entries for k, v in _suites(entry.settings).items()}
        return {**first, "data": {**first["data"], **suites}}


def group_runs(entries: Sequence[Entry]) -> list[Group]:
    metrics = {entry.name for entry in catalog.entries("callbacks/metrics")}
    named = by(entries, lambda entry: entry.method or _default_name(entry.settings, metrics))
    groups = []
    for name, own in named.items():
        pools = by(own, lambda entry: _text(_pooled_settings(entry.settings))).values()
        namesakes = [Group(name, part) for pool in pools for part in _compatible(pool)]
        if len(namesakes) > 1:
            _tell_apart(namesakes)
        groups += namesakes
    return groups


def readable(settings: Settings) -> dict[str, Any]:
    """The settings that matter, with callbacks by class as on the command line."""
    names, found = callback_names(settings), {}
    for key, value in identity(settings).items():
        if key.startswith("trainer.callbacks."):
            _, _, index, rest = key.split(".", 3)
            name = names[int(index)]
            name += f".{names[: int(index)].count(name)}" * (names.count(name) > 1)
            key, value = (name, True) if rest == "class_path" else (f"{name}.{rest}", value)
        if key not in ("seed", "data.only"):
            is_class = key.endswith(".class_path")
            found[key.removesuffix(".class_path")] = value.rpartition(".")[2] if is_class else value
    return found


def differing(all_settings: Iterable[Settings]) -> dict[str, list[Any]]:
    """Each setting's values, where they are not all alike.

    Where only some have a class at all, its arguments differ only if they do among those.
    """
    tables = [readable(settings) for settings in all_settings]
    found = {}
    for key in dict.fromkeys(key for table in tables for key in table):
        owner = key.rpartition(".")[0]
        own = [table for table in tables if owner in table or key in table]
        compared = own if any(owner in table for table in tables) else tables
        if len({_text(table.get(key)) for table in compared}) > 1:
            found[key] = [table.get(key) for table in tables]
    return found


def shown(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
    )


def _default_name(settings: Settings, metrics: set[str]) -> str:
    methods = [name for name in callback_names(settings) if name not in metrics]
    name = " + ".join([class_name(settings["model"]), *methods])
    return f"{name}, {SCRATCH}" if is_scratch(settings) else name


def _suites(settings: Settings) -> Settings:
    """A config holds these sections only for the suites that its tasks are in."""
    return {key: value for key, value in settings["data"].items() if isinstance(value, dict)}


def _pooled_settings(settings: Settings) -> Settings:
    apart = ("tasks", "only", *_suites(settings))
    data = {key: value for key, value in settings["data"].items() if key not in apart}
    return identity({**settings, "seed": None, "data": data, SCRATCH: is_scratch(settings)})


def _compatible(entries: list[Entry]) -> list[list[Entry]]:
    """Split where a suite is set up in two ways, or a task is in two different streams."""
    pools: list[tuple[dict[str, str], list[Entry]]] = []
    for entry in entries:
        course = Course.of(entry.settings)
        claims = dict.fromkeys(course.tasks, _text(course.tasks))
        claims |= {name: _text(identity(own)) for name, own in _suites(entry.settings).items()}
        fitting = (p for p in pools if all(p[0].get(k, v) == v for k, v in claims.items()))
        if (pool := next(fitting, None)) is None:
            pools.append(pool := ({}, []))
        pool[0].update(claims)
        pool[1].append(entry)
    return [own for _, own in pools]


def _tell_apart(groups: list[Group]) -> None:
    """By the settings that differ if those are few, and otherwise as their folders are."""
    keys = differing(group.settings for group in groups)
    suffixes = [fingerprint(group.settings) for group in groups]
    for chosen in (list(keys), [key for key in keys if key != "data.tasks"]):
        words = [", ".join(assignment(k, keys[k][i]) for k in chosen) for i in range(len(groups))]
        if len(chosen) <= MAX_KEYS_IN_NAME and len(set(words)) == len(groups):
            suffixes = words
    for group, suffix in zip(groups, suffixes, strict=True):
        group.name += f", {suffix}"


def assignment(key: str, value: Any) -> str:
    """A setting, or whether a callback is listed, as part of a method's name."""
    if key[0].isupper() and "." not in key:
        return f"with {key}" if value else f"without {key}"
    return f"{key.removeprefix('model.').removeprefix('data.')}={shown(value)}"


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(assignment(key, value) for key, value in values.items())


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
