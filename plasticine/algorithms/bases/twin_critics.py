"""An actor for continuous actions, and two critics with targets."""

from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from plasticine.algorithms.bases.replay import OnReplay
from plasticine.core import Learner, Network, NetworkSpec, Spaces
from plasticine.data.buffer import Buffer, Rows
from plasticine.data.normalizers import Normalizers
from plasticine.errors import require, require_fraction, require_positive
from plasticine.functional import twin_critic_loss
from plasticine.functional.diagnostics import compute_action_saturation

CPU = torch.device("cpu")


class TwinCritics(OnReplay):
    """Build `actor`, then call `build_critics`.

    The replay buffer stores raw observations. They are standardised when sampled, so old
    transitions use the current statistics.
    """

    actor: Network
    normalize_observations = False

    def set_target_rate(self, target_rate: float) -> None:
        require_positive("model", target_rate=target_rate)
        require_fraction("model", target_rate=target_rate)
        self.target_rate = target_rate

    def require_suitable(self, spaces: Spaces) -> None:
        require(
            not spaces.discrete and spaces.bounded and not spaces.image,
            f"model: {type(self).__name__} needs continuous actions with limits, and observations "
            "that are not images, which data.tasks lack. Use PPO.",
        )

    def spec(self, name: str, role: str, inputs: int, outputs: int, **changes: Any) -> NetworkSpec:
        standardized = self.normalize_observations
        return super().spec(name, role, inputs, outputs, standardized=standardized, **changes)

    def build_critics(self, spaces: Spaces, policy_delay: int = 1) -> None:
        observations, actions = spaces.observation_size, spaces.action_size
        self.action_size = actions
        self.critic1, self.critic2 = (
            self.network(
                self.spec(name, "critic", observations + actions, 1, observations=observations)
            )
            for name in ("critic1", "critic2")
        )
        self.critic_learner = Learner(
            "critic", [self.critic1, self.critic2], self.adam(), with_targets=True
        )
        self.target_critic1, self.target_critic2 = self.critic_learner.targets
        shapes: dict[str, tuple[int, ...]] = {
            "observation": (observations,),
            "action": (actions,),
            "reward": (1,),
            "next_observation": (observations,),
            "terminated": (1,),
        }
        self.replay = Buffer(self.capacity, shapes, self.random.local("replay"))
        self.use_replay(self.replay, policy_delay)
        self.normalizers = Normalizers(
            observations, self.normalize_observations, rewards=False, discount=self.discount
        )
        if self.normalize_observations:
            self.stores["normalizers"] = self.normalizers

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        shape, generator = (len(observation), self.action_size), self.random.local("exploration")
        self.normalizers.update_observations(observation)
        if self.warming_up:
            return {"action": torch.empty(shape).uniform_(-1, 1, generator=generator)}
        return {"action": self.choose(observation, generator)}

    def remember(self, batch: TensorDict) -> None:
        self.normalizers.synchronize_observations(self.ranks)
        result = batch["next"]
        self.replay.add(
            ~result["failed"],
            observation=batch["observation"],
            action=batch["action"],
            reward=result["reward"],
            next_observation=result["observation"],
            terminated=result["terminated"],
        )

    def prepare_observations(self, observation: Tensor) -> Tensor:
        """Convert raw observations on the CPU to network inputs on the agent's device."""
        return self.normalizers.standardize(observation).to(self.device)

    def sample_transitions(self, count: int) -> Rows:
        if not self.normalize_observations:
            return self.replay.sample(count, self.device)
        rows = self.replay.sample(count, CPU)
        for name in ("observation", "next_observation"):
            rows[name] = self.prepare_observations(rows[name])
        return {name: field.to(self.device) for name, field in rows.items()}

    def noise(self, rows: int, generator: torch.Generator) -> Tensor:
        return torch.randn(rows, self.action_size, generator=generator).to(self.device)

    def target_value(self, rows: Rows, next_action: Tensor) -> Tensor:
        inputs = pair(rows["next_observation"], next_action)
        return torch.minimum(self.target_critic1(inputs), self.target_critic2(inputs))

    def critic_loss(self, observation: Tensor, action: Tensor, target: Tensor) -> Tensor:
        inputs = pair(observation, action)
        return twin_critic_loss(self.critic1(inputs), self.critic2(inputs), target)

    def sample_inputs(self, count: int, generator: torch.Generator) -> dict[Network, Tensor]:
        rows = self.replay.sample_distinct(count, generator, CPU)
        observation = self.prepare_observations(rows["observation"])
        inputs = pair(observation, rows["action"].to(self.device))
        return {self.actor: observation, self.critic1: inputs, self.critic2: inputs}

    def estimate_returns(self, observation: Tensor, action: Tensor) -> Tensor:
        inputs = pair(self.prepare_observations(observation), action.to(self.device))
        return self._average_critics(inputs).squeeze(-1).cpu()

    def compute_output_diagnostics(self, inputs: dict[Network, Tensor]) -> dict[str, float]:
        return {
            "q_mean": float(self._average_critics(inputs[self.critic1]).mean()),
            "action_saturation": compute_action_saturation(self.actor(inputs[self.actor])),
        }

    def _average_critics(self, inputs: Tensor) -> Tensor:
        return (self.critic1(inputs) + self.critic2(inputs)) / 2


def pair(observation: Tensor, action: Tensor) -> Tensor:
    return torch.cat([observation, action], dim=1)
