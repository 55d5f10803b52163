"""The tables of docs/results.md are what the files in results/ say."""

import pandas as pd
import pytest
from helpers import ROOT, rows
from made_runs import summarized

from plasticine.config import catalog
from plasticine.config.files import read_config

PAGE = (ROOT / "docs/results.md").read_text().replace("**", "").replace("−", "-")


def iqm(summary):
    return "{:.2f} [{:.2f}, {:.2f}]".format(*summary.estimates["iqm"])


def scores_of(name):
    """With a column for each task of the stream, in turn."""
    table = pd.read_csv(ROOT / f"results/{name}.csv")
    table["turn"] = table.groupby(["method", "stream", "seed"]).cumcount()
    return table.pivot_table("score", ["method", "stream"], "turn", sort=False)


def trac_rows():
    for (method, task), own in (500 * scores_of("trac")).iterrows():
        low = -500 * ("Acrobot" in task)
        yield [f"{task[4:-3]}, {method}", f"{low + own[0]:.0f}", f"{low + own[1:].mean():.0f}"]


def permuted_rows():
    for (method, _), own in scores_of("permuted").iterrows():
        yield [method, *(f"{own[start : start + 10].mean():.1%}" for start in (0, 45, 90))]


def label_rows():
    table = scores_of("rational_labels").droplevel("stream")
    for method in (name[:-8] for name in table.index if name.endswith(", narrow")):
        both = (table.loc[f"{method}, {width}"] for width in ("narrow", "wide"))
        name = method.replace("ConstrainedRational.init=", "").replace("Rational.init=", "")
        yield [name, *(f"{own[:6].mean():.2f} → {own[-6:].mean():.2f}" for own in both)]


def sac_rows():
    table = pd.read_csv(ROOT / "results/rational_sac_metrics.csv")
    for method, own in table.groupby("method", sort=False):
        by_metric = own.groupby("metric")["value"]
        shown = map(by_metric.get_group, ("critic1/feature_norm", "critic/overestimation"))
        yield [method, *("; ".join(f"{x:,.0f}" for x in values) for values in shown)]


def walker_rows():
    summaries, _ = summarized(ROOT / "results/walker.csv")
    for (method, _), own in (1000 * scores_of("walker")).iterrows():
        yield [method, iqm(summaries[method]), *(f"{x:.0f}" for x in own)]


def correlation_rows():
    digits, control = (
        pd.read_csv(ROOT / f"results/{problem}_correlations.csv", index_col="metric")
        for problem in ("digits", "control")
    )
    for metric in (name.partition("/")[2] for name in digits.index[1:]):
        keys = [(digits, "classifier"), (control, "actor"), (control, "critic")]
        found = (table.reindex([f"{network}/{metric}"]).iloc[0] for table, network in keys)
        cells = [f"{x['correlation']:z.2f} ({x['partial']:z.2f})" for x in found]
        yield [f"`{metric}`", *(cell.replace("nan (nan)", "") for cell in cells)]


@pytest.mark.parametrize(
    "table", [trac_rows, permuted_rows, label_rows, sac_rows, walker_rows, correlation_rows]
)
def test_a_table_is_what_its_file_says(table):
    lines = [f"| {' | '.join(row)} |" for row in table()]
    assert lines
    assert [line for line in lines if line not in PAGE] == []


@pytest.mark.parametrize(("problem", "column"), [("digits", 1), ("control", 3)])
def test_the_leaderboard_is_what_its_scores_and_trials_say(problem, column):
    lines = PAGE.splitlines()
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    stated = {row[0]: row[column : column + 2] for row in table if len(row) == 5 and row[column]}
    study = read_config(ROOT / f"experiments/studies/leaderboard_{problem}.yaml")
    trials = rows(ROOT / "results", f"{problem}_tuning")
    rates = {t["method"]: t["values"].rpartition("=")[2] for t in trials if t["chosen"] == "True"}
    summaries, _ = summarized(ROOT / f"results/{problem}.csv")
    assert list(summaries) == list(study["variants"])
    for name, summary in summaries.items():
        assert stated[name] == [iqm(summary), rates[name]]


def test_the_leaderboards_have_every_method():
    methods = [entry for f in ("callbacks", "callbacks/networks") for entry in catalog.entries(f)]
    for problem, left_out in (("digits", ["pfo"]), ("control", [])):
        text = (ROOT / f"experiments/studies/leaderboard_{problem}.yaml").read_text()
        named = (entry.fragment for entry in methods if entry.fragment)
        assert [name for name in named if f"callbacks/{name}.yaml" not in text] == left_out
