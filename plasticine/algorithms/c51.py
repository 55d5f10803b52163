"""C51: Bellemare, Dabney and Munos 2017."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from plasticine.algorithms.bases.action_values import EpsilonGreedy
from plasticine.algorithms.bases.distributions import OnDistributions
from plasticine.algorithms.bases.standard import ConvNetName
from plasticine.core import Learner, Schedule, Spaces, as_input
from plasticine.core.method import Auto
from plasticine.data.sequences import Sequences
from plasticine.errors import require, require_positive
from plasticine.nn import ActivationName, DistributionalCritic, InitName


class C51(EpsilonGreedy, OnDistributions):
    """Categorical DQN, for discrete actions (Bellemare et al. 2017).

    Args:
        hidden: Widths of the dense hidden layers.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        learning_rate: Adam's rate.
        anneal_learning_rate: Whether the rate falls linearly to zero over the whole run.
        adam_eps: Adam's epsilon.
        batch_size: Transitions in one update, on each rank.
        buffer_size: Transitions that each rank's replay buffer holds.
        warmup_steps: Steps without updates at the start of the run.
        updates_per_step: Updates for each step that a rank collects. May be a fraction.
        discount: The discount of future rewards.
        target_every: Steps between copies of the network to its target.
        atoms: How many returns the distribution is over.
        min_return: The lowest of them; `auto` is -10.
        max_return: The highest; `auto` is 10. Except on Atari with clipped rewards, both
            must be set.
        final_epsilon: The chance of a random action, once it has fallen from 1.
        exploration_fraction: The share of the first task over which it falls.
        conv_net: The convolutions that read images. Null is `nature`.
        conv_channels: Their channels, if not the published ones.
    """

    changes_objective = True

    def __init__(
        self,
        hidden: Sequence[int] = (512,),
        activation: ActivationName = "relu",
        init: InitName = "uniform",
        learning_rate: float = 2.5e-4,
        anneal_learning_rate: bool = False,
        adam_eps: float = 3.125e-4,
        batch_size: int = 32,
        buffer_size: int = 1_000_000,
        warmup_steps: int = 80_000,
        updates_per_step: float = 0.25,
        discount: float = 0.99,
        target_every: int = 10_000,
        atoms: int = 51,
        min_return: float | Auto = "auto",
        max_return: float | Auto = "auto",
        final_epsilon: float = 0.01,
        exploration_fraction: float = 0.1,
        conv_net: ConvNetName | None = None,
        conv_channels: Sequence[int] = (),
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_convolutions(conv_net, conv_channels)
        self.set_replay(buffer_size, warmup_steps, updates_per_step, discount)
        self.set_support(atoms, min_return, max_return)
        self.set_exploration(final_epsilon, exploration_fraction)
        require_positive("model", adam_eps=adam_eps, target_every=target_every)
        self.adam_eps, self.target_every = adam_eps, target_every

    def build(self, spaces: Spaces) -> list[Learner]:
        self.build_convolutions(spaces)
        spec = self.critic_spec(spaces, spaces.action_size * self.atoms)
        self.build_critic(spaces, spec, duelling=False)
        last_copy = self.stream.last_batch_start // self.target_every * self.target_every
        require(
            last_copy > self.warmup_steps,
            f"model.target_every ({self.target_every:,}) would never come after the warm-up in a "
            f"run of {self.stream.total_steps:,} steps, so the target would stay untrained",
        )
        adam = self.adam(self.adam_eps)
        self.learner = Learner("critic", self.critic.path, adam, with_targets=True)
        self.targets = nn.ModuleList(self.learner.targets)
        return [self.learner]

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        return {"action": self.choose(observation, self.random.local("exploration"))}

    def learn(self, batch: TensorDict) -> None:
        super().learn(batch)
        if self.crossed(Schedule(self.target_every)):
            self.learner.update_targets(1.0)
            self.start_objective()

    def make_updates(self, count: int) -> None:
        for _ in range(count):
            shape, generator = (self.batch_size,), self.random.local("replay")
            indices = torch.randint(len(self.replay), shape, generator=generator).numpy()
            steps = self.replay.sequences(indices, 1)
            inputs = as_input(self.replay.observations(indices), self.device)
            action = steps.action[:, 0].to(self.device)
            self.update(self.learner, partial(self.loss, inputs, action, self.target(steps)))

    @torch.no_grad()
    def target(self, steps: Sequences) -> Tensor:
        target = cast(DistributionalCritic, self.targets[-1])
        after = as_input(self.replay.observations(steps.indices, after=True), self.device)
        logits = target.logits(target.encode(after))
        return self.target_distribution(steps, logits, logits)

    def loss(self, inputs: Tensor, action: Tensor, target: Tensor) -> Tensor:
        return self.cross_entropy(self.critic.encode(inputs), action, target).mean()
