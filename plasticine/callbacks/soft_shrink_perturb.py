from plasticine.callbacks.bases import Mixing
from plasticine.core import Agent, Network


class SoftShrinkPerturb(Mixing):
    """Shrinks the weights and adds fresh ones, a little after every update.

    Formula: θ ← αθ + βθ̃ for every parameter, with a new draw θ̃ from the initialiser each time.

    Source: Juliani and Ash 2024; Yuan et al. 2025, C.1.1.

    Args:
        shrink: α.
        perturb: β.
    """

    def __init__(
        self, shrink: float = 0.999999, perturb: float = 1e-6, targets: str | list[str] = "all"
    ) -> None:
        super().__init__(targets)
        self.set_shares(shrink, perturb)

    def after_update(self, agent: Agent, network: Network) -> None:
        self.mix(agent, network, [network])
