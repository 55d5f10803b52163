"""Sharing out a learner's parameters among the optimizers that methods bring."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.optim import SGD, Optimizer

from plasticine.core.learner import Learner
from plasticine.core.method import Method
from plasticine.core.network import Network
from plasticine.core.randomness import derive_seed
from plasticine.optim import Combined

if TYPE_CHECKING:
    from plasticine.core.agent import Agent


def base_optimizer(agent: Agent, learner: Learner, networks: list[Network]) -> Optimizer:
    """A new optimizer, unwrapped, for some of the learner's networks or for copies of them."""
    remaining = [parameter for network in networks for parameter in network.trainable]
    rate = learner.make_optimizer(remaining).defaults["lr"]
    optimizers = []
    for method in agent.methods:
        targeted = [n for n in networks if n.name in (each.name for each in method.networks)]
        seed = derive_seed(agent.stream.seed, method.state_key, learner.name)
        if targeted and (optimizer := method.make_optimizer(targeted, rate, seed)):
            optimizers.append(optimizer)
            taken = {parameter for group in optimizer.param_groups for parameter in group["params"]}
            remaining = [parameter for parameter in remaining if parameter not in taken]
    if remaining:
        optimizers.append(learner.make_optimizer(remaining))
    return optimizers[0] if len(optimizers) == 1 else Combined(optimizers)


def has_state(agent: Agent) -> bool:
    """Whether any of the agent's optimizers will remember anything from one step to the next."""
    hooks = ("make_optimizer", "wrap_optimizer")
    own = (learner.make_optimizer(learner.parameters) for learner in agent.learners)
    return any(is_overridden(hook, m, Method) for m in agent.methods for hook in hooks) or any(
        not isinstance(optimizer, SGD) or optimizer.defaults["momentum"] for optimizer in own
    )
