"""What a report keeps of one run. It is small, so that hundreds fit in memory."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from plasticine.analysis.course import Course
from plasticine.analysis.logs import read_log
from plasticine.analysis.scoring import Scale, Scoring
from plasticine.analysis.windows import Timeline, grouped_means
from plasticine.errors import ConfigError, require
from plasticine.run.folder import RunFolder
from plasticine.run.health import (
    NETWORK_DIAGNOSTICS,
    PREFIX,
    WINDOW_SIZE,
    extract_record,
    find_warnings,
)
from plasticine.run.identity import Settings

TASK_STARTS = ("first_task", "task_switch")
MISHAPS = ("simulator_error", "episode_restart")
PROFILE = re.compile(
    r"plasticity/(?P<subject>.+?)/(?P<kind>ntk_eigenvalue|rational/shape)/(?P<x>.+)"
)
WHOLE_NETWORK = re.compile(r"plasticity/([^/]+/[^/]+)")
MAX_MARKS = 300
LAST_EVALUATIONS = 5


@dataclass
class Digest:
    """Returns are normalised. Arrays have a row for each task of the stream, in the run's order.

    Attributes:
        absence: Why the run has no score, if it has none. It starts with the kind of reason.
        order: The tasks' names.
        by_task: `score` and `area`; curves named `training` and `evaluation`; and each metric.
        latest: The last value of each metric of a whole network, as `network/metric`.
        marks: Steps at which a method intervened.
        profiles: By kind and subject, the x and y of the latest shape or spectrum.
        matrix: The evaluation of each distinct task at the end of each task.
        retention: Average performance and forgetting.
        warnings: The evidence for each condition that held at the end of a task or of the log.
    """

    settings: Settings
    absence: str | None = None
    order: list[str] = field(default_factory=list)
    by_task: dict[str, np.ndarray] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)
    marks: np.ndarray = field(default_factory=lambda: np.empty(0))
    profiles: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    matrix: np.ndarray | None = None
    retention: dict[str, float] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)

    @property
    def course(self) -> Course:
        return Course.of(self.settings)

    @property
    def failed(self) -> bool:
        return (self.absence or "").startswith("failed")


def digest_run(
    folder: RunFolder, settings: Settings, scoring: Scoring, problem: str | None = None
) -> Digest:
    """`problem` is why the folder's own settings could not be read, if they could not."""
    if problem:
        return Digest(settings, f"unreadable: {problem}")
    if not folder.holds_run:
        return Digest(settings, f"failed: {folder.failure}" if folder.failure else "missing")
    try:
        return _Reader(folder, settings, scoring).read()
    except ConfigError as error:
        return Digest(settings, f"unreadable: {error}")


