"""Networks that choose actions. Noise is drawn on the CPU, so it is the same on any device."""

import math

import torch
from torch import Tensor, nn

from plasticine.core import Network, NetworkSpec
from plasticine.functional import gaussian_entropy, squashed_gaussian

LOG_STD_RANGE = (-10.0, 2.0)


class DeterministicPolicy(Network):
    """Outputs an action in [−1, 1]."""

    output_kind = "actions"

    def from_features(self, features: Tensor) -> Tensor:
        return super().from_features(features).tanh()


class CategoricalPolicy(Network):
    """Outputs logits."""

    output_kind = "logits"

    def best(self, logits: Tensor) -> Tensor:
        return self.checked(logits).argmax(-1).cpu()

    def sample(self, logits: Tensor, generator: torch.Generator) -> Tensor:
        # The Gumbel-max trick.
        noise = torch.empty(logits.shape).exponential_(generator=generator).log_()
        return (self.checked(logits).cpu() - noise).argmax(-1)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        return logits.log_softmax(-1).gather(-1, action.long().unsqueeze(-1)).squeeze(-1)

    def entropy(self, logits: Tensor) -> Tensor:
        """The mean over the batch."""
        log_probs = logits.log_softmax(-1)
        return -(log_probs.exp() * log_probs).sum(-1).mean()


class GaussianPolicy(Network):
    """Outputs a mean. The deviation is learned, starts at 1 and is the same in every state."""

    output_kind = "actions"

    def __init__(
        self, spec: NetworkSpec, generator: torch.Generator, encoder: Network | None = None
    ) -> None:
        super().__init__(spec, generator, encoder)
        self.log_std = nn.Parameter(torch.zeros(spec.outputs))

    def best(self, mean: Tensor) -> Tensor:
        return mean.cpu()

    def sample(self, mean: Tensor, generator: torch.Generator) -> Tensor:
        noise = torch.randn(mean.shape, generator=generator).to(mean.device)
        return torch.addcmul(mean, noise, self.log_std.exp()).cpu()

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        standardized = (action - mean) * torch.exp(-self.log_std)
        surprise = torch.addcmul(self.log_std, standardized, standardized, value=0.5).sum(-1)
        return -0.5 * mean.shape[-1] * math.log(2 * math.pi) - surprise

    def entropy(self, mean: Tensor) -> Tensor:
        """The mean over the batch."""
        return gaussian_entropy(self.log_std)


class SquashedGaussianPolicy(Network):
    """Its body gives a mean and a log-deviation for each action. It outputs tanh of the mean."""

    output_kind = "actions"

    def from_features(self, features: Tensor) -> Tensor:
        return super().from_features(features).chunk(2, dim=1)[0].tanh()

    def sample(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action for each row of standard normal noise, and its log-density, as a column."""
        mean, log_std = self.body(inputs).float().chunk(2, dim=1)
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), noise)


class DistributionalCritic(Network):
    """Its body gives logits over `atoms` for each action. It outputs each action's mean value.

    With `duelling`, the body gives one more row, the state's, to which each action's row is added
    once their mean has been taken off.
    """

    atoms: Tensor

    def __init__(
        self,
        spec: NetworkSpec,
        generator: torch.Generator,
        encoder: Network | None,
        atoms: Tensor,
        duelling: bool,
    ) -> None:
        super().__init__(spec, generator, encoder)
        self.register_buffer("atoms", atoms)
        self.duelling = duelling

    def from_features(self, features: Tensor) -> Tensor:
        return self.values(self.logits(features))

    def logits(self, features: Tensor) -> Tensor:
        """Of shape (samples, actions, atoms)."""
        rows = super().from_features(features).unflatten(1, (-1, len(self.atoms)))
        if not self.duelling:
            return rows
        return rows[:, :1] + rows[:, 1:] - rows[:, 1:].mean(1, keepdim=True)

    def values(self, logits: Tensor) -> Tensor:
        return (logits.softmax(-1) * self.atoms).sum(-1)
