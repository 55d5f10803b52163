from collections import OrderedDict
from contextlib import ExitStack
from typing import Any

from torch import nn

from plasticine.core import Agent, Intervention, Network, NetworkSpec, Schedule, Unit, redraw
from plasticine.core.edit import forget_statistics
from plasticine.errors import require, require_positive
from plasticine.nn import InjectableHead


class PlasticityInjection(Intervention):
    """Freezes the head and adds a fresh one, without changing any output.

    Formula: h_old(z) + h_new(z) − h_copy(z), where only h_new trains, from empty optimizer state.
    The gradient reaches z through all three. It may fire any number of times.

    Source: Nikishin et al. 2023; Yuan et al. 2025, C.1.2, whose head is the last layer.

    Departures: The target gains the same two heads and keeps its own h_old. A head of one layer
    is linear, so injecting it does little beyond clearing that layer's optimizer state; `layers: 2`
    gives fresh hidden units.

    Args:
        layers: How many layers, from the output back, make the head.
        every: With neither this nor `at`, it fires once, half-way through the run's steps.
    """

    keeps_outputs = True

    def __init__(
        self,
        layers: int = 1,
        every: int | None = None,
        at: list[int] | None = None,
        unit: Unit = "steps",
        targets: str | list[str] = "all",
    ) -> None:
        self._halfway = every is None and not at
        super().__init__(every, [1] if self._halfway else at, unit, targets)
        require_positive(self.name, layers=layers)
        require(
            unit == "steps" or not self._halfway,
            f"{self.name}.unit has no effect without {self.name}.every or {self.name}.at",
        )
        self.layers = layers

    def obstacle(self, network: Network) -> str | None:
        return None if set(network.heads) & set(network.layers) else "has no head that trains"

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.finishers.append(self._wrap_heads if self.layers == 1 else self._wrap_last_layers)

    def on_build(self, agent: Agent) -> None:
        # In the state, so that extending the run does not move it.
        self.state["halfway"] = agent.stream.total_steps // 2
        self.load_state_dict(self.state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if self._halfway:
            self.schedule = Schedule(at=[self.state["halfway"]])

    def intervene(self, agent: Agent) -> str:
        for network in self.networks:
            with ExitStack() as stack:
                for copy in agent.copies_of(network):
                    for head in copy.injectable_heads:
                        forget_statistics(stack.enter_context(head.injecting()).modules())
                trained = [p for head in network.injectable_heads for p in head.parameters()]
                parameters = [parameter for parameter in trained if parameter.requires_grad]
                redraw(agent, network, parameters, agent.random.shared(self.state_key))
        return f"injected a fresh head into {', '.join(n.name for n in self.networks)}"

    def _wrap_heads(self, network: Network) -> None:
        heads = (layer for layer in network.layers if layer in network.heads)
        wrapped: dict[nn.Module, nn.Module] = {head: InjectableHead(head) for head in heads}
        # A layer may be registered under several names, and be called by any of them.
        for name, module in list(network.named_modules(remove_duplicate=False)):
            if module in wrapped:
                network.set_submodule(name, wrapped[module])

    def _wrap_last_layers(self, network: Network) -> None:
        if not network.heads:
            return
        # `named_children` would list a shared activation only once.
        children: list[tuple[str, Any]] = list(network.body._modules.items())
        layers = network.layers
        problem = f"{self.name}.layers is {self.layers}, but {network.name}"
        require(self.layers <= len(layers), f"{problem} has {len(layers)}")
        require(
            type(network.body).forward is nn.Sequential.forward,
            f"{problem} is not an nn.Sequential, so only its last layer can be the head",
        )
        counts = [sum(x in layers for x in child.modules()) for _, child in children]
        starts = {sum(counts[index:]): index for index, count in enumerate(counts) if count}
        require(
            self.layers in starts,
            f"{problem} cannot be cut there. Choose from {', '.join(map(str, sorted(starts)))}.",
        )
        # What follows the output layer, such as a tanh, applies to the sum of the heads.
        start, end = starts[self.layers], max(starts.values()) + 1
        head = InjectableHead(nn.Sequential(OrderedDict(children[start:end])))
        for name, _ in children[start:]:
            delattr(network.body, name)
        for name, child in [(children[end - 1][0], head), *children[end:]]:
            network.body.add_module(name, child)
