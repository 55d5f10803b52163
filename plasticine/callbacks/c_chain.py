from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from plasticine.callbacks.bases import OnOutputs
from plasticine.core import Agent, Network
from plasticine.core.precision import full_precision
from plasticine.errors import require, require_positive
from plasticine.functional import substituted
from plasticine.nn import DistributionalCritic


@dataclass(frozen=True)
class _Recipe:
    ratio: float
    initial_weight: float
    warmup: int
    window: int
    least_weight: float = 0.0


ON_ROLLOUTS = {
    "actions": _Recipe(0.05, 100.0, warmup=50, window=100),
    # Cross-entropy is about the policy's entropy however small the churn, hence the large ratio.
    "logits": _Recipe(10_000.0, 1.0, warmup=10, window=50, least_weight=1.0),
    "values": _Recipe(0.01, 50.0, warmup=50, window=100),
}
ON_REPLAY = ON_ROLLOUTS | {
    # The actor's loss is a whole Q-value. At PPO's ratio the penalty stops it from learning.
    "actions": _Recipe(5e-5, 100.0, warmup=5000, window=50_000),
    "values": _Recipe(0.01, 50.0, warmup=5000, window=25_000),
    # On the means of distributions, at the ratio for values, the penalty stops C51 from learning.
    "returns": _Recipe(1.0, 1.0, warmup=5000, window=25_000),
}
# A classifier's loss is far larger than PPO's, at whose ratio the penalty stops it from learning.
ON_LABELS = {"logits": _Recipe(1.0, 1.0, warmup=10, window=50)}


class CChain(OnOutputs):
    """C-CHAIN: penalises what the previous update changed on other states.

    Formula: λ·D(f(x; θₜ), f(x; θₜ₋₁)) on a second batch x, where D is the mean squared difference,
    or cross-entropy for a categorical policy, a classifier or each action's distribution of
    returns. After a warm-up in each task, λ = ρ·mean|loss|/(mean D + 1e-8) over a window of
    batches.

    Source: Tang et al. 2025 for PPO and DQN; the code of Tang and Berseth 2024 for TD3.

    Departures: The second batch comes from the inputs that metrics use, so for PPO from the latest
    4,096 steps or more. |loss| is averaged over all of a batch's updates. Interventions between
    batches do not count as churn. TD3's ρ is not annealed, and SAC uses the same. The settings for
    classes and for distributions are ours.

    Args:
        ratio: ρ. Null is 0.05 for continuous actions (5e-5 with replay), 10,000 (with λ ≥ 1) for a
            policy's logits, 0.01 for values and 1 for classes and distributions.
        initial_weight: λ during the warm-up. Null is 100, 1, 50 and 1.
        warmup: In batches, which for PPO are rollouts. Null is 50, 10, 50 and 10; with replay,
            5,000.
        window: In batches. Null is 100, 50, 100 and 50; with replay, 50,000 for actions and 25,000
            for the rest.
    """

    log_name = "c_chain"

    def __init__(
        self,
        ratio: float | None = None,
        initial_weight: float | None = None,
        warmup: int | None = None,
        window: int | None = None,
        targets: str | list[str] = "actor",
    ) -> None:
        super().__init__(targets)
        given = {
            "ratio": ratio,
            "initial_weight": initial_weight,
            "warmup": warmup,
            "window": window,
        }
        require_positive(self.name, **given)
        self._given: dict[str, Any] = {name: value for name, value in given.items() if value}
        self._before: dict[Network, list[Tensor]] = {}
        self._batches: dict[Network, Tensor] = {}
        self._records: dict[Network, list[Tensor]] = {}

    def on_build(self, agent: Agent) -> None:
        recipes = ON_ROLLOUTS if agent.on_policy else ON_REPLAY
        recipes = ON_LABELS if agent.learns_labels else recipes
        self._recipes = {n: replace(recipes[_kind(n)], **self._given) for n in self.networks}
        batches = agent.stream.batch_sizes_within(agent.stream.task_steps).total()
        require(
            set(self._given) <= {"initial_weight"}
            or any(recipe.warmup < batches for recipe in self._recipes.values()),
            f"{self.name}: the weight would never adapt, because a task has only {batches:,} "
            f"batches. Lower {self.name}.warmup.",
        )

    def on_task_start(self, agent: Agent) -> None:
        for network, recipe in self._recipes.items():
            self.state[network.name] = {
                "weight": recipe.initial_weight,
                "history": torch.zeros(recipe.window, 2, dtype=torch.float64),
                "batches": 0,
                "last_step": None,
            }

    def before_update(self, agent: Agent, network: Network) -> None:
        self._note_step(network)
        self._before[network] = [parameter.clone() for parameter in network.path_parameters]

    def watches(self, network: Network) -> bool:
        return True

    def loss_term(self, agent: Agent, network: Network, loss: Tensor) -> Tensor | None:
        state = self.state[network.name]
        if state["last_step"] is None:
            return None
        # A second pass of the same update, as under SAM, gets the same batch and is not recorded.
        is_first_pass = network not in self._batches
        if is_first_pass:
            count = len(agent.training_passes[network].inputs)
            generator = agent.random.local(self.state_key)
            self._batches[network] = agent.sample_inputs(count, generator)[network]
        inputs = self._batches[network]
        # Half precision would drown the effect of one update in rounding.
        with full_precision(inputs.device):
            earlier = torch._foreach_sub(self._before[network], state["last_step"])
            with torch.no_grad(), substituted(network.path_parameters, earlier):
                reference = _compared(network, inputs)
            if _kind(network) in ("logits", "returns"):
                churn = cross_entropy(_compared(network, inputs), reference.softmax(-1))
            else:
                churn = mse_loss(network(inputs), reference)
        if is_first_pass:
            self._records.setdefault(network, []).append(torch.stack([loss.abs(), churn]).detach())
        return state["weight"] * churn

    def after_batch(self, agent: Agent) -> None:
        for network in self.networks:
            self._note_step(network)
        for network, records in self._records.items():
            state, recipe = self.state[network.name], self._recipes[network]
            means = agent.ranks.mean(torch.stack(records).double().mean(0))
            state["history"][state["batches"] % recipe.window] = means
            state["batches"] += 1
            if state["batches"] >= recipe.warmup:
                loss, churn = state["history"][: state["batches"]].mean(0).tolist()
                state["weight"] = max(recipe.ratio * loss / (churn + 1e-8), recipe.least_weight)
        self._records.clear()

    @torch.no_grad()
    def _note_step(self, network: Network) -> None:
        """Not in `after_update`, which would miss later methods' decay and every projection."""
        if before := self._before.pop(network, None):
            # The step is kept, not the old weights, so that a later reset is not taken for churn.
            step = torch._foreach_sub(list(network.path_parameters), before)
            self.state[network.name]["last_step"] = list(step)
            self._batches.pop(network, None)


def _kind(network: Network) -> str:
    return "returns" if isinstance(network, DistributionalCritic) else network.output_kind


def _compared(network: Network, inputs: Tensor) -> Tensor:
    if isinstance(network, DistributionalCritic):
        return network.logits(network.encode(inputs)).flatten(0, 1)
    return network(inputs)
