"""A study file, read and checked for its own form. `checks` looks at the configs that it makes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plasticine.analysis import scoring
from plasticine.analysis.comparison import MAX_METHODS
from plasticine.analysis.grouping import assignment
from plasticine.analysis.score_files import MAX_NAME
from plasticine.config.files import find_config, read_config
from plasticine.errors import ConfigError, did_you_mean, require
from plasticine.study.changes import Change, mapping, read_fragments, read_overrides, setting_key
from plasticine.study.space import Space, distinct, read_space

KEYS = ("base", "overrides", "variants", "grid", "seeds", "tune", "scratch", "report", "slurm")
MAX_RUNS = 20_000
FIRST_TUNING_SEED = 1000
TASKS = "data.tasks"

Axis = dict[str, Change]
"""Its options, by what each adds to a method's name."""


@dataclass(frozen=True)
class Variant:
    change: Change
    grid: list[Axis] = field(default_factory=list)
    space: Space = field(default_factory=dict)


@dataclass(frozen=True)
class Tuning:
    trials: int
    seeds: list[int]
    space: Space
    at_once: int


@dataclass(frozen=True)
class Study:
    """`tasks` is the grid's axis of `data.tasks`, which is no part of a method's name.

    Attributes:
        base: The file's, and what the command line adds.
        slurm: Parameters for submitit; None to run here.
    """

    path: Path
    base: tuple[Change, Change]
    variants: dict[str, Variant]
    grid: list[Axis]
    tasks: Axis
    seeds: list[int]
    tuning: Tuning | None
    scratch: str | None
    report: dict[str, Any]
    slurm: dict[str, Any] | None

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def method_count(self) -> int:
        own = sum(math.prod(map(len, variant.grid)) for variant in self.variants.values())
        return own * math.prod(map(len, self.grid))


def read_study(
    name: str, extra: Change, seeds: int | Sequence[int] | None, slurm: Mapping[str, Any] | None
) -> Study:
    """The other arguments come from the command line, and add to the file's or replace them."""
    path = find_config(name)
    content = read_config(path)
    try:
        require(
            not {"model", "data", "trainer"} & set(content),
            "this is an experiment, not a study. Name it as a study's base, or use plasticine fit.",
        )
        content = mapping(content, "a study", KEYS)
        if seeds is not None:
            content["seeds"] = list(seeds) if isinstance(seeds, range | tuple) else seeds
        if slurm is not None:
            content["slurm"] = {**mapping(content.get("slurm"), "slurm"), **slurm}
        return _study(path, content, extra)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from error


def require_size(runs: int) -> None:
    require(runs <= MAX_RUNS, f"{runs:,} runs are more than a study's limit of {MAX_RUNS:,}")


def _study(path: Path, content: dict[str, Any], extra: Change) -> Study:
    beside = path.parent
    base = read_fragments(content.get("base"), "base", beside)
    require(base, "set base to an experiment, such as experiments/quickstart.yaml")
    require("seeds" in content, "set seeds to how many, or to a list")
    shared = Change(base, read_overrides(content.get("overrides"), "overrides"))
    grid = dict(mapping(content.get("grid"), "grid"))
    tasks = _tasks(grid.pop(TASKS)) if TASKS in grid else {"": Change()}
    listed = mapping(content.get("variants"), "variants") or {base[0].stem: None}
    study = Study(
        path=path,
        base=(shared, extra),
        variants={
            _name(n, "variants"): _variant(v, f"variants.{n}", beside) for n, v in listed.items()
        },
        grid=_grid(grid, "grid", beside),
        tasks=tasks,
        seeds=_seeds(content["seeds"], "seeds", 0),
        tuning=_tuning(content["tune"]) if "tune" in content else None,
        scratch=content.get("scratch"),
        report=mapping(content.get("report"), "report", scoring.KEYS),
        slurm=mapping(content["slurm"], "slurm") if "slurm" in content else None,
    )
    _require_consistent(study)
    return study


