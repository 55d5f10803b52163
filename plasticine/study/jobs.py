"""A run to be made, and how far it has come."""

import re
from collections.abc import Generator, Mapping, MutableMapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from plasticine.run.folder import RunFolder

TAIL_BYTES = 8000
ATTEMPT = "--- started by plasticine sweep"


@dataclass(frozen=True)
class Needs:
    """What one run takes on each of its nodes.

    Attributes:
        wants_gpu: True or False if `trainer.accelerator` says so, and None for `auto`.
        memory: In bytes.
    """

    ranks: int
    threads: int
    nodes: int
    wants_gpu: bool | None
    memory: int

    @property
    def cores(self) -> int:
        return self.ranks * self.threads


@dataclass(frozen=True, eq=False)
class Job:
    method: str
    title: str
    arguments: tuple[str, ...]
    path: Path
    steps: int
    needs: Needs
    environment: Mapping[str, str]

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def conclude(self, otherwise: str) -> "State":
        """Once its process has gone. The reason for a failure is kept in its folder."""
        if self.folder.finished:
            return State.FINISHED
        if self.folder.failure is None:
            self.folder.mark_failed(otherwise)
        return State.FAILED

    def last_error(self) -> str:
        """Our own message if its output ends in one, or else a traceback's last line."""
        output = tail(self.folder.output_path).rpartition(ATTEMPT)[2].strip()
        ours = re.findall(r"^error: (.*)", output, re.MULTILINE | re.DOTALL)
        return ours[-1] if ours else output.rpartition("\n")[2]


class State(Enum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"


States = MutableMapping[Job, State]

Ticks = Generator[None, None, None]
"""Makes the waiting runs and keeps the states up to date, yielding about once a second."""


def tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - TAIL_BYTES))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
