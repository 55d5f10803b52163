"""From run folders to scores: on logs whose right answers are worked by hand."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import STEPS, make_run, summarized

from plasticine.analysis.published_ranges import ATARI, PROCGEN
from plasticine.analysis.windows import Timeline
from plasticine.envs.atari import GAMES
from plasticine.errors import ConfigError

WALK, RUN, STAND = (f"dmc/walker-{name}" for name in ("walk", "run", "stand"))


def scores(*paths, **options):
    [summary] = summarized(*paths, **options)[0].values()
    return [result.scores for result in summary.method.results]


@pytest.mark.parametrize(
    ("task", "raw", "data", "expected"),
    [
        (WALK, 250, {}, 0.25),
        ("ale/Pong", 14.6, {}, 1),
        ("ale/Breakout", 16.1, {}, 0.5),
        ("procgen/starpilot", 33.25, {"procgen": {"mode": "easy"}}, 0.5),
        ("procgen/starpilot", 35, {"procgen": {"mode": "hard"}}, 1),
        ("craftax/symbolic", 22.6, {}, 0.1),
        ("metaworld/reach", 1500, {}, 1),
        ("metaworld/reach", 50, {}, 0),
        ("dataset/mnist", 0.9, {}, 0.9),
        ("gym/Acrobot-v1", -100, {}, 0.8),
        ("gym/Hopper-v5", 1234, {}, 1234),
    ],
)
def test_a_return_is_normalised_by_its_suites_range(task, raw, data, expected):
    assert scores(make_run("r", [raw], [task], **data)) == [{task: pytest.approx(expected)}]


def test_the_published_ranges_name_real_games():
    from envpool.procgen.registration import procgen_game_config

    assert len(ATARI) == 57
    assert set(ATARI) <= set(GAMES)
    assert set(PROCGEN) == {name for name, *_ in procgen_game_config}


def test_raw_returns_of_different_tasks_are_not_pooled_without_ranges():
    make_run("runs/a", [300], ["gym/Hopper-v5"])
    make_run("runs/b", [100], ["gym/CartPole-v1"])
    with pytest.raises(ConfigError, match="gym/Hopper-v5: there is no published range"):
        scores("runs")
    found = scores("runs", ranges={"gym/Hopper-v5": (100, 500)})
    assert found == [{"gym/CartPole-v1": 0.2}, {"gym/Hopper-v5": 0.5}]
    with pytest.raises(ConfigError, match=r"no run has the task gym/Hoper-v5\. Did you mean"):
        scores("runs", ranges={"gym/Hoper-v5": (0, 1)})
    assert "optimality_gap" not in summarized("runs/a")[0]["PPO"].estimates


def test_the_final_score_is_the_last_tenth_and_the_area_does_not_lean_to_short_episodes():
    short = [(step, 0) for step in range(5, 501, 5)]
    make_run("r", [[*short, (900, 1000), (950, 600), (1000, 800)]])
    assert scores("r") == [{WALK: pytest.approx(0.7)}]
    assert scores("r", score="auc") == [{WALK: pytest.approx(0.4 + 0.05 * 0.6 + 0.05 * 0.8)}]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=90), st.integers(1, 50))
def test_the_area_under_evenly_spaced_points_is_their_mean(values, gap):
    steps = gap * np.arange(1, 2 * len(values) + 1)
    area = Timeline(2, gap * len(values)).area(steps, np.array(values + [2.0] * len(values)))
    assert area == pytest.approx([np.mean(values), 2])


def test_a_task_is_scored_by_its_name_and_round_in_whatever_order_it_came():
    for seed, order in enumerate([[WALK, RUN, RUN, WALK], [RUN, WALK, WALK, RUN]]):
        path = make_run(
            f"runs/{seed}", [100, 200, 300, 400], [WALK, RUN], seed, order=order, rounds=2
        )
        config = path / "config.yaml"
        config.write_text(config.read_text().replace("order: fixed", "order: shuffled"))
    assert scores("runs") == [
        {f"{WALK}@0": 0.1, f"{RUN}@0": 0.2, f"{RUN}@1": 0.3, f"{WALK}@1": 0.4},
        {f"{RUN}@0": 0.1, f"{WALK}@0": 0.2, f"{WALK}@1": 0.3, f"{RUN}@1": 0.4},
    ]


def evaluated(path, every):
    """Training scores 0.1, and evaluation rises from 0 to 1."""
    logged = [(step, "eval/return", step) for step in range(0, STEPS + 1, every)]
    listed = [{"class_path": "Evaluation", "init_args": {"every": every}}]
    make_run(path, [100], callbacks=listed, metrics=logged)


def test_a_few_evaluations_are_not_taken_for_an_area_and_unlike_ones_are_pointed_out():
    evaluated("runs/a", every=500)
    assert scores("runs") == [{WALK: 1}]
    assert scores("runs", score="auc") == [{WALK: pytest.approx(0.1)}]
    with pytest.raises(ConfigError, match="an area needs 10 evaluations in each task"):
        scores("runs", score="auc", returns="evaluation")
    evaluated("runs/b", every=50)
    assert summarized("runs")[1] == [
        "The methods were not evaluated alike. They differ in Evaluation.every."
    ]


def test_evaluation_is_used_only_if_every_run_has_it():
    evaluated("runs/a", every=100)
    assert scores("runs") == [{WALK: 1}]
    assert scores("runs", score="auc") == [{WALK: pytest.approx(0.55)}]
    assert scores("runs", returns="training") == [{WALK: 0.1}]
    make_run("runs/b", [200], callbacks=["TRAC"])
    assert [s.estimates["iqm"].value for s in summarized("runs")[0].values()] == [0.1, 0.2]
    with pytest.raises(ConfigError, match="not every run has the Evaluation callback"):
        summarized("runs", returns="evaluation")


def test_average_performance_forgetting_and_forward_transfer():
    # Ten evaluations a task. Those that count are a task's last five.
    curves = {
        WALK: [0] * 5 + [800] * 5 + [800] * 5 + [300] * 5,
        RUN: [0] * 15 + [500, 700] * 2 + [600],
    }
    logged = [
        (100 * (n + 1), f"eval/{task}/return", value)
        for task, values in curves.items()
        for n, value in enumerate(values)
    ]
    make_run("runs/stream", [600, 250], [WALK, RUN], metrics=sorted(logged))
    for only, value in enumerate([200, 500]):
        make_run(f"runs/unlike{only}", [900], [WALK, RUN], only=only, model={"clip": 0.5})
        make_run(f"runs/with{only}", [value], [WALK, RUN], only=only)
    found, _ = summarized("runs")
    stream = found["PPO"]
    values = {name: each.value for name, each in stream.estimates.items()}
    assert values["average_performance"] == pytest.approx((0.3 + 0.6) / 2)
    assert values["forgetting"] == pytest.approx((0.8 - 0.3 + 0) / 2)
    assert values["forward_transfer"] == pytest.approx((0.4 / 0.8 - 0.25 / 0.5) / 2)
    assert stream.baseline == "PPO, from scratch, clip=0.2"
    assert stream.method.digests[0].matrix.tolist() == [[0.8, 0], [0.3, 0.6]]
    assert found[stream.baseline].method.results[0].scores == {WALK: 0.2, RUN: 0.5}


def test_forward_transfer_waits_for_its_own_baseline_and_says_why_it_has_no_interval():
    for seed, value in enumerate([1000, 600, 600]):
        make_run(f"runs/{seed}", [500, 500], seed=seed, rounds=2)
        make_run(f"runs/far{seed}", [0], seed=seed, rounds=2, only=0, model={"clip": 0.5})
        make_run(f"runs/near{seed}", [value], seed=seed, rounds=2, only=0, finished=False)
    summary = summarized("runs")[0]["PPO"]
    assert "forward_transfer" not in summary.estimates
    assert summary.notes[0].startswith("no forward transfer without whole curves")
    for record in Path("runs").glob("near*/run.json"):
        record.write_text(record.read_text().replace("false", "true"))
    assert summarized("runs")[0]["PPO"].notes == [
        "no interval for forward transfer, because some from-scratch runs reach 1"
    ]


def test_a_stream_is_not_passed_off_as_its_tasks_alone_or_as_a_longer_one():
    logged = [
        (n * STEPS, f"eval/{task}/return", 900) for n in (1, 2, 3) for task in (WALK, RUN, STAND)
    ]
    make_run("runs/two", [900, 900], [WALK, RUN], metrics=logged)
    make_run("runs/three", [900, 900, 0], [WALK, RUN, STAND], callbacks=["L2"], metrics=logged)
    found, notes = summarized("runs", shared_tasks=True)
    assert notes[-1].endswith("did not face the same problem. They differ in data.tasks.")
    assert ["forgetting" in found[name].estimates for name in ("PPO", "PPO + L2")] == [True, False]


def test_a_damaged_or_absent_seed_is_laid_at_its_methods_door():
    for seed in range(4):
        make_run(f"runs/a/seed-{seed}", [100], seed=seed)
    make_run("runs/b/seed-0", [100], callbacks=["L2"])
    Path("runs/a/seed-1/run.json").write_text("")
    Path("runs/a/seed-2/config.yaml").write_text("")
    shutil.rmtree("runs/a/seed-3")
    Path("runs/a/seed-3").mkdir()
    Path("runs/a/seed-3/error.txt").write_text("no memory")
    found, _ = summarized("runs")
    kinds = [(r.absence or "").partition(":")[0] for r in found["PPO"].method.results]
    assert (kinds, found["PPO"].label) == (["", "unreadable", "unreadable", "failed"], "PPO †")
    assert found["PPO + L2"].notes[-1] == "no run with seed 1, 2, 3, which another method has"


def test_a_baseline_for_the_first_round_serves_a_stream_that_repeats_itself():
    make_run("runs/stream", [600, 600, 1000, 200], [WALK, RUN], rounds=2)
    make_run("runs/walk", [200], [WALK, RUN], rounds=2, only=0)
    assert summarized("runs")[0]["PPO, from scratch"].notes[0] == "seed 0: missing (task 1)"
    make_run("runs/run", [200], [WALK, RUN], rounds=2, only=1)
    transfer = summarized("runs")[0]["PPO"].estimates["forward_transfer"]
    assert transfer.value == pytest.approx((0.5 + 0.5 + 1 + 0) / 4)


def test_runs_that_differ_in_any_setting_are_different_methods():
    redo = {"class_path": "plasticine.callbacks.ReDo", "init_args": {"threshold": 0.1}}
    make_run("runs/a", [100])
    make_run("runs/b", [200], seed=1)
    make_run("runs/c", [300], [RUN])
    make_run("runs/d", [400], model={"learning_rate": 0.5})
    make_run("runs/e", [500], callbacks=[redo])
    make_run("runs/f", [600], callbacks=[{**redo, "init_args": {"threshold": 0.2}}])
    make_run("runs/g", [700], callbacks=["TRAC", "PlasticityMetrics"])
    make_run("runs/h", [800], callbacks=["TRAC"])
    found, _ = summarized("runs")
    assert {name: len(each.method.scored) for name, each in found.items()} == {
        "PPO, learning_rate=0.0003": 3,
        "PPO, learning_rate=0.5": 1,
        "PPO + ReDo, ReDo.threshold=0.1": 1,
        "PPO + ReDo, ReDo.threshold=0.2": 1,
        "PPO + TRAC, with PlasticityMetrics": 1,
        "PPO + TRAC, without PlasticityMetrics": 1,
    }


def test_suites_are_pooled_but_not_two_setups_of_one_suite_or_two_orders_of_one_stream():
    make_run("one/a", [100])
    make_run("one/b", [200], ["metaworld/reach"], metaworld={"episode_steps": 200})
    assert list(summarized("one")[0]) == ["PPO"]
    make_run("one/c", [200], ["metaworld/push"], metaworld={"episode_steps": 500})
    assert list(summarized("one")[0]) == [f"PPO, metaworld.episode_steps={n}" for n in (200, 500)]
    make_run("two/a", [1, 2], [WALK, RUN])
    make_run("two/b", [1, 2], [RUN, WALK], seed=1)
    assert list(summarized("two")[0]) == [
        f"PPO, tasks=[{a}, {b}]" for a, b in [(WALK, RUN), (RUN, WALK)]
    ]


def test_methods_on_unlike_problems_or_unrelated_tasks_are_pointed_out():
    make_run("runs/a", [100])
    make_run("runs/b", [100], callbacks=["TRAC"], action_repeat=2)
    make_run("runs/c", [100], [STAND], callbacks=["L2"])
    found, notes = summarized("runs")
    assert "2 sets that share no task" in notes[0]
    assert "did not face the same problem. They differ in data.action_repeat" in notes[1]
    assert "improvement" not in found["PPO + L2"].estimates


def test_a_copied_or_repeated_folder_is_not_another_seed():
    shutil.copytree(make_run("runs/a", [100]), "runs/copy")
    found, notes = summarized("runs", "runs/a")
    assert len(found["PPO"].method.results) == 1
    assert notes == ["Left out runs/copy, which has the settings and seed of runs/a."]


def test_runs_without_a_score_are_named_and_are_in_no_figure():
    for seed in range(3):
        make_run(f"runs/{seed}", [100 * seed + 100], seed=seed)
    running = make_run("runs/3", [[(100, 900), (200, 900)]], seed=3, finished=False)
    with (running / "episodes.csv").open("a") as file:
        file.write("300,dmc/walker-wa")
    (running / "metrics.csv").write_text("")
    failed = make_run("runs/4", [900], seed=4, finished=False)
    (failed / "error.txt").write_text("loss/actor became nan\n")
    make_run("runs/5", [[]], seed=5)
    (make_run("runs/6", [900], seed=6) / "episodes.csv").write_text("step,task\nx,y\n")
    cut = make_run("runs/7", [900], seed=7) / "episodes.csv"
    cut.write_text(cut.read_text()[:-30])
    (make_run("runs/8", [900], seed=8) / "config.yaml").write_text("[")
    found, notes = summarized("runs")
    summary = found["PPO"]
    assert summary.estimates["mean"].value == pytest.approx(0.2)
    assert summary.label == "PPO †"
    assert summary.notes[:3] == [
        f"seed 3: unfinished, at step 200 of {STEPS:,}",
        "seed 4: failed: loss/actor became nan",
        f"seed 5: unscored: no training episode ended on {WALK}",
    ]
    assert summary.notes[3].startswith("seed 6: unreadable: runs/6/episodes.csv cannot be read")
    assert summary.notes[4].endswith("it ends in the middle of a row")
    assert notes == ["runs/8 cannot be read: runs/8/config.yaml is damaged"]


def test_a_task_on_which_every_seed_failed_is_not_averaged_away():
    make_run("runs/a", [900])
    make_run("runs/b", [], [RUN], finished=False)
    summary = summarized("runs")[0]["PPO"]
    assert not summary.estimates
    assert summary.notes[-1] == f"no aggregate without a score on {RUN}"


def test_paths_that_hold_nothing_and_later_formats_are_refused():
    Path("empty").mkdir()
    record = make_run("later", [1]) / "run.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "format_version": 99}))
    for path, cause in [
        ("nowhere", "no such file or folder"),
        ("empty", "holds no run and no study"),
        ("study.yaml", "there is no study in runs/study"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            summarized(path)
    assert "Upgrade Plasticine" in summarized("later")[0]["PPO"].notes[0]
