"""`plasticine.load`, `evaluate` and `diagnose`."""

import os
import shutil
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
import torch
from helpers import (
    ROOT,
    blobs,
    last_checkpoint,
    needs_qt,
    rows,
    same_weights,
    small_run,
    toy,
    toy_for,
)

import plasticine
from plasticine.cli.main import main
from plasticine.errors import ConfigError

TASKS = {
    "PPO": "gym/Pendulum-v1",
    "TD3": "gym/Pendulum-v1",
    "SAC": "gym/Pendulum-v1",
    "PQN": "gym/CartPole-v1",
    "C51": "gym/CartPole-v1",
    "SPR": toy_for("SPR", "Echo"),
}


def fitted(algorithm="PPO", task=None, callbacks=(), more=None, steps=96, **data):
    task = task or TASKS.get(algorithm) or blobs()
    settings = {**small_run(algorithm, task, steps, **data), "trainer.callbacks": list(callbacks)}
    return plasticine.fit(overrides={**settings, **(more or {})})


def latest(folder, name):
    return [float(row["value"]) for row in rows(folder, "metrics") if row["name"] == name][-1]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("algorithm", [*TASKS, "Classifier"])
def test_a_loaded_agent_has_the_runs_weights_and_repeats_its_last_evaluation(algorithm):
    episodes = None if algorithm == "Classifier" else 2
    more = {"Evaluation.episodes": 2} if episodes else {}
    result = fitted(algorithm, callbacks=["PlasticityInjection", "Evaluation"], more=more)
    before, state = contents(result.run_dir), torch.get_rng_state()
    run = plasticine.load(result.run_dir)
    assert same_weights(run.agent.state_dict(), result.agent.state_dict())
    assert run.evaluate(episodes=episodes)["return"].mean() == latest(result.run_dir, "eval/return")
    layers = run.diagnose(samples=32, probe_updates=2, probe_repeats=1)
    assert set(layers["network"]) == {network.name for network in result.agent.networks}
    assert contents(result.run_dir) == before
    assert torch.equal(torch.get_rng_state(), state)


def test_the_logs_are_data_frames_with_every_digit():
    folder = fitted(task="gym/CartPole-v1", rounds=2, callbacks=["test_command.Note"]).run_dir
    run = plasticine.load(folder)
    assert run.episodes["return"].tolist() == [float(r["return"]) for r in rows(folder, "episodes")]
    assert run.metrics["value"].tolist() == [float(r["value"]) for r in rows(folder, "metrics")]
    assert set(run.events.query("event == 'note'")["detail"]) == {"=1+1"}
    assert (run.finished, run.config["data"]["rounds"]) == (True, 2)


def test_tasks_are_chosen_by_name_and_round_and_may_be_new(capsys):
    more = {"Evaluation.tasks": "all", "Evaluation.episodes": 2}
    shifts = {"rounds": 2, "redraw": ["ObservationOffset"]}
    folder = fitted(task="gym/CartPole-v1", callbacks=["Evaluation"], more=more, **shifts).run_dir
    run = plasticine.load(folder)
    means = run.evaluate(episodes=2).groupby("task")["return"].mean()
    assert dict(means) == {
        label: latest(folder, f"eval/{label}/return")
        for label in (f"gym/CartPole-v1@{n}" for n in (0, 1))
    }
    options = [
        "--tasks",
        "gym/CartPole-v1@7",
        "gym/CartPole-v0",
        "--episodes",
        "3",
        "--out",
        "e.csv",
    ]
    assert main(["evaluate", str(folder), *options]) == 0
    assert "at step 192" in capsys.readouterr().out
    assert [row["task"] for row in rows(".", "e")] == ["gym/CartPole-v1@7"] * 3 + [
        "gym/CartPole-v0@1"
    ] * 3


def test_an_earlier_checkpoint_can_be_chosen_and_a_damaged_one_is_not_passed_over():
    folder = fitted(more={"checkpoint.every_steps": 64}).run_dir
    assert plasticine.load(folder, step=64).agent.clock.steps == 64
    max((folder / "checkpoints").iterdir()).write_bytes(b"")
    with pytest.raises(ConfigError, match=r"is damaged\. Try step 64"):
        plasticine.load(folder).evaluate()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("evaluate nowhere", "no such folder"),
        (
            "evaluate runs",
            "is not a run folder, which holds config.yaml and run.json. One is runs/",
        ),
        ("evaluate RUN --step 5", "no checkpoint at step 5, only at 96"),
        ("evaluate RUN --episodes 0", "episodes must be positive"),
        ("evaluate RUN --tasks gym/CartPole-v1", "cannot share a network"),
        ("evaluate RUN --tasks gym/Pendulum-v1@1", "the run redraws nothing"),
        ("evaluate RUN --video a.avi", "must end in .mp4"),
        ("diagnose RUN --samples 0", "samples must be positive"),
        ("diagnose RUN --out runs", "runs exists already"),
    ],
)
def test_a_bad_request_is_refused(options, cause, capsys):
    folder = fitted().run_dir
    assert main(options.replace("RUN", str(folder)).split()) == 2
    assert cause in capsys.readouterr().err


