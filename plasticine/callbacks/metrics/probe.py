from copy import deepcopy
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from plasticine.callbacks.bases import OnOutputs
from plasticine.core import Agent, Metric, Network
from plasticine.core.edit import forget_statistics
from plasticine.core.metric import Values
from plasticine.core.optimizers import base_optimizer
from plasticine.core.randomness import derive_seed, side_work
from plasticine.errors import require, require_positive

FREQUENCY = 1e5


class PlasticityProbe(OnOutputs, Metric):
    """Plasticity itself: how well a copy of the network can still fit random targets.

    Formula: A copy is regressed onto its mean output plus sin(1e5·f(x; θ̃)), for fresh weights θ̃.
    `probe_plasticity` is the targets' variance minus the final squared error,
    `probe_initial_plasticity` the same from the run's initial weights, and `probe_plasticity_loss`
    the second minus the first.

    Source: Lyle et al. 2023; the protocol is from notes on the paper, which give the loss the
    opposite sign.

    Departures: Each fit has a fresh optimizer of the agent's kind, without wrappers, penalties or
    edits. Every measurement uses the same θ̃.

    Args:
        every: The interval, in environment steps; null for the ends of tasks alone.
        samples: How many inputs are to be fitted.
        batch_size: How many of them each update uses.
        updates: The length of each fit.
        repeats: How many sets of targets. Each is fitted twice for each network.
    """

    def __init__(
        self,
        every: int | None = None,
        samples: int = 1024,
        batch_size: int = 256,
        updates: int = 2000,
        repeats: int = 10,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, samples, targets)
        require_positive(self.name, batch_size=batch_size, updates=updates, repeats=repeats)
        require(
            batch_size <= samples,
            f"{self.name}.batch_size ({batch_size:,}) is more than its samples ({samples:,})",
        )
        self.batch_size, self.updates, self.repeats = batch_size, updates, repeats

    def on_task_start(self, agent: Agent) -> None:
        # Not in on_build, where a method listed later may still set weights.
        for network in self.networks if agent.clock.steps == 0 else ():
            self.state[network.name] = [p.detach().clone() for p in network.path_parameters]

    def measure(self, agent: Agent, network: Network, inputs: Tensor) -> Values:
        scores = []
        for repeat in range(self.repeats):
            seed = derive_seed(agent.stream.seed, self.name, network.name, repeat)
            wave = _wave(network, inputs, seed)
            copies = (deepcopy(network), copy_with(network, self.state[network.name]))
            scores.append([self._fit(agent, network, copy, inputs, wave, seed) for copy in copies])
        now, initial = map(fmean, zip(*scores, strict=True))
        return {
            "probe_plasticity": now,
            "probe_initial_plasticity": initial,
            "probe_plasticity_loss": initial - now,
        }

    def _fit(
        self, agent: Agent, network: Network, copy: Network, inputs: Tensor, wave: Tensor, seed: int
    ) -> float:
        function = copy.unsquashed()
        targets = function(inputs).mean(0) + wave
        optimizer = base_optimizer(agent, agent.learner_of(network), copy.path)
        order = torch.Generator().manual_seed(seed)
        function.train()
        # Both fits get the same noise, from dropout and the like.
        with side_work(seed), torch.enable_grad():
            for _ in range(self.updates):
                rows = torch.randperm(len(inputs), generator=order)[: self.batch_size]
                optimizer.zero_grad()
                mse_loss(function(inputs[rows]), targets[rows]).backward()
                optimizer.step()
        function.eval()
        return float(wave.var(0, correction=0).mean() - mse_loss(function(inputs), targets))


def _wave(network: Network, inputs: Tensor, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    with side_work(seed):
        fresh = [v for part in network.path for v in part.draw(part.trainable, generator)]
    return torch.sin(FREQUENCY * copy_with(network, fresh).unsquashed()(inputs).double()).float()


def copy_with(network: Network, weights: list[Tensor]) -> Network:
    """The architecture as it was built, with other weights and the current input statistics."""
    copy = deepcopy(network)
    torch._foreach_copy_(list(copy.path_parameters), weights)
    for part in copy.path:
        for head in part.injectable_heads:
            head.drop_frozen()
        forget_statistics(part.modules())
        part.settle()
    return copy
