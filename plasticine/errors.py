"""Errors that the command shows as a short message, and the checks that raise them."""

import math
from collections.abc import Callable, Iterable
from difflib import get_close_matches


class ConfigError(ValueError):
    """The settings cannot be run. Raised before anything is written."""


class RunError(RuntimeError):
    """A run that has started cannot go on."""


class DivergenceError(RunError):
    """A number is no longer finite. The same settings and seed would end the same way."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ConfigError(problem)


def require_positive(section: str, /, **settings: float | None) -> None:
    _require_each(section, settings, lambda value: 0 < value < math.inf, "positive")


def require_non_negative(section: str, /, **settings: float | None) -> None:
    _require_each(section, settings, lambda value: 0 <= value < math.inf, "zero or more")


def require_fraction(section: str, /, **settings: float | None) -> None:
    _require_each(section, settings, lambda value: 0 <= value <= 1, "between 0 and 1")


def require_below_one(section: str, /, **settings: float | None) -> None:
    _require_each(section, settings, lambda value: 0 <= value < 1, "in [0, 1)")


def _require_each(
    section: str, settings: dict[str, float | None], holds: Callable[[float], bool], wanted: str
) -> None:
    for name, value in settings.items():
        key = f"{section}.{name}" if section else name
        require(value is None or holds(value), f"{key} must be {wanted}, not {value}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest known name, or nothing if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
