"""Each method's row of a report."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from plasticine.analysis.aggregates import Sample
from plasticine.analysis.bootstrap import MIN_RUNS, Estimate
from plasticine.analysis.comparison import Benchmark, unlike_problems
from plasticine.analysis.course import listing
from plasticine.analysis.grouping import differing
from plasticine.analysis.results import Method
from plasticine.analysis.scoring import Scoring
from plasticine.analysis.scratch import is_scratch

TITLES = {
    "iqm": "IQM",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap",
    "improvement": "P(improvement)",
    "average_performance": "Average performance",
    "forgetting": "Forgetting",
    "forward_transfer": "Forward transfer",
}
INCOMPLETE = "†"


@dataclass
class Summary:
    """Without a score on every task of its benchmark, a method has no `sample` and no estimates.

    Attributes:
        baseline: The method against which its forward transfer is measured.
    """

    method: Method
    sample: Sample | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    baseline: str = ""

    @property
    def is_complete(self) -> bool:
        return self.sample is not None and len(self.method.scored) == len(self.method.results)

    @property
    def label(self) -> str:
        return self.method.name + f" {INCOMPLETE}" * (not self.is_complete)


def summarize(benchmark: Benchmark, scoring: Scoring) -> list[Summary]:
    tasks = benchmark.tasks
    summaries = [_aggregated(method, tasks) for method in benchmark.methods]
    digests = [digest for method in benchmark.methods for digest in method.digests]
    is_raw = benchmark.is_raw(scoring)
    baselines = [e for e in summaries if e.method.settings and is_scratch(e.method.settings)]
    _note_fewer_seeds(summaries)
    for summary in (each for each in summaries if each.sample):
        if is_raw:
            del summary.estimates["optimality_gap"]
        if summary is not summaries[0] and summary.sample and summaries[0].sample:
            summary.estimates["improvement"] = summary.sample.improvement_on(summaries[0].sample)
        if digests:
            _add_retention(summary)
            _add_transfer(summary, baselines, is_raw)
    return summaries


def ranked(summaries: Iterable[Summary], key: str) -> list[Summary]:
    """From the highest estimate down, and then those without one."""
    return sorted(summaries, key=lambda each: -each.estimates.get(key, Estimate(-np.inf)).value)


def _note_fewer_seeds(summaries: list[Summary]) -> None:
    """Outside a study, nothing else says that a seed was meant to be there."""
    seeds = [dict.fromkeys(result.seed for result in each.method.results) for each in summaries]
    most = max(seeds, key=len)
    for summary, own in zip(summaries, seeds, strict=True):
        if own.keys() < most.keys():
            lacking = listing([seed for seed in most if seed not in own], 20)
            summary.notes.append(f"no run with seed {lacking}, which another method has")


def _aggregated(method: Method, tasks: list[str]) -> Summary:
    summary = Summary(method, notes=list(method.absences()))
    planned = set(method.tasks)
    scored = {task for result in method.scored for task in result.scores}
    if lacking := [task for task in tasks if task not in scored]:
        cure = " (--shared_tasks leaves such tasks out)" * (not planned.issuperset(lacking))
        summary.notes.append(f"no aggregate without a score on {listing(lacking, 4)}{cure}")
        return summary
    summary.sample = method.sample()
    summary.estimates = summary.sample.aggregates()
    if min(summary.sample.sizes) < MIN_RUNS:
        summary.notes.append(f"no interval with fewer than {MIN_RUNS} seeds")
    return summary


def _add_retention(summary: Summary) -> None:
    strata = summary.method.strata("retention")
    if all(run for stratum in strata for run in stratum):
        for name in strata[0][0]:
            numbers = [[{str(i): run[name]} for run in own] for i, own in enumerate(strata)]
            summary.estimates[name] = Sample(numbers).mean()


def _add_transfer(summary: Summary, baselines: list[Summary], is_raw: bool) -> None:
    """Against the from-scratch runs on the same problem whose settings are nearest."""
    method = summary.method
    if not method.settings or is_scratch(method.settings):
        return
    fitting = [each for each in baselines if not unlike_problems([method, each.method])]
    if not fitting:
        return
    if is_raw:
        summary.notes.append("no forward transfer without a range of returns")
        return
    pairs = ([m.settings for m in (method, each.method) if m.settings] for each in fitting)
    baseline = fitting[np.argmin([len(differing(pair)) for pair in pairs])]
    summary.baseline = baseline.label
    areas = [x for m in (method, baseline.method) for r in m.scored for x in r.areas.values()]
    if not baseline.sample or np.isnan(areas).any():
        summary.notes.append(
            f"no forward transfer without whole curves, also of {summary.baseline}"
        )
        return
    own, scratch = method.sample("areas"), baseline.method.sample("areas")
    found = summary.estimates["forward_transfer"] = own.transfer_over(scratch)
    if np.isnan(found.value):
        summary.notes.append("no forward transfer, because a from-scratch score reaches 1")
    elif np.isnan(found.low):
        is_few = min(own.sizes + scratch.sizes) < MIN_RUNS
        reason = "of too few seeds" if is_few else "some from-scratch runs reach 1"
        summary.notes.append(f"no interval for forward transfer, because {reason}")
