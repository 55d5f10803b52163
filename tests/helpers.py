import csv
import subprocess
import sys
import tempfile
from ctypes.util import find_library
from functools import cache
from pathlib import Path

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
import yaml

from plasticine import algorithms
from plasticine.cli.main import main
from plasticine.core import Recorder
from plasticine.data import TaskStream

ROOT = Path(__file__).parents[1]
SMALL = {
    "TD3": {"hidden": [16, 16], "batch_size": 16, "warmup_steps": 20, "learning_rate": 1e-2},
    "PPO": {
        "hidden": [16, 16],
        "batch_size": 16,
        "rollout_steps": 32,
        "epochs": 2,
        "learning_rate": 1e-2,
    },
    "SAC": {"hidden": [16, 16], "batch_size": 16, "warmup_steps": 20, "learning_rate": 1e-2},
    "PQN": {
        "hidden": [16, 16],
        "batch_size": 16,
        "rollout_steps": 32,
        "epochs": 2,
        "learning_rate": 1e-2,
    },
    "C51": {
        "hidden": [16, 16],
        "batch_size": 16,
        "warmup_steps": 20,
        "updates_per_step": 0.5,
        "target_every": 8,
        "atoms": 11,
        "min_return": -10.0,
        "max_return": 10.0,
        "learning_rate": 1e-2,
    },
    "SPR": {
        "hidden": [16, 16],
        "conv_channels": [6, 6, 6],
        "batch_size": 8,
        "warmup_steps": 20,
        "updates_per_step": 0.25,
        "atoms": 11,
        "min_return": -10.0,
        "max_return": 10.0,
        "return_steps": 3,
        "prediction_steps": 2,
        "learning_rate": 3e-3,
    },
    "Classifier": {"hidden": [16, 16], "batch_size": 8, "learning_rate": 1e-2},
}
_DATA = tempfile.TemporaryDirectory()
needs_qt = pytest.mark.skipif(
    not find_library("Qt5Gui"), reason="Procgen needs Qt 5: apt install libqt5gui5"
)
compiles_craftax = pytest.mark.xdist_group("craftax")
"""Such tests share one process, and use one environment, so that it is compiled once."""

TEN_METRICS = {
    "dormant_ratio",
    "active_fraction",
    "stable_rank",
    "effective_rank",
    "weight_magnitude",
    "weight_difference",
    "feature_norm",
    "feature_variance",
    "gradient_norm",
    "policy_entropy",
}


class Log(Recorder):
    """`metrics` holds the latest value of each."""

    def __init__(self):
        self.episodes, self.events, self.metrics = [], [], {}

    def on_episodes(self, episodes):
        self.episodes += episodes

    def on_metrics(self, step, values):
        self.metrics.update(values)

    def on_event(self, step, event, detail):
        self.events.append((step, event))


class Batches(pl.Callback):
    def __init__(self):
        self.all = []

    def on_train_batch_start(self, trainer, agent, batch, index):
        self.all.append(batch.clone())


def toy(name):
    return f"gym/toy_envs:{name}-v0"


def toy_for(algorithm, name):
    """The form of a toy that the algorithm takes."""
    return toy(name + {"PQN": "Discrete", "C51": "Discrete", "SPR": "Image"}.get(algorithm, ""))


@cache
def blobs():
    """A task of four classes, which the signs of the first two of six inputs decide."""
    inputs = np.random.default_rng(0).normal(size=(96, 6))
    labels = 2 * (inputs[:, 0] > 0) + (inputs[:, 1] > 0)
    path = Path(_DATA.name) / "blobs.npz"
    np.savez(path, x_train=inputs[:64], y_train=labels[:64], x_test=inputs[64:], y_test=labels[64:])
    return f"dataset/{path}"


def small(algorithm, **settings):
    return getattr(algorithms, algorithm)(**{**SMALL[algorithm], **settings})


def small_run(algorithm, task="gym/Pendulum-v1", steps=200, **data):
    """Overrides for `plasticine.fit`."""
    return {
        "model": {"class_path": algorithm, "init_args": SMALL[algorithm]},
        "data.tasks": [task] if isinstance(task, str) else task,
        "data.steps_per_task": steps,
        "trainer.accelerator": "cpu",
        **{f"data.{key}": value for key, value in data.items()},
    }


def train(agent, tasks="gym/Pendulum-v1", steps=200, callbacks=(), trainer=None, **data):
    """Fit under Lightning's own Trainer, with no run folder."""
    settings = {"accelerator": "cpu", "devices": 1, "max_epochs": 1, "logger": False}
    quiet = dict.fromkeys(
        ("enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    stream = TaskStream([tasks] if isinstance(tasks, str) else tasks, steps, **data)
    pl.Trainer(callbacks=list(callbacks), **{**settings, **quiet, **(trainer or {})}).fit(
        agent, datamodule=stream
    )
    return agent


def command(*arguments):
    return [sys.executable, "-m", "plasticine", "fit", *map(str, arguments)]


def run_command(*arguments, **settings):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **settings)


def printed_config(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(["fit", *arguments, "--print_config"])
    return yaml.safe_load(capsys.readouterr().out)


def rows(folder, name):
    with (Path(folder) / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def events(folder, kind):
    return [row for row in rows(folder, "events") if row["event"] == kind]


def last_checkpoint(folder, rank=0):
    pattern = f"step-*.rank-{rank}.ckpt" if rank else "step-????????????.ckpt"
    return torch.load(max((Path(folder) / "checkpoints").glob(pattern)), weights_only=True)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def assert_same_run(first, second):
    for name in ("episodes.csv", "events.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    metrics = [
        [row for row in rows(folder, "metrics") if not row["name"].startswith("time/")]
        for folder in (first, second)
    ]
    assert metrics[0] == metrics[1]
    assert metrics[0]
    assert rows(first, "episodes")
    assert same_weights(*(last_checkpoint(folder)["state_dict"] for folder in (first, second)))
