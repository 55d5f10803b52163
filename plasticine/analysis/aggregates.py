"""Aggregates of normalised scores over runs and tasks (Agarwal et al. 2021)."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from plasticine.analysis.bootstrap import RESAMPLES, Estimate, estimate

AGGREGATES = ("iqm", "mean", "median", "optimality_gap")
AGGREGATE_RESAMPLES = 50_000

Run = Mapping[str, float]
"""A score for each task of one run."""


class Sample:
    """Every task weighs the same, however many runs it has.

    Args:
        strata: Runs on the same tasks, which are resampled among themselves, and each as a whole.
    """

    def __init__(self, strata: Sequence[Sequence[Run]]) -> None:
        self.sizes = [len(stratum) for stratum in strata]
        runs = [run for stratum in strata for run in stratum]
        self.tasks = sorted({task for run in runs for task in run})
        numbers = {task: number for number, task in enumerate(self.tasks)}
        entries = [(s, numbers[task], i) for i, run in enumerate(runs) for task, s in run.items()]
        self.scores, self._tasks, self._runs = map(np.array, zip(*sorted(entries), strict=True))
        self._by_task = csr_array((self.scores, (self._tasks, self._runs)))
        self._gaps = np.bincount(self._runs, 1 - np.minimum(self.scores, 1)) / len(self.tasks)

    def aggregates(self, resamples: int = AGGREGATE_RESAMPLES) -> dict[str, Estimate]:
        def all_four(weights: np.ndarray) -> np.ndarray:
            means = self._by_task @ weights
            middle, gap = np.median(means, axis=0), self._gaps @ weights
            return np.stack([self._iqm(weights), means.mean(axis=0), middle, gap])

        found = estimate(all_four, self.sizes, resamples=resamples, width=len(self.scores))
        return {name: Estimate(*three) for name, *three in zip(AGGREGATES, *found, strict=True)}

    def iqm(self) -> Estimate:
        return estimate(self._iqm, self.sizes, width=len(self.scores))

    def mean(self) -> Estimate:
        return estimate(
            lambda w: (self._by_task @ w).mean(axis=0), self.sizes, width=len(self.tasks)
        )

    def profile(self, thresholds: np.ndarray, with_interval: bool = True) -> Estimate:
        """The share of scores above each threshold."""
        above = np.array([np.bincount(self._runs, self.scores > each) for each in thresholds])
        resamples = RESAMPLES * with_interval
        return estimate(lambda w: above @ w / len(self.tasks), self.sizes, resamples=resamples)

    def improvement_on(self, other: "Sample", with_interval: bool = True) -> Estimate:
        """P(X > Y) + ½P(X = Y), averaged over the tasks, which both must have."""
        # Complex numbers sort by their real part first.
        ours, theirs = (each._tasks + 1j * each.scores for each in (self, other))
        order = np.argsort(theirs)
        below, not_above = (theirs[order].searchsorted(ours, side) for side in ("left", "right"))

        def probability(own: np.ndarray, others: np.ndarray) -> np.ndarray:
            passed = np.cumulative_sum(others[other._runs[order]], axis=0, include_initial=True)
            # Each earlier task has added a weight of 1.
            beaten = (passed[below] + passed[not_above]) / 2 - self._tasks[:, None]
            return ((own[self._runs] * beaten).sum(axis=0) / len(self.tasks)).clip(0, 1)

        resamples, width = RESAMPLES * with_interval, len(ours) + len(theirs)
        return estimate(probability, self.sizes, other.sizes, resamples=resamples, width=width)

    def transfer_over(self, scratch: "Sample") -> Estimate:
        """(AUC − B)/(1 − B), averaged over the tasks (Wołczyk et al. 2021). Undefined at B ≥ 1."""

        def transfer(own: np.ndarray, others: np.ndarray) -> np.ndarray:
            baseline = scratch._by_task @ others
            room = np.where(baseline < 1 - 1e-9, 1 - baseline, np.nan)
            return ((self._by_task @ own - baseline) / room).mean(axis=0)

        return estimate(transfer, self.sizes, scratch.sizes, width=len(self.tasks))

    def _iqm(self, weights: np.ndarray) -> np.ndarray:
        """Of N scores, ⌊N/4⌋ are dropped from each end."""
        cut = len(self.scores) // 4 / len(self.scores) * len(self.tasks)
        # Along rows, where NumPy accumulates several times as fast.
        passed = weights.T.take(self._runs, axis=1)
        passed.cumsum(axis=1, out=passed).clip(cut, len(self.tasks) - cut, out=passed)
        kept = (passed[:, 0] - cut) * self.scores[0] + np.diff(passed) @ self.scores[1:]
        return kept / (len(self.tasks) - 2 * cut)
