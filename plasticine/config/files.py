"""Finding and reading YAML configs, strictly enough that no setting is dropped unnoticed."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from plasticine.config.catalog import SHIPPED, shipped_files
from plasticine.errors import ConfigError, did_you_mean, require

MAX_BYTES = 250_000
MAX_DEPTH = 20
MAX_VALUES = 20_000
SCIENTIFIC = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")


def find_config(name: str) -> Path:
    """The file of that name here or, failing that, among those that ship with the package."""
    path = Path(name).expanduser()
    if path.exists():
        return path
    shipped = {name: file for folder in SHIPPED for name, file in shipped_files(folder).items()}
    require(path.as_posix() in shipped, f"{name}: no such file.{did_you_mean(name, shipped)}")
    return shipped[path.as_posix()]


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            settings = load_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    require(settings, f"{path}: it holds no settings")
    require(isinstance(settings, dict), f"{path}: expected settings as `key: value` lines")
    return settings


def as_options(overrides: Mapping[str, Any]) -> list[str]:
    """Settings by dotted key, as they would be typed on the command line."""
    return [f"--{key}={_as_text(value)}" for key, value in overrides.items()]


def _as_text(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    return json.dumps(value, default=_as_plain)


def _as_plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    require(
        hasattr(value, "tolist"),
        f"overrides take what YAML can hold, not a {type(value).__name__}. Give a class by name, "
        'as in {"class_path": "TRAC", "init_args": {...}}.',
    )
    return value.tolist()


def load_yaml(content: bytes, source: str) -> Any:
    try:
        require(len(content) <= MAX_BYTES, f"larger than the limit of {MAX_BYTES:,} bytes")
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise ConfigError(f"{source}: {line}{problem}") from error
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{source}: not UTF-8 or UTF-16 text: {error.reason}") from error
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from error


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and bounds the depth and the size that aliases expand to."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        require(self._depth <= MAX_DEPTH, f"nested more than {MAX_DEPTH} deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            require(id(node) in self._extents, "an alias refers to the value that contains it")
        else:
            self._check(node)
        return node

    def _check(self, node: Any) -> None:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [part for pair in node.value for part in pair]
            _require_distinct([key for key, _ in node.value])
        extents = [self._extents[id(child)] for child in children]
        size = 1 + sum(size for size, _ in extents)
        depth = 1 + max((depth for _, depth in extents), default=0)
        require(size <= MAX_VALUES, f"more than the limit of {MAX_VALUES:,} values")
        require(depth <= MAX_DEPTH, f"nested more than {MAX_DEPTH} deep")
        self._extents[id(node)] = size, depth


def _require_distinct(keys: list[Any]) -> None:
    first_lines: dict[str, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        require(
            key.tag.endswith((":str", ":merge")),
            f"line {line}: a key must be a name. Put it in quotes.",
        )
        require(
            key.value not in first_lines,
            f"line {line}: {key.value} repeats the key on line {first_lines.get(key.value)}, "
            "which would be dropped. Join the two.",
        )
        first_lines[key.value] = line


def _construct_number(loader: Any, node: Any) -> int | float:
    """`1e6` is a count, and `1e-4` a rate."""
    number = loader.construct_yaml_float(node)
    return int(number) if SCIENTIFIC.match(node.value) and number.is_integer() else number


def _construct_whole(loader: Any, node: Any) -> int | str:
    return node.value if ":" in node.value else loader.construct_yaml_int(node)


# YAML 1.1 reads `1e6` as text, a folder named 2027-01-01 as a date, and 12:00:00 as 43,200.
_Loader.add_constructor("tag:yaml.org,2002:int", _construct_whole)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", SCIENTIFIC, list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:float", _construct_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
