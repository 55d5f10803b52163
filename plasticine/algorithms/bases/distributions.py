"""Algorithms that learn the distribution of each action's return, from replay."""

import math

import torch
from tensordict import TensorDict
from torch import Tensor

from plasticine.algorithms.bases.action_values import OnActionValues
from plasticine.algorithms.bases.replay import OnReplay
from plasticine.core import Network, NetworkSpec, Spaces, as_input
from plasticine.core.method import AUTO, Auto
from plasticine.core.randomness import distinct_indices
from plasticine.data.sequences import SequenceReplay, Sequences
from plasticine.errors import require
from plasticine.functional import n_step_return, project_onto_atoms
from plasticine.nn import DistributionalCritic

ATARI_MAX_RETURN = 10.0


class OnDistributions(OnActionValues, OnReplay):
    critic: DistributionalCritic

    def set_support(self, atoms: int, min_return: float | Auto, max_return: float | Auto) -> None:
        self.auto_settings: dict[str, float] = {}
        if min_return == AUTO:
            min_return = self.auto_settings["min_return"] = -ATARI_MAX_RETURN
        if max_return == AUTO:
            max_return = self.auto_settings["max_return"] = ATARI_MAX_RETURN
        require(atoms > 1, f"model.atoms must be at least 2, not {atoms}")
        require(
            -math.inf < min_return < max_return < math.inf,
            f"model.min_return ({min_return}) must be below model.max_return ({max_return})",
        )
        self.atoms, self.min_return, self.max_return = atoms, min_return, max_return

    def build_critic(self, spaces: Spaces, spec: NetworkSpec, duelling: bool) -> None:
        require(
            self.stream.clips_rewards or not self.auto_settings,
            "model.min_return and model.max_return must be set, because data.tasks are not Atari "
            "games with clipped rewards, and returns beyond the default ±10 would be "
            "indistinguishable. Give the bounds of the discounted return, such as 0 and 100 for "
            "rewards in [0, 1] at model.discount=0.99.",
        )
        atoms = torch.linspace(self.min_return, self.max_return, self.atoms)
        weights = self.random.shared("weights")
        self.critic = DistributionalCritic(spec, weights, self.convolutions, atoms, duelling)
        self.replay = SequenceReplay(self.capacity, spaces, self.random.local("replay"))
        self.use_replay(self.replay)

    def remember(self, batch: TensorDict) -> None:
        self.replay.add(batch)

    def target_distribution(self, steps: Sequences, choosing: Tensor, valuing: Tensor) -> Tensor:
        """The rewards of these steps, then the return of the best action after the last of them.

        `choosing` and `valuing` are logits there, which pick that action and give its return.
        """
        paid, rest = n_step_return(steps.reward, steps.real, steps.terminated, self.discount)
        returns = paid.to(self.device) + rest.to(self.device) * self.critic.atoms
        chances = of_action(valuing, self.critic.values(choosing).argmax(1)).softmax(1)
        return project_onto_atoms(chances, returns, self.critic.atoms)

    def cross_entropy(self, features: Tensor, action: Tensor, target: Tensor) -> Tensor:
        """For each sample."""
        return -(target * of_action(self.critic.logits(features), action).log_softmax(1)).sum(1)

    def sample_inputs(self, count: int, generator: torch.Generator) -> dict[Network, Tensor]:
        observations = self.replay.observations(
            distinct_indices(len(self.replay), count, generator)
        )
        return dict.fromkeys(self.critic.path, as_input(observations, self.device))

    def on_task_switch(self) -> None:
        self.replay.end_episodes()


def of_action(logits: Tensor, action: Tensor) -> Tensor:
    return logits.take_along_dim(action[:, None, None], 1).squeeze(1)
