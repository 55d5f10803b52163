"""PQN: Gallici et al. 2025."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import mse_loss

from plasticine.algorithms.bases.action_values import EpsilonGreedy
from plasticine.algorithms.bases.rollouts import OnRollouts
from plasticine.algorithms.bases.standard import ConvNetName
from plasticine.core import Learner, Network, Spaces
from plasticine.data.buffer import Rows
from plasticine.errors import require_fraction, require_positive
from plasticine.nn import ActivationName, InitName


class PQN(EpsilonGreedy, OnRollouts):
    """Q(λ) on rollouts, with no replay or target, for discrete actions (Gallici et al. 2025).

    Like the baseline of Yuan et al. 2025 it has no LayerNorm. The published PQN adds that callback.

    Args:
        hidden: Widths of the dense hidden layers.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        optimizer: Adam, or RAdam as in the published PQN.
        learning_rate: The optimizer's rate.
        anneal_learning_rate: Whether the rate falls linearly to zero over the whole run.
        rollout_steps: Steps of each environment between learning phases.
        epochs: Passes over each rollout.
        batch_size: Transitions in one update, on each rank.
        discount: The discount of future rewards.
        q_lambda: The decay of the λ-return.
        final_epsilon: The chance of a random action, once it has fallen from 1.
        exploration_fraction: The share of the first task over which it falls.
        max_grad_norm: The limit on the gradient's norm, or null for none.
        conv_net: The convolutions that read images. Null is `nature`.
        conv_channels: Their channels, if not the published ones.
        loss_scale: The factor on the mean squared TD error; 0.5 in the authors' code. It sets the
            relative weight of penalties and of `max_grad_norm`.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (512,),
        activation: ActivationName = "relu",
        init: InitName = "orthogonal",
        optimizer: Literal["adam", "radam"] = "adam",
        learning_rate: float = 2.5e-4,
        anneal_learning_rate: bool = False,
        rollout_steps: int = 128,
        epochs: int = 4,
        batch_size: int = 128,
        discount: float = 0.99,
        q_lambda: float = 0.65,
        final_epsilon: float = 0.01,
        exploration_fraction: float = 0.1,
        max_grad_norm: float | None = 10.0,
        conv_net: ConvNetName | None = None,
        conv_channels: Sequence[int] = (),
        loss_scale: float = 0.5,
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_convolutions(conv_net, conv_channels)
        self.set_rollouts(rollout_steps, epochs, discount)
        self.set_exploration(final_epsilon, exploration_fraction)
        require_fraction("model", q_lambda=q_lambda)
        require_positive("model", max_grad_norm=max_grad_norm, loss_scale=loss_scale)
        self.loss_scale = loss_scale
        self.optimizer, self.q_lambda, self.max_grad_norm = optimizer, q_lambda, max_grad_norm

    def build(self, spaces: Spaces) -> list[Learner]:
        self.build_buffers(spaces, {"action": (), "target": ()})
        self.build_convolutions(spaces)
        spec = self.critic_spec(spaces, spaces.action_size)
        self.critic = Network(spec, self.random.shared("weights"), self.convolutions)
        radam = partial(torch.optim.RAdam, lr=self.learning_rate, foreach=True)
        optimizer = radam if self.optimizer == "radam" else self.adam()
        self.learner = Learner("critic", self.critic.path, optimizer, self.max_grad_norm)
        return [self.learner]

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        value, best = self.action_values(observation).max(1)
        return {"action": self.explore(best, self.random.local("exploration")), "value": value}

    def evaluate_rollout(self, batch: TensorDict) -> Rows:
        """Peng's Q(λ): Gₜ = rₜ + γ(λGₜ₊₁ + (1 − λ)·max Q(sₜ₊₁))."""
        value, reward = batch["value"], batch["next", "reward"].squeeze(-1)
        next_value = self.next_values(batch, value, lambda x: self.outputs(self.critic, x).amax(1))
        advantage = self.advantages(batch, reward, value, next_value, self.q_lambda)
        return {"action": batch["action"], "target": value + advantage}

    def loss(self, rows: Rows) -> Tensor:
        taken = self.critic(rows["input"]).gather(1, rows["action"].long()[:, None])
        return self.loss_scale * mse_loss(taken.squeeze(1), rows["target"])