def _require_consistent(study: Study) -> None:
    tuning, scratch = study.tuning, study.scratch
    scoring.Scoring(**study.report)
    require(
        scratch is None or (isinstance(scratch, str) and scratch in study.variants),
        f"scratch must name the variant to train on each task alone, not {scratch}."
        + did_you_mean(str(scratch), study.variants),
    )
    for name, variant in study.variants.items():
        require(tuning or not variant.space, f"variants.{name}.space has no effect without tune")
    methods = study.method_count
    trials = tuning.trials * len(tuning.seeds) if tuning else 0
    require_size(methods * len(study.tasks) * (len(study.seeds) + trials))
    require(
        methods <= MAX_METHODS, f"{methods:,} methods are more than the limit of {MAX_METHODS:,}"
    )
    if tuning and (both := sorted(set(tuning.seeds) & set(study.seeds))):
        raise ConfigError(
            f"tune.seeds and seeds share {both[0]}. Scores on a seed that chose the settings would "
            "be too good."
        )


def _variant(value: Any, where: str, beside: Path) -> Variant:
    if not isinstance(value, dict):
        return Variant(_change(value, where, beside))
    own = dict(mapping(value, where, ("fragments", "overrides", "grid", "space")))
    grid = _grid(mapping(own.pop("grid", None), f"{where}.grid"), f"{where}.grid", beside)
    space = read_space(own.pop("space", None), f"{where}.space")
    return Variant(_change(own, where, beside), grid, space)


def _change(value: Any, where: str, beside: Path) -> Change:
    if not isinstance(value, dict):
        return Change(read_fragments(value, where, beside))
    mapping(value, where, ("fragments", "overrides"))
    return Change(
        read_fragments(value.get("fragments"), f"{where}.fragments", beside),
        read_overrides(value.get("overrides"), f"{where}.overrides"),
    )


def _grid(axes: dict[str, Any], where: str, beside: Path) -> list[Axis]:
    grid = []
    for name, options in axes.items():
        here = f"{where}.{name}"
        require(options and isinstance(options, list | dict), f"{here} must list values")
        require(name != TASKS, f"{here}: list tasks in the study's own grid, for all variants")
        if isinstance(options, dict):
            for label, option in options.items():
                require(
                    not isinstance(option, list) or all(_is_yaml(each) for each in option),
                    f"{here}.{label} is not a list of YAML files. For a setting, "
                    f"write {name}.{label}.",
                )
            grid.append(
                {_name(n, here): _change(v, f"{here}.{n}", beside) for n, v in options.items()}
            )
        else:
            key = setting_key(name, where)
            axis = {assignment(key, v): Change((), {key: v}) for v in distinct(options, here)}
            require(len(axis) == len(options), f"{here} lists values that read alike")
            grid.append(axis)
    return grid


def _is_yaml(name: object) -> bool:
    return str(name).lower().endswith((".yaml", ".yml"))


def _tasks(options: Any) -> Axis:
    where = f"grid.{TASKS}"
    require(options and isinstance(options, list), f"{where} must list tasks, or lists of tasks")
    streams = distinct([each if isinstance(each, list) else [each] for each in options], where)
    return {" ".join(map(str, tasks)): Change((), {TASKS: tasks}) for tasks in streams}


def _tuning(value: Any) -> Tuning:
    own = mapping(value, "tune", ("trials", "seeds", "space", "at_once"))
    trials, at_once = own.get("trials"), own.get("at_once", 1)
    require(type(trials) is int and trials > 1, "set tune.trials to 2 or more, for each method")
    require(type(at_once) is int and at_once > 0, "tune.at_once must be a positive whole number")
    seeds = _seeds(own.get("seeds", 2), "tune.seeds", FIRST_TUNING_SEED)
    return Tuning(own["trials"], seeds, read_space(own.get("space"), "tune.space"), at_once)


def _seeds(value: Any, where: str, first: int) -> list[int]:
    if type(value) is int and value > 0:
        require_size(value)
        return list(range(first, first + value))
    require(
        value and isinstance(value, list) and all(type(s) is int and s >= 0 for s in value),
        f"{where} must be how many, or a list of whole numbers from 0, not {value!r}",
    )
    return distinct(value, where)


def _name(name: str, where: str) -> str:
    require(
        len(name) <= MAX_NAME // 3 and name.isprintable() and (name.strip() or where != "variants"),
        f"{where}: {name[:40]!r} must be 1 to {MAX_NAME // 3} printable characters",
    )
    return name
