"""Algorithms with one network that values each discrete action, and so also chooses."""

import torch
from torch import Tensor

from plasticine.algorithms.bases.standard import Standard
from plasticine.core import Network, NetworkSpec, Spaces, as_input
from plasticine.errors import require, require_fraction, require_positive


class OnActionValues(Standard):
    """The network is named `critic`, and is also the `actor` of any method that targets one."""

    critic: Network

    def critic_spec(self, spaces: Spaces, outputs: int) -> NetworkSpec:
        require(
            spaces.discrete,
            f"model: {type(self).__name__} needs discrete actions, which data.tasks lack. Use SAC.",
        )
        spec = self.spec_after(self.convolutions, "critic", "critic", outputs)
        spec.also = "actor"
        return self.edited(spec)

    def action_values(self, observation: Tensor) -> Tensor:
        return self.critic.checked(self.critic(as_input(observation, self.device))).cpu()

    def random_actions(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.randint(self.stream.spaces.action_size, (count,), generator=generator)

    def estimate_returns(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.outputs(self.critic, observation).gather(1, action[:, None]).squeeze(1)

    def compute_output_diagnostics(self, inputs: dict[Network, Tensor]) -> dict[str, float]:
        return {"q_mean": float(self.critic(inputs[self.critic]).amax(1).mean())}


class EpsilonGreedy(OnActionValues):
    """Acts at random with a chance that falls from 1, batch by batch, in the first task."""

    def set_exploration(self, final_epsilon: float, exploration_fraction: float) -> None:
        require_fraction(
            "model", final_epsilon=final_epsilon, exploration_fraction=exploration_fraction
        )
        require_positive("model", exploration_fraction=exploration_fraction)
        self.final_epsilon, self.exploration_fraction = final_epsilon, exploration_fraction

    @property
    def epsilon(self) -> float:
        progress = self.clock.steps / (self.exploration_fraction * self.stream.task_steps)
        return self.final_epsilon + (1 - self.final_epsilon) * max(0, 1 - progress)

    def compute_update_diagnostics(self) -> dict[str, float]:
        return {**super().compute_update_diagnostics(), "epsilon": self.epsilon}

    def explore(self, best: Tensor, generator: torch.Generator) -> Tensor:
        at_random = torch.rand(len(best), generator=generator) < self.epsilon
        return torch.where(at_random, self.random_actions(len(best), generator), best)

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        best = self.action_values(observation).argmax(1)
        return best if generator is None else self.explore(best, generator)

    def policy_entropy(self, network: Network, inputs: Tensor) -> float | None:
        """That of the ε-greedy choice, which is the same in every state."""
        actions = self.stream.spaces.action_size
        chances = torch.full((actions,), self.epsilon / actions, dtype=torch.float64)
        chances[0] += 1 - self.epsilon
        return float(torch.special.entr(chances).sum()) if network is self.critic else None
