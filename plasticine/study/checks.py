"""Checking a study's configs before any run starts, several at a time."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib

from plasticine.analysis.buckets import by
from plasticine.analysis.course import listing
from plasticine.analysis.manifest import seed_folder
from plasticine.errors import ConfigError, require
from plasticine.run.folder import RunFolder
from plasticine.run.identity import Settings, fingerprint
from plasticine.run.migrations import DEFAULTS_VERSION
from plasticine.study import processes
from plasticine.study.jobs import Needs
from plasticine.study.plan import Setup

MOST_CHECKERS = 8
MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Checked:
    settings: Settings
    needs: Needs


def check(
    setups: Sequence[Setup], parent: Path, seeds: Sequence[int], defaults_version: int
) -> list[Checked | str]:
    """Each setup's settings and needs, or its problem. `parent` is where its runs would be."""
    calls = [(setup.arguments, parent, seeds, defaults_version) for setup in setups]
    return _in_workers("inspect", calls)


def require_valid(
    setups: Sequence[Setup],
    parent: Path,
    seeds: Sequence[int],
    defaults_version: int = DEFAULTS_VERSION,
) -> list[Checked]:
    found = check(setups, parent, seeds, defaults_version)
    problems = [
        (each, setup.title)
        for setup, each in zip(setups, found, strict=True)
        if isinstance(each, str)
    ]
    lines = [
        f"{listing([f'[{title}]' for _, title in own], 3)}: {problem}"
        for problem, own in by(problems, lambda pair: pair[0]).items()
    ]
    more = [f"And {len(lines) - MOST_PROBLEMS} more."] * (len(lines) > MOST_PROBLEMS)
    require(not lines, "\n".join(lines[:MOST_PROBLEMS] + more))
    return [each for each in found if isinstance(each, Checked)]


def count_gpus() -> int:
    return _in_workers("count_gpus", [()])[0]


def experiment_folder(parent: Path, settings: Settings) -> Path | None:
    """The one that holds these settings' runs, under whatever name their method had then."""
    return min(parent.glob(f"*-{fingerprint(settings)}/"), default=None)


def is_finished(experiment: Path, seed: int) -> bool:
    return RunFolder(seed_folder(experiment, seed)).finished


def _in_workers(function: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """So that the sweep itself imports no PyTorch, and a simulator that crashes takes only them."""
    count = max(1, min(len(calls), joblib.cpu_count(), MOST_CHECKERS))
    pool = ProcessPoolExecutor(count, processes.CONTEXT, processes.adopt, (dict(os.environ),))
    try:
        with processes.starting():
            futures = [pool.submit(_call, function, *arguments) for arguments in calls]
        return [future.result() for future in futures]
    except BrokenProcessPool as error:
        raise ConfigError("a process that was checking the configs crashed") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _call(function: str, *arguments: Any) -> Any:
    return getattr(import_module("plasticine.study.inspection"), function)(*arguments)
