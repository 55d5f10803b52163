from plasticine.callbacks.bases import Recycler, recyclable, site_gradients
from plasticine.core import Agent, Intervention, Unit
from plasticine.errors import require_below_one
from plasticine.functional import grama_scores


class ReGraMa(Recycler, Intervention):
    """Recycles units that get almost no gradient.

    Formula: A unit gets a unit reset if the mean |∂L/∂W| of its incoming weights, in the latest
    update, is at most τ times its layer's.

    Source: Liu et al. 2025.

    Departures: The score is that of the authors' code, and the reset that of their paper. L leaves
    out penalties on weights, which would give every unit a gradient. SpectralNorm's divisor does
    give each one some, so under it even a dead unit is seldom reset. If the whole network got no
    gradient, nothing is reset and the event says so.

    Args:
        threshold: τ. The authors use 0.01 for BroNet and 0 for a plain MLP.
    """

    log_name = "regrama"

    def __init__(
        self,
        threshold: float = 0.01,
        every: int | None = 1000,
        at: list[int] | None = None,
        unit: Unit = "updates",
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, at, unit, targets)
        require_below_one(self.name, threshold=threshold)
        self.threshold = threshold

    def intervene(self, agent: Agent) -> str:
        stalled = {
            site: grama_scores(gradient) <= self.threshold
            for network in self.networks
            for site, gradient in site_gradients(agent, network, recyclable(network)).items()
        }
        return self.recycle(agent, stalled) if stalled else "no gradient to score units by"
