from plasticine import nn
from plasticine.callbacks.bases import Residual


class BroNet(Residual):
    """A residual network with a LayerNorm after every dense layer.

    Formula: Linear, LN, ReLU, then blocks x + LN(Linear(ReLU(LN(Linear(x))))), then a linear head.

    Source: Nauman et al. 2024, whose critic is [512, 512], trained with `weight_decay`.

    Departures: The size and the head's initialiser are the algorithm's.

    Args:
        hidden: One width, repeated for each block; null for `model.hidden`.
    """

    architecture, log_name = nn.BroNet, "bronet"

    def __init__(
        self, hidden: list[int] | None = None, targets: str | list[str] = "critic"
    ) -> None:
        super().__init__(hidden, targets)
