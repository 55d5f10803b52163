from typing import ClassVar

import torch
from torch import Tensor

from plasticine.callbacks.bases import OnHiddenLayers, require_free_spectrum
from plasticine.core import Agent, Network, NetworkSpec
from plasticine.core.method import Auto
from plasticine.errors import require_positive
from plasticine.functional import parseval_penalty
from plasticine.nn import Diagonal

REFERENCE_WIDTH = 64


class Parseval(OnHiddenLayers):
    """Keeps the rows of each hidden weight matrix orthogonal.

    Formula: λ(64/width)² Σ‖WWᵀ − sI‖², in the Frobenius norm, over all layers but the output.

    Source: Chung et al. 2024.

    Departures: Where widths differ, the factor uses the number of features that the output layer
    reads; for convolutions, the last one's channels. With PQN, which the authors did not run and
    which collapses at their 1e-3, λ is 1e-4.

    Args:
        strength: λ. `auto` is 1e-4 with PQN, and otherwise 1e-3. The authors use both.
        scale: s, the squared gain of the orthogonal initialiser.
        squared: If false the penalty is λΣ‖WWᵀ − sI‖, as Yuan et al. 2025 print it.
        diagonal: Whether a learned scale and offset for each unit follow each W.
    """

    published_defaults: ClassVar = {"strength": 0.001}
    algorithm_defaults: ClassVar = {"PQN": {"strength": 1e-4}}

    def __init__(
        self,
        strength: float | Auto = "auto",
        scale: float = 2.0,
        squared: bool = True,
        diagonal: bool = False,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        self.strength: float = self.resolve_auto("strength", strength)
        require_positive(self.name, strength=self.strength, scale=scale)
        self.scale, self.squared, self.diagonal = scale, squared, diagonal

    def edit_spec(self, spec: NetworkSpec) -> None:
        if self.diagonal:
            spec.claim("normalisation", self)
            spec.norm = Diagonal

    def on_build(self, agent: Agent) -> None:
        require_free_spectrum(self)

    def penalty(self, network: Network) -> Tensor:
        terms = [
            parseval_penalty(x.weight, self.scale, self.squared) for x in network.hidden_layers
        ]
        width = network.heads[0].weight.shape[1] if network.heads else network.output_size
        if network.spec.image:
            width = network.spec.widths[-1]
        factor = (REFERENCE_WIDTH / width) ** 2 if self.squared else 1.0
        return self.strength * factor * torch.stack(terms).sum()
