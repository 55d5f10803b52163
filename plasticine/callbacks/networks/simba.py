from plasticine import nn
from plasticine.callbacks.bases import Standardizing


class Simba(Standardizing):
    """A residual network with standardised observations and a linear path to the output.

    Formula: Standardise, Linear, blocks x + Linear(ReLU(Linear(LN(x)))) with four times the width
    inside, LN, then a linear head.

    Source: Lee et al. 2024, whose actor is [128] and critic [512, 512], at a learning rate of 1e-4
    with `weight_decay`.

    Departures: The size and the head's initialiser are the algorithm's. Standardised observations
    are clipped to ±10, and their statistics move after each batch, not at each step. Where the
    algorithm standardises them, that is the only standardisation.

    Args:
        hidden: One width, repeated for each block; null for `model.hidden`.
    """

    architecture = nn.Simba

    def __init__(self, hidden: list[int] | None = None, targets: str | list[str] = "all") -> None:
        super().__init__(hidden, targets)
