"""Sharing this machine's cores, memory and GPUs among runs."""

import os
from dataclasses import dataclass, field
from typing import Self

import joblib

from plasticine.errors import require, require_positive
from plasticine.memory import available_memory
from plasticine.study.checks import count_gpus
from plasticine.study.jobs import Job, Needs


@dataclass
class Machine:
    """`gpus` are their names in CUDA_VISIBLE_DEVICES."""

    cores: int
    memory: int
    gpus: list[str]
    workers: int | None = None
    runs_per_gpu: int = 1
    _taken: dict[Job, list[str]] = field(default_factory=dict)

    @classmethod
    def here(cls, workers: int | None, runs_per_gpu: int | None) -> Self:
        require_positive("", workers=workers, runs_per_gpu=runs_per_gpu)
        count, visible = count_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = (visible.split(",") if visible else list(map(str, range(count))))[:count]
        require(gpus or not runs_per_gpu, "runs_per_gpu has no effect, because there is no GPU")
        # joblib's count respects the limits of a container and of a cluster job.
        return cls(joblib.cpu_count(), available_memory(), gpus, workers, runs_per_gpu or 1)

    def gpus_for(self, needs: Needs) -> int:
        uses_gpus = bool(self.gpus) if needs.wants_gpu is None else needs.wants_gpu
        return needs.ranks * uses_gpus

    def require_room(self, needs: Needs, title: str) -> None:
        """For the run on its own."""
        require(needs.nodes == 1, f"[{title}]: a run on several nodes needs SLURM")
        for wanted, held, what in (
            (needs.cores, self.cores, "cores (threads × trainer.devices)"),
            (self.gpus_for(needs), len(self.gpus), "GPUs"),
            (round(needs.memory / 1e9, 1), round(self.memory / 1e9, 1), "GB of memory"),
        ):
            require(wanted <= held, f"[{title}]: a run needs {wanted} {what}, and there are {held}")

    def take(self, job: Job) -> list[str] | None:
        """Its GPUs, the least busy ones, or None if it must wait."""
        together = [each.needs for each in (*self._taken, job)]
        loads = {gpu: sum(gpu in own for own in self._taken.values()) for gpu in self.gpus}
        free = sorted(
            (gpu for gpu in loads if loads[gpu] < self.runs_per_gpu), key=loads.__getitem__
        )
        fits = (
            len(together) <= (self.workers or self.cores)
            and sum(needs.cores for needs in together) <= self.cores
            and sum(needs.memory for needs in together) <= self.memory
            and self.gpus_for(job.needs) <= len(free)
        )
        if self._taken and not fits:
            return None
        self._taken[job] = free[: self.gpus_for(job.needs)]
        return self._taken[job]

    def give_back(self, job: Job) -> None:
        del self._taken[job]
