"""A study's methods, and the arguments of `plasticine fit` for each."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from typing import Any

from plasticine.analysis.course import Course
from plasticine.analysis.grouping import SCRATCH
from plasticine.config.files import as_options
from plasticine.errors import require
from plasticine.run.identity import Settings, class_name, fires_at_switches
from plasticine.study.changes import Change, as_arguments
from plasticine.study.space import Space
from plasticine.study.spec import Study

KEPT_BY_DEFAULT = {"keep_replay": "same_task", "keep_normalizers": True, "keep_optimizer": True}


@dataclass(frozen=True)
class Setup:
    """One config, without its seed.

    Attributes:
        detail: What sets it apart from its method's other setups: its task, or its trial.
    """

    method: str
    detail: str
    arguments: tuple[str, ...]

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.method, self.detail]))


@dataclass(frozen=True)
class Method:
    """A variant at one point of the grid."""

    name: str
    variant: str
    changes: tuple[Change, ...]
    space: Space

    def setups(self, study: Study, tuned: Mapping[str, Any], note: str = "") -> list[Setup]:
        """One for each of the grid's tasks."""
        setups = []
        for task, on_task in study.tasks.items():
            changes = (*study.base, *self.changes, on_task, Change((), tuned))
            detail = ", ".join(filter(None, [task, note]))
            setups.append(Setup(self.name, detail, as_arguments(changes)))
        return setups


def methods_of(study: Study) -> list[Method]:
    methods: dict[str, Method] = {}
    for method in _crossed(study):
        require(method.name not in methods, f"two methods would be named {method.name}")
        methods[method.name] = method
    for key in study.base[0].overrides:
        everywhere = all(key in each.change.overrides for each in study.variants.values())
        require(
            key.endswith("+") or not everywhere,
            f"overrides: {key} has no effect, because every variant sets it",
        )
    return list(methods.values())


def from_scratch(setup: Setup, settings: Settings) -> list[Setup]:
    """A run for each distinct task of the setup's stream, without what only a switch would use."""
    course, alone = Course.of(settings), deepcopy(settings)
    require(len(course) > 1, f"scratch has no effect, because {setup.title} has only one task")
    del alone["seed"], alone["start_from"]
    alone["data"] |= KEPT_BY_DEFAULT
    kept = []
    for callback in alone["trainer"]["callbacks"] or []:
        if class_name(callback) == "Evaluation":
            callback["init_args"]["tasks"] = "current"
        if not fires_at_switches(callback):
            kept.append(callback)
    alone["trainer"]["callbacks"] = kept
    return [
        Setup(
            f"{setup.method}, {SCRATCH}",
            ", ".join(filter(None, [setup.detail, f"task {position}"])),
            tuple(as_options({**alone, "data.only": position})),
        )
        for position in range(course.distinct)
    ]


def _crossed(study: Study) -> Iterator[Method]:
    for name, variant in study.variants.items():
        space = {**(study.tuning.space if study.tuning else {}), **variant.space}
        axes = [*variant.grid, *study.grid]
        # A key that is varied must be set nowhere else, or one of the two would have no effect.
        shared, from_command = study.base
        owners = dict.fromkeys(variant.change.overrides, "the variant")
        _claim(owners, name, set(from_command.overrides), "the command line")
        owners = {**dict.fromkeys(shared.overrides, "an override"), **owners}
        for axis in [*axes, study.tasks]:
            always = set.intersection(*(set(option.overrides) for option in axis.values()))
            _claim(owners, name, always, "the grid")
        _claim(owners, name, set(space), "the tuning space")
        for point in product(*(axis.items() for axis in axes)):
            label = ", ".join(filter(None, [name, *(word for word, _ in point)]))
            yield Method(label, name, (variant.change, *(change for _, change in point)), space)


def _claim(owners: dict[str, str], variant: str, keys: set[str], owner: str) -> None:
    for key in sorted(key for key in keys if not key.endswith("+")):
        require(
            key not in owners,
            f"{variant}: {key} is set by both {owners.get(key)} and {owner}. Remove one.",
        )
        owners[key] = owner
