from torch import nn

from plasticine.callbacks.bases import Activation
from plasticine.errors import require


class LeakyReLU(Activation):
    """Lets a little of each negative input through, so that a silent unit keeps a gradient.

    Formula: max(z, slope·z).

    Source: Maas et al. 2013.

    Args:
        slope: That of negative inputs.
    """

    log_name = "leaky_relu"

    def __init__(self, slope: float = 0.01, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require(
            0 < slope < 1,
            f"LeakyReLU.slope must be above 0, where it is ReLU, and below 1, not {slope}",
        )
        self.slope = slope

    def make_activation(self) -> nn.LeakyReLU:
        return nn.LeakyReLU(self.slope)
