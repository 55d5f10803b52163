"""What methods that shrink or bound the weights share."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils import parametrize

from plasticine.core import Agent, Learner, Method, Network
from plasticine.errors import require, require_fraction, require_non_negative
from plasticine.functional import shrink_and_perturb

WEIGHT_SCALE = "scale of the weights"
"""The slot of methods that fix how large weights are. Any two would undo each other."""

LEAST_SHARE = 1e-6
"""Float32 would round a much smaller decay badly, and one below 3e-8 to nothing."""


class Mixing(Method):
    """Shrinks weights and adds fresh ones."""

    def set_shares(self, shrink: float, perturb: float) -> None:
        require_fraction(self.name, shrink=shrink)
        require_non_negative(self.name, perturb=perturb)
        require(shrink < 1 or perturb, f"{self.name}: shrink 1 and perturb 0 would have no effect")
        require(shrink or perturb, f"{self.name}: shrink 0 and perturb 0 would zero every weight")
        self.shrink, self.perturb = shrink, perturb

    def mix(self, agent: Agent, network: Network, copies: Sequence[Network]) -> None:
        fresh = network.draw(network.trainable, agent.random.shared(self.state_key))
        for copy in copies:
            for parameter, noise in zip(copy.trainable, fresh, strict=True):
                parameter.copy_(shrink_and_perturb(parameter, noise, self.shrink, self.perturb))


def decay(learner: Learner, parameters: Iterable[Tensor], strength: float) -> None:
    chosen = set(parameters)
    for group in learner.optimizer.param_groups:
        share = group["lr"] * strength
        period = math.ceil(LEAST_SHARE / share) if share else 1
        decayed = [parameter for parameter in group["params"] if parameter in chosen]
        if decayed and learner.updates % period == 0:
            # Added, since a factor this close to 1 would round in float32.
            torch._foreach_add_(decayed, decayed, alpha=-period * share)


def require_free_spectrum(penalty: Method) -> None:
    for network in penalty.networks:
        require(
            not any(map(parametrize.is_parametrized, network.layers)),
            f"trainer.callbacks: {penalty.name} pulls on the singular values of {network.name}, "
            "the largest of which SpectralNorm fixes at 1. Remove one, or give them different "
            "targets.",
        )
