"""The values from which tuning draws a setting."""

import math
from dataclasses import dataclass
from typing import Any

from plasticine.errors import require
from plasticine.study.changes import mapping, setting_key


@dataclass(frozen=True)
class Span:
    """Whole numbers, if both ends are."""

    low: float
    high: float
    log: bool = False

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


Space = dict[str, Span | list[Any]]


def read_space(value: Any, where: str) -> Space:
    space: Space = {}
    for name, values in mapping(value, where).items():
        key, here = setting_key(name, where), f"{where}.{name}"
        if (
            isinstance(values, dict)
            and values
            and all(isinstance(v, list | dict) for v in values.values())
        ):
            space |= read_space({f"{name}.{part}": own for part, own in values.items()}, where)
        elif isinstance(values, list):
            require(values, f"{here} must list values")
            space[key] = distinct(values, here)
        else:
            require(isinstance(values, dict), f"{here} must be a list, or have low and high")
            space[key] = _read_span(mapping(values, here, ("low", "high", "log")), here)
        require(key != "data.tasks", f"{here}: tasks cannot be tuned. List them in the grid.")
    return space


def distinct(values: list[Any], where: str) -> list[Any]:
    seen = set()
    for value in values:
        require(repr(value) not in seen, f"{where} lists {value} twice")
        seen.add(repr(value))
    return values


def combinations(space: Space) -> float:
    """How many different trials it allows."""
    return math.prod(
        len(each)
        if isinstance(each, list)
        else each.high - each.low + 1
        if each.is_whole
        else math.inf
        for each in space.values()
    )


def extremes(space: Space) -> list[dict[str, Any]]:
    """Trials that between them hold each listed value, and each end of each span."""
    ends = {
        k: each if isinstance(each, list) else [each.low, each.high] for k, each in space.items()
    }
    count = max(map(len, ends.values()), default=1)
    return [{key: own[min(n, len(own) - 1)] for key, own in ends.items()} for n in range(count)]


def _read_span(values: dict[str, Any], where: str) -> Span:
    low, high, log = values.get("low"), values.get("high"), values.get("log", False)
    require(
        type(low) in (int, float) and type(high) in (int, float),
        f"{where} needs the numbers low and high",
    )
    span = Span(values["low"], values["high"], log)
    require(-math.inf < span.low < span.high < math.inf, f"{where}: low must be below high")
    require(isinstance(log, bool), f"{where}.log must be true or false")
    require(span.low > 0 or not log, f"{where}: with log, low must be positive")
    return span
