from functools import partial
from typing import Literal

from plasticine import nn
from plasticine.callbacks.bases import RationalActivation


class ConstrainedRational(RationalActivation):
    """Gives each hidden layer a trainable rational activation that stays bounded.

    Formula: (a₁x + … + aₙxⁿ)/(1 + |b₁x| + … + |bₘxᵐ| + |x/c|ᵈ), with d > n.

    Source: Surdej et al. 2025.

    Departures: c = 2 and d = 4 are inferred from the paper's table of initial coefficients. Its
    high row has b₂ = 0, which would never get a gradient; here b₂ starts at 1e-4.

    Args:
        init: A row of that table, which has only degrees (3, 2), or an activation to fit.
        degrees: n and m, at most 8.
        constant: Whether the numerator has an a₀.
        scale: c.
        power: d; null for n + 1.
        weight_decay: Decoupled decay of the coefficients alone.
    """

    def __init__(
        self,
        init: Literal["low", "high"] | nn.FitTarget = "high",
        degrees: tuple[int, int] = (3, 2),
        constant: bool = False,
        scale: float = 2.0,
        power: float | None = None,
        weight_decay: float = 0.0,
        targets: str | list[str] = "all",
    ) -> None:
        make = partial(nn.ConstrainedRational, init, degrees, constant, scale, power)
        super().__init__(make, weight_decay, targets)
