from collections.abc import Callable

from plasticine.core import Agent, Method, Network
from plasticine.errors import require_positive
from plasticine.optim.sam import take_gradient_uphill


class SAM(Method):
    """Steps with the gradient from a short way uphill, which seeks flat minima.

    Formula: The gradient at θ + ρg/‖g‖, on the same batch, replaces g. The norm is over all
    targeted networks of one optimizer.

    Source: Foret et al. 2021.

    Departures: TD targets and noise are the same in both passes, and both include penalties.

    Args:
        radius: ρ.
    """

    def __init__(self, radius: float = 0.05, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require_positive(self.name, radius=radius)
        self.radius = radius

    def adjust_gradient(
        self, agent: Agent, networks: list[Network], recompute: Callable[[], None]
    ) -> None:
        others = [n for n in agent.learner_of(networks[0]).networks if n not in networks]
        kept = {parameter: parameter.grad for other in others for parameter in other.trainable}
        take_gradient_uphill([p for n in networks for p in n.trainable], self.radius, recompute)
        for parameter, gradient in kept.items():
            parameter.grad = gradient
