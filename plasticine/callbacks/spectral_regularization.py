import torch
from torch import Tensor

from plasticine.callbacks.bases import require_free_spectrum
from plasticine.core import Agent, Method, Network
from plasticine.core.network import POWER_ITERATIONS
from plasticine.errors import require_positive
from plasticine.functional import power_iteration, spectral_penalty


class SpectralRegularization(Method):
    """Keeps each layer's largest singular value near 1.

    Formula: λΣ[(σ₁(W)² − 1)² + ‖b‖⁴] over all layers, plus λΣ(γᵢ² − 1)² over normalisation
    scales. σ₁ comes from one power iteration in each update.

    Source: Lewandowski et al. 2024; the formula is from two replications, not checked against the
    paper.

    Args:
        strength: λ.
    """

    def __init__(self, strength: float = 0.0001, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require_positive(self.name, strength=strength)
        self.strength = strength

    def on_build(self, agent: Agent) -> None:
        require_free_spectrum(self)
        generator = agent.random.shared(self.state_key)
        for network in self.networks:
            starts = (
                torch.randn(len(layer.weight), generator=generator) for layer in network.layers
            )
            self.state[network.name] = [(left, None) for left in starts]
            for _ in range(POWER_ITERATIONS):
                self.before_update(agent, network)

    def before_update(self, agent: Agent, network: Network) -> None:
        estimates = zip(network.layers, self.state[network.name], strict=True)
        self.state[network.name] = [power_iteration(x.weight, left) for x, (left, _) in estimates]

    def penalty(self, network: Network) -> Tensor:
        estimates = zip(network.layers, self.state[network.name], strict=True)
        terms = [spectral_penalty(layer.weight, *vectors) for layer, vectors in estimates]
        terms += [x.bias.square().sum().square() for x in network.layers if x.bias is not None]
        scales = (norm.get_parameter("weight") for norm in network.norms)
        terms += [(scale.square() - 1).square().sum() for scale in scales]
        return self.strength * torch.stack(terms).sum()
