"""TD3: Fujimoto, van Hoof and Meger 2018."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from plasticine.algorithms.bases.twin_critics import TwinCritics, pair
from plasticine.core import Learner, Network, Spaces
from plasticine.data.buffer import Rows
from plasticine.errors import require_non_negative, require_positive
from plasticine.functional import gaussian_entropy, smoothed_action, td_target
from plasticine.nn import ActivationName, DeterministicPolicy, InitName


class TD3(TwinCritics):
    """Twin delayed DDPG, for continuous actions (Fujimoto et al. 2018).

    Args:
        hidden: Widths of the hidden layers of the actor and of each critic.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        learning_rate: Adam's rate for the actor and the critics.
        anneal_learning_rate: Whether the rate falls linearly to zero over the whole run.
        batch_size: Transitions in one update, on each rank.
        buffer_size: Transitions that each rank's replay buffer holds.
        warmup_steps: Steps of random actions, without updates, at the start of the run.
        updates_per_step: Critic updates for each step that a rank collects. May be a fraction.
        discount: The discount of future rewards.
        target_rate: How far the targets move towards the networks at each actor update.
        actor_delay: Critic updates for each actor update.
        exploration_noise: Deviation of the noise on actions, which span [-1, 1].
        target_noise: Deviation of the noise on the target actor's actions.
        target_noise_clip: The limit of that noise.
        normalize_observations: Whether observations are standardised by running statistics.
    """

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
        actor_delay: int = 2,
        exploration_noise: float = 0.1,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        normalize_observations: bool = False,
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_replay(buffer_size, warmup_steps, updates_per_step, discount)
        self.set_target_rate(target_rate)
        require_positive("model", actor_delay=actor_delay)
        require_non_negative(
            "model",
            exploration_noise=exploration_noise,
            target_noise=target_noise,
            target_noise_clip=target_noise_clip,
        )
        self.actor_delay, self.exploration_noise = actor_delay, exploration_noise
        self.target_noise, self.target_noise_clip = target_noise, target_noise_clip
        self.normalize_observations = normalize_observations

    def build(self, spaces: Spaces) -> list[Learner]:
        self.require_suitable(spaces)
        spec = self.spec("actor", "actor", spaces.observation_size, spaces.action_size)
        self.actor = DeterministicPolicy(self.edited(spec), self.random.shared("weights"))
        self.actor_learner = Learner("actor", [self.actor], self.adam(), with_targets=True)
        [self.target_actor] = self.actor_learner.targets
        self.build_critics(spaces, self.actor_delay)
        return [self.actor_learner, self.critic_learner]

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        action = self.actor(self.prepare_observations(observation)).cpu()
        if generator is None:
            return action
        noise = torch.randn(action.shape, generator=generator)
        return action.add_(noise, alpha=self.exploration_noise).clamp_(-1, 1)

    def make_updates(self, count: int) -> None:
        while count:
            # The targets stand still between actor updates, so one pass serves the whole stretch.
            stretch = min(count, self.actor_delay - self.critic_learner.updates % self.actor_delay)
            rows = self.sample_transitions(stretch * self.batch_size)
            fields = (rows["observation"], rows["action"], self.target(rows))
            parts = zip(*(field.chunk(stretch) for field in fields), strict=True)
            for observation, action, target in parts:
                self.update(
                    self.critic_learner, partial(self.critic_loss, observation, action, target)
                )
            if self.critic_learner.updates % self.actor_delay == 0:
                self.update(self.actor_learner, partial(self.actor_loss, observation))
                for learner in self.learners:
                    learner.update_targets(self.target_rate)
            count -= stretch

    @torch.no_grad()
    def target(self, rows: Rows) -> Tensor:
        noise = self.noise(len(rows["action"]), self.random.local("target noise"))
        next_action = smoothed_action(
            self.target_actor(rows["next_observation"]),
            self.target_noise * noise,
            self.target_noise_clip,
        )
        next_value = self.target_value(rows, next_action)
        return td_target(rows["reward"], next_value, rows["terminated"], self.discount)

    def actor_loss(self, observation: Tensor) -> Tensor:
        return -self.critic1(pair(observation, self.actor(observation))).mean()

    def policy_entropy(self, network: Network, inputs: Tensor) -> float | None:
        """That of the exploration noise before clipping, since the actor is deterministic."""
        if network is not self.actor or self.exploration_noise == 0:
            return None
        log_std = torch.full((self.action_size,), math.log(self.exploration_noise))
        return float(gaussian_entropy(log_std))
