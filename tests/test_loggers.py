"""TensorBoard and W&B, read back from what their real clients wrote."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_same_run, printed_config, rows, same_weights, small_run
from studies import write_study
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

import plasticine
from plasticine.errors import ConfigError

RUN = small_run("PPO", "gym/CartPole-v1", 256, num_envs=2, rounds=2)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))


def records(session):
    """W&B's log is LevelDB's: blocks of 32 KiB, and seven bytes before each piece of a record."""
    data, at, joined = next(session.glob("*.wandb")).read_bytes(), 7, b""
    while at + 7 <= len(data):
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        joined, at = joined + data[at + 7 : at + 7 + length], at + 7 + length
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):
            yield Record.FromString(joined)
            joined = b""


def of_kind(sessions, kind):
    return [getattr(r, kind) for session in sessions for r in records(session) if r.HasField(kind)]


def returns_of(folder):
    return [(int(row["step"]), float(row["return"])) for row in rows(folder, "episodes")]


def test_there_is_no_logger_by_default_and_the_fragments_add_up(capsys):
    quick = ["--config", "experiments/quickstart.yaml"]
    assert printed_config(capsys, *quick)["trainer"]["logger"] is None
    both = printed_config(
        capsys, *quick, "-c", "loggers/wandb.yaml", "-c", "loggers/tensorboard.yaml"
    )
    names = [each["class_path"].rpartition(".")[2] for each in both["trainer"]["logger"]]
    assert names == ["WandB", "TensorBoard"]


def test_refused_settings_start_no_logger():
    with pytest.raises(ConfigError, match="never fire"):
        plasticine.fit("loggers/wandb.yaml", "callbacks/redo.yaml", overrides=RUN)
    with pytest.raises(ConfigError, match="lists a logger twice"):
        plasticine.fit(*["loggers/tensorboard.yaml"] * 2, overrides=RUN)
    assert not list(Path().iterdir())


def test_tensorboard_shows_each_episode_once_by_environment_step_though_the_run_went_back():
    settings = {**RUN, "checkpoint.every_steps": 128}
    folder = plasticine.fit("loggers/tensorboard.yaml", overrides=settings, stop_after=256).run_dir
    max((folder / "checkpoints").iterdir()).unlink()
    plasticine.fit("loggers/tensorboard.yaml", overrides=settings)
    log = EventAccumulator(
        str(folder / "tensorboard"), tensor_size_guidance={"scalars": 0}
    ).Reload()
    shown = [(each.step, each.tensor_proto.float_val[0]) for each in log.Tensors("episode/return")]
    assert shown == returns_of(folder)
    assert [each.step for each in log.Tensors("time/seconds")] == [256, 512]
    assert_same_run(folder, plasticine.fit(overrides=RUN, run_dir="plain").run_dir)


def test_wandb_keeps_its_id_counts_environment_steps_and_stores_a_model_that_loads():
    # In a process of its own, since W&B keeps its first settings for as long as one lives.
    script = "import plasticine as p; p.fit('loggers/wandb.yaml', overrides={}, run_dir='r', {})"
    calls = "; ".join(script.format(RUN, more) for more in ("stop_after=128", ""))
    subprocess.run([sys.executable, "-c", calls], check=True)
    sessions = sorted(Path("r/wandb").glob("offline-run-*"))
    first, second = of_kind(sessions, "run")
    assert first.run_id == second.run_id
    assert first.project == "plasticine"
    config = {item.key: json.loads(item.value_json) for item in first.config.update}
    assert config["data"]["steps_per_task"] == 256
    assert {m.glob_name: m.step_metric for m in of_kind(sessions, "metric")}[
        "*"
    ] == "environment_steps"
    history = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in row.item}
        for row in of_kind(sessions, "history")
    ]
    shown = [
        (r["environment_steps"], r["episode/return"]) for r in history if "episode/return" in r
    ]
    assert shown == returns_of("r")

    assert not of_kind(sessions[:1], "artifact")
    [artifact] = of_kind(sessions, "artifact")
    Path("download/checkpoints").mkdir(parents=True)
    for entry in artifact.manifest.contents:
        shutil.copy(entry.local_path, Path("download", entry.path))
    downloaded, original = plasticine.load("download"), plasticine.load("r")
    assert same_weights(downloaded.agent.state_dict(), original.agent.state_dict())
    assert downloaded.evaluate(episodes=2).equals(original.evaluate(episodes=2))
    with pytest.raises(ConfigError, match="holds a model alone"):
        downloaded.diagnose()


def test_a_study_is_a_wandb_group():
    assert not plasticine.sweep(
        write_study("my study.yaml", seeds=2), "loggers/wandb.yaml"
    ).failures
    runs = of_kind(Path("runs").glob("*/*/*/wandb/offline-run-*"), "run")
    assert [run.run_group for run in runs] == ["my study"] * 2
    assert len({run.run_id for run in runs}) == len({run.display_name for run in runs}) == 2
