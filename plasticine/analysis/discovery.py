"""What the paths given to a report hold."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from plasticine.analysis import manifest
from plasticine.analysis.buckets import by
from plasticine.analysis.course import listing
from plasticine.analysis.manifest import Manifest, default_study_folder, seed_folder
from plasticine.errors import ConfigError, require
from plasticine.run.folder import RunFolder
from plasticine.run.identity import Settings

SEED_FOLDER = re.compile(r"seed-(\d+)")


@dataclass
class Entry:
    """A run that exists, or that should. Only a study's has a `method`.

    Attributes:
        problem: Why its folder cannot be read. The settings are then those that it should have.
    """

    folder: RunFolder
    settings: Settings
    method: str | None = None
    problem: str | None = None


@dataclass
class Found:
    """All are by their real path, so that one that is given twice counts once."""

    runs: dict[Path, list[Entry]] = field(default_factory=dict)
    studies: dict[Path, Manifest] = field(default_factory=dict)
    score_files: dict[Path, Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        """Two methods that were tuned to the same settings share their runs."""
        return [entry for own in self.runs.values() for entry in own]


def discover(paths: Iterable[Path]) -> Found:
    found = Found()
    for path in paths:
        if path.suffix.lower() in (".yaml", ".yml"):
            study, path = path, default_study_folder(path)
            require(
                (path / manifest.NAME).exists(),
                f"{study}: there is no study in {path}. Run its sweep, or name the folder.",
            )
        require(path.exists(), f"{path}: no such file or folder")
        if path.is_dir():
            require(_search(path, found), f"{path} holds no run and no study")
        else:
            found.score_files[path.resolve()] = path
    return found


def _search(root: Path, found: Found) -> bool:
    visited, any_found = set[Path](), False
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        inside, folders[:] = sorted(folders), []
        if folder.resolve() in visited:
            continue
        visited.add(folder.resolve())
        if manifest.NAME in files:
            _add_study(folder, found)
        elif "run.json" in files or (SEED_FOLDER.fullmatch(folder.name) and "error.txt" in files):
            _add_run(RunFolder(folder), found)
        else:
            folders += inside
            continue
        any_found = True
    return any_found


def _add_study(folder: Path, found: Found) -> None:
    """Its tuning runs are never among the entries."""
    if folder.resolve() in found.studies:
        return
    study = found.studies[folder.resolve()] = Manifest.read(folder)
    entries = []
    for number, planned in enumerate(study.experiments):
        for seed in study.seeds:
            run = RunFolder(seed_folder(folder / (planned.folder or f"untuned {number}"), seed))
            stored, problem = _read(run)
            settings = stored or {**planned.settings, "seed": seed}
            entries.append(Entry(run, settings, planned.method, problem))
    found.runs |= by(entries, lambda entry: entry.folder.path.resolve())
    runs = (record.parent for record in sorted(folder.glob("*/seed-*/run.json")))
    if others := [str(run) for run in runs if run.resolve() not in found.runs]:
        found.notes.append(f"Left out, as no longer in the study {study.name}: {listing(others)}.")


def _add_run(run: RunFolder, found: Found) -> None:
    settings, problem = _read(run)
    if settings := settings or _presumed_settings(run):
        found.runs.setdefault(run.path.resolve(), [Entry(run, settings, None, problem)])
    else:
        found.notes.append(f"{run.path} cannot be read: {problem or run.failure or 'it is new'}")


def _read(run: RunFolder) -> tuple[Settings | None, str | None]:
    """Its settings, or the problem with it, or neither if it has not begun."""
    try:
        if run.record_path.exists():
            run.require_usable()
        return (run.settings() if run.holds_run else None), None
    except ConfigError as error:
        return None, str(error).removeprefix("run_dir: ")


def _presumed_settings(run: RunFolder) -> Settings | None:
    """From another seed beside it, or from its own config, so that its method shows the lack."""
    if seed := SEED_FOLDER.fullmatch(run.path.name):
        for sibling in sorted(run.path.parent.glob("seed-*")):
            if settings := _read(RunFolder(sibling))[0]:
                return {**settings, "seed": int(seed[1])}
    with suppress(ConfigError, OSError):
        if (settings := run.settings())["data"].keys() >= {"tasks", "rounds", "steps_per_task"}:
            return settings
    return None
