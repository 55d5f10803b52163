"""Percentile intervals from a stratified bootstrap over runs (Agarwal et al. 2021).

A resample is a weight for each run: how often it was drawn, over its stratum's size. Statistics
take a (runs, resamples) matrix of them, so that no resample needs its scores copied or sorted.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

MIN_RUNS = 3
"""With fewer in any stratum there is no interval."""

RESAMPLES = 2000
VALUES_AT_ONCE = 2**16


class Estimate(NamedTuple):
    """A number or an array, and the ends of its 95% interval, which are NaN if it has none."""

    value: Any = np.nan
    low: Any = np.nan
    high: Any = np.nan


def estimate(
    statistic: Callable[..., np.ndarray],
    *designs: Sequence[int],
    resamples: int = RESAMPLES,
    width: int = 0,
) -> Estimate:
    """Resample each design apart from the others. The same input always gives the same interval.

    Args:
        statistic: Takes weights for each design, and gives resamples along its last axis.
        designs: The sizes of the strata, whose runs are numbered one stratum after another.
        resamples: How many; 0 for no interval.
        width: How many values the statistic works through for one resample, if more than runs.
    """
    value = statistic(*(1 / np.repeat(sizes, sizes)[:, None] for sizes in designs))[..., 0]
    if not resamples or min(map(min, designs)) < MIN_RUNS:
        return Estimate(value, value * np.nan, value * np.nan)
    rng = np.random.default_rng(0)
    chunk = max(16, VALUES_AT_ONCE // max(width, *map(sum, designs)))
    draws = [
        statistic(*(_weights(sizes, min(chunk, resamples - done), rng) for sizes in designs))
        for done in range(0, resamples, chunk)
    ]
    with np.errstate(invalid="ignore"):
        return Estimate(value, *np.percentile(np.concatenate(draws, axis=-1), [2.5, 97.5], axis=-1))


def _weights(sizes: Sequence[int], resamples: int, rng: np.random.Generator) -> np.ndarray:
    size = np.repeat(sizes, sizes)[:, None]
    first = np.repeat(np.cumsum(sizes) - sizes, sizes)[:, None]
    drawn = first + (rng.random((len(size), resamples)) * size).astype(np.intp)
    counts = np.bincount((drawn * resamples + np.arange(resamples)).ravel(), minlength=drawn.size)
    return counts.reshape(drawn.shape) / size
