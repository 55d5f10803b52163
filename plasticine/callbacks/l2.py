from torch import Tensor

from plasticine.core import Method, Network
from plasticine.errors import require_positive
from plasticine.functional import norm_penalty


class L2(Method):
    """Penalises the size of the weights.

    Formula: (λ/2)‖θ‖² for each network, which is Adam's coupled `weight_decay`.

    Source: Lyle et al. 2023; Yuan et al. 2025, C.3.1.

    Departures: The penalty joins the loss, so it is clipped with the rest of the gradient.

    Args:
        strength: λ.
        squared: If false the penalty is λ‖θ‖, as Yuan et al. word it.
    """

    def __init__(
        self, strength: float = 0.001, squared: bool = True, targets: str | list[str] = "all"
    ) -> None:
        super().__init__(targets)
        require_positive(self.name, strength=strength)
        self.strength, self.squared = strength, squared

    def penalty(self, network: Network) -> Tensor:
        return self.strength * norm_penalty(network.trainable, self.squared)
