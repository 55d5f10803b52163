"""Aggregates and their intervals, against SciPy and against a bootstrap written the plain way."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from plasticine.analysis.aggregates import Sample

SCORES = st.sampled_from([-2.0, 0.0, 0.25, 0.5, 1.0, 1.5, 40.0]) | st.floats(-5, 5)


def matrices(tasks):
    return arrays(float, st.tuples(st.integers(1, 7), st.just(tasks)), elements=SCORES)


def by_task(matrix):
    return Sample([[{str(t): x} for x in column] for t, column in enumerate(np.transpose(matrix))])


def as_stream(matrix):
    return Sample([[{str(t): x for t, x in enumerate(row)} for row in matrix]])


def plain(matrices):
    """The four aggregates of (…, runs, tasks) scores."""
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    return {
        "iqm": stats.trim_mean(flat, 0.25, axis=-1),
        "mean": flat.mean(-1),
        "median": np.median(matrices.mean(-2), axis=-1),
        "optimality_gap": 1 - np.minimum(flat, 1).mean(-1),
    }


@pytest.mark.parametrize("arrange", [by_task, as_stream])
@given(matrix=st.integers(1, 5).flatmap(matrices))
def test_the_aggregates_are_scipys(arrange, matrix):
    found = {name: each.value for name, each in arrange(matrix).aggregates(resamples=0).items()}
    assert found == pytest.approx(plain(matrix), abs=1e-9)


@given(st.integers(1, 4).flatmap(lambda tasks: st.tuples(matrices(tasks), matrices(tasks))))
def test_the_probability_of_improvement_is_mann_and_whitneys(pair):
    x, y = pair
    wins = stats.mannwhitneyu(x, y, method="asymptotic").statistic.mean() / (len(x) * len(y))
    assert by_task(x).improvement_on(as_stream(y), False).value == pytest.approx(wins)


@given(matrix=st.integers(1, 4).flatmap(matrices))
def test_a_profile_is_the_share_of_scores_above_each_threshold(matrix):
    thresholds = np.array([-3, 0, 0.5, 1, 50])
    shares = [(matrix > threshold).mean() for threshold in thresholds]
    assert by_task(matrix).profile(thresholds, False).value == pytest.approx(shares)


@pytest.mark.parametrize("arrange", [by_task, as_stream])
def test_intervals_are_those_of_a_plain_bootstrap(arrange):
    rng = np.random.default_rng(1)
    matrix = rng.normal(0.6, 0.3, (7, 1)) + rng.normal(0, 0.1, (7, 4))
    picks = rng.integers(7, size=(40_000, 7, 4 if arrange is by_task else 1))
    resampled = plain(matrix[picks, np.arange(4)])
    for name, (_, low, high) in arrange(matrix).aggregates().items():
        assert [low, high] == pytest.approx(np.percentile(resampled[name], [2.5, 97.5]), abs=0.01)


def test_a_stream_is_resampled_by_whole_runs_so_its_tasks_are_not_taken_for_more_seeds():
    matrix = np.repeat(np.linspace(0, 1, 5)[:, None], 25, axis=1)
    widths = [np.ptp(arrange(matrix).aggregates()["mean"]) for arrange in (as_stream, by_task)]
    assert widths[0] == pytest.approx(5 * widths[1], rel=0.15)


def test_the_interval_of_improvement_resamples_both_methods_apart():
    rng = np.random.default_rng(2)
    x, y = rng.normal(0.3, 1, (8, 2)), rng.normal(0, 1, (8, 2))
    ours, theirs = (m[rng.integers(8, size=(5000, 8, 2)), np.arange(2)] for m in (x, y))
    wins = (ours[:, :, None] > theirs[:, None]).mean((1, 2, 3))
    _, low, high = by_task(x).improvement_on(by_task(y))
    assert [low, high] == pytest.approx(np.percentile(wins, [2.5, 97.5]), abs=0.03)


def test_two_seeds_give_no_interval_and_three_do():
    matrix = np.arange(6.0).reshape(3, 2)
    assert np.isnan(by_task(matrix[:2]).aggregates()["iqm"][1:]).all()
    assert np.isfinite(by_task(matrix).aggregates()["iqm"]).all()


def test_a_task_with_fewer_runs_weighs_no_less():
    sample = Sample([[{"easy": 1.0}] * 6, [{"hard": 0.0}] * 2])
    assert [each.value for each in sample.aggregates().values()] == pytest.approx([0.5] * 4)


def test_forward_transfer_is_zero_for_a_copy_and_undefined_at_a_perfect_baseline():
    scratch = as_stream([[0.2, 0.5], [0.4, 0.7]])
    assert scratch.transfer_over(scratch).value == pytest.approx(0)
    assert as_stream([[0.65, 0.4]]).transfer_over(scratch).value == pytest.approx((0.5 - 0.5) / 2)
    assert as_stream([[1.0, 0.6]]).transfer_over(scratch).value == pytest.approx(0.5)
    assert np.isnan(scratch.transfer_over(as_stream([[1.0, 0.5]])).value)
