"""The base class of methods that fire on a schedule."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING

from plasticine.core.edit import keeping_constraints
from plasticine.core.method import Method
from plasticine.core.schedule import Clock, Schedule, Unit
from plasticine.errors import require, require_positive

if TYPE_CHECKING:
    from plasticine.core.agent import Agent


class Intervention(Method):
    """A method that fires on a schedule, between batches, and logs each firing as an event.

    Args:
        every: Fire whenever the count passes a multiple of this.
        at: Fire when the count passes each of these instead.
        unit: What is counted: environment `steps`, `updates` or task `switches`.
        targets: `all`, or networks by role (`actor`, `critic`, `encoder`) or by name.

    Attributes:
        keeps_outputs: Whether a firing must change no output. If not, other methods' constraints
            are restored at once in each network whose weights it changed.
    """

    keeps_outputs = False

    def __init__(
        self,
        every: int | None = None,
        at: list[int] | None = None,
        unit: Unit = "updates",
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        require(every is not None or at, f"{self.name} needs a schedule: set every or at")
        require(
            every is None or not at,
            f"{self.name} has both every ({every}) and at. To use at, set every: null.",
        )
        require_positive(self.name, every=every, at=min(at) if at else None)
        self.schedule = Schedule(every, at or (), unit)

    def intervene(self, agent: Agent) -> str:
        """Act on `self.networks`, and say what changed."""
        raise NotImplementedError

    def between_batches(self, agent: Agent) -> None:
        if self.is_due(agent, self.schedule):
            agent.require_finite_weights()
            with nullcontext() if self.keeps_outputs else keeping_constraints(agent):
                agent.journal.event(self.log_name, self.intervene(agent))

    def require_firing_by(self, last_chance: Clock) -> None:
        unit, reached = self.schedule.unit, getattr(last_chance, self.schedule.unit)
        boundary = self.schedule.every or max(self.schedule.at)
        require(
            boundary <= reached,
            f"{self.name}.{'every' if self.schedule.every else 'at'}: it would never fire at "
            f"{boundary:,} {unit}, because the run's last batch starts after {reached:,} {unit}. "
            f"Set {self.name}.every and {self.name}.unit to suit the run.",
        )
        require(
            last_chance.switches or self.inputs_needed <= last_chance.steps,
            f"{self.name} would never fire, because it needs {self.inputs_needed:,} samples and "
            f"the run's last batch starts after {last_chance.steps:,} steps",
        )

    def describe(self) -> str:
        every, at = self.schedule.every, self.schedule.at
        when = f"every {every:,}" if every else f"at {', '.join(map(str, at))}"
        return f"{super().describe()}, {when} {self.schedule.unit}"
