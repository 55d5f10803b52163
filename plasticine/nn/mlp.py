"""Multilayer perceptrons, and the spec from which every architecture is built."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from torch import nn

from plasticine.core import Initializer, NetworkSpec
from plasticine.errors import require
from plasticine.nn.initializers import Orthogonal, uniform
from plasticine.nn.layers import Dense, Head, OverChannels

ActivationName = Literal["relu", "tanh"]
InitName = Literal["orthogonal", "uniform"]

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "tanh": nn.Tanh,
}


class Stack(nn.Sequential):
    """Named parts in sequence. Each parameter starts as a constant or belongs to a layer.

    Its layers are `Dense` or `Conv`, which can draw themselves again.
    """

    layers_draw_themselves = True

    def __init__(self) -> None:
        super().__init__(OrderedDict())

    def add_block(
        self,
        spec: NetworkSpec,
        suffix: str,
        inputs: int,
        width: int,
        initializer: Initializer | None = None,
        norm: Callable[[int], nn.Module] | None = None,
    ) -> int:
        """Append a hidden block as the spec describes it, and return its number of outputs."""
        layer = Dense(inputs, width, initializer or spec.hidden_initializer, spec.bias)
        self.add_module(f"layer{suffix}", layer)
        return self.add_activation(spec, suffix, width, norm)

    def add_activation(
        self,
        spec: NetworkSpec,
        suffix: str,
        width: int,
        norm: Callable[[int], nn.Module] | None = None,
    ) -> int:
        """Append what follows a block's layer, and return its number of outputs."""
        activation = spec.activation()
        outputs = width * getattr(activation, "fold", 1)
        norm = norm or spec.norm
        parts = {
            "norm": norm and norm(width),
            "activation": activation,
            "output_norm": spec.output_norm and spec.output_norm(outputs),
        }
        for name, part in parts.items():
            if part is not None:
                by_channel = spec.image and part is not activation
                self.add_module(name + suffix, OverChannels(part) if by_channel else part)
        return outputs

    def add_head(self, spec: NetworkSpec, inputs: int) -> None:
        if spec.has_head:
            self.head = Head(inputs, spec.outputs, spec.head_initializer)


class MLP(Stack):
    """One hidden block for each width, then a linear head."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        reads_encoder = spec.observations == 0
        require(spec.widths or reads_encoder, "model.hidden must list one or more widths")
        size = spec.inputs
        for index, width in enumerate(spec.widths):
            size = self.add_block(spec, str(index), size, width)
        self.add_head(spec, size)


def mlp_spec(
    name: str,
    role: str,
    inputs: int,
    outputs: int,
    hidden: Sequence[int],
    activation: ActivationName = "relu",
    init: InitName = "orthogonal",
    observations: int | None = None,
    standardized: bool = False,
) -> NetworkSpec:
    """Orthogonal gains are √2 for hidden layers, 0.01 for an actor's head and 1 for any other.

    By default all inputs count as `observations`.
    """
    orthogonal = init == "orthogonal"
    return NetworkSpec(
        name,
        role,
        inputs,
        outputs,
        observations=inputs if observations is None else observations,
        architecture=MLP,
        widths=list(hidden),
        activation=ACTIVATIONS[activation],
        hidden_initializer=Orthogonal(math.sqrt(2)) if orthogonal else uniform,
        head_initializer=Orthogonal(0.01 if role == "actor" else 1.0) if orthogonal else uniform,
        standardized=standardized,
    )
