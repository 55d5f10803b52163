"""Figures over the course of training: returns, scores task by task, and every metric."""

import os.path
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from plasticine.analysis.aggregates import Sample
from plasticine.analysis.bootstrap import RESAMPLES, Estimate, estimate
from plasticine.analysis.buckets import by
from plasticine.analysis.course import Course
from plasticine.analysis.digest import Digest
from plasticine.analysis.scoring import Scoring
from plasticine.analysis.summary import Summary
from plasticine.reporting.panels import MOST_LINES, STEPS, Curve, Panel, Stray, plot_panels
from plasticine.reporting.style import Plot, in_words

METRIC = re.compile(r"plasticity/(?P<subject>[^/]+(/\d+)?)/(?P<metric>.+)")
AGGREGATE_POINTS = 25
KEY = (
    "Lines are means over finished runs, and bands their 95% bootstrap intervals. A thin line is a "
    "run with no score, ending in a cross if it failed."
)
MARKS = "Grey lines part the tasks, and triangles mark interventions."


def learning_curves(summaries: Sequence[Summary], scoring: Scoring) -> Iterator[Plot]:
    labels = [summary.label for summary in summaries]
    for kind in ("training", "evaluation"):
        panels: dict[object, Panel] = {}
        for summary in summaries:
            for course, runs in by(summary.method.digests, lambda run: run.course).items():
                if not any(kind in run.by_task for run in runs):
                    continue
                y_label, restore = _unit(runs[0], scoring)
                key = course if len(course) > 1 else course.tasks
                panel = panels.setdefault(key, Panel(course.title, STEPS, y_label))
                rows = [restore(_over_time(run, kind)) for run in runs]
                panel.tasks = _task_names(course)
                panel.curves[summary.label] = curve_of(course.window_ends, runs, rows, marked=True)
        caption = f"{kind.capitalize()} episodes. {KEY} {MARKS}"
        own = list(panels.values())
        yield from plot_panels(
            f"{kind}_curves", "Learning", caption, own, labels, prefer_lines=True
        )


def task_scores(summaries: Sequence[Summary], score_label: str) -> Iterator[Plot]:
    panels: dict[object, Panel] = {}
    for summary in summaries:
        scored = [run for run in summary.method.scored if len(run.in_turn) > 1]
        for (stream, length), runs in by(scored, lambda r: (r.stream, len(r.in_turn))).items():
            panel = panels.setdefault((stream, length), Panel(stream, "Task", score_label))
            rows = [np.array(run.in_turn) for run in runs]
            panel.curves[summary.label] = Curve(np.arange(1.0, length + 1), _mean([rows]))
    caption = (
        "The score on each task of the stream, in turn: means over finished runs, with 95% "
        "bootstrap intervals. A fall on tasks that are no harder is lost plasticity."
    )
    labels = [summary.label for summary in summaries]
    own = list(panels.values())
    yield from plot_panels("task_scores", "Learning", caption, own, labels, prefer_lines=True)


