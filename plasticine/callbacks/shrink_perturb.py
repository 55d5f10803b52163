from collections.abc import Mapping
from typing import Any, ClassVar

from plasticine.callbacks.bases import Mixing
from plasticine.core import Agent, Intervention, Unit
from plasticine.core.method import Auto


class ShrinkPerturb(Mixing, Intervention):
    """Shrinks the weights and adds fresh ones, on a schedule.

    Formula: θ ← αθ + βθ̃ for every parameter, with a new draw θ̃ from the initialiser each time.

    Source: Ash and Adams 2020, with the shares of Juliani and Ash 2024.

    Departures: The target network is mixed with the same θ̃. Optimizer state is kept. With PQN,
    which collapses after mixing equal shares, α is 0.8 and β is 0.2.

    Args:
        shrink: α. `auto` is 0.5, or 0.8 with PQN if `perturb` is `auto`. Ash and Adams use 0.4.
        perturb: β. `auto` is 0.5, or 0.2 with PQN if `shrink` is `auto`. Ash and Adams use 0.1.
    """

    published_defaults: ClassVar = {"shrink": 0.5, "perturb": 0.5}
    algorithm_defaults: ClassVar = {"PQN": {"shrink": 0.8, "perturb": 0.2}}

    def __init__(
        self,
        shrink: float | Auto = "auto",
        perturb: float | Auto = "auto",
        every: int | None = 1,
        at: list[int] | None = None,
        unit: Unit = "switches",
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, at, unit, targets)
        self.set_shares(self.resolve_auto("shrink", shrink), self.resolve_auto("perturb", perturb))

    def get_algorithm_defaults(self, agent: Agent) -> Mapping[str, Any]:
        # The two values were chosen together, so one explicit value disables both.
        return {} if len(self.auto_settings) == 1 else super().get_algorithm_defaults(agent)

    def intervene(self, agent: Agent) -> str:
        for network in self.networks:
            self.mix(agent, network, agent.copies_of(network))
        names = ", ".join(network.name for network in self.networks)
        return f"kept {self.shrink:g} of {names} and added {self.perturb:g} of fresh weights"
