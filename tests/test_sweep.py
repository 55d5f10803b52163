"""Sweeps on this machine, with real runs."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import assert_same_run, events, rows
from studies import breaking, listing, start_sweep, wait_until, write_study

import plasticine
from plasticine.cli.main import main
from plasticine.errors import ConfigError
from plasticine.study.jobs import Job, Needs
from plasticine.study.machine import Machine


def run_of(pattern, seed=0, study="runs/study"):
    [folder] = Path(study).glob(f"{pattern}-????????/seed-{seed}")
    return folder


def starts(study="runs/study"):
    records = Path(study).glob("*/*/run.json")
    return {
        path: [each["step"] for each in json.loads(path.read_text())["starts"]] for path in records
    }


def test_a_study_crosses_variants_grid_and_seeds_and_each_run_is_what_fit_gives():
    variants = {
        "Plain": None,
        "L2": {"fragments": "callbacks/l2.yaml", "overrides": {"L2.strength": 0.5}},
    }
    grid = {"model.epochs": [1, 3], "data.tasks": ["gym/CartPole-v1", ["gym/CartPole-v0"]]}
    outcome = plasticine.sweep(write_study(variants=variants, grid=grid, seeds=[4, 7]))
    summary = outcome.report.summary
    assert list(summary["method"]) == [f"{v}, epochs={n}" for v in variants for n in (1, 3)]
    assert (set(summary["runs"]), set(summary["tasks"]), outcome.failures) == ({4}, {2}, {})
    same = {"L2.strength": 0.5, "model.epochs": 3, "data.tasks": ["gym/CartPole-v0"]}
    alone = plasticine.fit("base.yaml", "callbacks/l2.yaml", overrides=same, seed=7).run_dir
    assert_same_run(alone, run_of("L2_epochs_3_gym_CartPole_v0", 7))


def test_a_dry_run_lists_the_runs_and_writes_nothing(capsys):
    write_study(variants={"A": None, "[b]": "callbacks/trac.yaml"})
    assert main(["sweep", "study.yaml", "--dry_run", "--seeds", "2", "--data.rounds", "3"]) == 0
    printed = capsys.readouterr().out
    assert all(f"{name}, seed {seed}" in printed for name in ("A", "[b]") for seed in (0, 1))
    assert "4 runs, 1,536 steps" in printed
    assert not Path("runs").exists()


def test_the_same_command_runs_only_what_a_new_seed_variant_or_setting_adds():
    variants = {"Plain": None}
    plasticine.sweep(write_study(variants=variants))
    first = starts()
    variants = {"Renamed": None, "L2": "callbacks/l2.yaml"}
    summary = plasticine.sweep(write_study(variants=variants, seeds=2)).report.summary
    assert dict(zip(summary["method"], summary["runs"], strict=True)) == {"Renamed": 2, "L2": 2}
    assert list(starts().values()) == [[0]] * 4
    assert set(first) < set(starts())

    variants["L2"] = {"fragments": "callbacks/l2.yaml", "overrides": {"L2": {"strength": 0.5}}}
    report = plasticine.sweep(write_study(variants=variants, seeds=2)).report
    assert list(starts().values()) == [[0]] * 6
    assert list(report.summary["runs"]) == [2, 2]
    assert "no longer in the study" in report.notes[0]


def test_failed_runs_stop_no_other_and_are_named_and_tried_again(capsys):
    variants = {how: breaking(how) for how in ("error", "bug", "crash")}
    write_study(variants=variants, seeds=2)
    Path("broken").touch()
    assert main(["sweep", "study.yaml"]) == 1
    ending = capsys.readouterr().out.rpartition("Report:")[2]
    assert "Failed: error, seed 1: the gears slipped" in ending
    assert "Failed: bug, seed 1: KeyError: 'the gears slipped'" in ending
    assert "Failed: crash, seed 1: stopped by SIGKILL" in ending
    assert "Traceback" in (run_of("bug", 1) / "output.log").read_text()
    summary = rows("runs/study/report", "summary")
    assert {(row["runs"], row["runs_expected"], row["complete"]) for row in summary} == {
        ("1", "2", "False")
    }
    assert all(row["notes"].startswith("seed 1: failed: ") for row in summary)

    Path("broken").unlink()
    assert main(["sweep", "study.yaml"]) == 0
    assert not list(Path("runs").glob("**/error.txt"))


def kill_group(sweep):
    os.killpg(sweep.pid, signal.SIGKILL)


def press_ctrl_c(sweep):
    os.killpg(sweep.pid, signal.SIGINT)


@pytest.mark.slow
def test_a_sweep_that_is_killed_again_and_again_gives_the_summary_of_one_left_alone():
    variants = {"Plain": None, "Reset": "callbacks/reset.yaml"}
    shared = {"data.rounds": 2, "data.steps_per_task": 1024, "checkpoint.every_steps": 160}
    write_study(
        variants=variants, seeds=3, overrides={**shared, **listing("studies.Waits")["overrides"]}
    )
    plasticine.sweep("study.yaml", out="alone")
    plasticine.sweep("study.yaml", seeds=1)
    Path("hold").touch()
    for stop, status in [(kill_group, -9), (subprocess.Popen.kill, -9), (press_ctrl_c, 130)]:
        Path("waiting-1").unlink(missing_ok=True)
        sweep = start_sweep("study.yaml")
        wait_until(Path("waiting-1").exists)
        if stop is kill_group:
            with pytest.raises(ConfigError, match="another sweep is using runs/study"):
                plasticine.sweep("study.yaml")
            notes = plasticine.report("study.yaml", out="meanwhile").notes
            assert "Plain: seed 2: missing" in notes
            assert any(note.startswith("Plain: seed 1: unfinished") for note in notes)
        stop(sweep)
        # Its output closes only when all of its processes have gone.
        assert "Traceback" not in sweep.communicate(timeout=60)[0]
        assert sweep.returncode == status
    Path("hold").unlink()
    assert not plasticine.sweep("study.yaml").failures
    assert len(starts()[run_of("Plain", 1) / "run.json"]) == 4
    assert starts()[run_of("Plain", 1) / "run.json"][-1] > 256
    for name in ("summary.csv", "scores.csv"):
        assert (
            Path("runs/study/report", name).read_bytes() == Path("alone/report", name).read_bytes()
        )


def test_baselines_from_scratch_face_each_of_the_streams_tasks_with_a_new_agent():
    shared = {"data": {"rounds": 3, "redraw": ["ObservationOffset"], "keep_optimizer": False}}
    shared |= {"trainer.callbacks+": "Evaluation", "Evaluation": {"tasks": "all", "episodes": 1}}
    summary = plasticine.sweep(write_study(overrides=shared, scratch="base")).report.summary
    stream = [row["detail"].partition("; reset")[0] for row in rows(run_of("base"), "events")]
    alone = [run_of(f"base_from_scratch_task_{n}") for n in range(3)]
    assert [events(folder, "first_task")[0]["detail"] for folder in alone] == stream
    assert len(set(stream)) == 3
    first = rows(alone[0], "episodes")
    assert first == rows(run_of("base"), "episodes")[: len(first)]
    assert list(summary["baseline"]) == ["base, from scratch", ""]
    assert summary[["forward_transfer", "forgetting"]].notna().values.tolist() == [
        [True] * 2,
        [False] * 2,
    ]


@pytest.mark.slow
def test_points_of_a_grid_that_differ_only_at_switches_share_their_baseline():
    grid = {
        "data.keep_optimizer": [True, False],
        "resets": {"": None, "reset": "callbacks/reset.yaml"},
    }
    write_study(overrides={"data.rounds": 2}, grid=grid, scratch="base")
    summary = plasticine.sweep("study.yaml").report.summary
    assert list(summary["baseline"]) == ["base, keep_optimizer=true, from scratch"] * 4 + [""]


def test_overrides_win_over_files_and_files_that_change_meanwhile_change_no_run(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    Path("long.yaml").write_text("data: {steps_per_task: 1e9, rounds: 50}")
    variants = {"A": {"fragments": "long.yaml", **listing("studies.Edits")}}
    write_study(variants=variants, overrides={"data.steps_per_task": 96}, seeds=2)
    assert not plasticine.sweep("study.yaml", overrides={"data.rounds": 1}, workers=1).failures
    assert json.loads((run_of("A", 1) / "run.json").read_text())["starts"][0]["budget"] == 96
    assert Path("base.yaml").read_text().startswith("not")


@pytest.mark.slow
def test_a_run_with_two_ranks_is_launched_as_a_command():
    write_study(overrides={"trainer": {"devices": 2, "strategy": "ddp"}})
    assert not plasticine.sweep("study.yaml").failures
    assert json.loads((run_of("base") / "run.json").read_text())["starts"][0]["ranks"] == 2


def test_a_script_needs_no_main_guard_and_a_terminal_gets_one_table():
    write_study(variants={"[red]A": None}, seeds=2)
    Path("script.py").write_text(
        "import plasticine\nprint('once')\nplasticine.sweep('study.yaml')\n"
    )
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    script = subprocess.Popen([sys.executable, "script.py"], stdout=theirs, env=environment)
    os.close(theirs)
    shown = b""
    while b"Report:" not in shown:
        shown += os.read(ours, 65536)
    assert script.wait() == 0
    os.close(ours)
    text = shown.decode()
    assert text.count("once") == 1
    assert all(part in text for part in ("[red]A", "0/2", "2/2", "Progress"))
    assert "Finished: " not in text


def test_every_config_is_checked_before_anything_is_written():
    variants = {
        "Fine": None,
        "Typo": {"overrides": {"model.learning_rat": 1}},
        "Idle": "callbacks/reset.yaml",
        "Huge": {"overrides": {"threads": 10_000, "data.rounds": 2}},
    }
    with pytest.raises(ConfigError) as error:
        plasticine.sweep(write_study(variants=variants))
    first, second = str(error.value).splitlines()
    assert first.startswith("study.yaml: [Typo]: model.learning_rat is not a setting. Did you mean")
    assert re.match(r"\[Idle\]: .*callbacks/reset.yaml: Reset.every: it would never fire", second)
    del variants["Typo"], variants["Idle"]
    with pytest.raises(ConfigError, match=r"\[Huge\]: a run needs 10000 cores"):
        plasticine.sweep(write_study(variants=variants))
    assert not Path("runs").exists()


def test_a_run_of_a_sweep_computes_on_as_many_threads_as_it_was_given():
    Path("counts.py").write_text(
        "import threadpoolctl, torch\nfrom plasticine.core import Method\n"
        "class Counts(Method):\n    def after_batch(self, agent):\n"
        "        pools = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n"
        "        agent.log('eval/threads', max(torch.get_num_threads(), *pools))\n"
    )
    plasticine.sweep(write_study(**listing("counts.Counts")))
    logged = {
        row["value"] for row in rows(run_of("base"), "metrics") if row["name"] == "eval/threads"
    }
    assert logged == {"1.0"}
    assert yaml.safe_load((run_of("base") / "config.yaml").read_text())["threads"] == 1


def job(ranks=1, threads=1, wants_gpu=None, memory=1):
    return Job("", "", (), Path(), 1, Needs(ranks, threads, 1, wants_gpu, memory), {})


def taken(machine, jobs):
    return [machine.take(each) for each in jobs]


def test_runs_share_cores_memory_and_gpus_without_exceeding_any():
    assert taken(Machine(5, 100, []), [job(threads=2) for _ in range(3)]) == [[], [], None]
    assert taken(Machine(8, 100, []), [job(memory=40) for _ in range(3)]) == [[], [], None]
    assert taken(Machine(8, 100, [], workers=1), [job(), job()]) == [[], None]
    machine, jobs = Machine(8, 100, ["3", "5"], runs_per_gpu=2), [job() for _ in range(5)]
    assert taken(machine, jobs) == [["3"], ["5"], ["3"], ["5"], None]
    assert machine.take(job(wants_gpu=False)) == []
    machine.give_back(jobs[1])
    assert taken(machine, [job(ranks=2), job()]) == [None, ["5"]]
    with pytest.raises(ConfigError, match="needs 1 GPUs, and there are 0"):
        Machine(8, 10**9, []).require_room(job(wants_gpu=True).needs, "a")


def test_a_sweep_leaves_the_callers_logging_as_it_was():
    script = """
import logging, plasticine
logging.basicConfig(filename="own.log", filemode="w", format="%(message)s")
plasticine.sweep
logging.warning("still open")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("own.log").read_text() == "still open\n"
