"""UPGD: Elsayed and Mahmood 2024, "Addressing Loss of Plasticity and Catastrophic Forgetting"."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from plasticine.errors import require, require_below_one, require_non_negative, require_positive
from plasticine.optim.noise import draw_like, new_stream


class UPGD(Optimizer):
    """Noisy descent that spares useful entries: θ ← (1 − ηλ)θ − 2η(1 − p)(direction + ξ).

    An entry's utility U is a running mean of −gθ, and p = sigmoid(U/((1 − βᵗ)M)). M is the largest
    U among the parameters of the group that have a gradient, so give each network its own group,
    on one device. If no U is positive, M is the largest |U|.

    Args:
        params: Parameters or parameter groups.
        lr: η.
        utility_decay: β, the decay of the running mean.
        noise: The standard deviation of ξ.
        weight_decay: λ.
        adaptive: Whether the direction is Adam's or the plain gradient.
        betas: Adam's two decays.
        eps: Guards Adam's division.
        seed: Fixes the noise.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 3e-4,
        utility_decay: float = 0.999,
        noise: float = 1e-3,
        weight_decay: float = 1e-3,
        adaptive: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-5,
        seed: int = 0,
    ) -> None:
        sizes = {"lr": lr, "noise": noise, "weight_decay": weight_decay}
        require_non_negative("", **sizes)
        require_below_one("", utility_decay=utility_decay)
        require(
            len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
            f"betas must be two numbers in [0, 1), not {betas}",
        )
        require_positive("", eps=eps)
        adam = {"adaptive": adaptive, "betas": tuple(betas), "eps": eps}
        defaults = {**sizes, **adam, "utility_decay": utility_decay, **new_stream(seed)}
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for index, group in enumerate(self.param_groups):
            parameters = [p for p in group["params"] if p.grad is not None]
            if not parameters:
                continue
            for parameter in parameters:
                self.state[parameter]["step"] = self.state[parameter].get("step", 0) + 1
            gradients = cast(list[Tensor], [p.grad for p in parameters])
            gates = self._gates(parameters, gradients, group["utility_decay"])
            directions = gradients
            if group["adaptive"]:
                directions = self._adam(parameters, gradients, group["betas"], group["eps"])
            if group["noise"]:
                noise = [draw_like(parameter, group, index) for parameter in parameters]
                directions = list(torch._foreach_add(directions, noise, alpha=group["noise"]))
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_addcmul_(parameters, gates, directions, value=-2 * group["lr"])
        return loss

    def _gates(
        self, parameters: list[Tensor], gradients: list[Tensor], decay: float
    ) -> list[Tensor]:
        """Update the utilities, and return 1 − p."""
        utilities = self._running_means("utility", parameters)
        torch._foreach_mul_(utilities, decay)
        torch._foreach_addcmul_(utilities, gradients, parameters, value=decay - 1)
        least, largest = torch.stack([end for u in utilities for end in u.aminmax()]).aminmax()
        # A negative M would spare the least useful entries, and M = 0 would give 0/0.
        scale = largest.where(largest > 0, (-least).where(least < 0, 1))
        gates = list(torch._foreach_div(utilities, -scale))
        torch._foreach_div_(gates, self._corrections(parameters, decay))
        torch._foreach_sigmoid_(gates)
        return gates

    def _adam(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        betas: tuple[float, float],
        eps: float,
    ) -> list[Tensor]:
        """Update the two moments, and return m̂/(√v̂ + ε)."""
        means = self._running_means("exp_avg", parameters)
        squares = self._running_means("exp_avg_sq", parameters)
        torch._foreach_lerp_(means, gradients, 1 - betas[0])
        torch._foreach_mul_(squares, betas[1])
        torch._foreach_addcmul_(squares, gradients, gradients, value=1 - betas[1])
        divisors = torch._foreach_div(squares, self._corrections(parameters, betas[1]))
        torch._foreach_sqrt_(divisors)
        torch._foreach_add_(divisors, eps)
        torch._foreach_mul_(divisors, self._corrections(parameters, betas[0]))
        return list(torch._foreach_div(means, divisors))

    def _running_means(self, name: str, parameters: list[Tensor]) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _corrections(self, parameters: list[Tensor], decay: float) -> list[float]:
        return [1 - decay ** self.state[parameter]["step"] for parameter in parameters]
