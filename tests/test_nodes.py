"""Runs on several ranks as commands: their launchers, their signals, and a rank that dies."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import psutil
import pytest
import torch
import yaml
from helpers import assert_same_run, command, rows, small_run
from studies import wait_until

import plasticine
from plasticine.core import ConfigError, Method

MODEL = {"hidden": [64, 64], "rollout_steps": 32, "batch_size": 128, "learning_rate": 1e-3}
LEARNS = {
    "model": {"class_path": "PPO", "init_args": {**MODEL, "anneal_learning_rate": True}},
    "data": {"tasks": ["gym/CartPole-v1"], "steps_per_task": 61_440, "num_envs": 8},
    "trainer.accelerator": "cpu",
}
LONG = small_run("PPO", "gym/CartPole-v1", 10**7)


class Threads(Method):
    def after_batch(self, agent):
        agent.log("eval/threads", torch.get_num_threads())


def write_config(settings, devices=1, nodes=1):
    ranks = {"trainer.strategy": "ddp", "trainer.devices": devices, "trainer.num_nodes": nodes}
    Path("run.yaml").write_text(yaml.safe_dump({**settings, **ranks}, sort_keys=False))


def start(run_dir, *options, prefix=(), **environment):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    full = [*prefix, *command("--config", "run.yaml", "--run_dir", run_dir, *options)]
    return subprocess.Popen(full, env={**os.environ, **environment}, **pipes)


def on_loopback(run_dirs, *options):
    """A launcher for each node."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    where = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    return [start(d, *options, NODE_RANK=str(n), **where) for n, d in enumerate(run_dirs)]


def ended(processes):
    errors = [process.communicate(timeout=300)[1] for process in processes]
    assert not any("Traceback" in error for error in errors), errors
    return [process.returncode for process in processes], errors


def has_saved(run_dir):
    return lambda: any(Path(run_dir).glob("checkpoints/step-????????????.ckpt"))


def assert_two_nodes_learn_and_continue(launch):
    write_config(LEARNS, nodes=2)
    assert ended(launch(["whole"] * 2))[0] == [0, 0]
    assert fmean(float(row["return"]) for row in rows("whole", "episodes")[-20:]) > 475
    nodes = launch(["cut"] * 2, "--checkpoint.every_steps", 10_000)
    wait_until(has_saved("cut"))
    nodes[1].send_signal(signal.SIGUSR1)
    assert ended(nodes)[0] == [128 + signal.SIGUSR1] * 2
    assert ended(launch(["cut"] * 2))[0] == [0, 0]
    assert 10_000 < json.loads(Path("cut/run.json").read_text())["starts"][1]["step"] < 61_440
    assert_same_run(Path("whole"), Path("cut"))


@pytest.mark.slow
def test_two_nodes_learn_survive_a_signal_to_one_and_continue_exactly():
    assert_two_nodes_learn_and_continue(on_loopback)
    write_config(LEARNS, nodes=1)
    with pytest.raises(ConfigError, match=r"trainer\.num_nodes: 2 there, 1 here"):
        plasticine.fit("run.yaml", run_dir="cut")


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="making network namespaces needs root")
def test_they_do_so_on_two_hosts():
    names = [f"plasticine-{os.getpid()}-{n}" for n in (0, 1)]
    setup = [f"netns add {name}" for name in names]
    setup.append(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
    for n, name in enumerate(names):
        setup += [f"-n {name} addr add 10.77.0.{n + 1}/24 dev wire"]
        setup += [f"-n {name} link set {device} up" for device in ("wire", "lo")]
    where = {"MASTER_ADDR": "10.77.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "wire"}

    def launch(run_dirs, *options):
        return [
            start(d, *options, prefix=["ip", "netns", "exec", names[n]], NODE_RANK=str(n), **where)
            for n, d in enumerate(run_dirs)
        ]

    try:
        for line in setup:
            subprocess.run(["ip", *line.split()], check=True)
        assert_two_nodes_learn_and_continue(launch)
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.parametrize("victim", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_dead_rank_ends_the_job(victim):
    write_config(LONG, devices=2)
    job = start("run", "--checkpoint.every_steps", 64)
    wait_until(has_saved("run"))
    ranks = [psutil.Process(job.pid), *psutil.Process(job.pid).children()]
    ranks[victim].kill()
    # Its output closes only when every rank has gone.
    [status], [error] = ended([job])
    assert status in (1, -signal.SIGKILL)
    assert "another rank has ended" in error


def test_a_signal_to_a_launched_rank_stops_all_and_they_keep_to_their_threads():
    write_config({**LONG, "trainer.callbacks": ["test_nodes.Threads"], "threads": 2}, devices=2)
    job = start("run", "--checkpoint.every_steps", 64)
    wait_until(has_saved("run"))
    psutil.Process(job.pid).children()[0].terminate()
    assert ended([job])[0] == [128 + signal.SIGTERM]
    assert {row["value"] for row in rows("run", "metrics") if row["name"] == "eval/threads"} == {
        "2.0"
    }


@pytest.mark.slow
def test_torchrun_gives_what_lightnings_launcher_does():
    write_config(small_run("SAC", "gym/Pendulum-v1", 480), devices=2)
    assert ended([start("ours")])[0] == [0]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    fit = [
        "--local-addr=127.0.0.1",
        "-m",
        "plasticine",
        "fit",
        "-c",
        "run.yaml",
        "--run_dir",
        "theirs",
    ]
    subprocess.run([*launcher, *fit], check=True, capture_output=True)
    assert_same_run(Path("ours"), Path("theirs"))


def test_a_launcher_with_too_few_ranks_is_refused(monkeypatch):
    for name, value in {
        "NTASKS": "1",
        "JOB_NAME": "job",
        "PROCID": "0",
        "LOCALID": "0",
        "NODEID": "0",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    write_config(LONG, devices=2)
    with pytest.raises(ConfigError, match="is 2, but the launcher has started 1 ranks"):
        plasticine.fit("run.yaml")


@pytest.mark.slow
def test_nodes_that_share_no_disk_are_refused_before_they_train():
    write_config(LONG, nodes=2)
    statuses, errors = ended(on_loopback(["here", "there"]))
    assert statuses == [2, 2]
    assert all("Put it on a disk that they share" in error for error in errors)
