"""Which metrics foretell later scores, against SciPy's rank correlation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import make_run
from scipy.stats import pearsonr, rankdata, spearmanr

import plasticine
from plasticine.analysis.comparison import compare
from plasticine.analysis.correlations import SCORE_SO_FAR, _spearman, correlate

RANK, DORMANT = "actor/effective_rank", "actor/dormant_ratio"


def partial_spearman(x, y, known):
    """By its definition: the correlation of what a line through the third leaves of each."""
    x, y, known = map(rankdata, (x, y, known))
    return pearsonr(*(v - np.polyval(np.polyfit(known, v, 1), known) for v in (x, y))).statistic


def found_in(*paths):
    comparison = compare(list(map(Path, paths)), {}, False)
    [benchmark] = comparison.benchmarks
    return {each.metric: each for each in correlate(benchmark.methods, comparison.scoring.returns)}


def make_streams(folder, rng, task="dmc/walker-walk", **settings):
    """Three methods with four seeds, on five tasks. Returns each run's scores and ranks."""
    scores, ranks = rng.uniform(0, 1000, (2, 12, 5))
    for n in range(12):
        logged = [(1000 * (i + 1), f"plasticity/{RANK}", ranks[n, i]) for i in range(5)]
        logged += [(2000, f"plasticity/{DORMANT}", -scores[n, 2:].sum())]
        logged += [(2000, "plasticity/actor/constant", 1), (2000, "plasticity/actor/0/layer", n)]
        own = {"model": {"epochs": 1 + n // 4}, "metrics": logged, "rounds": 5, **settings}
        make_run(f"{folder}/{n}", scores[n], [task], seed=n % 4, **own)
    return scores, ranks


def test_a_metric_at_the_middle_switch_is_held_against_the_tasks_after_it():
    scores, ranks = make_streams("runs", np.random.default_rng(0))
    found, later = found_in("runs"), scores[:, 2:].mean(1)
    assert list(found) == [SCORE_SO_FAR, DORMANT, RANK]
    assert found[DORMANT].plain == pytest.approx((-1, -1, -1))
    assert found[SCORE_SO_FAR].plain.value == pytest.approx(spearmanr(scores[:, 1], later)[0])
    _, runs, plain, partial = found[RANK]
    assert (runs, plain.value) == (12, pytest.approx(spearmanr(ranks[:, 1], later)[0]))
    assert partial.value == pytest.approx(partial_spearman(ranks[:, 1], later, scores[:, 1]))
    assert plain.low < plain.value < plain.high


def test_runs_are_ranked_within_their_stream_and_those_changed_at_a_switch_are_left_out():
    rng = np.random.default_rng(1)
    parts = [make_streams(f"runs/{name}", rng, f"dmc/walker-{name}") for name in ("walk", "run")]
    reset = {"class_path": "Reset", "init_args": {"unit": "switches"}}
    make_streams("runs/reset", rng, callbacks=[reset])
    make_streams("runs/unfinished", rng, callbacks=["TRAC"], finished=False)
    expected = np.mean([spearmanr(ranks[:, 1], own[:, 2:].mean(1))[0] for own, ranks in parts])
    found = found_in("runs")[RANK]
    assert (found.runs, found.plain.value) == (24, pytest.approx(expected))


@pytest.mark.parametrize("count", [9, 10])
def test_a_single_task_is_cut_in_half_and_needs_ten_runs(count):
    early, late, before, after = np.random.default_rng(2).uniform(0, 1000, (4, count))
    for n in range(count):
        logged = [(100, f"plasticity/{RANK}", n), (500, f"plasticity/{RANK}", before[n])]
        logged += [(510, f"plasticity/{RANK}", after[n])]
        make_run(f"runs/{n}", [[(400, early[n]), (900, late[n])]], seed=n, metrics=logged)
    found = {name: each.plain.value for name, each in found_in("runs").items()}
    expected = {SCORE_SO_FAR: spearmanr(early, late)[0], RANK: spearmanr(before, late)[0]}
    assert found == pytest.approx(expected if count == 10 else {})


@given(st.integers(0, 2**32))
def test_a_resamples_weights_give_what_its_repeated_runs_would(seed):
    rng = np.random.default_rng(seed)
    table, counts = rng.integers(0, 6, (3, 30)), rng.multinomial(30, [1 / 30] * 30)
    x, y, known = table.repeat(counts, axis=1)
    expected = [spearmanr(x, y)[0], partial_spearman(x, y, known)]
    assert _spearman(table, counts[:, None] / 5)[:, 0] == pytest.approx(expected, abs=1e-9)


def test_the_report_has_the_figure_and_the_numbers_only_while_there_are_any():
    make_streams("runs", np.random.default_rng(0))
    plasticine.report("runs", out="out")
    written = pd.read_csv("out/correlations.csv", index_col="metric")
    assert list(written.loc[DORMANT, ["correlation", "correlation_high", "runs"]]) == [-1, -1, 12]
    assert Path("out/figures/correlations.pdf").exists()
    plasticine.report("runs/0", out="out")
    assert not list(Path("out").rglob("correlations*"))
