import json
import math
from pathlib import Path

import pandas as pd
import pytest
import yaml
from made_runs import summarized
from studies import breaking, listing, start_sweep, wait_until, write_study

import plasticine
from plasticine.analysis.manifest import Manifest
from plasticine.study.plan import Method
from plasticine.study.space import Span, read_space
from plasticine.study.spec import Tuning
from plasticine.study.tuning import Search


def searched(space, trials, score, at_once=1):
    search = Search(Method("A", "A", (), space), Tuning(trials, [9], {}, at_once))
    while asked := search.ask():
        for trial in asked:
            trial.score = score(trial.values)
            search.tell(trial)
    return search


def test_a_search_closes_in_on_the_best_value_away_from_failures_and_repeats_itself():
    def score(values):
        return None if values["rate"] > 0.1 else -abs(math.log10(values["rate"]) + 3)

    space = {"rate": Span(1e-7, 10.0, log=True)}
    search = searched(space, 30, score)
    assert search.choose().values["rate"] == pytest.approx(1e-3, rel=0.3)
    assert sum(trial.score is not None and trial.score > -1 for trial in search.trials[10:]) > 10
    shorter = searched(space, 12, score)
    assert [t.values for t in shorter.trials] == [t.values for t in search.trials[:12]]


@pytest.mark.parametrize(("trials", "at_once"), [(12, 1), (11, 1), (10, 4)])
def test_no_part_of_a_budget_goes_on_a_repeat(trials, at_once):
    space = {"hidden": [[8], [8, 8], None], "epochs": Span(1, 4)}
    search = searched(space, trials, lambda values: values["epochs"], at_once)
    assert len({json.dumps(trial.values) for trial in search.trials}) == trials


def test_one_listed_value_holds_a_setting_while_another_is_tuned():
    search = searched(read_space({"rate": [0.1], "own": [1, 2, 3]}, "space"), 3, lambda _: 0)
    assert [trial.values for trial in search.trials] == [{"rate": 0.1, "own": n} for n in (1, 2, 3)]


@pytest.mark.parametrize(("best", "end"), [(0.1, "lowest"), (0.2, None), (0.3, "highest")])
def test_a_best_value_at_an_end_of_those_tried_is_noted(best, end):
    space = {"rate": [0.2, 0.3, 0.1], "held": [5], "hidden": [[8], [4]]}
    search = searched(space, 6, lambda values: values["rate"] == best)
    search.choose()
    notes = Manifest("study", [0], {}, [], search.trials).choices_at_ends()
    expected = f"The best rate was the {end} tried, so a wider space may do better, for: A."
    assert notes == [expected] * bool(end)


def test_each_method_gets_the_same_budget_on_other_seeds_and_is_reported_with_its_best():
    variants = {
        "Plain": None,
        "L2": {"fragments": "callbacks/l2.yaml", "space": {"L2.strength": [0.001, 0.1]}},
    }
    space = {"model.learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}
    tune = {"trials": 6, "seeds": [50, 51], "space": space}
    write_study(variants=variants, tune=tune, seeds=2, report={"score": "auc"})
    report = plasticine.sweep("study.yaml").report
    assert set(report.scores["seed"]) == {"0", "1"}
    assert "chosen" in report.page.read_text()
    manifest = json.loads(Path("runs/study/study.json").read_text())
    table = pd.read_csv("runs/study/report/tuning.csv")
    for column in ("method", "score", "chosen"):
        assert list(table[column]) == pytest.approx([trial[column] for trial in manifest["trials"]])
    for name in variants:
        trials = [trial for trial in manifest["trials"] if trial["method"] == name]
        for trial in trials:
            [folder] = Path("runs/study/tuning").glob(f"{name}_trial_{trial['number']}-*")
            assert sorted(path.name for path in folder.glob("*/")) == ["seed-50", "seed-51"]
            [summary] = summarized(folder, score="auc")[0].values()
            assert trial["score"] == pytest.approx(summary.estimates["iqm"].value)
        best = max(trials, key=lambda trial: trial["score"])
        assert [trial["chosen"] for trial in trials] == [trial is best for trial in trials]
        assert len(trials) == 6
        [config] = Path("runs/study").glob(f"{name}-*/seed-0/config.yaml")
        rate = yaml.safe_load(config.read_text())["model"]["init_args"]["learning_rate"]
        assert rate == best["values"]["model.learning_rate"]

    before = {path: path.read_bytes() for path in Path("runs").glob("**/*.json")}
    plasticine.sweep("study.yaml")
    assert {path: path.read_bytes() for path in Path("runs").glob("**/*.json")} == before


@pytest.mark.slow
def test_a_divergence_condemns_a_trial_but_a_kill_only_delays_its_search():
    variants = {"Plain": None, "Diverges": breaking("divergence"), "Killed": breaking("crash")}
    tune = {"trials": 2, "seeds": [1], "space": {"model.epochs": [1, 2]}}
    Path("broken").touch()
    outcome = plasticine.sweep(write_study(variants=variants, tune=tune))
    assert outcome.failures["Diverges, trial 0, seed 1"].startswith("diverged: the gears slipped")
    assert outcome.failures["Diverges"].startswith("no trial has a score")
    assert outcome.failures["Killed"].startswith("its tuning stopped")
    assert list(outcome.report.summary["runs"]) == [1, 0, 0]
    assert "Killed: seed 0: missing" in outcome.report.notes
    Path("broken").unlink()
    outcome = plasticine.sweep("study.yaml")
    assert (list(outcome.failures), list(outcome.report.summary["runs"])) == (
        ["Diverges"],
        [1, 0, 1],
    )


@pytest.mark.slow
def test_tuned_methods_may_coincide_and_stay_in_the_report_while_another_is_tuned():
    variants = {"A": None, "B": {"space": {"model": {"epochs": [2, 1]}}}}
    tune = {"trials": 2, "seeds": [1], "space": {"model.epochs": [1, 2]}}
    first = plasticine.sweep(write_study(variants=variants, tune=tune)).report.summary
    assert (list(first["runs"]), first["iqm"].nunique()) == ([1, 1], 1)
    Path("hold").touch()
    variants["C"] = listing({"class_path": "studies.Waits", "init_args": {"after": 32}})
    sweep = start_sweep(write_study(variants=variants, tune=tune))
    wait_until(Path("waiting-1").exists)
    sweep.terminate()
    sweep.communicate()
    found, notes = summarized("runs/study")
    assert ([len(each.method.scored) for each in found.values()], notes) == ([1, 1, 0], [])
