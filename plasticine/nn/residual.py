"""Residual networks: one block for each of a spec's widths, which must all be equal."""

import math
from dataclasses import replace
from functools import partial

from torch import Tensor, nn

from plasticine.core import NetworkSpec
from plasticine.errors import require
from plasticine.nn.initializers import Orthogonal, he_normal, unit_rows
from plasticine.nn.layers import Dense, Scaler, Standardize, UnitLength
from plasticine.nn.mlp import Stack

EXPANSION = 4
SHIFT = 3.0

layer_norm = partial(nn.LayerNorm, eps=1e-6)


class Residual(Stack):
    """x + its parts in sequence."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + super().forward(inputs)


class BroNet(Stack):
    """Linear, LN, ReLU, then blocks x + LN(Linear(ReLU(LN(Linear(x))))) (Nauman et al. 2024)."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        width = _one_width(spec)
        stream = self.add_block(spec, "", spec.inputs, width, norm=layer_norm)
        for index in range(len(spec.widths)):
            block = Residual()
            inner = block.add_block(spec, "", stream, width, norm=layer_norm)
            block.out = Dense(inner, stream, spec.hidden_initializer)
            block.out_norm = layer_norm(stream)
            self.add_module(f"block{index}", block)
        self.add_head(spec, stream)


class Simba(Stack):
    """Standardise, Linear, blocks x + Linear(ReLU(Linear(LN(x)))), then LN (Lee et al. 2024)."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        width = _one_width(spec)
        if spec.observations and not spec.standardized:
            self.standardize = Standardize(spec.observations)
        self.embedding = Dense(spec.inputs, width, Orthogonal(1.0))
        for index in range(len(spec.widths)):
            block = Residual()
            block.in_norm = layer_norm(width)
            inner = block.add_block(spec, "", width, EXPANSION * width, he_normal)
            block.out = Dense(inner, width, he_normal)
            self.add_module(f"block{index}", block)
        self.norm = layer_norm(width)
        self.add_head(spec, width)


class SimbaV2(Stack):
    """Simba on the unit sphere (Lee et al. 2025). Renormalise its hidden rows after each step.

    `head_scale` is the initial value of the scaler before the output layer.
    """

    def __init__(self, spec: NetworkSpec, head_scale: float = 1.0) -> None:
        super().__init__()
        width = _one_width(spec)
        start = math.sqrt(2 / width)
        if spec.observations and not spec.standardized:
            self.standardize = Standardize(spec.observations)
        self.shift = nn.ConstantPad1d((0, 1), SHIFT)
        self.on_sphere = UnitLength()
        self.embedding = Dense(spec.inputs + 1, width, unit_rows, bias=False)
        self.scaler = Scaler(width, start, start)
        self.back_on_sphere = UnitLength()
        for index in range(len(spec.widths)):
            self.add_module(f"block{index}", _SphericalBlock(spec, width))
        if spec.has_head:
            self.projection = Dense(width, width, unit_rows, bias=False)
            self.head_scaler = Scaler(width, head_scale, head_scale)
        self.add_head(spec, width)


class _SphericalBlock(nn.Module):
    """N(x + α·(y − x)), where y = N(W₂(ReLU(scaler·W₁x) + 1e-8))."""

    def __init__(self, spec: NetworkSpec, width: int) -> None:
        super().__init__()
        start = math.sqrt(2 / width / EXPANSION)
        scaler = partial(Scaler, start=start, stored=start)
        self.branch = Stack()
        unbiased = replace(spec, bias=False)
        inner = self.branch.add_block(unbiased, "", width, EXPANSION * width, unit_rows, scaler)
        self.out = Dense(inner, width, unit_rows, bias=False)
        self.alpha = Scaler(width, 1 / (len(spec.widths) + 1), width**-0.5)
        self.on_sphere = UnitLength()

    def forward(self, inputs: Tensor) -> Tensor:
        aim = self.on_sphere(self.out(self.branch(inputs) + 1e-8))
        return self.on_sphere(inputs + self.alpha(aim - inputs))


def _one_width(spec: NetworkSpec) -> int:
    setting = "hidden" if spec.has_head else "encoder_hidden"
    require(
        len(set(spec.widths)) == 1,
        f"model.{setting} must repeat one width, once for each residual block, not {spec.widths}",
    )
    return spec.widths[0]
