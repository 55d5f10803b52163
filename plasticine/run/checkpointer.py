"""When a run saves, and when it stops early."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import Checkpoint

from plasticine.core import Agent, Schedule
from plasticine.errors import require_positive
from plasticine.run import checkpoints
from plasticine.run.signals import handling

MOST_TIME_SAVING = 0.015
STOP_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")
STOP_SIGNALS = [getattr(signal, name) for name in STOP_NAMES if hasattr(signal, name)]


@dataclass
class Cadence:
    """How often to save. A run also saves whenever it stops.

    Args:
        every_minutes: Wall-clock minutes between checkpoints; more where saving would otherwise
            take over 1.5% of the time.
        every_steps: Environment steps between checkpoints.
    """

    every_minutes: float | None = 10.0
    every_steps: int | None = None

    def __post_init__(self) -> None:
        require_positive("checkpoint", **vars(self))


class Checkpointer(Checkpoint):
    """Saves between batches. Lightning runs a `Checkpoint` after all other callbacks.

    Attributes:
        stop_signal: The signal that this rank, or failing that another, was told to stop with.
    """

    def __init__(self, folder: Path, cadence: Cadence, stop_after: int | None) -> None:
        self._folder, self._stop_after = folder, stop_after
        self._seconds = self._next_seconds = 60 * (cadence.every_minutes or float("inf"))
        self._schedule = Schedule(cadence.every_steps)
        self._handlers = ExitStack()
        self._is_training = self._has_had_ctrl_c = False
        self.stop_signal: int | None = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Until training starts there is nothing to save, and signals do what they did before."""
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        try:
            with handling([signal.SIGINT] * is_usual, self._note_signal), self._handlers:
                yield
        except _QuitError:
            raise KeyboardInterrupt from None

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._saved_at, self._is_training = time.monotonic(), True
        self._handlers.enter_context(handling(STOP_SIGNALS, self._note_signal))

    def on_train_batch_end(self, trainer: Any, agent: Agent, *_: Any) -> None:  # type: ignore[override]
        overdue = time.monotonic() - self._saved_at >= self._next_seconds
        reached = self._stop_after is not None and agent.clock.steps >= self._stop_after
        wanted = overdue or reached or trainer.should_stop or self.stop_signal is not None
        if not agent.ranks.any(wanted or agent.crossed(self._schedule)):
            return
        self._save(trainer, agent)
        signals = agent.ranks.concatenate([] if self.stop_signal is None else [self.stop_signal])
        for number in signals:
            self._keep(number)
        trainer.should_stop = agent.ranks.any(trainer.should_stop or reached or bool(signals))

    def _save(self, trainer: Any, agent: Agent) -> None:
        step, ranks, began = agent.clock.steps, agent.ranks, time.monotonic()
        agent.require_finite_weights()
        checkpoint = trainer.dump_checkpoint()
        # A continued run will not report again what came before this.
        for logger in trainer.loggers:
            logger.save()
        # Rank 0's file goes last: that it exists says that the others do.
        if ranks.index > 0:
            checkpoints.save(self._folder, step, ranks.index, ranks.count, checkpoint)
        trainer.strategy.barrier()
        if ranks.index == 0:
            checkpoints.save(self._folder, step, 0, ranks.count, checkpoint)
            checkpoints.prune(self._folder, step)
        self._saved_at = time.monotonic()
        self._next_seconds = max(self._seconds, (self._saved_at - began) / MOST_TIME_SAVING)

    def _note_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGINT:
            if self._has_had_ctrl_c or not self._is_training:
                raise _QuitError
            self._has_had_ctrl_c = True
        self._keep(number)

    def _keep(self, number: int) -> None:
        # SLURM sends SIGTERM along with the signal that asks for a requeue, in either order.
        if self.stop_signal is None or number != signal.SIGTERM:
            self.stop_signal = number


class _QuitError(BaseException):
    """Lightning would answer a KeyboardInterrupt by exiting the interpreter, with status 1."""
