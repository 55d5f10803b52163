"""Bootstrapped returns. `terminated` marks true ends only, so time limits bootstrap."""

from typing import Any

import torch
from torch import Tensor


def td_target(reward: Tensor, next_value: Tensor, terminated: Tensor, discount: float) -> Tensor:
    """r + γ·V(s′), or r alone at a true end. All tensors have one shape."""
    return torch.where(terminated.bool(), reward, reward + discount * next_value)


def generalized_advantage(td_error: Tensor, done: Tensor, discount: float, decay: float) -> Tensor:
    """Aₜ = δₜ + γλ·Aₜ₊₁, cut wherever an episode ends (Schulman et al. 2016).

    Args:
        td_error: δ, of shape (environments, time).
        done: Whether the episode ended at that step, for any reason.
        discount: γ.
        decay: λ.
    """
    carries = (discount * decay) * (~done.bool()).to(td_error.dtype)
    advantages = td_error.T.to("cpu", copy=True, memory_format=torch.contiguous_format)
    # Wide weights leave one rounding to each step.
    rows: Any = advantages
    weights: Any = carries.T.cpu().double()
    if not advantages.requires_grad:
        # On the same memory, NumPy's steps cost a tenth of PyTorch's.
        rows, weights = rows.numpy(), weights.numpy()
    for time in reversed(range(len(rows) - 1)):
        rows[time] += weights[time] * rows[time + 1]
    return advantages.T.contiguous().to(td_error.device)


def discounted_returns(rewards: Tensor, discount: float, last_value: float = 0.0) -> Tensor:
    """Gₜ = rₜ + γ·Gₜ₊₁ along one episode, where `last_value` stands for all that follows it."""
    paid = rewards.to(torch.float64, copy=True)[None]
    paid[0, -1] += discount * last_value
    return generalized_advantage(paid, torch.zeros_like(paid, dtype=torch.bool), discount, 1.0)[0]


def n_step_return(
    reward: Tensor, real: Tensor, terminated: Tensor, discount: float
) -> tuple[Tensor, Tensor]:
    """Σ γᵏ·rₖ over the `real` steps, and the weight of the value after them, as columns.

    All are (samples, steps). The last column of `terminated` is that of the last real step.
    """
    weights = discount ** torch.arange(reward.shape[1])
    rest = discount ** real.sum(1, keepdim=True) * ~terminated[:, -1:]
    return (weights * reward * real).sum(1, keepdim=True), rest
