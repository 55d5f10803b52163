from plasticine.callbacks.bases import Recycler, recyclable
from plasticine.core import Agent, Intervention, Unit, probe
from plasticine.errors import require, require_below_one, require_positive
from plasticine.functional import dormancy_scores, unit_activity
from plasticine.nn import FourierFeatures

LEAST_FOURIER_SCORE = 0.5**0.5


class ReDo(Recycler, Intervention):
    """Recycles dormant units.

    Formula: A unit gets a unit reset if its mean |activation| is at most τ times its layer's.

    Source: Sokar et al. 2023.

    Departures: The bias's Adam moments are cleared too.

    Args:
        threshold: τ. Beyond their default setting, the authors use 0.1.
        samples: How many inputs the units are scored on, on each rank.
    """

    log_name = "redo"

    def __init__(
        self,
        threshold: float = 0.025,
        samples: int = 256,
        every: int | None = 1000,
        at: list[int] | None = None,
        unit: Unit = "updates",
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, at, unit, targets)
        require_below_one(self.name, threshold=threshold)
        require_positive(self.name, samples=samples)
        self.threshold, self.inputs_needed = threshold, samples

    def on_build(self, agent: Agent) -> None:
        for site in self.sites:
            require(
                not isinstance(site.activation, FourierFeatures)
                or self.threshold >= LEAST_FOURIER_SCORE,
                f"trainer.callbacks: ReDo would have no effect on {site.name}, because under "
                "FourierFeatures |sin z| + |cos z| ≥ 1, so no unit is ever dormant",
            )

    def intervene(self, agent: Agent) -> str:
        inputs = agent.sample_inputs(self.inputs_needed, agent.random.local(self.state_key))
        dormant = {}
        for network in self.networks:
            seen = probe(network, inputs[network])
            for site in recyclable(network):
                activity = agent.ranks.mean(unit_activity(seen.activation(site), site.fold))
                dormant[site] = dormancy_scores(activity) <= self.threshold
        return self.recycle(agent, dormant)
