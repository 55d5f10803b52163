"""PPO: Schulman et al. 2017."""

from collections.abc import Sequence
from functools import partial

import torch
from tensordict import TensorDict
from torch import Tensor

from plasticine.algorithms.bases.rollouts import OnRollouts
from plasticine.algorithms.bases.standard import ConvNetName
from plasticine.core import Learner, Network, Spaces, as_input
from plasticine.data.buffer import Rows
from plasticine.data.normalizers import Normalizers
from plasticine.errors import require, require_fraction, require_non_negative, require_positive
from plasticine.functional import clipped_surrogate_loss, clipped_value_loss, diagnostics
from plasticine.nn import ActivationName, CategoricalPolicy, GaussianPolicy, InitName


class PPO(OnRollouts):
    """Proximal policy optimisation for either kind of action (Schulman et al. 2017).

    Args:
        hidden: Widths of the hidden layers of the actor and of the critic.
        encoder_hidden: Widths of layers before those, which the two share as the `encoder`.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        learning_rate: The rate of the one Adam that trains both networks.
        anneal_learning_rate: Whether the rate falls linearly to zero over the whole run.
        adam_eps: Adam's epsilon.
        rollout_steps: Steps of each environment between learning phases.
        epochs: Passes over each rollout.
        batch_size: Transitions in one update, on each rank.
        discount: The discount of future rewards.
        gae_lambda: The decay of generalised advantage estimation.
        clip: The limit on the change of the probability ratio.
        value_clip: The limit on the change of a value, or null for none.
        value_weight: The weight of half the squared value error.
        entropy_weight: The weight of the entropy bonus.
        max_grad_norm: The limit on the joint gradient's norm, or null for none.
        normalize_advantages: Whether each minibatch's advantages are standardised.
        normalize_observations: Whether observations are standardised by running statistics.
        normalize_rewards: Whether rewards are divided by the deviation of the discounted return.
        conv_net: The convolutions that read images, before all else. Null is `impala`.
        conv_channels: Their channels, if not the published ones.
    """

    default_conv_net = "impala"

    def __init__(
        self,
        hidden: Sequence[int] = (256, 256),
        encoder_hidden: Sequence[int] = (),
        activation: ActivationName = "relu",
        init: InitName = "orthogonal",
        learning_rate: float = 3e-4,
        anneal_learning_rate: bool = False,
        adam_eps: float = 1e-5,
        rollout_steps: int = 2048,
        epochs: int = 10,
        batch_size: int = 64,
        discount: float = 0.99,
        gae_lambda: float = 0.95,
        clip: float = 0.2,
        value_clip: float | None = 0.2,
        value_weight: float = 0.5,
        entropy_weight: float = 0.0,
        max_grad_norm: float | None = 0.5,
        normalize_advantages: bool = True,
        normalize_observations: bool = True,
        normalize_rewards: bool = True,
        conv_net: ConvNetName | None = None,
        conv_channels: Sequence[int] = (),
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_convolutions(conv_net, conv_channels)
        self.set_rollouts(rollout_steps, epochs, discount)
        require_positive(
            "model",
            encoder_hidden=min(encoder_hidden, default=1),
            adam_eps=adam_eps,
            clip=clip,
            value_clip=value_clip,
            value_weight=value_weight,
            max_grad_norm=max_grad_norm,
        )
        require_non_negative("model", entropy_weight=entropy_weight)
        require_fraction("model", gae_lambda=gae_lambda)
        require(
            batch_size > 1 or not normalize_advantages,
            "model.batch_size must be at least 2 for model.normalize_advantages",
        )
        self.encoder_hidden = tuple(encoder_hidden)
        self.adam_eps, self.max_grad_norm = adam_eps, max_grad_norm
        self.gae_lambda, self.clip, self.value_clip = gae_lambda, clip, value_clip
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        self.normalize_advantages = normalize_advantages
        self.normalize_observations = normalize_observations
        self.normalize_rewards = normalize_rewards
        self._log_ratios: list[Tensor] = []
        self._pass_log_ratios: list[Tensor] = []

    def build(self, spaces: Spaces) -> list[Learner]:
        require(
            not (spaces.image and self.normalize_observations),
            "model.normalize_observations is for vectors, and pixels are divided by 255 instead. "
            "Set it to false.",
        )
        action = () if spaces.discrete else (spaces.action_size,)
        self.build_buffers(spaces, {"action": action, "log_prob": (), "value": (), "advantage": ()})
        self.normalizers = Normalizers(
            spaces.observation_size,
            self.normalize_observations,
            self.normalize_rewards,
            self.discount,
        )
        if self.normalize_observations or self.normalize_rewards:
            self.stores["normalizers"] = self.normalizers

        spec = partial(self.spec_after, standardized=self.normalize_observations)
        shared = self.build_convolutions(spaces)
        self.encoder: Network | None = None
        if widths := self.encoder_hidden:
            encoder = spec(shared, "encoder", "encoder", widths[-1], hidden=widths)
            self.encoder = shared = self.network(encoder, shared)
        policy = CategoricalPolicy if spaces.discrete else GaussianPolicy
        actor = self.edited(spec(shared, "actor", "actor", spaces.action_size))
        self.actor = policy(actor, self.random.shared("weights"), shared)
        self.critic = self.network(spec(shared, "critic", "critic", 1), shared)
        networks = [*self.actor.path, self.critic]
        self.learner = Learner("total", networks, self.adam(self.adam_eps), self.max_grad_norm)
        return [self.learner]

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        inputs = self.normalizers.observe(observation)
        output = self.actor(as_input(inputs, self.device))
        kept = {"input": inputs} if self.normalize_observations else {}
        return {**kept, "action": self.actor.sample(output, self.random.local("actions"))}

    def evaluate_rollout(self, batch: TensorDict) -> Rows:
        def both(inputs: Tensor) -> Tensor:
            features = self.actor.encode(inputs)
            return torch.cat([n.from_features(features) for n in (self.actor, self.critic)], dim=1)

        outputs = self.outputs(both, self.inputs_of(batch).flatten(0, 1))
        output, value = outputs[:, :-1], outputs[:, -1].reshape(batch.shape)
        next_value = self.next_values(batch, value, self.value_of)
        reward, done = (batch["next", key].squeeze(-1) for key in ("reward", "done"))
        reward = self.normalizers.finish_rollout(reward, done, self.ranks)
        action = batch["action"].flatten(0, 1)
        return {
            "action": action,
            "log_prob": self.actor.log_prob(output.to(self.device), action.to(self.device)),
            "value": value,
            "advantage": self.advantages(batch, reward, value, next_value, self.gae_lambda),
        }

    def learn(self, batch: TensorDict) -> None:
        self._log_ratios.clear()
        super().learn(batch)

    def update_on_minibatch(self, rows: Rows, usual_size: bool) -> None:
        # Empty for each update, because compiled code specialises on the length of a list.
        self._pass_log_ratios = []
        super().update_on_minibatch(rows, usual_size)
        # A method such as SAM computes the loss again, at perturbed weights.
        self._log_ratios += self._pass_log_ratios[:1]

    def loss(self, rows: Rows) -> Tensor:
        advantage = rows["advantage"]
        value_target = rows["value"] + advantage
        if self.normalize_advantages:
            advantage = self.ranks.standardize(advantage)

        features = self.actor.encode(rows["input"])
        output = self.actor.from_features(features)
        log_ratio = self.actor.log_prob(output, rows["action"]) - rows["log_prob"]
        self._pass_log_ratios.append(log_ratio.detach())
        policy_loss = clipped_surrogate_loss(log_ratio, advantage, self.clip)
        value = self.critic.from_features(features).squeeze(-1)
        value_loss = clipped_value_loss(value, rows["value"], value_target, self.value_clip)
        self.journal.loss("policy", policy_loss)
        self.journal.loss("value", value_loss)
        self.own_losses.update({self.actor: policy_loss, self.critic: value_loss})

        loss = torch.add(policy_loss, value_loss, alpha=self.value_weight)
        if self.entropy_weight:
            loss = torch.sub(loss, self.actor.entropy(output), alpha=self.entropy_weight)
        return loss

    def compute_update_diagnostics(self) -> dict[str, float]:
        """As in Stable-Baselines3: the KL covers the last epoch, the clip fraction all epochs."""
        # A subclass with a loss of its own records no ratios.
        if not self._log_ratios:
            return super().compute_update_diagnostics()
        last_epoch = self._log_ratios[-len(self._log_ratios) // self.epochs :]
        rollout = self.rollout.at(slice(None))
        return {
            **super().compute_update_diagnostics(),
            "approx_kl": diagnostics.compute_approx_kl(torch.cat(last_epoch)),
            "clip_fraction": diagnostics.compute_clip_fraction(
                torch.cat(self._log_ratios), self.clip
            ),
            "explained_variance": diagnostics.compute_explained_variance(
                rollout["value"], rollout["value"] + rollout["advantage"]
            ),
        }

    def compute_output_diagnostics(self, inputs: dict[Network, Tensor]) -> dict[str, float]:
        if self.stream.spaces.discrete or not self.stream.spaces.bounded:
            return {}
        mean_action = self.actor(inputs[self.actor])
        return {"action_saturation": diagnostics.compute_action_saturation(mean_action)}

    def value_of(self, observation: Tensor) -> Tensor:
        return self.outputs(self.critic, self.normalizers.standardize(observation)).squeeze(-1)

    def on_task_switch(self) -> None:
        super().on_task_switch()
        self.normalizers.end_episodes()

    def policy_entropy(self, network: Network, inputs: Tensor) -> float | None:
        return float(self.actor.entropy(self.actor(inputs))) if network is self.actor else None

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        output = self.actor(as_input(self.normalizers.standardize(observation), self.device))
        return self.actor.sample(output, generator) if generator else self.actor.best(output)

    def estimate_returns(self, observation: Tensor, action: Tensor) -> Tensor:
        return self.value_of(observation) * self.normalizers.reward_scale
