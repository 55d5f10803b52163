"""The run folder's CSV files."""

import csv
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from lightning.pytorch import Trainer

from plasticine.core import Agent, Episode, Recorder, RunError
from plasticine.run.cells import as_cell
from plasticine.run.folder import COLUMNS

FLUSH_SECONDS = 1.0


class CsvLogs(Recorder):
    """Appends rows. A checkpoint holds each file's length, and a resume cuts the files back to it.

    So the rows that a killed run wrote after its last checkpoint are not doubled.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, TextIO] = {}
        self._lengths = dict.fromkeys(COLUMNS, 0)
        self._flushed = time.monotonic()

    def on_train_start(self, trainer: Trainer, agent: Agent) -> None:  # type: ignore[override]
        self._columns = dict(COLUMNS)
        if agent.stream.reports_success:
            self._columns["episodes.csv"] += ("success",)
        if not trainer.is_global_zero:
            return
        for name, length in self._lengths.items():
            path = self._folder / name
            if length > _size(path):
                raise RunError(f"{path} has lost rows since the checkpoint. Restore it to go on.")
        for name, length in self._lengths.items():
            file = (self._folder / name).open("a", encoding="utf-8", newline="")
            self._files[name] = file
            file.truncate(length)
            if length == 0:
                self._write(name, [self._columns[name]])

    def on_episodes(self, episodes: Sequence[Episode]) -> None:
        rows = [(*facts, "" if success is None else int(success)) for *facts, success in episodes]
        self._write("episodes.csv", [row[: len(self._columns["episodes.csv"])] for row in rows])

    def on_metrics(self, step: int, values: Mapping[str, float]) -> None:
        self._write("metrics.csv", [(step, as_cell(name), value) for name, value in values.items()])

    def on_event(self, step: int, event: str, detail: str) -> None:
        self._write("events.csv", [(step, as_cell(event), as_cell(detail))])

    def on_train_batch_end(self, *_: Any) -> None:
        if time.monotonic() - self._flushed >= FLUSH_SECONDS:
            self._flushed = time.monotonic()
            for file in self._files.values():
                file.flush()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def state_dict(self) -> dict[str, Any]:
        for name, file in self._files.items():
            file.flush()
            os.fsync(file.fileno())
            self._lengths[name] = os.fstat(file.fileno()).st_size
        return dict(self._lengths)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._lengths = state_dict

    def _write(self, name: str, rows: Iterable[Sequence[object]]) -> None:
        csv.writer(self._files[name], lineterminator="\n").writerows(rows)


def set_aside(folder: Path) -> bool:
    """Keep the logs of a run that must start over, as `*.csv.old`. Says whether it had any."""
    logs = [folder / name for name in COLUMNS if _size(folder / name)]
    for log in logs:
        old = log.with_suffix(".csv.old")
        if _size(log) > _size(old):
            log.replace(old)
    return bool(logs)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
