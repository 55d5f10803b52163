"""Checkpoint files: `step-N.ckpt` for rank 0, and `step-N.rank-R.ckpt` for each other rank."""

import pickle
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import torch

from plasticine.core import ConfigError, RunError
from plasticine.errors import require
from plasticine.run.files import PARTIAL, replacing
from plasticine.run.folder import FORMAT_VERSION, RunFolder

KEPT = 2
NAME = re.compile(r"step-(\d+)\.ckpt")
UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    RuntimeError,
    KeyError,
    pickle.UnpicklingError,
    zipfile.BadZipFile,
)
NORMALIZERS = "store/normalizers"


class ResumePoint(NamedTuple):
    step: int
    path: Path | None
    damaged: list[Path]


def checkpoint_path(folder: Path, step: int, rank: int) -> Path:
    return folder / f"step-{step:012d}{f'.rank-{rank}' if rank else ''}.ckpt"


def save(folder: Path, step: int, rank: int, ranks: int, checkpoint: dict[str, Any]) -> None:
    path = checkpoint_path(folder, step, rank)
    try:
        with replacing(path) as file:
            torch.save({**checkpoint, "format_version": FORMAT_VERSION, "ranks": ranks}, file)
            file.flush()
            _require_loadable(Path(file.name))
    except RunError:
        raise
    except (OSError, RuntimeError) as error:
        # torch reports a failed write as its own error, raised while handling the system's.
        raise RunError(f"cannot write {path}: {error.__context__ or error}") from error


def prune(folder: Path, newest: int) -> None:
    """Keep `newest` and the one before it. Any beyond it were damaged and have been replaced."""
    kept = [step for step in _steps(folder) if step <= newest][:KEPT]
    prefixes = tuple(checkpoint_path(folder, step, 0).stem + "." for step in kept)
    for path in [*folder.glob("step-*.ckpt"), *folder.glob(f"step-*.ckpt{PARTIAL}")]:
        if not path.name.startswith(prefixes):
            path.unlink()


def read(folder: Path, step: int | None) -> dict[str, Any]:
    """Rank 0's checkpoint at that step, or its newest."""
    steps = _steps(folder)
    require(steps, f"{folder.parent} has no checkpoint yet")
    require(
        step is None or step in steps,
        f"{folder.parent} has no checkpoint at step {step}, only at "
        + " and ".join(map(str, steps)),
    )
    path = checkpoint_path(folder, steps[0] if step is None else step, 0)
    try:
        return _open(path)
    except UNREADABLE as error:
        others = " or ".join(str(s) for s in steps if checkpoint_path(folder, s, 0) != path)
        raise ConfigError(f"{path} is damaged." + f" Try step {others}." * bool(others)) from error


def read_model(name: str) -> dict[str, Any]:
    """From a checkpoint file, or from a finished run, whose last one stays as it is."""
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            require(RunFolder(path).finished, f"{path} is no finished run. Name a checkpoint file.")
            checkpoint = read(RunFolder(path).checkpoints, None)
        else:
            require(path.exists(), f"{path}: no such file or folder")
            checkpoint = _open(path)
        require(checkpoint["format_version"] <= FORMAT_VERSION, "it needs a later Plasticine")
        return only_model(checkpoint)
    except ConfigError as error:
        raise ConfigError(f"start_from: {error}") from error
    except UNREADABLE as error:
        raise ConfigError(f"start_from: {path} is damaged, or is no checkpoint of ours") from error


def only_model(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """What acting needs: weights and normalisers, without data or optimizers."""
    state = checkpoint["agent"]
    parts = {name: part for name, part in state["parts"].items() if name.startswith(NORMALIZERS)}
    kept = {key: checkpoint[key] for key in ("state_dict", "format_version")}
    return {**kept, "agent": {**state, "parts": parts}}


def find_resume_point(folder: Path, rank: int, ranks: int) -> ResumePoint:
    """The newest checkpoint of which every rank's file opens."""
    damaged = []
    for step in _steps(folder):
        path = checkpoint_path(folder, step, 0)
        try:
            saved_ranks = _open(path)["ranks"]
            for other in range(1, saved_ranks):
                path = checkpoint_path(folder, step, other)
                _open(path)
        except UNREADABLE:
            damaged.append(path)
            continue
        require(
            saved_ranks == ranks,
            f"trainer.devices: the run was on {saved_ranks} ranks and cannot continue on {ranks}",
        )
        return ResumePoint(step, checkpoint_path(folder, step, rank), damaged)
    if damaged:
        raise ConfigError(
            f"run_dir: no checkpoint in {folder} can be read. Remove them to start over."
        )
    return ResumePoint(0, None, [])


def _require_loadable(path: Path) -> None:
    """Better to learn this at the first save than when the run is to be continued."""
    if foreign := torch.serialization.get_unsafe_globals_in_checkpoint(path):
        raise RunError(
            f"a callback's state holds {', '.join(sorted(foreign))}, which a checkpoint cannot. "
            "Keep it as tensors, numbers, strings, lists and dicts."
        )


def _steps(folder: Path) -> list[int]:
    """Newest first."""
    matches = (NAME.fullmatch(path.name) for path in folder.glob("step-*.ckpt"))
    return sorted((int(match[1]) for match in matches if match), reverse=True)


def _open(path: Path) -> dict[str, Any]:
    # PyTorch writes a checksum for each tensor, and never reads it.
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise zipfile.BadZipFile(f"{path} fails its checksum")
    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
