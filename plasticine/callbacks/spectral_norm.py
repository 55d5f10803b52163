from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch.nn.utils import parametrize

from plasticine.callbacks.bases import WEIGHT_SCALE, OnHiddenLayers
from plasticine.core import Agent, Network, NetworkSpec
from plasticine.core.method import Auto
from plasticine.errors import require
from plasticine.nn import OutputSpectralNorm, WeightSpectralNorm


class SpectralNorm(OnHiddenLayers):
    """Divides each hidden layer's weights, or its outputs, by their largest singular value.

    Formula: W/σ₁(W), with one power iteration in each update. On activations, H/(σ₁(H)/√n) for a
    batch H of n outputs.

    Source: Miyato et al. 2018, as used by Surdej et al. 2025, B.5 and B.6.

    Departures: Targets copy the iteration's vector, so their σ₁ is only near 1. Surdej et al. give
    no formula for activations, where they found it harmful; the √n is ours, and acting uses the
    latest update's divisor. Normalised layers reach large values too slowly for TD3, SAC and
    PQN, so with those only the last hidden layer's weights are normalised.

    Args:
        where: What is normalised.
        layers: Whether `all` hidden layers of each network are normalised, or only the `last`.
            `auto` is `last` on the weights of TD3, SAC and PQN, and otherwise `all`.
    """

    published_defaults: ClassVar = {"layers": "all"}
    algorithm_defaults: ClassVar = {name: {"layers": "last"} for name in ("TD3", "SAC", "PQN")}

    def __init__(
        self,
        where: Literal["weights", "activations"] = "weights",
        targets: str | list[str] = "all",
        layers: Literal["all", "last"] | Auto = "auto",
    ) -> None:
        super().__init__(targets)
        require(
            where in ("weights", "activations"),
            f"{self.name}.where must be weights or activations, not {where!r}",
        )
        require(
            layers in ("all", "last", "auto"),
            f"{self.name}.layers must be all, last or auto, not {layers!r}",
        )
        require(
            where == "weights" or layers != "last",
            f"{self.name}.layers=last would have no effect with where=activations",
        )
        self.where = where
        self.layers = self.resolve_auto("layers", layers)

    def get_algorithm_defaults(self, agent: Agent) -> Mapping[str, Any]:
        return super().get_algorithm_defaults(agent) if self.where == "weights" else {}

    def edit_spec(self, spec: NetworkSpec) -> None:
        if self.where == "weights":
            spec.claim(WEIGHT_SCALE, self)
            spec.finishers.append(self._normalize_weights)
        else:
            spec.claim("normalisation of outputs", self)
            spec.output_norm = OutputSpectralNorm

    def _normalize_weights(self, network: Network) -> None:
        layers = network.hidden_layers[-1:] if self.layers == "last" else network.hidden_layers
        for layer in layers:
            parametrize.register_parametrization(layer, "weight", WeightSpectralNorm(layer.weight))
        network.settle(layers)
