"""The callback that logs the `diagnostics/` values of every run."""

from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.utilities.model_helpers import is_overridden
from tensordict import TensorDict
from torch import Tensor

from plasticine.core import Agent, Network, Schedule, measuring, probe
from plasticine.core.randomness import derive_seed, side_work
from plasticine.functional import dormant_ratio
from plasticine.run.health import PREFIX

SAMPLE_COUNT = 256
NETWORK_SCHEDULE = Schedule(every=1000, unit="updates")
"""Counted in updates, so the forward passes are a fixed, small fraction of any algorithm's work."""


class Diagnostics(Callback):
    """Logs update statistics with the losses, and network statistics every 1,000 updates.

    Both are also logged at the end of each task. Values are averaged over ranks. No random stream
    of the run is advanced.
    """

    def __init__(self) -> None:
        # The range includes 0, which is the reward after an episode terminates.
        self._min_reward = self._max_reward = 0.0

    def on_train_batch_end(  # type: ignore[override]
        self, trainer: Any, agent: Agent, outputs: Any, batch: TensorDict, batch_index: int
    ) -> None:
        if not agent.learns_labels:
            rewards = batch.get(("next", "reward")).numpy().ravel().tolist()
            self._min_reward = min(self._min_reward, min(rewards))
            self._max_reward = max(self._max_reward, max(rewards))
        values = agent.compute_update_diagnostics() if agent.logs_losses else {}
        is_due = agent.task_ended or agent.crossed(NETWORK_SCHEDULE)
        if is_due and is_overridden("sample_inputs", agent, Agent):
            values |= self._measure_networks(agent)
        if values:
            means = agent.ranks.mean(torch.tensor(list(values.values()), dtype=torch.float64))
            names = (PREFIX + name for name in values)
            agent.journal.metrics(dict(zip(names, means.tolist(), strict=True)))

    def state_dict(self) -> dict[str, Any]:
        return {"min_reward": self._min_reward, "max_reward": self._max_reward}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._min_reward, self._max_reward = state_dict["min_reward"], state_dict["max_reward"]

    def _measure_networks(self, agent: Agent) -> dict[str, float]:
        # Few inputs would make active units look dormant.
        if agent.ranks.any(agent.inputs_held < min(SAMPLE_COUNT, agent.input_source.capacity)):
            return {}
        agent.require_finite_weights()
        seed = derive_seed(agent.stream.seed, "diagnostics", agent.ranks.index, agent.clock.steps)
        with side_work(seed), measuring(agent.device):
            inputs = agent.sample_inputs(SAMPLE_COUNT, torch.Generator().manual_seed(seed))
            values = agent.compute_output_diagnostics(inputs)
            for network, batch in inputs.items():
                if (entropy := agent.policy_entropy(network, batch)) is not None:
                    values["entropy"] = entropy
            if ratios := [_compute_dormant_ratio(n, x) for n, x in inputs.items() if n.sites]:
                values["dormant_ratio"] = max(ratios)
        if "q_mean" in values and agent.discount < 1:
            values |= self._compute_value_bounds(agent)
        return values

    def _compute_value_bounds(self, agent: Agent) -> dict[str, float]:
        """Return the discounted sums of the smallest and the largest reward seen on any rank."""
        extremes = agent.ranks.concatenate([self._min_reward, self._max_reward])
        min_bonus, max_bonus = agent.get_entropy_bonus_range()
        return {
            "q_lower_bound": (min(extremes) + min_bonus) / (1 - agent.discount),
            "q_upper_bound": (max(extremes) + max_bonus) / (1 - agent.discount),
        }


def _compute_dormant_ratio(network: Network, inputs: Tensor) -> float:
    forward_pass = probe(network, inputs)
    activations = [forward_pass.activation(site) for site in network.sites]
    return dormant_ratio(activations, folds=[site.fold for site in network.sites])
