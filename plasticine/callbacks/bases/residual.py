"""Methods that replace an MLP with a residual network."""

from collections.abc import Callable
from typing import Any

import torch

from plasticine import nn
from plasticine.callbacks.bases.targets import OnHiddenLayers
from plasticine.core import Agent, Network, NetworkSpec, as_input
from plasticine.data.normalizers import RunningMoments
from plasticine.errors import require


class Residual(OnHiddenLayers):
    architecture: Callable[[NetworkSpec], torch.nn.Module]
    slots: tuple[str, ...] = ("normalisation",)

    def __init__(self, hidden: list[int] | None, targets: str | list[str]) -> None:
        super().__init__(targets)
        require(
            hidden is None or (len(set(hidden)) == 1 and hidden[0] > 0),
            f"{self.name}.hidden must repeat one positive width, once for each block, not {hidden}",
        )
        self.hidden = hidden

    def edit_spec(self, spec: NetworkSpec) -> None:
        if not spec.is_mlp:
            return
        spec.claim("architecture", self, overrides="hidden" if self.hidden else ())
        for slot in self.slots:
            spec.claim(slot, self)
        spec.widths = self.hidden or spec.widths
        if spec.widths:
            spec.architecture = self.architecture

    def obstacle(self, network: Network) -> str | None:
        return super().obstacle(network) if network.spec.is_mlp else "is not an MLP"

    def describe(self) -> str:
        sizes = (f"{n.name} ({len(n.spec.widths)} × {n.spec.widths[0]})" for n in self.networks)
        return f"{self.name} on {', '.join(sizes)}"


class Standardizing(Residual):
    """Feeds the statistics of all observations so far to the networks' `Standardize` layers."""

    def on_build(self, agent: Agent) -> None:
        modules = (x for n in self.networks for copy in agent.copies_of(n) for x in copy.modules())
        self._layers = [module for module in modules if isinstance(module, nn.Standardize)]
        if self._layers:
            self._moments = RunningMoments(len(self._layers[0].mean))
            agent.stores[f"normalizers/{self.state_key}"] = self._moments

    def on_task_start(self, agent: Agent) -> None:
        # The switch may have cleared the statistics.
        self._publish()

    def on_train_batch_end(self, trainer: Any, agent: Any, _: Any, batch: Any, index: int) -> None:
        # After learning, so that a rollout is learned from under the statistics that collected it.
        if self._layers:
            self._moments.update(as_input(batch["observation"].flatten(0, 1)).numpy())
            self._moments.synchronize(agent.ranks)
            self._publish()

    def _publish(self) -> None:
        if self._layers:
            mean, std = map(torch.from_numpy, self._moments.mean_and_std())
            for layer in self._layers:
                layer.mean.copy_(mean)
                layer.std.copy_(std)
