"""What a run reports, stamped with environment steps and passed to whoever listens."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from plasticine.core.ranks import Ranks
from plasticine.core.schedule import Clock
from plasticine.errors import DivergenceError


class Episode(NamedTuple):
    """A finished training episode, with its raw return."""

    step: int
    task: str
    total_reward: float
    length: int
    task_index: int
    round_index: int
    success: bool | None = None


class Recorder(Callback):
    """A callback that receives the journal. Only rank 0's is called."""

    def on_episodes(self, episodes: Sequence[Episode]) -> None: ...

    def on_metrics(self, step: int, values: Mapping[str, float]) -> None: ...

    def on_event(self, step: int, event: str, detail: str) -> None: ...


class Journal:
    """Sends episodes, metrics and events to the recorders and to Lightning's loggers."""

    def __init__(self, trainer: Trainer, callbacks: Sequence[Callback], clock: Clock) -> None:
        writes = trainer.is_global_zero
        self._recorders = [each for each in callbacks if writes and isinstance(each, Recorder)]
        self._loggers = trainer.loggers if writes else []
        self._clock = clock
        self._loss_sums: dict[str, Tensor | float] = {}
        self._loss_counts: dict[str, int] = {}
        self._new_losses: list[tuple[str, Tensor]] = []

    def episodes(self, episodes: Sequence[Episode]) -> None:
        for recorder in self._recorders:
            recorder.on_episodes(episodes)
        for logger in self._loggers:
            for episode in episodes:
                values = {"episode/return": episode.total_reward, "episode/length": episode.length}
                if episode.success is not None:
                    values["episode/success"] = episode.success
                logger.log_metrics(values, step=episode.step)

    def metrics(self, values: Mapping[str, float]) -> None:
        for recorder in self._recorders:
            recorder.on_metrics(self._clock.steps, values)
        for logger in self._loggers:
            logger.log_metrics(dict(values), step=self._clock.steps)

    def event(self, event: str, detail: str, step: int | None = None) -> None:
        for recorder in self._recorders:
            recorder.on_event(self._clock.steps if step is None else step, event, detail)

    def loss(self, name: str, value: Tensor) -> None:
        """Add to the mean that `flush_losses` reports as `loss/<name>`."""
        self._new_losses.append((name, value.detach()))

    def add_up_losses(self) -> None:
        """Apart from `loss`, since compiled code would take the counts for constants."""
        for name, value in self._new_losses:
            self._loss_sums[name] = self._loss_sums.get(name, 0.0) + value
            self._loss_counts[name] = self._loss_counts.get(name, 0) + 1
        self._new_losses.clear()

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Leave out the losses of a pass that repeats one already counted."""
        self.add_up_losses()
        try:
            yield
        finally:
            self._new_losses.clear()

    def require_finite_losses(self) -> None:
        self.add_up_losses()
        for name, total in self._loss_sums.items():
            if not math.isfinite(total):
                raise DivergenceError(
                    f"loss/{name} became {float(total)} by step {self._clock.steps:,}"
                )

    def flush_losses(self, ranks: Ranks) -> None:
        self.add_up_losses()
        sums, counts = self._loss_sums, self._loss_counts
        self._loss_sums, self._loss_counts = {}, {}
        if sums:
            means = [float(sums[name]) / counts[name] for name in sums]
            pooled = ranks.mean(torch.tensor(means, dtype=torch.float64)).tolist()
            self.metrics({f"loss/{name}": mean for name, mean in zip(sums, pooled, strict=True)})

    def state_dict(self) -> dict[str, Any]:
        self.add_up_losses()
        sums = {name: float(total) for name, total in self._loss_sums.items()}
        return {"loss_sums": sums, "loss_counts": dict(self._loss_counts)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loss_sums, self._loss_counts = dict(state["loss_sums"]), dict(state["loss_counts"])
