"""Noisy networks (Fortunato et al. 2018), for the dense layers of any architecture."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from plasticine.core import Network
from plasticine.core.precision import full_precision

Noise = Mapping["FactorizedNoise", tuple[Tensor, Tensor]]


class FactorizedNoise(nn.Module):
    """Learned deviations for a layer's weights and bias. They act only inside `noisy`."""

    def __init__(self, layer: nn.Linear, scale: float) -> None:
        super().__init__()
        outputs, inputs = layer.out_features, layer.in_features
        self.weight = nn.Parameter(torch.full((outputs, inputs), scale / inputs**0.5))
        self.bias = nn.Parameter(torch.full((outputs,), scale / outputs**0.5))
        self.drawn: tuple[Tensor, Tensor] | None = None


def add_noise(module: nn.Module, scale: float) -> nn.Module:
    for layer in [each for each in module.modules() if isinstance(each, nn.Linear)]:
        layer.noise = FactorizedNoise(layer, scale)
        layer.register_forward_hook(_perturb)
    return module


def draw_noise(network: Network, generator: torch.Generator) -> Noise:
    """sign(ε)·√|ε| for each input and each output of the layers that train."""
    drawn = {}
    for layer in network.layers:
        if isinstance(part := getattr(layer, "noise", None), FactorizedNoise):
            normal = torch.randn(sum(part.weight.shape), generator=generator).to(part.weight.device)
            for_outputs, for_inputs = (
                normal.abs().sqrt_().copysign_(normal).split([*part.weight.shape])
            )
            drawn[part] = (for_outputs, for_inputs)
    return drawn


@contextmanager
def noisy(noise: Noise) -> Iterator[None]:
    for part, drawn in noise.items():
        part.drawn = drawn
    try:
        yield
    finally:
        for part in noise:
            part.drawn = None


def _perturb(layer: Any, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
    noise = layer.noise
    if noise.drawn is None:
        return output
    for_outputs, for_inputs = noise.drawn
    with full_precision(output.device) if output.dtype == torch.float32 else nullcontext():
        # (σ ∘ ε_out ε_inᵀ)x, without forming the matrix.
        spread = nn.functional.linear(arguments[0] * for_inputs, noise.weight, noise.bias)
    return output + spread * for_outputs
