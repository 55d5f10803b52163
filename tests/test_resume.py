"""An interrupted run is the same run."""

import json
import random
import signal
import subprocess
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
import torch
import yaml
from helpers import (
    assert_same_run,
    command,
    events,
    last_checkpoint,
    rows,
    run_command,
    same_weights,
    small_run,
    toy,
)

import plasticine
from plasticine.core import ConfigError, Method, RunError

EVERY_METHOD = [
    {"class_path": "TRAC", "init_args": {"targets": "actor"}},
    {"class_path": "TRAC", "init_args": {"targets": "critic"}},
    "LayerNorm",
    "Regenerative",
    {
        "class_path": "ReDo",
        "init_args": {"every": 60, "unit": "steps", "threshold": 0.5, "samples": 50},
    },
    {"class_path": "PlasticityMetrics", "init_args": {"every": 14, "samples": 50}},
    "test_resume.Jitter",
]
OFFSET = {"rounds": 2, "redraw": ["ObservationOffset"]}
RUNS = {
    "td3-gym": {**small_run("TD3", toy("Counter"), 150, **OFFSET), "model.buffer_size": 64},
    "td3-envs": small_run("TD3", [toy("Counter"), toy("RicherCounter")], 150, num_envs=3),
    "ppo-discrete": small_run("PPO", "gym/CartPole-v1", 150, num_envs=2, **OFFSET),
    "ppo-errors": small_run("PPO", toy("BreakingCounter"), 150, rounds=2, keep_optimizer=False),
}
PLAIN = small_run("PPO", "gym/CartPole-v1", 128)


class Jitter(Method):
    """Draws on the global generators, as users' code does."""

    def after_update(self, agent, network):
        self.state["numpy"] = np.mean([1.0, 2.0])
        network.body.head.bias.add_(1e-4 * (torch.rand(()) + np.random.rand() + random.random()))


class Hoarder(Method):
    def on_build(self, agent):
        self.state["path"] = Path()


def fit(folder, settings, **options):
    return plasticine.fit(overrides=settings, run_dir=folder, **options)


def write_config(settings):
    Path("run.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return ("--config", "run.yaml")


@pytest.mark.parametrize("name", RUNS)
def test_stopping_anywhere_changes_nothing(name):
    settings = {**RUNS[name], "trainer.callbacks": EVERY_METHOD}
    whole = fit("whole", settings).run_dir
    for stop in (10, 97, 150, 151, 230):
        fit("parts", settings, stop_after=stop)
        assert stop <= last_checkpoint("parts")["agent"]["clock"]["steps"] < stop + 96
    assert fit("parts", settings).finished
    assert_same_run(whole, Path("parts"))


@pytest.mark.parametrize("algorithm", ["TD3", "PPO"])
def test_control_tasks_repeat_and_continue_inside_an_episode(algorithm):
    settings = small_run(algorithm, "dmc/walker-walk", 1100, rounds=2, redraw=["Friction"])
    if algorithm == "TD3":
        settings["model.updates_per_step"] = 0.1
    fit("parts", settings, stop_after=1500)
    assert_same_run(fit("whole", settings).run_dir, fit("parts", settings).run_dir)
    assert rows(fit("other", settings, seed=1).run_dir, "episodes") != rows("whole", "episodes")


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_signalled_command_loses_and_doubles_no_row(number):
    settings = small_run("PPO", "gym/CartPole-v1", 6000)
    arguments = (*write_config(settings), "--run_dir", "cut", "--checkpoint.every_steps", 1000)
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(Path("cut").glob("checkpoints/*.ckpt")):
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    with Path("cut/episodes.csv").open("a") as file:
        file.write("9999,half a row")
    assert_same_run(fit("whole", settings).run_dir, fit("cut", settings).run_dir)


@pytest.mark.slow
def test_two_ranks_collect_apart_learn_together_and_continue_exactly():
    settings = {
        **small_run("PPO", toy("Counter"), 256, **OFFSET),
        "trainer.callbacks": EVERY_METHOD,
        "trainer.devices": 2,
        "trainer.strategy": "ddp",
    }
    for options in (["whole"], ["parts", "--stop_after", 100], ["parts"]):
        done = run_command(*write_config(settings), "--run_dir", *options)
        assert done.returncode == 0, done.stderr
    assert_same_run(Path("whole"), Path("parts"))
    first, second = (last_checkpoint("whole", rank) for rank in (0, 1))
    assert first["agent"]["clock"]["steps"] == 512
    assert same_weights(first["state_dict"], second["state_dict"])
    parts = [checkpoint["agent"]["parts"] for checkpoint in (first, second)]
    assert torch.equal(*(part["store/normalizers"]["observations"]["sums"] for part in parts))
    assert not torch.equal(*(part["store/recent"]["rows"] for part in parts))
    assert 512 - 4 * 7 < sum(int(row["length"]) for row in rows("whole", "episodes")) <= 512


def test_an_episode_that_cannot_be_replayed_is_restarted_and_logged():
    settings = small_run("PPO", toy("Unrepeatable"), 128)
    fit("run", settings, stop_after=32)
    assert fit("run", settings).finished
    assert [row["step"] for row in events("run", "episode_restart")] == ["32"]


def test_a_finished_run_is_left_alone_even_without_its_checkpoints(capsys):
    folder = fit("run", PLAIN).run_dir
    for path in folder.glob("checkpoints/*"):
        path.unlink()
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    assert fit("run", PLAIN, **{"checkpoint.every_steps": 5, "threads": 2}).agent is None
    assert "Nothing to do" in capsys.readouterr().out
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


def test_a_run_killed_after_its_last_checkpoint_is_finished_by_the_next_command():
    episodes = rows(fit("run", PLAIN).run_dir, "episodes")
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps({**record, "finished": False}))
    assert fit("run", PLAIN).finished
    assert rows("run", "episodes") == episodes


