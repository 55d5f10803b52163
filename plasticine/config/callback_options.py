"""Options such as `--ReDo.threshold 0.1`, which set one argument of any listed callback."""

import re
from collections.abc import Iterable
from typing import Any

from plasticine.config.files import load_yaml
from plasticine.errors import did_you_mean, require
from plasticine.run.identity import class_name

OPTION = re.compile(r"--(?P<key>[A-Z]\w*\.[\w.]+)(=(?P<value>.*))?", re.DOTALL)


def split_off_callback_options(arguments: Iterable[str]) -> tuple[list[str], list[tuple[str, Any]]]:
    """The other arguments, and these options' keys and values."""
    others, edits, remaining = [], [], iter(arguments)
    for argument in remaining:
        if not (option := OPTION.fullmatch(argument)):
            others.append(argument)
            continue
        text = next(remaining, "") if option["value"] is None else option["value"]
        require(text and not text.startswith("--"), f"{option['key']} needs a value")
        edits.append((option["key"], load_yaml(text.encode(), option["key"])))
    return others, edits


def edited(callbacks: list[dict[str, Any]], edits: list[tuple[str, Any]]) -> list[dict[str, Any]]:
    """`callbacks` are resolved, so each holds all of its arguments."""
    for key, value in edits:
        name, *path = (part for part in key.split(".") if part != "init_args")
        number = int(path.pop(0)) if path and path[0].isdecimal() else None
        holder: Any = _find(callbacks, key, name, number)
        require(path, f"{key} names no argument")
        for part in path:
            arguments = holder.get("init_args", holder) if isinstance(holder, dict) else {}
            require(part in arguments, f"{key} is not a setting.{did_you_mean(part, arguments)}")
            holder = arguments[part]
        arguments[path[-1]] = value
    return callbacks


def _find(callbacks: list[dict[str, Any]], key: str, name: str, number: int | None) -> Any:
    names = [class_name(callback) for callback in callbacks]
    found = [callback for callback in callbacks if class_name(callback) == name]
    hint = did_you_mean(name, names) or " Other classes go by their key, as in data.redraw.std."
    require(found, f"{key}: trainer.callbacks has no {name}.{hint}")
    require(
        len(found) == 1 if number is None else number < len(found),
        f"{key}: trainer.callbacks has {len(found)} of {name}. Write {name}.0 for the first"
        + f", {name}.1 for the second." * (len(found) > 1),
    )
    return found[number or 0]
