from plasticine.callbacks.bases import site_gradients
from plasticine.core import Agent, Metric, Network
from plasticine.errors import require_fraction
from plasticine.functional import grama_ratio


class GraMa(Metric):
    """The share of hidden units that get almost no gradient.

    Formula: `grama`: units whose mean |∂L/∂W| over incoming weights, in the latest update, is at
    most τ times their layer's, pooled across layers.

    Source: Liu et al. 2025.

    Departures: L leaves out penalties on weights. Nothing is logged for a network that the
    latest update gave no gradient at all.

    Args:
        threshold: τ.
        per_layer: Whether each hidden layer is also logged on its own.
    """

    log_name = "grama"

    def __init__(
        self,
        every: int | None = 10_000,
        threshold: float = 0.01,
        per_layer: bool = False,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, None, targets)
        require_fraction(self.name, threshold=threshold)
        self.threshold, self.per_layer = threshold, per_layer

    def obstacle(self, network: Network) -> str | None:
        return None if network.sites else "has no hidden layer"

    def measure_all(self, agent: Agent) -> None:
        for network in self.networks:
            gradients = site_gradients(agent, network, network.sites)
            groups = {network.name: list(gradients.values())} if gradients else {}
            if self.per_layer:
                groups |= {site.name: [gradient] for site, gradient in gradients.items()}
            for name, layers in groups.items():
                self.report(agent, name, {"grama": grama_ratio(layers, self.threshold)})
