import torch
from torch import Tensor

from plasticine.callbacks.bases import ContinualRecycler
from plasticine.core import Agent, Site
from plasticine.errors import require, require_below_one, require_non_negative
from plasticine.functional import unit_activity


class ContinualBackprop(ContinualRecycler):
    """Keeps replacing the least useful mature units.

    Formula: After each update u ← ηu + (1 − η)·mean|h|·mean|outgoing weights|, ranked by
    u/(1 − η^age). Each layer adds ρ × (units older than m) to a counter, and resets as many of
    those, the lowest first, as the counter's whole part.

    Source: Dohare et al. 2024.

    Departures: Their Adam counts steps for each entry and zeroes those too; here the count is kept.
    After an injection, outgoing weights include those of the frozen heads.

    Args:
        rate: ρ.
        maturity: m, in updates. For PPO the authors use 10,000, with weight decay.
        decay: η.
    """

    def __init__(
        self,
        rate: float = 0.0001,
        maturity: int = 100,
        decay: float = 0.99,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        require(0 < rate <= 1, f"{self.name}.rate must be in (0, 1], not {rate}")
        require_below_one(self.name, decay=decay)
        require_non_negative(self.name, maturity=maturity)
        self.rate, self.maturity, self.decay = rate, maturity, decay

    def on_build(self, agent: Agent) -> None:
        super().on_build(agent)
        updates = agent.updates_within(agent.stream.total_steps)
        require(
            (updates - self.maturity) * self.rate * max(site.units for site in self.sites) >= 1,
            f"{self.name} would replace no unit in {updates:,} updates. Raise {self.name}.rate or "
            f"lower {self.name}.maturity.",
        )
        self._heads = [head for network in agent.networks for head in network.injectable_heads]
        for site in self.sites:
            age, utility = torch.zeros(site.units, dtype=torch.int64), torch.zeros(site.units)
            self.state[site.name] = {"age": age, "utility": utility, "owed": 0.0}

    def choose_units(self, agent: Agent, site: Site, outputs: Tensor) -> Tensor | None:
        state = self.state[site.name]
        age, utility = state["age"].add_(1), state["utility"]
        # After an injection, most of what a unit contributes goes through the frozen heads.
        frozen = [layer for head in self._heads for layer in head.frozen_consumers(site)]
        weights = (site.by_unit(layer.weight) for layer in (*site.consumers, *frozen))
        outgoing = torch.cat([weight.abs().mean((1, 3)) for weight in weights])
        activity = agent.ranks.mean(unit_activity(outputs, site.fold))
        utility.lerp_(activity * outgoing.mean(0), 1 - self.decay)

        mature = age > self.maturity
        count, state["owed"] = divmod(state["owed"] + self.rate * int(mature.sum()), 1)
        if not count:
            return None
        ranked = (utility / (1 - self.decay**age)).masked_fill_(~mature, torch.inf)
        chosen = torch.zeros_like(mature)
        chosen[ranked.argsort(stable=True)[: int(count)]] = True
        age[chosen], utility[chosen] = 0, 0
        return chosen