def aggregate_curves(summaries: Sequence[Summary], scoring: Scoring) -> Iterator[Plot]:
    panel = Panel("", STEPS, "IQM of normalised score")
    for summary in summaries:
        scored = [run for run in summary.method.digests if not run.absence]
        strata = list(by(scored, lambda run: run.course).values())
        if not summary.sample or len(strata) < 2 or len({len(run.course) for run in scored}) > 1:
            continue
        curves = [np.array([_over_time(run, scoring.returns) for run in own]) for own in strata]
        known = np.flatnonzero(np.isfinite(np.concatenate(curves)).all(axis=0))
        points = known[:: -(1 + len(known) // (AGGREGATE_POINTS + 1))][::-1]
        found = [
            Sample([[{str(i): y} for y in own[:, point]] for i, own in enumerate(curves)]).iqm()
            for point in points
        ]
        if found:
            x = scored[0].course.window_ends[points]
            panel.curves[summary.label] = Curve(x, Estimate(*np.array(found).T))
    caption = (
        f"The IQM over all tasks and finished runs, of {scoring.returns} episodes, with 95% "
        "stratified bootstrap intervals."
    )
    labels = [summary.label for summary in summaries]
    own = [panel] * bool(panel.curves)
    yield from plot_panels("iqm_curves", "Learning", caption, own, labels, prefer_lines=True)


def metric_curves(summaries: Sequence[Summary]) -> Iterator[Plot]:
    figures: dict[str, dict[object, Panel]] = defaultdict(dict)
    for summary in summaries:
        for length, runs in by(summary.method.digests, lambda run: len(run.course)).items():
            course = runs[0].course
            names = dict.fromkeys(name for run in runs for name in run.by_task)
            for name in filter(None, map(METRIC.fullmatch, names)):
                metric, subject = name["metric"], name["subject"]
                blank = Panel(
                    subject, STEPS, in_words(metric), tasks=[""] * length, may_be_log=True
                )
                key = subject, length, course.task_steps if length > 1 else 0
                rows = [_over_time(run, name[0]) for run in runs]
                banded = len(summaries) <= MOST_LINES
                curve = curve_of(course.window_ends, runs, rows, marked=True, banded=banded)
                figures[metric].setdefault(key, blank).curves[summary.label] = curve
    labels = [summary.label for summary in summaries]
    for metric, panels in sorted(figures.items()):
        own = sorted(panels.values(), key=lambda panel: panel.title)
        caption = f"{own[0].y_label}, with runs on separate tasks averaged. {KEY} {MARKS}"
        yield from plot_panels(f"metric-{metric}", "Plasticity metrics", caption, own, labels)


def curve_of(
    x: np.ndarray,
    runs: Sequence[Digest],
    rows: Sequence[np.ndarray],
    marked: bool = False,
    banded: bool = True,
) -> Curve:
    """The mean of the finished runs' rows, each task weighing the same. The others stay apart."""
    pairs = list(zip(runs, rows, strict=True))
    strays = [Stray(row, run.failed) for run, row in pairs if run.absence]
    finished = by([pair for pair in pairs if not pair[0].absence], lambda pair: pair[0].course)
    strata = [[row for _, row in own] for own in finished.values()]
    marks = max((run.marks for run in runs), key=len) if marked else np.empty(0)
    return Curve(x, _mean(strata, banded) if strata else Estimate(*[x * np.nan] * 3), strays, marks)


def _mean(strata: Sequence[Sequence[np.ndarray]], banded: bool = True) -> Estimate:
    values = np.concatenate(strata).T
    known = np.isfinite(values)
    sums = np.where(known, values, 0)

    def mean(weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return sums @ weights / (known @ weights)

    return estimate(mean, [len(stratum) for stratum in strata], resamples=RESAMPLES * banded)


def _over_time(run: Digest, name: str) -> np.ndarray:
    """A window in which no training episode ended has the return of the one that was running."""
    if name not in run.by_task:
        return run.course.window_ends * np.nan
    rows = run.by_task[name]
    if name == "training":
        filled = pd.DataFrame(rows).bfill(axis=1)
        rows = (filled if run.absence else filled.ffill(axis=1)).to_numpy()
    return rows.ravel()


def _unit(run: Digest, scoring: Scoring) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    """The y label and the way back to raw returns, if the stream has one task that has them."""
    (task, scale), *others = scoring.scales(run.settings).items()
    if others:
        return "Normalised score", lambda values: values
    label = "Accuracy" if task.startswith("dataset/") else scale.column.capitalize()
    return label, lambda values: scale.low + values * (scale.high - scale.low)


def _task_names(course: Course) -> list[str]:
    if course.shuffled or len(set(course.tasks)) == 1:
        return [""] * len(course)
    shared = re.sub(r"[^/-]*$", "", os.path.commonprefix(course.tasks))  # noqa: RUF071
    return [task.removeprefix(shared) for task in course.order]
