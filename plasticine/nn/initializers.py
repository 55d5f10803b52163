"""Distributions of initial weights, from which methods can draw again."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from plasticine.core import WeightLayer, stored_weight

TRUNCATED_STD = 0.87962566
"""The deviation of a standard normal cut off at ±2."""


@dataclass(frozen=True)
class Orthogonal:
    """Orthogonal weights times `gain`, and zero biases."""

    gain: float

    def __call__(self, layer: WeightLayer) -> tuple[Tensor, Tensor]:
        weight = nn.init.orthogonal_(_blank(layer), self.gain)
        return weight, torch.zeros(len(weight))


def uniform(layer: WeightLayer) -> tuple[Tensor, Tensor]:
    """PyTorch's default: weights and biases uniform within ±1/√fan_in."""
    bound = _fan_in(layer) ** -0.5
    weight = _blank(layer).uniform_(-bound, bound)
    return weight, torch.empty(len(weight)).uniform_(-bound, bound)


def he_normal(layer: WeightLayer) -> tuple[Tensor, Tensor]:
    """Variance 2/fan_in from a normal cut off at two deviations, as in Flax, and zero biases."""
    weight = nn.init.trunc_normal_(_blank(layer)) * (2 / _fan_in(layer)) ** 0.5 / TRUNCATED_STD
    return weight, torch.zeros(len(weight))


def unit_rows(layer: WeightLayer) -> tuple[Tensor, Tensor]:
    """Orthogonal weights with each row scaled to length 1, and zero biases."""
    weight, bias = Orthogonal(1.0)(layer)
    return nn.functional.normalize(weight), bias


def _blank(layer: WeightLayer) -> Tensor:
    return torch.empty(stored_weight(layer).shape)


def _fan_in(layer: WeightLayer) -> int:
    return stored_weight(layer).shape[1:].numel()
