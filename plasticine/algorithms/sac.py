"""SAC: Haarnoja et al. 2018, with a learned temperature."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from plasticine.algorithms.bases.twin_critics import TwinCritics, pair
from plasticine.core import Learner, Network, Spaces
from plasticine.data.buffer import Rows
from plasticine.errors import require, require_positive
from plasticine.functional import td_target
from plasticine.nn import ActivationName, InitName, SquashedGaussianPolicy


class SAC(TwinCritics):
    """Soft actor-critic, for continuous actions (Haarnoja et al. 2018).

    Args:
        hidden: Widths of the hidden layers of the actor and of each critic.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        learning_rate: Adam's rate for the actor, the critics and the temperature.
        anneal_learning_rate: Whether the networks' rate falls linearly to zero over the whole run.
        batch_size: Transitions in one update, on each rank.
        buffer_size: Transitions that each rank's replay buffer holds.
        warmup_steps: Steps of random actions, without updates, at the start of the run.
        updates_per_step: Updates of critics, actor and temperature for each step that a rank
            collects. May be a fraction.
        discount: The discount of future rewards.
        target_rate: How far the targets move towards the critics at each update.
        initial_temperature: The first weight of the entropy bonus.
        target_entropy: The entropy that the temperature aims for, for each dimension of an action.
        normalize_observations: Whether observations are standardised by running statistics.
    """

    actor: SquashedGaussianPolicy

    def __init__(
        self,
        hidden: Sequence[int] = (256, 256),
        activation: ActivationName = "relu",
        init: InitName = "orthogonal",
        learning_rate: float = 3e-4,
        anneal_learning_rate: bool = False,
        batch_size: int = 256,
        buffer_size: int = 1_000_000,
        warmup_steps: int = 1000,
        updates_per_step: float = 1.0,
        discount: float = 0.99,
        target_rate: float = 0.005,
        initial_temperature: float = 1.0,
        target_entropy: float = -1.0,
        normalize_observations: bool = False,
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_replay(buffer_size, warmup_steps, updates_per_step, discount)
        self.set_target_rate(target_rate)
        require_positive("model", initial_temperature=initial_temperature)
        require(
            -math.inf < target_entropy < math.log(2),
            "model.target_entropy must be below ln 2, the entropy of a uniform action, not "
            f"{target_entropy}",
        )
        self.initial_temperature, self.target_entropy = initial_temperature, target_entropy
        self.normalize_observations = normalize_observations

    def build(self, spaces: Spaces) -> list[Learner]:
        self.require_suitable(spaces)
        spec = self.spec("actor", "actor", spaces.observation_size, 2 * spaces.action_size)
        self.actor = SquashedGaussianPolicy(self.edited(spec), self.random.shared("weights"))
        self.actor_learner = Learner("actor", [self.actor], self.adam())
        self.build_critics(spaces)
        self.temperature = Temperature(self.initial_temperature, self.learning_rate)
        self.stores["optimizer/temperature"] = self.temperature
        return [self.actor_learner, self.critic_learner]

    def make_updates(self, count: int) -> None:
        for _ in range(count):
            rows = self.sample_transitions(self.batch_size)
            observation = rows["observation"]
            for_target, for_actor = self.noise(
                2 * self.batch_size, self.random.local("noise")
            ).chunk(2)
            target = self.target(rows, for_target)
            self.update(
                self.critic_learner, partial(self.critic_loss, observation, rows["action"], target)
            )
            self.critic_learner.update_targets(self.target_rate)

            self.entropies: list[Tensor] = []
            self.update(self.actor_learner, partial(self.actor_loss, observation, for_actor))
            # A method may have computed the loss again, at other weights.
            entropy = self.ranks.mean(self.entropies[0]).cpu()
            self.temperature.learn(entropy - self.target_entropy * self.action_size)
            self.journal.loss("temperature", self.temperature.value)

    @torch.no_grad()
    def target(self, rows: Rows, noise: Tensor) -> Tensor:
        action, log_prob = self.actor.sample(rows["next_observation"], noise)
        soft_value = self.target_value(rows, action) - self.temperature.value * log_prob
        return td_target(rows["reward"], soft_value, rows["terminated"], self.discount)

    def actor_loss(self, observation: Tensor, noise: Tensor) -> Tensor:
        action, log_prob = self.actor.sample(observation, noise)
        self.entropies.append(-log_prob.detach().mean())
        inputs = pair(observation, action)
        value = torch.minimum(self.critic1(inputs), self.critic2(inputs))
        return (self.temperature.value * log_prob - value).mean()

    def on_reset(self, network: Network) -> None:
        if network is self.actor:
            self.temperature.restart()

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        inputs = self.prepare_observations(observation)
        if generator is None:
            return self.actor(inputs).cpu()
        return self._sample(inputs, generator)[0].cpu()

    def policy_entropy(self, network: Network, inputs: Tensor) -> float | None:
        """An estimate from one action for each input, as a squashed Gaussian's has no formula."""
        if network is not self.actor:
            return None
        return -float(self._sample(inputs, torch.Generator().manual_seed(0))[1].mean())

    def entropy_bonus(self, observation: Tensor, generator: torch.Generator) -> Tensor:
        _, log_prob = self._sample(self.prepare_observations(observation), generator)
        return -self.temperature.value * log_prob.squeeze(1).cpu()

    def get_entropy_bonus_range(self) -> tuple[float, float]:
        """From the target entropy to a uniform policy's, at the initial or current temperature."""
        weight = self.action_size * max(self.initial_temperature, float(self.temperature.value))
        return weight * min(self.target_entropy, 0.0), weight * math.log(2)

    def _sample(self, inputs: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        return self.actor.sample(inputs, self.noise(len(inputs), generator))


class Temperature:
    """α, learned by Adam on ln α·(entropy − its target).

    It is in no network, so that methods do not decay it and metrics do not count it as a weight.
    """

    def __init__(self, initial: float, rate: float) -> None:
        self._initial = math.log(initial)
        self._log = torch.tensor(self._initial, requires_grad=True)
        self._adam = torch.optim.Adam([self._log], rate, fused=True)

    @property
    def value(self) -> Tensor:
        return self._log.detach().exp()

    def learn(self, surplus_entropy: Tensor) -> None:
        self._log.grad = None
        (self._log * surplus_entropy).backward()
        self._adam.step()

    def restart(self) -> None:
        self._log.detach().fill_(self._initial)
        self.clear()

    def clear(self) -> None:
        """Forget the optimizer's state alone."""
        self._adam.state.clear()

    def state_dict(self) -> dict[str, Any]:
        return {"log": self._log.detach(), "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._log.detach().copy_(state["log"])
        self._adam.load_state_dict(state["adam"])
