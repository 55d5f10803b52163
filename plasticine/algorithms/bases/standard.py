"""The settings that all our algorithms take, and the networks that those describe."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from plasticine.core import Agent, Network, NetworkSpec, Spaces, as_input
from plasticine.core.footprint import activation_bytes
from plasticine.core.learner import OptimizerFactory
from plasticine.errors import require, require_positive
from plasticine.nn import ActivationName, Impala, InitName, NatureCNN, mlp_spec
from plasticine.nn.convolutions import ConvStack

ConvNetName = Literal["nature", "impala"]

CONV_NETS: dict[str, tuple[type[ConvStack], tuple[int, ...]]] = {
    "nature": (NatureCNN, (32, 64, 64)),
    "impala": (Impala, (16, 32, 32)),
}
BATCH_COPIES = 7
"""How many times its observations' size a batch takes at the peak, as measured on Craftax."""

ACTIVATION_COPIES = 1.75
"""With their gradients and the allocator's gaps, as measured on Procgen."""

VALUES_AT_ONCE = 2**22


class Standard(Agent):
    """Its subclasses describe the arguments.

    Attributes:
        convolutions: The network that reads images, if there is one.
        latent_size: The height and width of that network's output.
    """

    default_conv_net: ConvNetName | None = "nature"
    convolutions: Network | None

    def __init__(
        self,
        hidden: Sequence[int],
        activation: ActivationName,
        init: InitName,
        learning_rate: float,
        anneal_learning_rate: bool,
        batch_size: int,
    ) -> None:
        super().__init__()
        require_positive(
            "model",
            hidden=min(hidden, default=1),
            learning_rate=learning_rate,
            batch_size=batch_size,
        )
        self.hidden, self.activation, self.init = tuple(hidden), activation, init
        self.learning_rate, self.anneal_learning_rate = learning_rate, anneal_learning_rate
        self.batch_size = batch_size

    def set_convolutions(self, conv_net: ConvNetName | None, conv_channels: Sequence[int]) -> None:
        require_positive("model", conv_channels=min(conv_channels, default=1))
        self.conv_net, self.conv_channels = conv_net, tuple(conv_channels)

    def spec(self, name: str, role: str, inputs: int, outputs: int, **changes: Any) -> NetworkSpec:
        """An MLP with this algorithm's settings, but for these changes of `mlp_spec`'s."""
        settings = {"hidden": self.hidden, "activation": self.activation, "init": self.init}
        return mlp_spec(name, role, inputs, outputs, **{**settings, **changes})

    def spec_after(
        self, encoder: Network | None, name: str, role: str, outputs: int, **changes: Any
    ) -> NetworkSpec:
        """An MLP that reads the encoder's output, or else the observation."""
        if encoder is None:
            return self.spec(name, role, self.stream.spaces.observation_size, outputs, **changes)
        return self.spec(name, role, encoder.output_size, outputs, observations=0, **changes)

    def build_convolutions(
        self, spaces: Spaces, finish: Callable[[ConvStack], ConvStack] = lambda body: body
    ) -> Network | None:
        kind, is_set = self.conv_net or self.default_conv_net, self.conv_net or self.conv_channels
        setting = "model.conv_net" if self.conv_net else "model.conv_channels"
        self.convolutions = None
        if not (spaces.image and kind):
            reason = "model.conv_net is null" if spaces.image else "data.tasks show no images"
            require(not is_set, f"{setting} would have no effect, because {reason}")
            return None
        architecture, usual_channels = CONV_NETS[kind]
        channels = self.conv_channels or usual_channels
        height, width = self.latent_size = architecture.size(*spaces.image[1:], len(channels))
        outputs = channels[-1] * height * width
        spec = self.spec_after(None, "convolutions", "encoder", outputs, hidden=channels)
        spec = replace(spec, image=spaces.image, is_mlp=False)
        spec.architecture = lambda spec: finish(architecture(spec))
        self.convolutions = self.network(spec)
        culprit = spec.claimant("architecture")
        require(not (is_set and culprit), f"{setting} would have no effect, because of {culprit}")
        return self.convolutions

    def network(self, spec: NetworkSpec, encoder: Network | None = None) -> Network:
        return Network(self.edited(spec), self.random.shared("weights"), encoder)

    def adam(self, eps: float = 1e-8) -> OptimizerFactory:
        return partial(torch.optim.Adam, lr=self.learning_rate, eps=eps, fused=True)

    def outputs(self, function: Callable[[Tensor], Tensor], observations: Tensor) -> Tensor:
        """A function of any number of observations, on the CPU. Activations of images are large."""
        parts = observations.split(max(1, VALUES_AT_ONCE // observations.shape[1]))
        return torch.cat([function(as_input(part, self.device)).cpu() for part in parts])

    def memory_needs(self) -> dict[str, int]:
        stream = self.stream
        rows = min(self.rollout_steps * stream.num_envs, stream.task_steps // self.ranks.count)
        size = BATCH_COPIES * rows * stream.spaces.observation_bytes
        needs = {"each batch of data.num_envs environments": size}
        network = getattr(self, "convolutions", None)
        if network and self.trainer.strategy.root_device.type == "cpu":
            kept = self.batch_size * activation_bytes(network)
            needs["model.batch_size"] = int(ACTIVATION_COPIES * kept)
        return needs
