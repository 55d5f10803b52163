"""The base class of callbacks that measure networks."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor

from plasticine.core.method import Method
from plasticine.core.network import Network
from plasticine.core.probe import measuring
from plasticine.core.randomness import derive_seed, side_work
from plasticine.core.schedule import Schedule
from plasticine.errors import require, require_positive

if TYPE_CHECKING:
    from plasticine.core.agent import Agent

Values = Mapping[str, float | None]


class Metric(Method):
    """Logs `plasticity/<network>/<name>` at an interval and at the end of each task.

    Args:
        every: The interval, in environment steps; null for the ends of tasks alone.
        samples: How many inputs to measure on; null if `measure_all` needs none.
        targets: `all`, or networks by role (`actor`, `critic`, `encoder`) or by name.
    """

    def __init__(
        self,
        every: int | None = 10_000,
        samples: int | None = 256,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        require_positive(self.name, every=every, samples=samples)
        self.schedule, self.inputs_needed = Schedule(every), samples or 0

    def measure(self, agent: Agent, network: Network, inputs: Tensor) -> Values:
        """Values by name. None is not logged. It runs without gradients and in full precision."""
        raise NotImplementedError

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Refuse an interval that never comes. The default may: ends of tasks are still logged."""
        every, steps = self.schedule.every, getattr(trainer.datamodule, "total_steps", None)
        if every and steps:
            require(
                every <= steps or every == self.default_of("every", every),
                f"{self.name}.every ({every:,}) would never come in a run of {steps:,} steps. "
                "Lower it, or set it to null to measure at the ends of tasks alone.",
            )

    def after_batch(self, agent: Agent) -> None:
        if self.is_due(agent, self.schedule) or agent.task_ended:
            self.measure_now(agent)

    def measure_now(self, agent: Agent) -> None:
        agent.require_finite_weights()
        # A user's metric, network or environment may draw on any global generator.
        seed = derive_seed(agent.stream.seed, self.state_key, agent.ranks.index, agent.clock.steps)
        with side_work(seed), measuring(agent.device):
            self.measure_all(agent)

    def measure_all(self, agent: Agent) -> None:
        inputs = agent.sample_inputs(self.inputs_needed, agent.random.local(self.state_key))
        for network in self.networks:
            self.report(agent, network.name, self.measure(agent, network, inputs[network]))

    def report(self, agent: Agent, subject: str, values: Values) -> None:
        agent.journal.metrics(
            {f"plasticity/{subject}/{name}": v for name, v in values.items() if v is not None}
        )

    def require_hidden_layers(self, *settings: str) -> None:
        """Refuse other values than the defaults for these, if no target has a hidden layer."""
        if not any(network.sites for network in self.networks):
            names = " or ".join(network.name for network in self.networks)
            self.require_defaults(settings, f"there is no hidden layer in {names}")

    def require_defaults(self, settings: Iterable[str], reason: str) -> None:
        for setting in settings:
            value = getattr(self, setting, None)
            require(
                value == self.default_of(setting, value),
                f"{self.name}.{setting} would have no effect, because {reason}",
            )

    def default_of(self, setting: str, otherwise: object = None) -> object:
        parameter = inspect.signature(type(self)).parameters.get(setting)
        return parameter.default if parameter else otherwise

    def describe(self) -> str:
        return f"{super().describe()}, {self.describe_schedule()}"

    def describe_schedule(self) -> str:
        every = f"every {self.schedule.every:,} steps and " if self.schedule.every else ""
        return f"{every}after each task"
