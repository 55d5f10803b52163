"""Layers that know how they were drawn, and parts that keep each unit in its place."""

from typing import Any

import torch
from torch import Tensor, nn

from plasticine.core import Initializer
from plasticine.core.precision import full_precision
from plasticine.functional import power_iteration

INPUT_LIMIT = 10.0


class Dense(nn.Linear):
    """A linear layer whose `initializer` can draw it again."""

    def __init__(
        self, inputs: int, outputs: int, initializer: Initializer, bias: bool = True
    ) -> None:
        super().__init__(inputs, outputs, bias, device="meta")
        _draw(self, initializer)


class Conv(nn.Conv2d):
    """A convolution whose `initializer` can draw it again. By default it keeps an image's size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        initializer: Initializer,
        bias: bool = True,
        kernel: int = 3,
        stride: int = 1,
        padding: int = 1,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding, bias=bias, device="meta")
        _draw(self, initializer)


def _draw(layer: Any, initializer: Initializer) -> None:
    layer.initializer = initializer
    weight, offset = initializer(layer)
    layer.weight = nn.Parameter(weight)
    if layer.bias is not None:
        layer.bias = nn.Parameter(offset)


class Head(Dense):
    """An output layer, which stays in float32 under mixed precision."""

    def forward(self, features: Tensor) -> Tensor:
        weight = self.weight
        with full_precision(features.device):
            return nn.functional.linear(features.to(weight.dtype), weight, self.bias)


class OverChannels(nn.Module):
    """Applies a module for (samples, units) to the channels at each position of an image."""

    keeps_units = True

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        positions = images.movedim(1, -1)
        return self.module(positions.flatten(0, -2)).view(positions.shape).movedim(-1, 1)


class UnitRange(nn.Module):
    """Stretches each sample's features to span [0, 1]."""

    keeps_units = True

    def forward(self, inputs: Tensor) -> Tensor:
        low, high = inputs.amin(1, keepdim=True), inputs.amax(1, keepdim=True)
        return (inputs - low) / (high - low).clamp(min=1e-4)


class Diagonal(nn.Module):
    """A learned scale, from 1, and offset, from 0, for each unit (Chung et al. 2024)."""

    keeps_units = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addcmul(self.bias, inputs, self.weight)


class Scaler(nn.Module):
    """A learned factor for each unit that starts at `start`, stored as `stored` (Lee et al. 2025).

    How it is stored sets how fast it learns.
    """

    keeps_units = True

    def __init__(self, width: int, start: float, stored: float) -> None:
        super().__init__()
        self.weight, self.gain = nn.Parameter(torch.full((width,), stored)), start / stored

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * (self.weight * self.gain)


class UnitLength(nn.Module):
    """Scales each sample to length 1."""

    keeps_units = True

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.normalize(inputs, eps=1e-8)


class Standardize(nn.Module):
    """(x − mean)/std, clipped to ±10, on the first `count` inputs. Set both buffers yourself."""

    keeps_units = True
    mean: Tensor
    std: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(count))
        self.register_buffer("std", torch.ones(count))

    def forward(self, inputs: Tensor) -> Tensor:
        count = len(self.mean)
        standard = ((inputs[:, :count] - self.mean) / self.std).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        return torch.cat([standard, inputs[:, count:]], dim=1)


class WeightSpectralNorm(nn.Module):
    """A parametrisation W/σ₁(W), from one power iteration in each training pass.

    PyTorch's own gives NaN for good once W is zero, as it is when all its inputs are recycled.
    """

    left: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        start = torch.randn(len(weight)).to(weight)
        self.register_buffer("left", nn.functional.normalize(start, dim=0))

    def forward(self, weight: Tensor) -> Tensor:
        with full_precision(weight.device):
            if self.training:
                self.left.copy_(power_iteration(weight, self.left)[0])
            # A copy, because another pass may move the estimate before this one's backward pass.
            largest = (self.left.clone() @ weight.flatten(1)).norm()
        return weight / largest.where(largest > 0, 1)


class OutputSpectralNorm(nn.Module):
    """Divides a batch H of n outputs by σ₁(H)/√n, from one power iteration in each training pass.

    Evaluation uses the latest training batch's value, so a single sample gets the same scale.
    """

    keeps_units = True
    direction: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("direction", torch.empty(width))
        self.register_buffer("scale", torch.empty(()))
        self.reset_running_stats()

    def reset_running_stats(self) -> None:
        self.direction.fill_(len(self.direction) ** -0.5)
        self.scale.fill_(1.0)

    def forward(self, outputs: Tensor) -> Tensor:
        if not self.training:
            return outputs / self.scale
        with full_precision(outputs.device):
            batch = outputs.to(self.scale.dtype)
            # A trace of the old direction carries it through a batch that is all zero.
            turned = batch.detach().T @ (batch.detach() @ self.direction) + 1e-8 * self.direction
            direction = nn.functional.normalize(turned, dim=0)
            scale = (batch @ direction).norm() / len(batch) ** 0.5
            # Such a batch says nothing of the scale, and a tiny one would blow up the next input.
            scale = scale.where(scale > 1e-6, self.scale)
        self.direction.copy_(direction)
        self.scale.copy_(scale.detach())
        return outputs / scale
