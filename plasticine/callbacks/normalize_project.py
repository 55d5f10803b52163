from typing import Literal

import torch
from torch import Tensor, nn

from plasticine.callbacks.bases import WEIGHT_SCALE, OnHiddenLayers
from plasticine.core import Agent, Network, NetworkSpec
from plasticine.errors import require, require_below_one
from plasticine.nn import AID, CReLU

NORMS = {"layer": nn.LayerNorm, "rms": nn.RMSNorm}
HOMOGENEOUS = (nn.ReLU, nn.LeakyReLU, CReLU, AID)


class NormalizeProject(OnHiddenLayers):
    """Normalises each hidden layer, and holds the norm of its weights fixed.

    Formula: A norm before each hidden activation, no hidden biases, and W ← W‖W₀‖/‖W‖ after each
    update for all layers but the output.

    Source: Lyle et al. 2024; Yuan et al. 2025, C.2.2.

    Departures: Fixed norms end the implicit decay of the learning rate. Lyle et al. add a
    schedule; here that is `model.anneal_learning_rate`, which is off by default.

    Args:
        norm: LayerNorm or RMSNorm.
        project_scales: Whether each norm's scale and offset keep their joint norm, for ReLU.
        scale_decay: The share by which they instead return to 1 and 0 after each update.
    """

    def __init__(
        self,
        norm: Literal["layer", "rms"] = "layer",
        project_scales: bool = False,
        scale_decay: float = 0.0,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        require(norm in NORMS, f"{self.name}.norm must be layer or rms, not {norm!r}")
        require_below_one(self.name, scale_decay=scale_decay)
        require(
            not (project_scales and scale_decay),
            f"{self.name}: project_scales and scale_decay are alternatives. Set one.",
        )
        self.norm, self.project_scales, self.scale_decay = norm, project_scales, scale_decay

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("normalisation", self)
        spec.claim(WEIGHT_SCALE, self)
        spec.norm, spec.bias = NORMS[self.norm], False

    def on_build(self, agent: Agent) -> None:
        for network in self.networks:
            self.state[network.name] = [x.weight.detach().norm() for x in network.hidden_layers]
            homogeneous = (isinstance(site.activation, HOMOGENEOUS) for site in network.sites)
            require(
                not self.project_scales or all(homogeneous),
                f"{self.name}.project_scales needs an activation that, like ReLU, commutes with "
                f"scaling, and that of {network.name} does not. Use scale_decay.",
            )

    def after_update(self, agent: Agent, network: Network) -> None:
        for norm in network.norms if self.scale_decay else ():
            scale, *offset = norm.parameters()
            scale.lerp_(torch.ones_like(scale), self.scale_decay)
            for each in offset:
                each.mul_(1 - self.scale_decay)

    def project(self, network: Network) -> None:
        for layer, initial in zip(network.hidden_layers, self.state[network.name], strict=True):
            _rescale([layer.weight], initial)
        for norm in network.norms if self.project_scales else ():
            scale, *offset = norm.parameters()
            _rescale([scale, *offset], len(scale) ** 0.5)


def _rescale(tensors: list[Tensor], norm: Tensor | float) -> None:
    # Recycling every unit of one layer zeroes the next.
    torch._foreach_mul_(tensors, norm / nn.utils.get_total_norm(tensors).clamp(min=1e-12))
