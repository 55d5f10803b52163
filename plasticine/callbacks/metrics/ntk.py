from torch import Tensor

from plasticine.callbacks.bases import OnOutputs
from plasticine.core import Agent, Metric, Network
from plasticine.core.metric import Values
from plasticine.functional import empirical_ntk, ntk_rank, ntk_spectrum


class NTK(OnOutputs, Metric):
    """The rank and spectrum of the empirical neural tangent kernel.

    Formula: K = JJᵀ, where row i of J is the gradient of the output on input i. `ntk_rank` counts
    eigenvalues above n·1.2e-7 of the largest, and `ntk_eigenvalue/<i>` lists them, descending.

    Source: Surdej et al. 2025, B.7.

    Departures: The tolerance is ours. Several outputs are summed and divided by the root of their
    number.

    Args:
        samples: n, the number of inputs.
        per_layer: Whether to log the rank of each hidden layer's own part of K too.
    """

    def __init__(
        self,
        every: int | None = 10_000,
        samples: int = 256,
        per_layer: bool = False,
        targets: str | list[str] = "critic",
    ) -> None:
        super().__init__(every, samples, targets)
        self.per_layer = per_layer

    def on_build(self, agent: Agent) -> None:
        self.require_hidden_layers("per_layer")

    def measure(self, agent: Agent, network: Network, inputs: Tensor) -> Values:
        function = network.unsquashed()
        spectrum = ntk_spectrum(empirical_ntk(function, inputs))
        values: dict[str, float] = {"ntk_rank": ntk_rank(spectrum)}
        values |= {f"ntk_eigenvalue/{i}": value for i, value in enumerate(spectrum.tolist())}
        for index, site in enumerate(network.sites if self.per_layer else ()):
            kernel = empirical_ntk(function, inputs, site.parameters())
            values[f"{index}/ntk_rank"] = ntk_rank(ntk_spectrum(kernel))
        return values
