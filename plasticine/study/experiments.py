"""Checked setups, each with the folder that holds its seeds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plasticine.analysis.buckets import by
from plasticine.analysis.course import Course
from plasticine.analysis.manifest import seed_folder
from plasticine.analysis.scratch import is_scratch
from plasticine.errors import require
from plasticine.run.files import write_yaml
from plasticine.run.identity import Settings, fingerprint
from plasticine.study.checks import Checked, experiment_folder, require_valid
from plasticine.study.jobs import Job, Needs
from plasticine.study.plan import Method, Setup, from_scratch
from plasticine.study.spec import Study, require_size

MAX_FOLDER_NAME = 60


@dataclass(frozen=True)
class Experiment:
    setup: Setup
    settings: Settings
    needs: Needs
    folder: Path

    @property
    def config_path(self) -> Path:
        return self.folder.absolute() / "experiment.yaml"

    def write_config(self) -> None:
        """Runs read this, and not the user's files, which may change while they wait."""
        self.folder.mkdir(parents=True, exist_ok=True)
        shared = {key: value for key, value in self.settings.items() if key != "seed"}
        write_yaml(self.config_path, shared)

    def job(self, seed: int, study_name: str) -> Job:
        path, course = seed_folder(self.folder, seed), Course.of(self.settings)
        own = f"--seed={seed}", f"--run_dir={path.absolute()}"
        return Job(
            method=self.setup.method,
            title=f"{self.setup.title}, seed {seed}",
            arguments=(f"--config={self.config_path}", *own),
            path=path,
            steps=course.task_steps * (1 if is_scratch(self.settings) else len(course)),
            needs=self.needs,
            environment={"WANDB_RUN_GROUP": study_name},
        )


class Shelf:
    """A folder of experiments. Names end in a hash, so changed settings never meet old runs."""

    def __init__(self, path: Path, defaults_version: int) -> None:
        self.path, self.defaults_version = path, defaults_version
        self._folders: dict[str, Path] = {}

    def place(self, setup: Setup, checked: Checked) -> Experiment:
        mark = fingerprint(checked.settings)
        name = re.sub(r"[^\w+.]+", "_", setup.title)[:MAX_FOLDER_NAME].strip("+._") or "variant"
        folder = experiment_folder(self.path, checked.settings) or self.path / f"{name}-{mark}"
        folder = self._folders.setdefault(mark, folder)
        return Experiment(setup, checked.settings, checked.needs, folder)

    def checked(self, setups: Sequence[Setup], seeds: Sequence[int]) -> list[Experiment]:
        valid = require_valid(setups, self.path, seeds, self.defaults_version)
        return list(map(self.place, setups, valid))


def experiments_of(
    chosen: Sequence[tuple[Method, Mapping[str, Any]]], study: Study, shelf: Shelf
) -> dict[str, list[Experiment]]:
    """What each method adds to the report, given its tuned values: its runs and any baselines."""
    setups = [setup for method, values in chosen for setup in method.setups(study, values)]
    own = shelf.checked(setups, study.seeds)
    bases = {method.name for method, _ in chosen if method.variant == study.scratch}
    streams = [each for each in own if each.setup.method in bases]
    parts = sum(Course.of(each.settings).distinct for each in streams)
    require_size((len(own) + parts) * len(study.seeds))
    alone = [(e.setup.method, s) for e in streams for s in from_scratch(e.setup, e.settings)]
    found = by(own, lambda each: each.setup.method)
    baselines = shelf.checked([setup for _, setup in alone], study.seeds)
    for (method, _), baseline in zip(alone, baselines, strict=True):
        found[method].append(baseline)
    return found


def in_order(by_method: Mapping[str, list[Experiment]]) -> list[Experiment]:
    """Baselines last. Methods that differ only in what a switch does share theirs."""
    kinds = by((e for own in by_method.values() for e in own), lambda e: is_scratch(e.settings))
    baselines = by(kinds.get(True, []), lambda each: each.folder)
    return kinds.get(False, []) + [first for first, *_ in baselines.values()]


def jobs_of(experiments: Iterable[Experiment], seeds: Sequence[int], study_name: str) -> list[Job]:
    """Seed by seed, so that an early report has every method."""
    distinct = [first for first, *_ in by(experiments, lambda each: each.folder).values()]
    return [experiment.job(seed, study_name) for seed in seeds for experiment in distinct]


def require_distinct(methods: Sequence[Method], by_method: Mapping[str, list[Experiment]]) -> None:
    seen: dict[object, str] = {}
    for method in methods:
        for each in (e for e in by_method[method.name] if not is_scratch(e.settings)):
            other = seen.setdefault((each.folder, repr(method.space)), each.setup.title)
            require(
                other == each.setup.title,
                f"[{other}] and [{each.setup.title}] have the same settings, so one of them has "
                "no effect",
            )
