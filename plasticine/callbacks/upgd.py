from torch.optim import Optimizer

from plasticine import optim
from plasticine.core import Method, Network, NetworkSpec
from plasticine.errors import require_below_one, require_non_negative


class UPGD(Method):
    """Replaces Adam by utility-based perturbed gradient descent, which protects useful weights.

    Formula: U ← βU − (1 − β)gθ, p = sigmoid(Û/max U) and θ ← (1 − ηλ)θ − 2η(1 − p)(d + ξ), where d
    is Adam's direction, ξ ~ N(0, σ²) and η is `model.learning_rate`.

    Source: Elsayed and Mahmood 2024.

    Departures: The maximum is over each network. If no U is positive, the largest |U| is used.

    Args:
        utility_decay: β.
        noise: σ.
        weight_decay: λ.
        adaptive: If false d is the gradient itself, as in the authors' supervised experiments.
    """

    def __init__(
        self,
        utility_decay: float = 0.999,
        noise: float = 0.001,
        weight_decay: float = 0.001,
        adaptive: bool = True,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        require_below_one(self.name, utility_decay=utility_decay)
        require_non_negative(self.name, noise=noise, weight_decay=weight_decay)
        self._settings = (utility_decay, noise, weight_decay, adaptive)

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("optimizer", self, overrides=("optimizer", "adam_eps"))

    def make_optimizer(self, networks: list[Network], rate: float, seed: int) -> Optimizer:
        groups = [{"params": network.trainable} for network in networks]
        return optim.UPGD(groups, rate, *self._settings, seed=seed)
