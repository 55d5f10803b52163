"""Sharpness-aware minimisation: Foret et al. 2021."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.optim import Optimizer

from plasticine.errors import require_non_negative
from plasticine.functional.substitution import substituted
from plasticine.optim.wrapper import Wrapper


def take_gradient_uphill(
    parameters: Sequence[Tensor], radius: float, compute_gradient: Callable[[], Any]
) -> None:
    """Replace the gradient g at θ by the one at θ + radius·g/‖g‖, and leave θ as it is."""
    moved = [parameter for parameter in parameters if parameter.grad is not None]
    if not moved:
        return
    gradients = [cast(Tensor, parameter.grad) for parameter in moved]
    with torch.no_grad():
        ascent = torch._foreach_mul(gradients, radius / (get_total_norm(gradients) + 1e-12))
        torch._foreach_add_(ascent, list(moved))
    with substituted(moved, ascent):
        # Inside autocast, the second pass would reuse the first one's casts of the weights.
        torch.clear_autocast_cache()
        compute_gradient()


class SAM(Wrapper):
    """Gives a base optimizer the gradient from a short way uphill.

    Use it in place of the optimizer that it wraps, and pass `step` a closure that clears the
    gradients, computes the loss on one fixed batch and calls `backward`. It is called twice.
    With TRAC, SAM goes outside: `SAM(TRAC(Adam(...)))`.

    Args:
        base_optimizer: Any optimizer whose step needs no closure.
        radius: ρ, how far uphill.
    """

    needs_closure = True

    def __init__(self, base_optimizer: Optimizer, radius: float = 0.05) -> None:
        super().__init__(base_optimizer)
        require_non_negative("", radius=radius)
        self.radius = radius

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        if closure is None:
            raise TypeError("SAM.step needs a closure that computes the loss and its gradient")
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        with torch.enable_grad():
            loss = closure()
            take_gradient_uphill(parameters, self.radius, closure)
        self.base_optimizer.step()
        return loss

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "radius": self.radius}
