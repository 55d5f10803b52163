"""Runs that are killed at random moments end as undisturbed ones do. The slow form kills 248."""

import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from helpers import SMALL, assert_same_run, blobs, needs_qt, toy
from roster import IMAGES, entry

from plasticine.config.files import as_options
from plasticine.config.fit import fit_command
from plasticine.run.folder import RunFolder
from plasticine.study import processes

OFFSET = {"redraw": ["ObservationOffset"]}
SELDOM = {"updates_per_step": 0.1}
CASES = {
    "PPO-gym": ("PPO", {}, ["gym/CartPole-v1"], 1500, {"num_envs": 3, **OFFSET}, "TRAC ReDo"),
    "TD3-dmc": ("TD3", SELDOM, ["dmc/walker-walk"], 1100, {"redraw": ["Friction"]}, "Reset Kron"),
    "SAC-metaworld": (
        "SAC",
        SELDOM,
        ["metaworld/reach", "metaworld/push"],
        230,
        {"metaworld": {"episode_steps": 50}},
        "PlasticityInjection Rational",
    ),
    "PQN-ale": (
        "PQN",
        {"conv_channels": [2, 2, 2], "epochs": 1},
        ["ale/Breakout"],
        400,
        {"ale": {"sticky_actions": 0.25, "max_frames": 500}},
        "ContinualBackprop",
    ),
    "C51-gym": ("C51", {"buffer_size": 100}, ["gym/CartPole-v1"], 400, OFFSET, "CChain SAM"),
    "SPR-images": ("SPR", {}, [toy("MatchImage")], 150, {}, "ShrinkPerturb LayerNorm"),
    "PPO-procgen": (
        "PPO",
        {**IMAGES, "conv_channels": [2, 2], "epochs": 1},
        ["procgen/starpilot"],
        400,
        {"num_envs": 2},
        "Regenerative AID",
    ),
    "Classifier": ("Classifier", {}, [blobs()], 3000, {"redraw": ["ShuffledLabels"]}, "UPGD Simba"),
    "SAC-compiled": ("SAC", {}, ["gym/Pendulum-v1"], 1200, OFFSET, "Regenerative AID Reset"),
    "PPO-craftax": ("PPO", {"epochs": 1}, ["craftax/classic-symbolic"], 640, {"num_envs": 2}, "L2"),
}


def arguments_of(name):
    algorithm, changes, tasks, steps, data, methods = CASES[name]
    metrics = {"class_path": "PlasticityMetrics", "init_args": {"every": 100, "samples": 16}}
    settings = {
        "model": {"class_path": algorithm, "init_args": {**SMALL[algorithm], **changes}},
        "data": {"tasks": tasks, "steps_per_task": steps, "rounds": 2, **data},
        "trainer": {"accelerator": "cpu", "callbacks": [*map(entry, methods.split()), metrics]},
    }
    settings["compile"] = "compiled" in name
    return as_options(settings), max(steps // 10, 32)


def fit(arguments, environment):
    processes.adopt(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(fit_command(arguments))


def start(*arguments):
    process = processes.CONTEXT.Process(target=fit, args=(arguments, dict(os.environ)))
    with processes.starting():
        process.start()
    return process


def wait_for(condition, process):
    while process.is_alive() and not condition():
        time.sleep(0.0005)


def changed(folder):
    """Says whether the run has started again since this call."""

    def written():
        return folder.record_path.exists() and folder.record_path.stat().st_mtime_ns

    before = written()
    return lambda: written() != before


def storm(name, kills):
    """Some kills come while it starts, some as it trains, and some as a checkpoint is written."""
    (arguments, cadence), rng, counts = arguments_of(name), random.Random(name), Counter()
    whole, began = RunFolder(Path("whole")), time.monotonic()
    has_started, process = changed(whole), start(*arguments, "--run_dir=whole")
    wait_for(has_started, process)
    starting = time.monotonic() - began
    process.join()
    training = time.monotonic() - began - starting
    assert process.exitcode == 0

    while counts["kills"] < kills:
        folder = RunFolder(Path(f"run-{counts['runs']}"))
        counts["runs"] += 1

        def is_saving(folder=folder):
            return any(folder.checkpoints.glob("*.partial"))

        while not folder.finished:
            has_started = changed(folder)
            process = start(
                *arguments, f"--run_dir={folder.path}", f"--checkpoint.every_steps={cadence}"
            )
            moment = rng.choices(["start", "training", "save"], [1, 4, 3])[0]
            number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
            if moment == "start":
                process.join(rng.uniform(0, min(starting, 1)))
            else:
                wait_for(has_started, process)
                process.join(rng.uniform(0, training / 4))
            if moment == "save":
                wait_for(is_saving, process)
            if counts["kills"] < kills and process.is_alive():
                os.kill(process.pid, number)
            process.join()
            assert process.exitcode in (0, -number, 128 + number)
            assert process.exitcode or folder.finished
            counts.update({"kills": process.exitcode != 0, "cut a save": is_saving()})
            counts[number.name] += process.exitcode != 0
        assert_same_run(whole.path, folder.path)
        assert len(list(folder.checkpoints.iterdir())) <= 3
    print(name, dict(counts))
    return counts


@pytest.mark.parametrize("name", ["PPO-gym"])
def test_a_few_kills_change_nothing(name):
    storm(name, 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_qt] * ("procgen" in name)) for name in CASES]
)
def test_many_kills_change_nothing(name):
    compiles = name.endswith(("craftax", "compiled"))
    assert storm(name, 8 if compiles else 29)["cut a save"] or compiles
