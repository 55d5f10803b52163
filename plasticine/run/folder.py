"""A run folder's identity papers: `config.yaml`, `run.json`, any `error.txt`, and the lock."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import yaml

from plasticine.errors import ConfigError, require
from plasticine.run.files import replacing, write_yaml
from plasticine.run.identity import Settings, without_invocation

FORMAT_VERSION = 1
RUNS = Path("runs")
DIVERGED = "diverged: "
COLUMNS: dict[str, tuple[str, ...]] = {
    "episodes.csv": ("step", "task", "return", "length", "task_index", "round"),
    "metrics.csv": ("step", "name", "value"),
    "events.csv": ("step", "event", "detail"),
}
OWN_NAMES = ("config.yaml", *COLUMNS, "checkpoints")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_path = path / "config.yaml"
        self.checkpoints = path / "checkpoints"
        self.record_path = path / "run.json"
        self.output_path = path / "output.log"
        self._error_path = path / "error.txt"
        self._lock = filelock.FileLock(path / ".lock", blocking=False)

    @property
    def holds_run(self) -> bool:
        return self.record_path.exists() and self.config_path.exists()

    @property
    def finished(self) -> bool:
        return self.holds_run and self._record()["finished"]

    @property
    def budget(self) -> int:
        """The steps of the whole run."""
        return self._record()["starts"][-1]["budget"]

    @property
    def defaults_version(self) -> int:
        """The version of the defaults at the run's first start."""
        return self._record()["starts"][0].get("defaults_version", 1)

    @property
    def failure(self) -> str | None:
        """Why the latest attempt failed, if it did."""
        with suppress(FileNotFoundError):
            return self._error_path.read_text(encoding="utf-8", errors="replace").strip()
        return None

    @property
    def diverged(self) -> bool:
        return (self.failure or "").startswith(DIVERGED)

    @property
    def is_in_use(self) -> bool:
        """Ask only before starting a job here, since asking takes the lock for a moment."""
        with suppress(filelock.Timeout):
            if self.holds_run:
                self._lock.acquire()
                self.unlock()
            return False
        return True

    def settings(self) -> Settings:
        try:
            settings = yaml.load(self.config_path.read_bytes(), yaml.CSafeLoader)
            return {**settings, **{key: settings[key] for key in ("seed", "model", "data")}}
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise ConfigError(f"{self.config_path} is damaged") from error

    def require_usable(self) -> None:
        """Refuse a folder whose files are someone else's, or are of a later format."""
        if self.record_path.exists():
            found = self._record()["format_version"]
            require(
                found <= FORMAT_VERSION,
                f"run_dir: {self.path} has format version {found}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade Plasticine.",
            )
            require(
                self.config_path.exists() or not (self.path / "episodes.csv").exists(),
                f"run_dir: {self.path} holds results but has lost its config.yaml. Restore it, or "
                "choose another folder.",
            )
            return
        taken = [name for name in OWN_NAMES if (self.path / name).exists()]
        require(
            not taken,
            f"run_dir: {self.path} is not a run folder, and its {', '.join(taken)} would be "
            "overwritten. Choose another.",
        )

    def lock(self) -> None:
        """Make the folder if need be, and keep other jobs out until `unlock`."""
        try:
            self.checkpoints.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout as error:
            raise ConfigError(f"run_dir: another job is writing {self.path}") from error
        except OSError as error:
            raise ConfigError(f"run_dir: cannot write {self.path}: {error.strerror}") from error

    def unlock(self) -> None:
        self._lock.release(force=True)

    def begin(self, settings: Settings, start: dict[str, Any]) -> None:
        starts = self._record()["starts"] if self.record_path.exists() else []
        starts.append(start)
        self.forget_failure()
        self._write_record({"format_version": FORMAT_VERSION, "finished": False, "starts": starts})
        saved = without_invocation(settings)
        write_yaml(self.config_path, saved)

    def mark_finished(self) -> None:
        self._write_record({**self._record(), "finished": True})

    def mark_failed(self, reason: str) -> None:
        # The disk may be what failed.
        with suppress(OSError):
            self.path.mkdir(parents=True, exist_ok=True)
            self._error_path.write_text(f"{reason}\n", encoding="utf-8", errors="replace")

    def forget_failure(self) -> None:
        self._error_path.unlink(missing_ok=True)

    def _record(self) -> dict[str, Any]:
        try:
            record = json.loads(self.record_path.read_bytes())
            return {key: record[key] for key in ("format_version", "finished", "starts")}
        except (ValueError, KeyError, TypeError) as error:
            problem = f"run_dir: {self.record_path} is damaged, or is not Plasticine's"
            raise ConfigError(problem) from error

    def _write_record(self, record: dict[str, Any]) -> None:
        with replacing(self.record_path) as file:
            file.write(json.dumps(record, indent=2).encode())
