"""Convolutional networks. Each reads flattened images and has the spec's widths as channels."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from plasticine.core import NetworkSpec
from plasticine.errors import require
from plasticine.nn.layers import Conv, UnitRange
from plasticine.nn.mlp import Stack
from plasticine.nn.residual import Residual

NATURE_LAYERS = ((8, 4), (4, 2), (3, 1))
"""Each one's kernel and stride."""


class AsImage(nn.Module):
    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, inputs: Tensor) -> Tensor:
        # Convolutions and pooling are much faster in this order, and all that follows keeps it.
        return inputs.reshape(-1, *self.shape).contiguous(memory_format=torch.channels_last)


class ConvStack(Stack):
    """Convolutions on a spec's image. `size` is the height and width of their output."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.shape = cast(tuple[int, int, int], spec.image)
        self.image = AsImage(self.shape)

    @staticmethod
    def size(height: int, width: int, depth: int) -> tuple[int, int]:
        return height, width


class NatureCNN(ConvStack):
    """8 × 8 with stride 4, 4 × 4 with stride 2, then 3 × 3 (Mnih et al. 2015)."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        channels = self.shape[0]
        for index, (width, sizes) in enumerate(zip(spec.widths, NATURE_LAYERS, strict=True)):
            layer = Conv(channels, width, spec.hidden_initializer, spec.bias, *sizes, padding=0)
            self.add_module(f"layer{index}", layer)
            channels = self.add_activation(spec, str(index), width)
        self.flatten = nn.Flatten()

    @staticmethod
    def size(height: int, width: int, depth: int) -> tuple[int, int]:
        require(depth == 3, "model.conv_channels must list three numbers for the nature network")
        require(
            min(height, width) >= 36,
            f"model.conv_net: nature needs images of at least 36 × 36, not {height} × {width}. "
            "Use impala.",
        )
        for kernel, stride in NATURE_LAYERS:
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
        return height, width


class Impala(ConvStack):
    """For each width a convolution, pooling by 2 and two residual blocks (Espeholt et al. 2018)."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        channels, activation = self.shape[0], spec.activation
        # Working in place, an activation would change the residual stream that it reads.
        spec = replace(spec, activation=lambda: _out_of_place(activation()))
        for index, width in enumerate(spec.widths):
            stage = Stack()
            stage.layer = Conv(channels, width, spec.hidden_initializer, spec.bias)
            stage.pool = nn.MaxPool2d(3, stride=2, padding=1)
            stage.block0, stage.block1 = (_residual_block(spec, width) for _ in range(2))
            self.add_module(f"stage{index}", stage)
            channels = width
        self.add_activation(spec, "", channels)
        self.flatten = nn.Flatten()

    @staticmethod
    def size(height: int, width: int, depth: int) -> tuple[int, int]:
        return -(-height // 2**depth), -(-width // 2**depth)


class TransitionModel(ConvStack):
    """From a latent image with a plane for each action to the next (Schwarzer et al. 2021)."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        channels, height, width = self.shape
        [hidden] = spec.widths
        self.layer = Conv(channels, hidden, spec.hidden_initializer, spec.bias)
        normalized = replace(spec, output_norm=spec.output_norm or nn.BatchNorm1d)
        inner = self.add_activation(normalized, "", hidden)
        self.out = Conv(inner, spec.outputs // (height * width), spec.hidden_initializer)
        self.rectify, self.flatten, self.rescale = nn.ReLU(), nn.Flatten(), UnitRange()


def _residual_block(spec: NetworkSpec, width: int) -> Residual:
    block = Residual()
    for suffix in "01":
        inputs = block.add_activation(spec, suffix, width)
        block.add_module(f"layer{suffix}", Conv(inputs, width, spec.hidden_initializer, spec.bias))
    return block


def _out_of_place(activation: nn.Module) -> nn.Module:
    return nn.ReLU() if isinstance(activation, nn.ReLU) else activation