class _Reader:
    def __init__(self, folder: RunFolder, settings: Settings, scoring: Scoring) -> None:
        self._folder, self._scoring, self._scales = folder, scoring, scoring.scales(settings)
        self._digest, self._course = Digest(settings), Course.of(settings)
        tasks = len(self._course) if settings["data"].get("only") is None else 1
        self._timeline = Timeline(tasks, folder.budget // tasks)

    def read(self) -> Digest:
        digest, folder, timeline = self._digest, self._folder, self._timeline
        # Asked first: a run that finishes meanwhile would be scored on logs from before its end.
        finished = folder.finished
        logs = (read_log(folder, f"{name}.csv") for name in ("episodes", "metrics", "events"))
        episodes, metrics, events = (log[log["step"] <= folder.budget] for log in logs)
        metrics = metrics[metrics["step"] > 0]
        self._read_events(events, finished)
        returns = {"training": self._training(episodes), "evaluation": self._evaluation(metrics)}
        for kind, (steps, values) in returns.items():
            if len(steps):
                digest.by_task[kind] = timeline.means(steps, values, self._course.windows)
        self._read_metrics(metrics)
        self._read_warnings(metrics)
        area = timeline.area(*returns[self._scoring.area_returns])
        final = timeline.final(*returns[self._scoring.returns])
        score = area if self._scoring.score == "auc" else final
        reached = max(int(log["step"].to_numpy().max(initial=0)) for log in (episodes, metrics))
        if not finished:
            progress = f"unfinished, at step {reached:,} of {folder.budget:,}"
            digest.absence = f"failed: {folder.failure}" if folder.failure else progress
        elif np.isnan(score).any():
            task = digest.order[np.isnan(score).argmax()]
            digest.absence = f"unscored: no {self._scoring.returns} episode ended on {task}"
        else:
            digest.by_task |= {"score": score, "area": area}
            self._read_retention(metrics)
        return digest

    def _read_events(self, events: pd.DataFrame, finished: bool) -> None:
        names = sorted(self._scales, key=len, reverse=True)
        for detail in events["detail"][events["event"].isin(TASK_STARTS)]:
            self._digest.order += [n for n in names if f"{detail};".startswith(f"{n};")][:1]
        require(
            not finished or len(self._digest.order) == self._timeline.tasks,
            f"{self._folder.path / 'events.csv'} does not list the tasks of config.yaml",
        )
        steps = events["step"][~events["event"].isin(TASK_STARTS + MISHAPS)].to_numpy()
        _, apart = np.unique(steps * MAX_MARKS // self._folder.budget, return_index=True)
        self._digest.marks = steps[apart]

    def _training(self, episodes: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        values = np.full(len(episodes), np.nan)
        for task, scale in self._scales.items():
            own = (episodes["task"] == task).to_numpy()
            if own.any():
                values[own] = _normalized(episodes[scale.column].to_numpy()[own], scale)
        return episodes["step"].to_numpy(), values

    def _evaluation(self, metrics: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """On whichever task is being trained."""
        rows = metrics[metrics["name"].isin(("eval/return", "eval/success"))]
        steps, values = rows["step"].to_numpy(), np.full(len(rows), np.nan)
        tasks = pd.Series(self._digest.order).reindex(self._timeline.window_of(steps)).to_numpy()
        for task, scale in self._scales.items():
            own = (tasks == task) & (rows["name"] == f"eval/{scale.column}").to_numpy()
            values[own] = _normalized(rows["value"].to_numpy()[own], scale)
        return steps[~np.isnan(values)], values[~np.isnan(values)]

    def _read_metrics(self, metrics: pd.DataFrame) -> None:
        names, codes = metrics["name"].cat.categories, metrics["name"].cat.codes.to_numpy()
        steps, values = metrics["step"].to_numpy(), metrics["value"].to_numpy()
        windows, tasks = self._course.windows, self._timeline.tasks
        groups = codes.astype(int) * tasks * windows + self._timeline.window_of(steps, windows)
        means = grouped_means(groups, values, len(names) * tasks * windows)
        latest = pd.Series(values).groupby(codes).last()
        points = defaultdict(list)
        for code, name in enumerate(names):
            if profile := PROFILE.fullmatch(name):
                x = float(profile["x"])
                points[profile["kind"], profile["subject"]].append((x, latest.get(code, np.nan)))
            elif name.startswith("plasticity/"):
                self._digest.by_task[name] = means.reshape(-1, tasks, windows)[code].copy()
                if (whole := WHOLE_NETWORK.fullmatch(name)) and code in latest:
                    self._digest.latest[whole[1]] = latest[code]
        self._digest.profiles = {key: np.array(sorted(own)).T for key, own in points.items()}

    def _read_warnings(self, metrics: pd.DataFrame) -> None:
        names = [PREFIX + name for name in NETWORK_DIAGNOSTICS]
        rows = metrics[metrics["name"].isin(names)]
        if rows.empty:
            return
        table = rows.groupby(["step", "name"], observed=True)["value"].last().unstack()
        tasks = self._timeline.window_of(table.index.to_numpy())
        values, columns = table.to_numpy(), list(table.columns)
        for last in np.flatnonzero(np.diff(tasks, append=-1)):
            window = values[max(0, last + 1 - WINDOW_SIZE) : last + 1].tolist()
            records = [extract_record(dict(zip(columns, row, strict=True))) for row in window]
            self._digest.warnings |= find_warnings(records)

    def _read_retention(self, metrics: pd.DataFrame) -> None:
        """Wołczyk et al. 2021. Each point averages a task's last five evaluations."""
        course, order, timeline = self._course, self._digest.order, self._timeline
        names = []
        for position, task in enumerate(order):
            label = f"{task}@{position // len(course.tasks)}" if course.redrawn else task
            names.append(f"eval/{label}/{self._scales[task].column}")
        scales = dict(zip(names, map(self._scales.__getitem__, order), strict=True))
        rows = metrics[metrics["name"].isin(list(scales))]
        if rows.empty:
            return
        by_task = rows.assign(position=timeline.window_of(rows["step"].to_numpy()))

        def table(evaluations: int) -> pd.DataFrame:
            last = by_task.groupby(["position", "name"]).tail(evaluations)
            raw = last.pivot_table("value", "position", "name")
            raw = raw.reindex(index=range(timeline.tasks), columns=list(scales))
            return raw.apply(
                lambda column: _normalized(column.to_numpy(), scales[str(column.name)])
            )

        self._digest.matrix = table(1).to_numpy()
        settled = table(LAST_EVALUATIONS)[names].to_numpy()
        at_end, after_own = settled[-1], settled.diagonal()
        self._digest.retention = {
            "average_performance": at_end.mean(),
            "forgetting": (after_own - at_end).mean(),
        }


def _normalized(values: np.ndarray, scale: Scale) -> np.ndarray:
    return (values - scale.low) / (scale.high - scale.low)
