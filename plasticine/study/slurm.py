"""Making a sweep's runs as SLURM arrays, through submitit."""

import json
import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

from plasticine.analysis.buckets import by
from plasticine.errors import ConfigError, did_you_mean, require
from plasticine.run.files import replacing
from plasticine.run.signals import uninterrupted
from plasticine.study.jobs import Job, Needs, State, States, Ticks
from plasticine.study.worker import run_on_slurm

# Otherwise the import configures logging anew, which closes every handler of the caller's.
with patch.dict(os.environ, SUBMITIT_LOG_LEVEL="NOCONFIG"):
    import submitit

MAX_ARRAY = 1000
"""Under SLURM's default MaxArraySize."""

MAX_REQUEUES_AT_TIME_LIMIT = 100
DEFAULT_MINUTES = 240
SPARE_MEMORY = 2_000_000_000
SLOWEST_POLL_SECONDS = 30
POLLS_BEFORE_LOST = 3
"""A shared disk can show a run as finished later than the queue drops its job."""

LISTS = ("setup", "teardown", "srun_args")
REFUSED = {
    "nodes": "It follows from trainer.num_nodes.",
    "ntasks_per_node": "It follows from trainer.devices.",
    "gpus_per_task": "Each rank must see all of its node's GPUs, so use gpus_per_node.",
    "use_srun": "Without srun, a run gets no warning of its time limit.",
}


class SlurmTask(submitit.helpers.Checkpointable):
    """What submitit puts back in the queue."""

    def __call__(self, job: Job) -> None:
        run_on_slurm(job)


class Cluster:
    """Jobs outlive the command. Their ids are kept, so that it can be run again to watch them.

    Args:
        parameters: Those of submitit's `SlurmExecutor`.
    """

    def __init__(self, folder: Path, name: str, parameters: Mapping[str, Any]) -> None:
        known = submitit.SlurmExecutor._valid_parameters()
        for key in parameters:
            require(key in known, f"slurm has no key {key}.{did_you_mean(key, known)}")
            require(key not in REFUSED, f"slurm.{key} cannot be set. {REFUSED.get(key)}")
        minutes = _as_minutes(parameters.get("time", DEFAULT_MINUTES))
        # A batch, its metrics and a checkpoint must fit between the warning and the limit.
        defaults = {"job_name": name, "signal_delay_s": min(600, 60 * minutes // 4)}
        self._parameters = {**defaults, **parameters, "time": minutes}
        for key, value in parameters.items():
            if key in LISTS and isinstance(value, str):
                self._parameters[key] = [value]
            require(
                not key.startswith("mem") or isinstance(value, str) or value == 0,
                f"slurm.{key} needs a unit, as in {value}G",
            )
        self._folder = folder.absolute() / "slurm"
        self._ids_path = self._folder / "jobs.json"

    def require_reachable(self) -> None:
        require(shutil.which("sbatch"), "slurm: there is no sbatch on this machine")

    def run(self, states: States) -> Ticks:
        ids = json.loads(self._ids_path.read_bytes()) if self._ids_path.exists() else {}
        watched = {job: 0 for job, state in states.items() if state is State.WAITING}
        queue = _queue() if watched else {}
        new = [job for job in watched if ids.get(self._key(job)) not in queue]
        alike = by(new, lambda job: json.dumps(self._resources(job.needs), sort_keys=True)).values()
        arrays = [own[n : n + MAX_ARRAY] for own in alike for n in range(0, len(own), MAX_ARRAY)]
        for jobs in arrays:
            resources = self._resources(jobs[0].needs)
            if limit := resources.get("array_parallelism"):
                resources["array_parallelism"] = max(1, limit * len(jobs) // len(new))
            # Jobs whose ids were not written down would be submitted again.
            with uninterrupted():
                self._submit(jobs, resources, ids)
        began = time.monotonic()
        while watched:
            for _ in range(min(SLOWEST_POLL_SECONDS, 1 + int(time.monotonic() - began) // 30)):
                yield
                time.sleep(1)
            try:
                queue = _queue()
            except ConfigError:
                # A controller that is busy or restarting has lost no job.
                continue
            for job in list(watched):
                job_id = ids[self._key(job)]
                watched[job] = 0 if job_id in queue else watched[job] + 1
                if job_id in queue:
                    states[job] = State.RUNNING if queue[job_id] == "RUNNING" else State.WAITING
                elif job.folder.finished or watched[job] >= POLLS_BEFORE_LOST:
                    reason = f"SLURM job {job_id} ended before the run did. See {self._folder}"
                    states[job] = job.conclude(reason)
                    del watched[job]

    def _resources(self, needs: Needs) -> dict[str, Any]:
        own: dict[str, Any] = {"nodes": needs.nodes, "ntasks_per_node": needs.ranks}
        given = set(self._parameters)
        if "cpus_per_gpu" not in given:
            own["cpus_per_task"] = needs.threads
        if not {"mem_per_cpu", "mem_per_gpu"} & given:
            own["mem"] = f"{math.ceil((needs.memory + needs.ranks * SPARE_MEMORY) / 2**30)}G"
        if needs.wants_gpu and "gres" not in given:
            own["gpus_per_node"] = needs.ranks
        srun = ["--kill-on-bad-exit", *self._parameters.get("srun_args", [])]
        return {**own, **self._parameters, "srun_args": srun}

    def _submit(self, jobs: list[Job], resources: dict[str, Any], ids: dict[str, str]) -> None:
        for job in jobs:
            job.folder.forget_failure()
        try:
            executor = submitit.SlurmExecutor(self._folder, MAX_REQUEUES_AT_TIME_LIMIT)
            executor.update_parameters(**resources)
            submitted = executor.map_array(SlurmTask(), jobs)
        except (RuntimeError, ValueError, TypeError) as error:
            raise ConfigError(f"slurm: the jobs were refused: {str(error).strip()}") from error
        ids.update({self._key(job): own.job_id for job, own in zip(jobs, submitted, strict=True)})
        with replacing(self._ids_path) as file:
            file.write(json.dumps(ids, indent=1).encode())

    def _key(self, job: Job) -> str:
        return job.path.absolute().relative_to(self._folder.parent).as_posix()


def _as_minutes(limit: object) -> int:
    """submitit takes no other form."""
    minutes = limit if type(limit) is int else 0
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(limit)):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        minutes += (24 * days + hours) * 60 + math.ceil(seconds / 60)
    require(minutes > 0, f"slurm.time must be minutes, H:MM:SS or D-H:MM:SS, not {limit}")
    return minutes


def _queue() -> dict[str, str]:
    """The user's jobs and their states. submitit asks sacct, which not every cluster has."""
    command = ["squeue", "--me", "--array", "--all", "--noheader", "--format=%i %T"]
    answer = subprocess.run(command, capture_output=True, text=True)
    require(answer.returncode == 0, f"slurm: squeue failed: {answer.stderr.strip()}")
    return dict(line.split()[:2] for line in answer.stdout.splitlines())
