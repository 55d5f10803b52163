"""One command's work on a run folder: start it, continue it, or find it done."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback

from plasticine.core import Agent, Method, Stream
from plasticine.errors import require
from plasticine.run.arithmetic import arithmetic
from plasticine.run.checkpointer import Cadence, Checkpointer
from plasticine.run.checkpoints import ResumePoint, find_resume_point, prune, read_model
from plasticine.run.diagnostics import Diagnostics
from plasticine.run.environment import describe_start
from plasticine.run.failures import explained, record
from plasticine.run.folder import RunFolder
from plasticine.run.identity import Settings, differences, is_extension
from plasticine.run.loggers import FolderLogger
from plasticine.run.logs import CsvLogs, set_aside
from plasticine.run.progress import Progress
from plasticine.run.trainer import Trainer

SHARED_DISK_SECONDS = 65
"""NFS remembers for up to a minute that a file was not there."""


@dataclass(frozen=True)
class Result:
    """How a command left its run.

    Attributes:
        run_dir: The run folder.
        finished: Whether the whole budget has been run.
        agent: The trained agent, or None if there was nothing to do.
        stop_signal: The signal that stopped the run, if one did.
    """

    run_dir: Path
    finished: bool
    agent: Agent | None = None
    stop_signal: int | None = None


class Run(Callback):
    """Trains an agent in a folder. As a callback, it opens the folder once all checks have passed.

    Args:
        folder: Where the run is, or is to be.
        settings: The command's settings, resolved.
        stored: Those of the run that the folder holds, if it holds one.
    """

    def __init__(self, folder: RunFolder, settings: Settings, stored: Settings | None) -> None:
        self._folder, self._settings, self._stored = folder, settings, stored
        self._has_begun = False

    def fit(self, trainer: Trainer, agent: Agent, stream: Stream) -> Result:
        self._is_first_rank = trainer.is_global_zero
        self._loggers = [each for each in trainer.loggers if isinstance(each, FolderLogger)]
        folder = self._folder
        if not self._check_identity() and folder.finished:
            self._say(f"Nothing to do: the run in {folder.path} is finished.")
            return Result(folder.path, finished=True)
        try:
            with explained(folder), arithmetic(self._settings["threads"]):
                if folder.holds_run and self._is_first_rank:
                    folder.lock()
                return self._train(trainer, agent, stream)
        except Exception as error:
            if self._has_begun:
                record(folder, error)
            raise
        finally:
            try:
                for logger in self._loggers:
                    logger.close()
            finally:
                folder.unlock()

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        # DDP's launcher has just shared out all the machine's cores.
        torch.set_num_threads(self._settings["threads"])

    def on_fit_start(self, trainer: Any, agent: Agent) -> None:  # type: ignore[override]
        if self._is_first_rank:
            self._folder.lock()
            require(
                self._stored is not None or not self._folder.holds_run,
                f"run_dir: another job has just started in {self._folder.path}",
            )
            self._folder.begin(self._settings, describe_start(agent))
        if agent.ranks.count > 1:
            _require_one_folder(self._folder, agent)
        self._has_begun = True
        if self._is_first_rank:
            # What a killed save left takes room, and the logs will be cut back past it.
            prune(self._folder.checkpoints, agent.clock.steps)
            for own in self._loggers:
                own.open(self._folder, agent.clock.steps)
        for logger in trainer.loggers:
            logger.log_hyperparams(self._settings)
        methods = [
            each.describe() if isinstance(each, Method) else type(each).__name__
            for each in self._listed
        ]
        departures = [text for each in agent.methods if (text := each.describe_departure(agent))]
        ranks = f", {agent.ranks.count} ranks" if agent.ranks.count > 1 else ""
        self._say(
            f"Algorithm   {type(agent).__name__}, seed {agent.stream.seed}, "
            f"on {agent.device.type}{ranks}{', compiled' * agent.compiles}",
            f"Tasks       {agent.stream.describe()}",
            "Methods     " + "\n            ".join(methods or ["none"]),
            *(f"Departure   {text}" for text in departures),
            f"Run folder  {self._folder.path}",
        )
        if agent.clock.steps:
            self._say(f"Continuing from step {agent.clock.steps:,}.")
        elif self._is_first_rank and set_aside(self._folder.path):
            self._say("There is no checkpoint, so the run starts over. Its old logs are *.csv.old.")

    def _train(self, trainer: Any, agent: Agent, stream: Stream) -> Result:
        folder, stop_after = self._folder, self._settings["stop_after"]
        start = self._resume_point(trainer)
        if stop_after is not None and start.step >= stop_after:
            self._say(f"Nothing to do: the run in {folder.path} is at step {start.step:,}.")
            return Result(folder.path, finished=False)
        if start.path is None and self._settings["start_from"]:
            agent.first_model = read_model(self._settings["start_from"])
        trainer.use_folder(folder.path)
        cadence = Cadence(**self._settings["checkpoint"])
        checkpointer = Checkpointer(folder.checkpoints, cadence, stop_after)
        self._listed = list(trainer.callbacks)
        with (
            checkpointer.listening(),
            closing(CsvLogs(folder.path)) as logs,
            closing(Progress(trainer.show_progress)) as progress,
        ):
            # The logs open before anything can report, and are measured after everything has.
            trainer.callbacks = [self, logs, *self._listed, Diagnostics(), progress, checkpointer]
            trainer.fit(agent, datamodule=stream, ckpt_path=start.path, weights_only=True)
        finished = agent.clock.steps == stream.total_steps
        if finished and self._is_first_rank:
            folder.mark_finished()
        ending = "Finished" if finished else "Stopped; run it again to continue"
        self._say(*progress.summary(agent), f"{ending}. Run folder: {folder.path}")
        return Result(folder.path, finished, agent, checkpointer.stop_signal)

    def _check_identity(self) -> bool:
        """Refuse another experiment's folder. Returns whether the budget is being extended."""
        path, extend = self._folder.path, self._settings["extend"]
        if self._stored is None:
            require(not extend, f"extend: {path} holds no run. Name one with --run_dir.")
            return False
        changed = differences(self._stored, self._settings)
        longer = is_extension(self._stored, changed)
        if longer:
            cure = "Add --extend true to lengthen that run."
        elif extend:
            cure = "extend allows only more data.rounds, or more data.steps_per_task of one task."
        else:
            cure = f"Choose another --run_dir, or continue it with --config {path / 'config.yaml'}."
        lines = [f"  {key}: {old} there, {new} here" for key, (old, new) in changed.items()]
        require(
            not changed or (longer and extend),
            "\n".join([f"run_dir: {path} holds a different experiment:", *lines, cure]),
        )
        return longer

    def _resume_point(self, trainer: Trainer) -> ResumePoint:
        if self._stored is None:
            return ResumePoint(0, None, [])
        start = find_resume_point(self._folder.checkpoints, trainer.global_rank, trainer.world_size)
        require(
            start.path or not self._folder.finished,
            f"extend: {self._folder.path} has no checkpoint to continue from",
        )
        self._say(*(f"{path} is damaged; using the checkpoint before." for path in start.damaged))
        return start

    def _say(self, *lines: str) -> None:
        if self._is_first_rank and lines:
            print(*lines, sep="\n", flush=True)


def _require_one_folder(folder: RunFolder, agent: Agent) -> None:
    """Otherwise the run would save, and find only on continuing that it cannot."""
    agent.trainer.strategy.barrier()
    deadline = time.monotonic() + SHARED_DISK_SECONDS
    while not folder.holds_run and time.monotonic() < deadline:
        time.sleep(0.5)
    views = agent.ranks.concatenate([(folder.holds_run, agent.clock.steps)])
    require(
        len(set(views)) == 1,
        f"run_dir: the ranks do not all see the same {folder.path}. Put it on a disk that they "
        "share.",
    )
