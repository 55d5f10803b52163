"""Which metrics foretell performance: their rank correlation with it, across runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from plasticine.analysis.bootstrap import Estimate, estimate
from plasticine.analysis.buckets import by
from plasticine.analysis.digest import WHOLE_NETWORK, Digest
from plasticine.analysis.results import Method
from plasticine.analysis.scratch import is_scratch
from plasticine.run.identity import fires_at_switches

MIN_RUNS = 10
"""On one stream. With fewer, even a correlation of 0.6 is within chance."""

SCORE_SO_FAR = "score so far"


class Correlation(NamedTuple):
    """Spearman's ρ between a metric half-way through a run and the score after that.

    Attributes:
        partial: What remains of it among runs that have scored alike so far.
    """

    metric: str
    runs: int
    plain: Estimate
    partial: Estimate


class _Halves(NamedTuple):
    """One run: each metric and the score as its first half ends, and the second half's score."""

    method: str
    early: dict[str, float]
    later: float


def correlate(methods: Sequence[Method], returns: str) -> list[Correlation]:
    """The score so far, then the metrics from the strongest down. Streams weigh the same."""
    runs = [(m.name, run) for m in methods for run in m.digests if _can_foretell(run)]
    streams = [
        [_halves(name, run, returns) for name, run in own]
        for own in by(runs, lambda pair: pair[1].course).values()
    ]
    names = dict.fromkeys(name for own in streams for run in own for name in run.early)
    found = [each for name in names if (each := _correlation(name, streams))]
    found.sort(key=lambda each: (each.metric != SCORE_SO_FAR, -abs(each.plain.value)))
    return found if any(each.metric != SCORE_SO_FAR for each in found) else []


def _can_foretell(run: Digest) -> bool:
    """Not if the network that was measured is altered or replaced before the next task."""
    callbacks = run.settings["trainer"]["callbacks"] or []
    return not (run.absence or is_scratch(run.settings) or any(map(fires_at_switches, callbacks)))


def _halves(method: str, run: Digest, returns: str) -> _Halves:
    middle = len(run.course) // 2

    def cut(name: str) -> list[np.ndarray]:
        """A stream's task before its middle and those after it, or a single task's halves."""
        rows = run.by_task[name]
        parts = (rows[middle - 1 : middle], rows[middle:]) if middle else np.array_split(rows[0], 2)
        return [part[~np.isnan(part)] for part in parts]

    so_far, later = cut("score" if middle else returns)
    metrics = filter(None, map(WHOLE_NETWORK.fullmatch, run.by_task))
    first_halves = {SCORE_SO_FAR: so_far} | {name[1]: cut(name[0])[0] for name in metrics}
    if not len(so_far) or not len(later):
        return _Halves(method, {}, np.nan)
    early = {name: values[-1] for name, values in first_halves.items() if len(values)}
    return _Halves(method, early, later.mean())


def _correlation(metric: str, streams: Sequence[Sequence[_Halves]]) -> Correlation | None:
    tables, designs = [], []
    for stream in streams:
        strata = by((run for run in stream if metric in run.early), lambda run: run.method).values()
        rows = [(r.early[metric], r.later, r.early[SCORE_SO_FAR]) for own in strata for r in own]
        table = np.array(rows).T
        if len(rows) >= MIN_RUNS and all(len(set(column)) > 1 for column in table[:2]):
            tables.append(table)
            designs.append([len(own) for own in strata])
    if not tables:
        return None

    def both(*weights: np.ndarray) -> np.ndarray:
        return np.mean(list(map(_spearman, tables, weights)), axis=0)

    plain, partial = map(Estimate._make, zip(*estimate(both, *designs), strict=True))
    count = sum(map(sum, designs))
    return Correlation(metric, count, plain, Estimate() if metric == SCORE_SO_FAR else partial)


def _spearman(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the first two rows, and of the same given the third, for each column of weights."""
    x, y, given = (_standard_ranks(row, weights) for row in table)
    xy, xg, yg = ((a * b * weights).sum(axis=0) for a, b in ((x, y), (x, given), (y, given)))
    return np.stack([xy, _over_root(xy - xg * yg, (1 - xg**2) * (1 - yg**2))])


def _standard_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred and of length 1 under the weights. Ties share a rank."""
    places = np.unique(values, return_inverse=True)[1]
    tied = csr_array((np.ones(len(values)), (places, np.arange(len(values))))) @ weights
    ranks = (tied.cumsum(axis=0) - tied / 2)[places] - weights.sum(axis=0) / 2
    return _over_root(ranks, (ranks**2 * weights).sum(axis=0))


def _over_root(values: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Zero where nothing varies, since that foretells nothing."""
    return values / np.sqrt(np.where(variance > 1e-9, variance, np.inf))
