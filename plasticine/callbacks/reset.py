from typing import Literal

from torch import nn

from plasticine.core import Agent, Intervention, Network, Unit, redraw
from plasticine.core.edit import forget_statistics
from plasticine.errors import require


class Reset(Intervention):
    """Redraws the last layers, or whole networks, and keeps the data.

    Formula: The layers, their norms, their activations' coefficients and their targets get fresh
    values, and their optimizer state is cleared.

    Source: Nikishin et al. 2022, who reset all of SAC every 200,000 steps; D'Oro et al. 2023, every
    2,560,000 updates.

    Departures: A Gaussian policy's deviation counts as part of its last layer. Injected heads are
    dropped. SAC's temperature starts again with `layers: all` on its actor.

    Args:
        layers: How many, from the output back, or `all`. With a number, `targets: all` leaves out
            an encoder.
    """

    def __init__(
        self,
        layers: int | Literal["all"] = 1,
        every: int | None = 1,
        at: list[int] | None = None,
        unit: Unit = "switches",
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, at, unit, targets)
        require(
            layers == "all" or layers > 0, f"Reset.layers must be positive or all, not {layers}"
        )
        self.layers = layers
        self._first = 0 if layers == "all" else -layers

    def obstacle(self, network: Network) -> str | None:
        is_named = set(network.labels) & set(self.targets)
        return None if network.heads or is_named or self.layers == "all" else "is not at the output"

    def on_build(self, agent: Agent) -> None:
        for network in self.networks:
            require(
                self.layers == "all" or self.layers <= len(network.stages),
                f"Reset.layers is {self.layers}, but {network.name} has {len(network.stages)}",
            )
            require(
                self._parameters(network),
                f"Reset would have no effect on {network.name}, because those layers are frozen",
            )

    def intervene(self, agent: Agent) -> str:
        changes = []
        for network in self.networks:
            for copy in agent.copies_of(network):
                for head in copy.injectable_heads:
                    head.drop_frozen()
                forget_statistics(part for stage in copy.stages[self._first :] for part in stage)
            redraw(agent, network, self._parameters(network), agent.random.shared(self.state_key))
            if self.layers == "all":
                agent.on_reset(network)
            count = len(network.stages[self._first :])
            changes.append(f"{network.name}: {count} of {len(network.stages)}")
        return f"redrew layers in {', '.join(changes)}"

    def _parameters(self, network: Network) -> list[nn.Parameter]:
        if self.layers == "all":
            return network.trainable
        return [p for stage in network.stages[self._first :] for own in stage.values() for p in own]
