from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from plasticine.callbacks.bases import ContinualRecycler
from plasticine.core import Agent, Intervention, Site, Unit
from plasticine.core.method import Auto
from plasticine.errors import require, require_positive
from plasticine.functional import unit_activity


class SelfNormalizedResets(ContinualRecycler, Intervention):
    """Resets a unit that has been silent for unusually long, by its own history.

    Formula: A unit's age is the number of samples since an update in which its output was
    positive; at age T it gets a unit reset. On the schedule, with q the quantile of its silent
    spells, T ← q if q < T and 2T otherwise, between a minimum and a maximum.

    Source: Farias and Jozefiak 2025.

    Departures: The authors' code leaves the first and largest T open, so these are a
    replication's. They adapt T every 16 supervised tasks. With PQN, which collapses if one silent
    minibatch can reset a unit, the minimum is 10,000 and not their 100.

    Args:
        threshold: The first T, in samples.
        max_threshold: The largest T.
        quantile: Which quantile q is.
        every: How often T adapts. Units are checked after every update.
        min_threshold: The smallest T. `auto` is 10,000 with PQN, and otherwise 100, but never
            more than `threshold`.
    """

    published_defaults: ClassVar = {"min_threshold": 100}
    algorithm_defaults: ClassVar = {"PQN": {"min_threshold": 10_000}}

    def __init__(
        self,
        threshold: int = 10_000,
        max_threshold: int = 20_000,
        quantile: float = 0.99,
        every: int | None = 10_000,
        at: list[int] | None = None,
        unit: Unit = "updates",
        targets: str | list[str] = "all",
        min_threshold: int | Auto = "auto",
    ) -> None:
        super().__init__(every, at, unit, targets)
        self.min_threshold: int = self.resolve_auto("min_threshold", min_threshold)
        require_positive(self.name, min_threshold=self.min_threshold)
        require(
            self.min_threshold <= threshold <= max_threshold,
            f"{self.name}.threshold must be between {self.min_threshold:,} and max_threshold "
            f"({max_threshold:,}), not {threshold:,}",
        )
        require(0 < quantile < 1, f"{self.name}.quantile must be in (0, 1), not {quantile}")
        self.threshold, self.max_threshold, self.quantile = threshold, max_threshold, quantile

    def get_algorithm_defaults(self, agent: Agent) -> Mapping[str, Any]:
        defaults = super().get_algorithm_defaults(agent)
        return {name: min(value, self.threshold) for name, value in defaults.items()}

    def on_build(self, agent: Agent) -> None:
        super().on_build(agent)
        for site in self.sites:
            require(
                site.fold == 1,
                f"trainer.callbacks: {self.name} would have no effect on {site.name}, because "
                f"under {type(site.activation).__name__} a unit is hardly ever silent",
            )
            age = torch.zeros(site.units, dtype=torch.int64)
            self.state[site.name] = {"age": age, "threshold": age + self.threshold}

    def choose_units(self, agent: Agent, site: Site, outputs: Tensor) -> Tensor:
        state = self.state[site.name]
        age = state["age"]
        fired = agent.ranks.sum(unit_activity(outputs.relu())) > 0
        samples = int(agent.ranks.sum(torch.tensor(len(outputs))))
        if "spells" not in state:
            # Ages grow by whole minibatches, so one bin for each is enough.
            state["bin"] = samples
            state["spells"] = age.new_zeros(site.units, round(self.max_threshold / samples) + 2)

        age += samples * ~fired
        # T may have fallen below the age of a unit that has just fired.
        chosen = ~fired & (age >= state["threshold"])
        ended = fired | chosen
        bins = (age / state["bin"]).round().long().clamp_(max=state["spells"].shape[1] - 1)
        state["spells"].scatter_add_(
            1, bins[:, None], (ended & (age <= self.max_threshold)).long()[:, None]
        )
        age.masked_fill_(ended, 0)
        return chosen

    def intervene(self, agent: Agent) -> str:
        medians = []
        for site in self.sites:
            state = self.state[site.name]
            if "spells" in state:
                # A unit that fired twice in a row has not been silent.
                reached = state["spells"][:, 1:].cumsum(1)
                bins = 1 + (reached < self.quantile * reached[:, -1:].double()).sum(1)
                # With no spell at all, the authors' quantile is 1 sample.
                usual = torch.where(reached[:, -1] > 0, bins * state["bin"], 1)
                threshold = state["threshold"]
                adapted = torch.where(usual < threshold, usual, 2 * threshold)
                state["threshold"] = adapted.clamp(self.min_threshold, self.max_threshold)
                state["spells"].zero_()
            medians.append(f"{site.name}: {int(state['threshold'].median())}")
        return f"adapted thresholds to a median of {', '.join(medians)}"
