"""What a part of a study does to a config: files to add, and settings by dotted key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plasticine.analysis.buckets import by
from plasticine.config.files import as_options, find_config
from plasticine.errors import ConfigError, did_you_mean, require

CHOOSE_CLASSES = ("model", "model.class_path", "trainer.callbacks", "trainer.callbacks+")
"""They say what later files and settings apply to, so they keep their place among the files."""

RESERVED = {
    "seed": "Use seeds.",
    "run_dir": "Use --out.",
    "stop_after": "Lower data.steps_per_task.",
    "extend": "A larger budget is a new experiment.",
    "config": "List files under fragments.",
    "print_config": "Use --dry_run.",
    "help": "Run plasticine fit --help.",
    "data.only": "Use scratch.",
}


@dataclass(frozen=True)
class Change:
    fragments: Sequence[Path] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)


def as_arguments(changes: Sequence[Change]) -> tuple[str, ...]:
    """For `plasticine fit`. Overrides come after all files, which would otherwise undo them."""
    first, last = [], []
    for change in changes:
        first += [part for path in change.fragments for part in ("--config", str(path))]
        own = by(change.overrides.items(), lambda pair: pair[0] in CHOOSE_CLASSES)
        first += as_options(dict(own.get(True, [])))
        last += as_options(dict(own.get(False, [])))
    return (*first, *last)


def read_fragments(value: Any, where: str, beside: Path) -> list[Path]:
    """A file is sought beside the study, then here, then among those that ship."""
    names = [] if value is None else value if isinstance(value, list) else [value]
    require(
        all(isinstance(name, str) for name in names), f"{where} must be a file or list of files"
    )
    try:
        found = [
            beside / name if (beside / name).is_file() else find_config(name) for name in names
        ]
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from error
    return [path.absolute() for path in found]


def read_overrides(value: Any, where: str) -> dict[str, Any]:
    """Nested sections and dotted keys mean the same."""
    overrides: dict[str, Any] = {}
    for key, item in _flattened(mapping(value, where), ""):
        require(key not in overrides, f"{where} sets {key} twice")
        overrides[setting_key(key, where)] = item
    return overrides


def setting_key(key: str, where: str) -> str:
    key = key.removeprefix("--").replace(".init_args", "")
    require(key not in RESERVED, f"{where}: a study cannot set {key}. {RESERVED.get(key)}")
    require(
        not key.startswith("trainer.callbacks."),
        f"{where}: {key} would go to whichever callback is last. Name its class, as in ReDo.every.",
    )
    return key


def mapping(value: Any, where: str, keys: Sequence[str] | None = None) -> dict[str, Any]:
    require(value is None or isinstance(value, dict), f"{where} must hold `key: value` lines")
    for key in value or {}:
        if keys is not None and key not in keys:
            hint = did_you_mean(key, keys) or f" It takes {', '.join(keys)}."
            raise ConfigError(f"{where} has no key {key}.{hint}")
    return value or {}


def _flattened(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        if isinstance(value, dict) and value and "class_path" not in value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield (prefix + name).replace(".init_args", ""), value
