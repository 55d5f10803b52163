"""Methods that reset single hidden units, and what they score them by."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from plasticine.core import Agent, Method, Network, Site, reset_units, stored_weight
from plasticine.core.agent import LOG_SCHEDULE


class Recycler(Method):
    """Resets single hidden units."""

    def obstacle(self, network: Network) -> str | None:
        return None if recyclable(network) else "has no hidden units that only layers read"

    @property
    def sites(self) -> list[Site]:
        return [site for network in self.networks for site in recyclable(network)]

    def describe(self) -> str:
        kept = [s.name for network in self.networks for s in network.sites if not s.consumers]
        return super().describe() + (f" (cannot recycle {', '.join(kept)})" if kept else "")

    def recycle(self, agent: Agent, chosen: Mapping[Site, Tensor]) -> str:
        """Reset the masked units, and say how many at each site."""
        reset_units(agent, chosen, agent.random.shared(self.state_key))
        counts = (
            f"{site.name}: {int(units.sum())} of {site.units}" for site, units in chosen.items()
        )
        return f"recycled units in {', '.join(counts)}"


class ContinualRecycler(Recycler):
    """Chooses units after every update, and logs how many as an event every 1,000 steps."""

    def choose_units(self, agent: Agent, site: Site, outputs: Tensor) -> Tensor | None:
        """A mask over the site's units, the same on all ranks, from the update's activations."""
        raise NotImplementedError

    def on_build(self, agent: Agent) -> None:
        self.state["recycled"] = {}

    def watches(self, network: Network) -> bool:
        return True

    def after_update(self, agent: Agent, network: Network) -> None:
        # All at once, since a unit of an encoder is read by the networks after it.
        trained = [each for each in self.networks if each in agent.training_passes]
        if network is not trained[-1]:
            return
        chosen, counts = {}, self.state["recycled"]
        for each in trained:
            for site in recyclable(each):
                outputs = agent.training_passes[each].activation(site).float()
                units = self.choose_units(agent, site, outputs)
                if units is not None and (count := int(units.count_nonzero())):
                    chosen[site] = units
                    counts[site.name] = counts.get(site.name, 0) + count
        if chosen:
            self.recycle(agent, chosen)

    def after_batch(self, agent: Agent) -> None:
        if (counts := self.state["recycled"]) and (agent.task_ended or agent.crossed(LOG_SCHEDULE)):
            changes = ", ".join(f"{name}: {count}" for name, count in sorted(counts.items()))
            agent.journal.event(self.log_name, f"recycled units in {changes}")
            counts.clear()


def recyclable(network: Network) -> list[Site]:
    return [site for site in network.sites if site.consumers]


def site_gradients(agent: Agent, network: Network, sites: list[Site]) -> dict[Site, Tensor]:
    """The task's gradient on each site's incoming weights in the latest update, over all ranks.

    Empty if it says nothing: before any update, after an fp16 overflow, or when the minibatch gave
    the network no gradient at all, as when PPO clips every sample.
    """
    learner = agent.learner_of(network)
    found = {parameter: learner.task_gradient(parameter) for parameter in network.trainable}
    gradients: dict[Tensor, Tensor] = {
        p: agent.ranks.mean(each) for p, each in found.items() if each is not None
    }
    if not 0 < nn.utils.get_total_norm(gradients.values()) < torch.inf:
        return {}
    weights = {site: stored_weight(site.layer) for site in sites}
    return {site: gradients[weight] for site, weight in weights.items() if weight in gradients}
