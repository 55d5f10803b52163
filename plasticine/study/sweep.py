"""`plasticine.sweep`: check, tune, run, report."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from plasticine.analysis.buckets import by
from plasticine.analysis.grouping import assignments
from plasticine.analysis.manifest import (
    Manifest,
    Planned,
    default_study_folder,
    read_defaults_version,
)
from plasticine.analysis.scoring import Scoring
from plasticine.errors import ConfigError, require
from plasticine.reporting import terminal
from plasticine.reporting.destination import Destination
from plasticine.reporting.report import Report, report, show
from plasticine.run.folder import RunFolder
from plasticine.run.migrations import DEFAULTS_VERSION
from plasticine.study.board import Board
from plasticine.study.changes import Change, read_fragments, read_overrides
from plasticine.study.experiments import (
    Experiment,
    Shelf,
    experiments_of,
    in_order,
    jobs_of,
    require_distinct,
)
from plasticine.study.jobs import State
from plasticine.study.local import run_locally
from plasticine.study.machine import Machine
from plasticine.study.plan import methods_of
from plasticine.study.slurm import Cluster
from plasticine.study.space import extremes
from plasticine.study.spec import Study, Tuning, read_study
from plasticine.study.trials import Trials
from plasticine.study.tuning import Search


@dataclass(frozen=True)
class Outcome:
    """How a sweep left its study.

    Attributes:
        folder: The study's folder.
        failures: The error of each run that failed, by its title.
        report: None after a dry run.
    """

    folder: Path
    failures: dict[str, str] = field(default_factory=dict)
    report: Report | None = None


def sweep(
    study: str | os.PathLike[str],
    *configs: str | os.PathLike[str],
    overrides: Mapping[str, Any] = {},
    out: str | os.PathLike[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    workers: int | None = None,
    runs_per_gpu: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    dry_run: bool = False,
) -> Outcome:
    """Do what `plasticine sweep` does.

    Args:
        study: The study file.
        configs: Fragments for every run, such as loggers/wandb.yaml.
        overrides: Settings for every run, by dotted key.
        out: The study's folder; by default runs/ and the file's name.
        seeds: How many, or which, in place of the file's.
        workers: At most how many runs at a time; by default as many as fit.
        runs_per_gpu: How many runs may share a GPU; by default one.
        slurm: Send the runs to SLURM, with these parameters beside the file's.
        dry_run: Check and list the runs, and write nothing.
    """
    fragments = read_fragments([os.fspath(config) for config in configs], "--config", Path())
    extra = Change(fragments, read_overrides(dict(overrides), "the command line"))
    spec = read_study(os.fspath(study), extra, seeds, slurm)
    folder = Path(out).expanduser() if out else default_study_folder(spec.path)
    try:
        prepared = _Sweep(spec, folder, workers, runs_per_gpu)
    except ConfigError as error:
        raise ConfigError(f"{os.fspath(study)}: {error}") from error
    return prepared.list_runs() if dry_run else prepared.run()


class _Sweep:
    """Making one checks everything, and writes nothing."""

    def __init__(
        self, study: Study, folder: Path, workers: int | None, runs_per_gpu: int | None
    ) -> None:
        self._study, self._folder, self._screen = study, folder, terminal.console()
        self._failures: dict[str, str] = {}
        self._methods = methods_of(study)
        self._searches = [Search(m, study.tuning) for m in self._methods] if study.tuning else []
        require(not RunFolder(folder).holds_run, f"out: {folder} is a run's folder")
        Destination(folder / "report")
        self._host: Machine | Cluster
        if study.slurm is None:
            self._host = Machine.here(workers, runs_per_gpu)
        else:
            require(not workers, "workers has no effect on SLURM. Use slurm.array_parallelism.")
            require(not runs_per_gpu, "runs_per_gpu has no effect on SLURM")
            self._host = Cluster(folder, study.name, study.slurm)
        self._defaults_version = read_defaults_version(folder)
        if self._defaults_version < DEFAULTS_VERSION:
            self._say(
                f"The study in {folder} keeps the defaults of the release that began it. Choose "
                "another --out for the current ones."
            )
        self._shelf = Shelf(folder, self._defaults_version)
        self._first = self._check()
        everything = in_order(self._first)
        self._scoring = Scoring(**study.report).suited_to(each.settings for each in everything)
        for own in by(everything, lambda each: each.setup.method).values():
            self._scoring.require_comparable(experiment.settings for experiment in own)
        self._ready = {} if study.tuning else self._first

    def list_runs(self) -> Outcome:
        study = self._study
        jobs = jobs_of(in_order(self._first), study.seeds, study.name)
        if study.tuning:
            rows = [[job.title, "after tuning", ""] for job in jobs]
        else:
            rows = [[job.title, _standing(job.folder), str(job.path)] for job in jobs]
        self._screen.print(terminal.table(["Run", "State", "Folder"], rows, names=3))
        self._say(
            f"{len(jobs):,} runs, {sum(job.steps for job in jobs):,} steps. All configs are valid."
        )
        if tuning := study.tuning:
            count = len(self._methods) * len(study.tasks) * tuning.trials * len(tuning.seeds)
            self._say(
                f"Before them, {count:,} runs to tune: {tuning.trials} trials for each method."
            )
        return Outcome(self._folder)

    def run(self) -> Outcome:
        study = self._study
        if isinstance(self._host, Cluster):
            self._host.require_reachable()
        with _holding(self._folder):
            if study.tuning:
                self._tune(study.tuning)
            self._record()
            self._execute("Runs", in_order(self._ready), study.seeds)
            written = report(self._folder, out=self._folder / "report")
        show(written)
        for title, error in self._failures.items():
            self._say(f"Failed: {title}: {error}")
        return Outcome(self._folder, self._failures, written)

    def _check(self) -> dict[str, list[Experiment]]:
        """Until it is tuned, a method stands for the first end of its space. All are checked."""
        study, shelf = self._study, Shelf(self._folder, self._defaults_version)
        ends = {method.name: extremes(method.space) for method in self._methods}
        self._say("Checking the configs.")
        first = experiments_of([(m, ends[m.name][0]) for m in self._methods], study, shelf)
        require_distinct(self._methods, first)
        others = [
            setup
            for method in self._methods
            for values in ends[method.name][1:]
            for setup in method.setups(study, values, assignments(values))
        ]
        for experiment in in_order(first) + shelf.checked(others, study.seeds):
            if isinstance(self._host, Machine):
                self._host.require_room(experiment.needs, experiment.setup.title)
        return first

    def _tune(self, tuning: Tuning) -> None:
        shelf = Shelf(self._folder / "tuning", self._defaults_version)
        trials = Trials(self._searches, self._study, tuning.seeds, shelf, self._scoring)
        while True:
            complete, needed = trials.advance()
            self._failures |= trials.refusals
            self._adopt_best(complete)
            if not needed:
                return
            self._record()
            self._execute("Tuning", needed, tuning.seeds, retry_diverged=False)
            for search in trials.give_up_unsettled():
                self._failures[search.method.name] = (
                    "its tuning stopped at a run that failed without diverging. The same command "
                    "tries that run again."
                )

    def _adopt_best(self, searches: Sequence[Search]) -> None:
        chosen = []
        for search in searches:
            if best := search.choose():
                self._say(f"{search.method.name}: chose {assignments(best.values)}")
                chosen.append((search.method, best.values))
            else:
                self._failures[search.method.name] = "no trial has a score, so it was not run"
        self._ready |= experiments_of(chosen, self._study, self._shelf)

    def _execute(
        self,
        heading: str,
        experiments: Sequence[Experiment],
        seeds: Sequence[int],
        retry_diverged: bool = True,
    ) -> None:
        states = dict.fromkeys(jobs_of(experiments, seeds, self._study.name), State.WAITING)
        for job in states:
            if job.folder.finished:
                states[job] = State.FINISHED
            elif job.folder.diverged and not retry_diverged:
                states[job] = State.FAILED
        host, counts = self._host, Counter(states.values())
        where = "on SLURM, where they outlive this command" if isinstance(host, Cluster) else "here"
        self._say(
            f"{heading}: {counts[State.FINISHED]:,} of {len(states):,} in {self._folder} are "
            f"finished, and are left as they are. {counts[State.WAITING]:,} will run {where}."
            if counts[State.FINISHED]
            else f"{heading}: {counts[State.WAITING]:,} for {self._folder} will run {where}."
        )
        if counts[State.WAITING]:
            for experiment in experiments:
                experiment.write_config()
            ticks = host.run(states) if isinstance(host, Cluster) else run_locally(host, states)
            with closing(ticks):
                Board(self._screen, heading, states).follow(ticks)
        for job in (job for job, state in states.items() if state is State.FAILED):
            self._failures[job.title] = f"{job.folder.failure}\n  See {job.folder.output_path}"

    def _record(self) -> None:
        """A method that is not yet tuned is listed as it was checked, with no folder."""
        study = self._study
        ready = {id(each) for own in self._ready.values() for each in own}
        planned = [
            Planned(
                each.setup.method, each.folder.name if id(each) in ready else None, each.settings
            )
            for each in in_order({**self._first, **self._ready})
        ]
        trials = [trial for search in self._searches for trial in search.trials]
        version = self._defaults_version
        Manifest(study.name, study.seeds, study.report, planned, trials, version).write(
            self._folder
        )

    def _say(self, line: str) -> None:
        self._screen.print(line, soft_wrap=True)


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise ConfigError(f"another sweep is using {folder}") from error
    except OSError as error:
        raise ConfigError(f"out: cannot write {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def _standing(folder: RunFolder) -> str:
    if folder.finished:
        return "finished"
    return "failed" if folder.failure else "unfinished" if folder.holds_run else "new"
