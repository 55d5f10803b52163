"""Methods that replace the hidden activations."""

from collections.abc import Callable

import torch

from plasticine import nn
from plasticine.callbacks.bases.targets import OnHiddenLayers
from plasticine.callbacks.bases.weights import decay
from plasticine.core import Agent, ConfigError, Network, NetworkSpec
from plasticine.errors import require_non_negative


class Activation(OnHiddenLayers):
    """Replaces every hidden activation."""

    def make_activation(self) -> torch.nn.Module:
        raise NotImplementedError

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("activation", self, overrides="activation")
        spec.activation = self.make_activation


class RationalActivation(Activation):
    """An activation whose coefficients train, and may decay."""

    def __init__(
        self, make: Callable[[], nn.Rational], weight_decay: float, targets: str | list[str]
    ) -> None:
        super().__init__(targets)
        require_non_negative(self.name, weight_decay=weight_decay)
        try:
            make()
        except ValueError as error:
            raise ConfigError(f"{self.name}.{error}") from error
        self._make, self.weight_decay = make, weight_decay

    def make_activation(self) -> nn.Rational:
        return self._make()

    def after_update(self, agent: Agent, network: Network) -> None:
        if self.weight_decay:
            rationals = [each for each in network.modules() if isinstance(each, nn.Rational)]
            coefficients = [p for rational in rationals for p in rational.parameters()]
            decay(agent.learner_of(network), coefficients, self.weight_decay)
