"""Looking inside a forward pass, and passes that leave the run as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from plasticine.core.network import Network
from plasticine.core.precision import full_precision
from plasticine.core.randomness import global_generator
from plasticine.core.site import Site


@dataclass
class Pass:
    """What went through a network, and through its encoder if it has one.

    Attributes:
        preactivations: For each site, in order.
        head_inputs: What each output layer read. For an encoder, its output.
        is_open: Whether another forward pass would take this one's place.
    """

    inputs: Tensor = field(init=False)
    preactivations: dict[Site, Tensor] = field(default_factory=dict)
    head_inputs: list[Tensor] = field(default_factory=list)
    is_open: bool = True

    def activation(self, site: Site) -> Tensor:
        return site.activate(self.preactivations[site].detach())

    def detach(self) -> None:
        """Compiled code may hand out nothing that refers to a graph which it has used up."""
        self.head_inputs = [each.detach() for each in self.head_inputs]
        self.preactivations.update({site: z.detach() for site, z in self.preactivations.items()})

    @property
    def features(self) -> Tensor:
        """The last hidden representation, as a (samples, features) matrix."""
        distinct = {id(each): each for each in self.head_inputs}
        return torch.cat([each.flatten(1) for each in distinct.values()], dim=1)


@contextmanager
def watching(network: Network) -> Iterator[Pass]:
    """Record the latest forward pass made inside the block."""
    seen = Pass()

    def start(_module: nn.Module, arguments: tuple[Any, ...]) -> None:
        if seen.is_open:
            seen.inputs, seen.head_inputs = arguments[0], []

    def keep_preactivation(site: Site, value: Tensor) -> None:
        if seen.is_open:
            seen.preactivations[site] = value

    def keep_features(_module: nn.Module, inputs: tuple[Tensor], output: Any = None) -> None:
        if seen.is_open:
            seen.head_inputs.append(inputs[0] if output is None else output)

    with ExitStack() as hooks:
        hooks.enter_context(network.path[0].body.register_forward_pre_hook(start))
        for site in (site for part in network.path for site in part.sites):
            hooks.enter_context(site.watch(partial(keep_preactivation, site)))
        for head in network.heads:
            hooks.enter_context(head.register_forward_pre_hook(keep_features))
        if not network.heads:
            hooks.enter_context(network.body.register_forward_hook(keep_features))
        yield seen


@contextmanager
def measuring(device: torch.device) -> Iterator[None]:
    """Full precision, no gradients, and no trace left in PyTorch's global generator."""
    generator = global_generator(device)
    before = generator.get_state()
    try:
        with torch.no_grad(), full_precision(device):
            yield
    finally:
        generator.set_state(before)


def probe(network: Network, inputs: Tensor) -> Pass:
    with measuring(inputs.device), watching(network) as seen:
        network(inputs)
    return seen
