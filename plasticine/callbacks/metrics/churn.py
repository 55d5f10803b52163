from dataclasses import dataclass, field

import torch
from torch import Tensor

from plasticine import functional
from plasticine.callbacks.bases import OnOutputs
from plasticine.core import Agent, Clock, Metric, Network, measuring

FORMULAS = {
    "values": functional.value_churn,
    "actions": functional.action_churn,
    "logits": functional.greedy_churn,
}


@dataclass
class _Before:
    inputs: Tensor
    outputs: Tensor
    outside: Tensor = field(init=False)


class Churn(OnOutputs, Metric):
    """How much one update changes the outputs on states outside its minibatch.

    Formula: `churn`: mean |ΔQ| for a critic, the mean squared change of continuous actions, or the
    share of greedy actions that change. It is taken on the first update past each interval, and on
    the first of each task's last batch. If the minibatch holds every state drawn, an event says so
    instead.

    Source: Schaul et al. 2022; Tang et al. 2025.

    Args:
        samples: How many inputs are drawn, before those in the minibatch are left out.
    """

    def __init__(
        self, every: int | None = 10_000, samples: int = 1024, targets: str | list[str] = "all"
    ) -> None:
        super().__init__(every, samples, targets)
        self._open: dict[Network, _Before] = {}

    def before_update(self, agent: Agent, network: Network) -> None:
        self._close(agent, network)
        last, now = self.state.get(network.name, 0), agent.clock.steps
        if last < now and (agent.task_ended or self.schedule.crossed(Clock(last), agent.clock)):
            self.state[network.name] = now
            inputs = agent.sample_inputs(self.inputs_needed, agent.random.local(self.state_key))
            with measuring(agent.device):
                self._open[network] = _Before(inputs[network], network(inputs[network]))

    def watches(self, network: Network) -> bool:
        return network in self._open

    def after_update(self, agent: Agent, network: Network) -> None:
        if before := self._open.get(network):
            trained_on = agent.training_passes[network].inputs
            _, kinds = torch.cat([trained_on, before.inputs]).unique(dim=0, return_inverse=True)
            before.outside = ~torch.isin(kinds[len(trained_on) :], kinds[: len(trained_on)])

    def after_batch(self, agent: Agent) -> None:
        for network in self.networks:
            self._close(agent, network)

    def _close(self, agent: Agent, network: Network) -> None:
        """Only now, once the update's edits and projections are all done."""
        if not (before := self._open.pop(network, None)):
            return
        if not before.outside.any():
            detail = f"not measured for {network.name}: the minibatch held every state drawn"
            agent.journal.event(self.log_name, detail)
            return
        with measuring(agent.device):
            # The whole batch again, since one of another size is rounded differently.
            after = network(before.inputs)
        churn = FORMULAS[network.output_kind](before.outputs[before.outside], after[before.outside])
        self.report(agent, network.name, {"churn": churn})
