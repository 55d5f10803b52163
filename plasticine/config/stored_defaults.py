"""Apply the tables of `plasticine.run.migrations` to configs, including users' subclasses."""

import inspect
import pkgutil
from collections.abc import Collection, Mapping
from typing import Any

from jsonargparse import Namespace

from plasticine.core import Agent
from plasticine.core.method import AUTO, accepts_argument
from plasticine.run.identity import Settings
from plasticine.run.migrations import (
    ADDED_SETTINGS,
    VERSION_1_MODEL_DEFAULTS,
    iterate_class_sections,
)


def restore_added_settings(config: Namespace, stored: Settings) -> None:
    """In `config`, parsed from a run's `stored` settings, undo the defaults that parsing added."""
    sections = [config.model, *(config.trainer.callbacks or [])]
    for section, stored_section in zip(sections, iterate_class_sections(stored), strict=True):
        for name, value in _find_entries(ADDED_SETTINGS, section).items():
            if name not in stored_section.get("init_args", {}):
                section[f"init_args.{name}"] = value


def apply_version_1_defaults(config: Namespace, given_keys: Collection[str]) -> list[str]:
    """Replace each changed default in `config` with version 1's, and return the assignments.

    Args:
        config: A parsed command, which is modified in place.
        given_keys: Dotted keys that the command sets explicitly, which are left unchanged.
    """
    model, assignments = config.model, []
    parameters = inspect.signature(pkgutil.resolve_name(model.class_path)).parameters
    for name, value in _find_entries(VERSION_1_MODEL_DEFAULTS, model).items():
        current = model.get(f"init_args.{name}")
        # A subclass that forwards **kwargs does not list the parameter, and may set it itself.
        is_default = current == parameters[name].default if name in parameters else bool(current)
        if current == AUTO or (is_default and f"model.{name}" not in given_keys):
            model.init_args[name] = value
            assignments.append(f"model.{name}={value}")
    for callback in config.trainer.callbacks or []:
        callback_class = pkgutil.resolve_name(callback.class_path)
        for name, value in getattr(callback_class, "published_defaults", {}).items():
            if callback.get(f"init_args.{name}") == AUTO:
                callback.init_args[name] = value
                assignments.append(f"{callback_class.__name__}.{name}={value}")
    return assignments


def apply_version_1_attributes(agent: Agent) -> None:
    """Restore the changed defaults that a subclass inherits but does not accept as arguments."""
    for class_path, defaults in VERSION_1_MODEL_DEFAULTS.items():
        base_class = pkgutil.resolve_name(class_path)
        parameters = inspect.signature(base_class).parameters
        for name, value in defaults.items() if isinstance(agent, base_class) else ():
            if not accepts_argument(type(agent), name):
                getattr(agent, "auto_settings", {}).pop(name, None)
                if getattr(agent, name) == parameters[name].default:
                    setattr(agent, name, value)


def _find_entries(table: Mapping[str, dict[str, Any]], section: Namespace) -> dict[str, Any]:
    """Merge the values of `table` for the bases of `section.class_path`, where it accepts them."""
    section_class = pkgutil.resolve_name(section.class_path)
    return {
        name: value
        for class_path, entries in table.items()
        # A class_path may name a factory function.
        if pkgutil.resolve_name(class_path) in getattr(section_class, "__mro__", ())
        for name, value in entries.items()
        if accepts_argument(section_class, name)
    }
