from functools import partial
from typing import Literal

from plasticine import nn
from plasticine.callbacks.bases import RationalActivation


class Rational(RationalActivation):
    """Gives each hidden layer a trainable rational activation.

    Formula: (a₀ + a₁x + … + aₙxⁿ)/(k + |b₁x| + … + |bₘxᵐ|).

    Source: Delfosse et al. 2024, as the "original rational" of Surdej et al. 2025.

    Departures: k = 2 is inferred from the table of initial coefficients in Surdej et al.; the
    usual rational has k = 1. One set of coefficients for each layer is an assumption.

    Args:
        init: A row of that table, which has only degrees (3, 2), or an activation to fit.
        degrees: n and m, at most 8.
        constant: Whether the numerator has an a₀.
        floor: k.
        weight_decay: Decoupled decay of the coefficients alone.
    """

    def __init__(
        self,
        init: Literal["low", "high"] | nn.FitTarget = "low",
        degrees: tuple[int, int] = (3, 2),
        constant: bool = True,
        floor: float = 2.0,
        weight_decay: float = 0.0,
        targets: str | list[str] = "all",
    ) -> None:
        make = partial(nn.Rational, init, degrees, constant, floor)
        super().__init__(make, weight_decay, targets)
