"""Muon: Jordan et al. 2024, "Muon: An optimizer for hidden layers in neural networks"."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from plasticine.errors import require_below_one, require_non_negative


class Muon(Optimizer):
    """Steps along Nesterov momentum whose singular values have been brought near 1.

    It is meant for hidden weights; use `Combined` to give the other parameters to AdamW. Unlike
    `torch.optim.Muon` it takes convolutions, flattened to out × rest, and iterates in float32 or
    better, because bfloat16 is several times slower on most CPUs.

    Args:
        params: Weights of two or more dimensions, or groups of them.
        lr: η. The step is η·√max(1, out/in) times the orthogonalised momentum.
        momentum: The decay of the running mean of gradients.
        weight_decay: λ in θ ← (1 − ηλ)θ.
    """

    def __init__(
        self, params: ParamsT, lr: float = 0.02, momentum: float = 0.95, weight_decay: float = 0.0
    ) -> None:
        sizes = {"lr": lr, "weight_decay": weight_decay}
        require_non_negative("", **sizes)
        require_below_one("", momentum=momentum)
        super().__init__(params, {**sizes, "momentum": momentum})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if shapes := [tuple(p.shape) for p in param_group["params"] if p.ndim < 2]:
            self.param_groups.pop()
            raise ValueError(f"Muon needs weights of 2 or more dimensions, not of shapes {shapes}")

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(weight)
                mean = state["momentum_buffer"].lerp_(weight.grad, 1 - group["momentum"])
                # Lightning's manual optimization steps inside its autocast region.
                with torch.autocast(weight.device.type, enabled=False):
                    matrix = _orthogonalise(weight.grad.lerp(mean, group["momentum"]).flatten(1))
                gain = math.sqrt(max(1, matrix.shape[0] / matrix.shape[1]))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(matrix.reshape_as(weight), alpha=-group["lr"] * gain)
        return loss


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton–Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        # The same result, from the smaller of the two Gram matrices.
        return _orthogonalise(matrix.T).T
    matrix = matrix.to(torch.promote_types(matrix.dtype, torch.float32))
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
