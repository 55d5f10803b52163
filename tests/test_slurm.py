"""Sweeps on a real SLURM of one node, which the test starts on loopback."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import assert_same_run
from studies import listing, start_sweep, wait_until, write_study

import plasticine
from plasticine.errors import ConfigError

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES
"""

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, PROGRAMS)) or os.geteuid() != 0,
    reason="it needs root, and Debian's munge, slurmctld, slurmd and slurm-client",
)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def queued():
    return ask("squeue", "--array", "--noheader", "--format=%i")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(monkeypatch):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as daemons:
        facts = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser()}
        config, key = Path(folder, "slurm.conf"), Path(folder, "key")
        config.write_text(CONFIG.format(folder=folder, ports=[free_port(), free_port()], **facts))
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        monkeypatch.setenv("SLURM_CONF", str(config))

        def start(*command):
            daemon = daemons.enter_context(subprocess.Popen(command))
            daemons.callback(daemon.terminate)

        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "log", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until(Path(folder, "munge").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"])
        yield
        ask("scancel", "--signal=KILL", "--user", facts["user"])
        wait_until(lambda: not queued())


@pytest.mark.slow
def test_a_run_of_two_ranks_is_two_tasks_that_continue_after_a_requeue(slurm):
    ranks = {"trainer": {"devices": 2, "strategy": "ddp"}, "data.steps_per_task": 4096}
    write_study(overrides={**ranks, **listing("studies.Waits")["overrides"]})
    plasticine.sweep("study.yaml", out="here")
    Path("hold").touch()
    sweep = start_sweep("study.yaml", "--slurm")
    wait_until(Path("waiting-0").exists)
    [job] = queued()
    ask("scancel", "--signal=USR2", job)
    wait_until(lambda: "Restarts=1" in ask("scontrol", "show", "job", job))
    Path("hold").unlink()
    assert "Failed" not in sweep.communicate(timeout=200)[0]
    [here], [there] = (Path(out).glob("base-*/seed-0") for out in ("here", "runs/study"))
    assert [start["ranks"] for start in json.loads((there / "run.json").read_text())["starts"]] == [
        2,
        2,
    ]
    assert_same_run(here, there)


def test_an_array_survives_a_requeue_and_the_loss_of_its_sweep_and_names_its_failure(slurm):
    variants = {"Plain": listing("studies.Waits"), "Broken": listing("studies.Breaks")}
    write_study(variants=variants, seeds=2, overrides={"data.steps_per_task": 4096})
    Path("broken").touch()
    plasticine.sweep("study.yaml", out="here")
    with pytest.raises(ConfigError, match=r"(?s)the jobs were refused.*invalid partition"):
        plasticine.sweep("study.yaml", slurm={"partition": "none"})

    Path("hold").touch()
    first = start_sweep("study.yaml", "--slurm", "time=0:30:00")
    wait_until(Path("waiting-0").exists)
    first.send_signal(signal.SIGTERM)
    first.communicate()
    ids = json.loads(Path("runs/study/slurm/jobs.json").read_text())
    array = next(iter(ids.values())).partition("_")[0]
    assert list(ids.values()) == [f"{array}_{index}" for index in range(4)]
    assert "TimeLimit=00:30:00" in ask("scontrol", "show", "job", f"{array}_0")

    # As SLURM warns a job that it pre-empts.
    for name in ("TERM", "USR2"):
        ask("scancel", f"--signal={name}", f"{array}_0")
    wait_until(lambda: "Restarts=1" in ask("scontrol", "show", "job", f"{array}_0"))
    second = start_sweep("study.yaml", "--slurm", "time=0:30:00")
    while "will run on SLURM" not in second.stdout.readline():
        assert second.poll() is None
    Path("hold").unlink()
    output = second.communicate(timeout=200)[0]
    assert second.returncode == 1
    assert "Failed: Broken, seed 1: the gears slipped" in output

    later = json.loads(Path("runs/study/slurm/jobs.json").read_text())
    assert all(later[key] == ids[key] for key in ids if key.startswith("Plain"))
    record = json.loads(Path("runs/study", next(iter(ids)), "run.json").read_text())
    assert record["finished"]
    assert record["starts"][-1]["step"] >= 256
    summaries = (Path(out, "report/summary.csv").read_bytes() for out in ("here", "runs/study"))
    assert len(set(summaries)) == 1
