"""How a run's returns become one score for each task."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from plasticine.analysis import published_ranges as published
from plasticine.analysis.published_ranges import Range
from plasticine.errors import did_you_mean, require
from plasticine.run.identity import Settings, callback_names, class_name

KEYS = ("score", "returns", "ranges")
MIN_POINTS_FOR_AREA = 10
CHOICES = {"score": ("final", "auc"), "returns": ("auto", "training", "evaluation")}


class Scale(NamedTuple):
    """`low` becomes 0 and `high` 1. With no `source`, scores are raw."""

    low: float = 0
    high: float = 1
    source: str | None = None
    column: str = "return"


@dataclass(frozen=True)
class Scoring:
    """The `report` section of a study.

    Attributes:
        score: The mean over the last tenth of a task, or the area under its whole curve.
        returns: Of which episodes; `auto` takes evaluation if every run has it.
        ranges: For tasks with no published range, or in place of it.
        area_returns: Of which episodes areas are taken. `suited_to` decides it.
    """

    score: Literal["final", "auc"] = "final"
    returns: Literal["auto", "training", "evaluation"] = "auto"
    ranges: Mapping[str, Range] = field(default_factory=dict)
    area_returns: str = "training"

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            require(value in choices, f"{name} must be {' or '.join(choices)}, not {value}")
        require(isinstance(self.ranges, Mapping), "ranges must hold `task: [low, high]` lines")
        for task, bounds in self.ranges.items():
            is_pair = isinstance(bounds, list | tuple) and len(bounds) == 2
            require(
                is_pair
                and all(isinstance(bound, int | float) for bound in bounds)
                and -math.inf < bounds[0] < bounds[1] < math.inf,
                f"ranges: {task} needs a low and a higher return, not {bounds}",
            )

    def suited_to(self, runs: Iterable[Settings]) -> Self:
        """With `auto` decided. Refuses what cannot score these runs."""
        runs = list(runs)
        evaluated = all("Evaluation" in callback_names(settings) for settings in runs)
        require(
            evaluated or self.returns != "evaluation",
            "returns: not every run has the Evaluation callback. Use training.",
        )
        tasks = {task for settings in runs for task in settings["data"]["tasks"]}
        for task in self.ranges:
            require(
                task in tasks, f"ranges: no run has the task {task}.{did_you_mean(task, tasks)}"
            )
        is_dense = all(map(_is_evaluated_often, runs))
        require(
            is_dense or (self.score, self.returns) != ("auc", "evaluation"),
            f"score: an area needs {MIN_POINTS_FOR_AREA} evaluations in each task, which not every "
            "run has. Use training returns.",
        )
        may_evaluate = evaluated and self.returns != "training"
        areas: Any = "evaluation" if may_evaluate and is_dense else "training"
        returns: Any = "evaluation" if may_evaluate else "training"
        return replace(self, returns=areas if self.score == "auc" else returns, area_returns=areas)

    def scales(self, settings: Settings) -> dict[str, Scale]:
        return {task: self._scale(task, settings["data"]) for task in settings["data"]["tasks"]}

    def require_comparable(self, runs: Iterable[Settings]) -> None:
        """Raw returns of different tasks must not meet in one aggregate."""
        scales = {task: scale for run in runs for task, scale in self.scales(run).items()}
        raw = [task for task, scale in scales.items() if scale.source is None]
        require(
            not raw or len(scales) == 1,
            f"{', '.join(raw[:5])}: there is no published range of returns, so scores cannot be "
            "pooled with other tasks'. Give the returns that count as 0 and 1, with "
            "`--range TASK LOW HIGH` or a study's report.ranges.",
        )

    def _scale(self, task: str, data: Settings) -> Scale:
        suite, _, name = task.partition("/")
        if task in self.ranges:
            return Scale(*self.ranges[task], "Given for this report")
        if suite == "metaworld":
            return Scale(source="The share of episodes that succeed", column="success")
        if suite == "dataset":
            return Scale(source="Accuracy")
        # The LQR tasks pay a cost without bounds.
        if suite == "dmc" and not name.startswith("lqr-"):
            return Scale(*published.DMC, published.DMC_SOURCE)
        if suite == "procgen" and name in published.PROCGEN:
            mode = data["procgen"]["mode"]
            return Scale(*published.PROCGEN[name][mode], f"{published.PROCGEN_SOURCE}; {mode}")
        ranges, source = {
            "ale": (published.ATARI, published.ATARI_SOURCE),
            "craftax": (published.CRAFTAX, published.CRAFTAX_SOURCE),
            "gym": (published.GYM, published.GYM_SOURCE),
        }.get(suite, ({}, None))
        return Scale(*ranges[name], source) if name in ranges else Scale()


def _is_evaluated_often(settings: Settings) -> bool:
    listed = settings["trainer"]["callbacks"] or []
    intervals = (each["init_args"]["every"] for each in listed if class_name(each) == "Evaluation")
    longest = settings["data"]["steps_per_task"] / MIN_POINTS_FOR_AREA
    return any(every and every <= longest for every in intervals)
