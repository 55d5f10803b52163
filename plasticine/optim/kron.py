"""PSGD Kron: Li 2018, "Preconditioned Stochastic Gradient Descent", with Kronecker factors."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import opt_einsum
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from plasticine.errors import require_below_one, require_non_negative
from plasticine.optim.noise import draw_like, new_stream

MAX_STEP_RMS = 1.1
FLOAT32 = torch.finfo(torch.float32)


class Kron(Optimizer):
    """Steps along momentum whitened by a learned factor for each dimension of a parameter.

    The algebra of the factors is that of `pytorch_optimizer.Kron`. Its step is replaced, because
    it draws from the global generators and counts steps by group, so that a parameter whose state
    is dropped would not start afresh.

    Args:
        params: Parameters or parameter groups.
        lr: η. The RMS of each tensor's step is at most 1.1η.
        momentum: The decay of the running mean of gradients.
        seed: Fixes the random probes that the factors are fitted with.
    """

    def __init__(
        self, params: ParamsT, lr: float = 3e-4, momentum: float = 0.9, seed: int = 0
    ) -> None:
        require_non_negative("", lr=lr)
        require_below_one("", momentum=momentum)
        if not (torch.backends.opt_einsum.is_available() and torch.backends.opt_einsum.enabled):
            # Contracting left to right, einsum would need 17 GB for a 256 × 256 weight.
            raise RuntimeError("Kron needs opt-einsum installed and torch.backends.opt_einsum on")
        super().__init__(params, {"lr": lr, "momentum": momentum, **new_stream(seed)})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for index, group in enumerate(self.param_groups):
            for parameter in group["params"]:
                if parameter.grad is not None:
                    # Lightning's manual optimization steps inside its autocast region.
                    with torch.autocast(parameter.device.type, enabled=False):
                        direction = self._direction(parameter, parameter.grad, group, index)
                    parameter.add_(direction, alpha=-group["lr"])
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # The base class has cast the float32 factors to their parameter's type.
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        parameters = [p for group in self.param_groups for p in group["params"]]
        for key, parameter in zip(keys, parameters, strict=True):
            if saved := state_dict["state"].get(key):
                self.state[parameter]["factors"] = [
                    factor.to(parameter.device) for factor in saved["factors"]
                ]

    def _direction(
        self, parameter: Tensor, gradient: Tensor, group: dict[str, Any], group_index: int
    ) -> Tensor:
        state = self.state[parameter]
        if not state:
            state.update(step=0, since_refresh=0, momentum_buffer=torch.zeros_like(parameter))
            # In a list, no factor can be taken for a per-entry moment and zeroed by a reset.
            state["factors"] = _new_factors(parameter)[0]
        # Every step for 500 steps, then decaying to 3% of them.
        refresh_rate = max(0.03, math.exp(-0.001 * (state["step"] - 500)))
        state["step"] += 1
        state["since_refresh"] += 1
        mean = state["momentum_buffer"].lerp_(gradient, 1 - group["momentum"])
        mean = mean.float() / (1 - group["momentum"] ** state["step"])
        if state["since_refresh"] * refresh_rate >= 1:
            state["since_refresh"] = 0
            _refresh(state["factors"], mean, draw_like(mean, group, group_index))
        direction = _preconditioner(mean.shape)(*state["factors"], *state["factors"], mean)
        return direction / (direction.square().mean().sqrt() / MAX_STEP_RMS).clamp(min=1)


def _refresh(factors: list[Tensor], mean: Tensor, probe: Tensor) -> None:
    if len(factors) > 1:
        # Keeps their product, and stops one from growing while another shrinks.
        _psgd().balance_q(factors)
    # The first term is kron_torch's, for momentum of low rank. The second holds the preconditioner
    # near 10⁹ once gradients vanish; without it the factors overflow and the parameter turns NaN.
    damping = math.sqrt(FLOAT32.eps) * mean.abs().mean() + 1e-9
    damped = mean + damping * probe
    _psgd().update_precondition(factors, _equations(mean.shape), probe, damped, 0.1, FLOAT32.tiny)


def _new_factors(like: Tensor) -> tuple[list[Tensor], Any]:
    """Identity factors, and the einsum equations that apply them."""
    return _psgd().initialize_q_expressions(
        like, 1.0, max_size=8192, min_ndim_triangular=2, memory_save_mode=None, dtype=torch.float32
    )


@cache
def _equations(shape: torch.Size) -> Any:
    """Kept out of the state, because `Optimizer.load_state_dict` garbles strings."""
    return _new_factors(torch.empty(shape, device="meta"))[1]


@cache
def _preconditioner(shape: torch.Size) -> Callable[..., Tensor]:
    """QᵀQ along each dimension. `torch.einsum` would seek the best order again at each step."""
    factors, (*_, equation) = _new_factors(torch.empty(shape, device="meta"))
    shapes = [factor.shape for factor in factors]
    return opt_einsum.contract_expression(equation, *shapes, *shapes, shape)


@cache
def _psgd() -> Any:
    """Imported on first use, because that takes a second."""
    from pytorch_optimizer.optimizer import psgd

    return psgd