def test_a_diagnosis_agrees_with_the_metrics_that_the_run_logged_and_with_its_initial_weights(
    capsys,
):
    # With as many samples as there are inputs, both measure on all of them.
    more = {"PlasticityMetrics.per_layer": True, "PlasticityMetrics.dormant_threshold": 0.5}
    result = fitted(callbacks=["PlasticityMetrics", "Reset"], more=more, rounds=2)
    table = (
        plasticine.load(result.run_dir).diagnose(probe_repeats=0).set_index(["network", "layer"])
    )
    for name in ("dormant_ratio", "effective_rank", "stable_rank", "weight_magnitude"):
        for layer, logged in (("0", "0/"), ("1", "1/"), ("all", "")):
            expected = latest(result.run_dir, f"plasticity/critic/{logged}{name}")
            assert table.loc[("critic", layer), name] == pytest.approx(expected, rel=1e-4)
    critic = result.agent.critic
    now, first = (
        torch.cat([p.flatten() for p in x]) for x in (critic._initial, critic._initial.values())
    )
    assert table.loc[("critic", "all"), "weight_growth"] == pytest.approx(
        (now.norm() / first.norm()).item()
    )
    assert main(["diagnose", str(result.run_dir), "--probe_updates", "5"]) == 0
    assert "critic/output" in capsys.readouterr().out


def test_a_diagnosis_finds_a_dead_layer_that_the_initial_network_did_not_have():
    folder = fitted(more={"model.activation": "relu"}, steps=32).run_dir
    checkpoint = last_checkpoint(folder)
    bias = next(key for key in checkpoint["state_dict"] if "critic" in key and key.endswith("bias"))
    checkpoint["state_dict"][bias].fill_(-100)
    torch.save(checkpoint, max((folder / "checkpoints").iterdir()))
    table = plasticine.load(folder).diagnose(probe_updates=300, probe_repeats=1)
    layer, whole = (
        table.query(f"network == 'critic' and layer == '{x}'").iloc[0] for x in ("0", "all")
    )
    assert (layer["dormant_ratio"], layer["effective_rank"]) == (1, 0)
    assert layer["initial_dormant_ratio"] < 0.5 < 2 < layer["initial_effective_rank"]
    assert whole["probe_plasticity"] < 0.01 < 0.05 < whole["initial_probe_plasticity"]


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/released/*/*/seed-0")), ids=str)
def test_a_released_run_loads(stored):
    run = plasticine.load(shutil.copytree(stored, "run"))
    assert same_weights(run.agent.state_dict(), last_checkpoint(stored)["state_dict"])
    assert np.isfinite(run.evaluate(episodes=1)["return"]).all()


def frames_of(path):
    with imageio.get_reader(path) as video:
        return np.array(list(video.iter_data()), dtype=float)


@pytest.mark.parametrize(
    "task", ["gym/Pendulum-v1", "ale/Pong", pytest.param("procgen/starpilot", marks=needs_qt)]
)
def test_a_video_shows_the_first_episode_moving_and_changes_no_return(task):
    plain = {"model.normalize_observations": False}
    run = plasticine.load(fitted(task=task, more=plain, steps=32).run_dir)
    filmed = run.evaluate(episodes=2, max_steps=20, video="a b.mp4")
    assert filmed.equals(run.evaluate(episodes=2, max_steps=20))
    frames = frames_of("a b.mp4")
    assert len(frames) == 20
    assert np.abs(frames[-1] - frames[0]).max() > 50
    with pytest.raises(ConfigError, match="exists already"):
        run.evaluate(video="a b.mp4")


def test_a_task_that_cannot_be_drawn_says_so_and_leaves_no_file():
    with pytest.raises(ConfigError, match="cannot be drawn"):
        plasticine.load(fitted(task=toy("Echo")).run_dir).evaluate(video="a.mp4")
    assert not Path("a.mp4").exists()


@pytest.mark.skipif(not find_library("OSMesa"), reason="MuJoCo needs Debian's libosmesa6 to draw")
@pytest.mark.parametrize(
    "task", ["dmc/walker-walk", pytest.param("metaworld/reach", marks=pytest.mark.slow)]
)
def test_the_command_films_mujoco_without_a_screen(task):
    folder = fitted(task=task, steps=32).run_dir
    environment = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "DISPLAY")}
    options = ["--episodes", "1", "--max_steps", "8", "--explore", "--video", "a.mp4"]
    command = [sys.executable, "-m", "plasticine", "evaluate", folder, *options]
    subprocess.run(command, check=True, env=environment)
    frames = frames_of("a.mp4")
    assert len(frames) == 8
    assert np.abs(frames[-1] - frames[0]).max() > 20
