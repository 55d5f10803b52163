from typing import ClassVar

from torch import Tensor
from torch.nn.utils import parameters_to_vector

from plasticine.core import Agent, Method, Network
from plasticine.core.method import Auto
from plasticine.errors import require_positive
from plasticine.functional import norm_penalty


class Regenerative(Method):
    """Pulls the weights towards their initial values (L2 Init).

    Formula: (λ/2)‖θ − θ₀‖² for each network, normalisation layers left out.

    Source: Kumar et al. 2023.

    Departures: The authors sweep λ from 1e-5 to 0.1 and give no default. With TD3, SAC and
    C51, which they did not run, 0.01 outweighs the gradient from rewards in [0, 1], so λ is 1e-4.
    Resets do not move θ₀.

    Args:
        strength: λ. `auto` is 1e-4 with TD3, SAC and C51, and otherwise 0.01.
        squared: If false the penalty is λ‖θ − θ₀‖, as Yuan et al. 2025 word it.
    """

    published_defaults: ClassVar = {"strength": 0.01}
    algorithm_defaults: ClassVar = {name: {"strength": 1e-4} for name in ("TD3", "SAC", "C51")}

    def __init__(
        self,
        strength: float | Auto = "auto",
        squared: bool = True,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        self.strength: float = self.resolve_auto("strength", strength)
        require_positive(self.name, strength=self.strength)
        self.squared = squared
        self._pulled: dict[Network, list[Tensor]] = {}

    def on_build(self, agent: Agent) -> None:
        for network in self.networks:
            spared = {parameter for norm in network.norms for parameter in norm.parameters()}
            self._pulled[network] = [p for p in network.trainable if p not in spared]
            self.state[network.name] = parameters_to_vector(self._pulled[network]).detach()

    def penalty(self, network: Network) -> Tensor:
        drift = parameters_to_vector(self._pulled[network]) - self.state[network.name]
        return self.strength * norm_penalty([drift], self.squared)
