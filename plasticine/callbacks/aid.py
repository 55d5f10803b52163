from plasticine import nn
from plasticine.callbacks.bases import Activation
from plasticine.errors import require


class AID(Activation):
    """Uses activation by interval-wise dropout in place of ReLU.

    Formula: In an update, max(z, 0) with probability p and min(z, 0) otherwise. Elsewhere the
    mean: pz for z ≥ 0, (1 − p)z below.

    Source: Park et al. 2025; the formula is from replications, not checked against the paper.

    Departures: Acting and TD targets use the mean. The default p is the low end of the range
    for RL; 0.9 is for supervised learning.

    Args:
        probability: p.
    """

    def __init__(self, probability: float = 0.99, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require(
            0 < probability < 1,
            f"AID.probability must be above 0 and below 1, where it is ReLU, not {probability}",
        )
        self.probability = probability

    def make_activation(self) -> nn.AID:
        return nn.AID(self.probability)