def test_another_experiment_is_refused_with_the_differing_keys():
    fit("run", PLAIN, stop_after=1)
    other = {**PLAIN, "model.clip": 0.1, "trainer.callbacks": ["TRAC"]}
    with pytest.raises(ConfigError) as error:
        fit("run", other, seed=4)
    assert str(error.value).splitlines()[1:-1] == [
        "  seed: 0 there, 4 here",
        "  model.clip: 0.2 there, 0.1 here",
        "  trainer.callbacks.0.class_path: None there, plasticine.callbacks.TRAC here",
    ]


@pytest.mark.parametrize("longer", [{"data.rounds": 3}, {"data.steps_per_task": 256}])
def test_a_budget_is_extended_only_on_request(longer):
    fit("run", PLAIN)
    with pytest.raises(ConfigError, match="--extend true"):
        fit("run", {**PLAIN, **longer})
    fit("run", {**PLAIN, **longer}, extend=True)
    whole = fit("whole", {**PLAIN, **longer}).run_dir
    assert rows("run", "episodes") == rows(whole, "episodes")
    assert same_weights(*(last_checkpoint(folder)["state_dict"] for folder in ("run", whole)))
    assert fit("run", {**PLAIN, **longer}).agent is None


def test_an_extension_cannot_move_past_switches():
    fit("run", {**PLAIN, "data.rounds": 2})
    with pytest.raises(ConfigError, match="extend allows only"):
        fit("run", {**PLAIN, "data.rounds": 2, "data.steps_per_task": 256}, extend=True)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(capsys):
    fit("run", PLAIN, stop_after=96, **{"checkpoint.every_steps": 32})
    older, newest = sorted(Path("run/checkpoints").iterdir())
    assert older.name == "step-000000000064.ckpt"
    newest.write_bytes(newest.read_bytes()[:1000])
    assert_same_run(fit("run", PLAIN).run_dir, fit("whole", PLAIN).run_dir)
    assert f"{newest} is damaged" in capsys.readouterr().out


def test_a_run_without_a_checkpoint_starts_over_and_keeps_its_old_logs(capsys):
    before = (fit("run", PLAIN, stop_after=96).run_dir / "episodes.csv").read_text()
    next(Path("run/checkpoints").iterdir()).unlink()
    assert_same_run(fit("run", PLAIN).run_dir, fit("whole", PLAIN).run_dir)
    assert Path("run/episodes.csv.old").read_text() == before
    assert "starts over" in capsys.readouterr().out


def test_state_that_could_not_be_loaded_fails_at_the_first_save():
    with pytest.raises(RunError, match=r"state holds pathlib\."):
        fit("run", {**PLAIN, "trainer.callbacks": ["test_resume.Hoarder"]})


def test_logs_that_lost_rows_are_not_continued():
    fit("run", PLAIN, stop_after=96)
    Path("run/episodes.csv").write_text("step\n")
    with pytest.raises(RunError, match=r"episodes\.csv has lost rows"):
        fit("run", PLAIN)


def test_a_checkpoint_holds_only_the_filled_rows():
    folder = fit("run", small_run("TD3", steps=100)).run_dir
    [path] = folder.glob("checkpoints/*")
    assert path.stat().st_size < 200_000
    assert last_checkpoint(folder)["agent"]["parts"]["store/replay"]["rows"].shape == (100, 9)
    assert last_checkpoint(folder)["format_version"] == 1


def test_two_jobs_cannot_write_one_folder():
    fit("run", PLAIN, stop_after=1)
    with filelock.FileLock("run/.lock"), pytest.raises(ConfigError, match="another job"):
        fit("run", PLAIN)


def test_someone_elses_files_are_not_overwritten():
    Path("mine").mkdir()
    Path("mine/metrics.csv").write_text("precious")
    with pytest.raises(ConfigError, match=r"metrics\.csv would be overwritten"):
        fit("mine", PLAIN)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["precious"]
