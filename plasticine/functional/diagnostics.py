"""Statistics of a policy and its value function. PPO's three follow Stable-Baselines3."""

import math

from torch import Tensor

SATURATION_THRESHOLD = 0.99


def compute_approx_kl(log_ratio: Tensor) -> float:
    """mean(ρ − 1 − ln ρ), an estimate of KL(π_old ‖ π), where ρ = π(a|s)/π_old(a|s)."""
    return float((log_ratio.expm1() - log_ratio).mean())


def compute_clip_fraction(log_ratio: Tensor, clip: float) -> float:
    """The fraction of samples with |ρ − 1| > `clip`."""
    return float((log_ratio.expm1().abs() > clip).float().mean())


def compute_explained_variance(value: Tensor, target: Tensor) -> float:
    """1 − Var(target − value)/Var(target), or NaN if `target` is constant."""
    variance = float(target.var(correction=0))
    return 1 - float((target - value).var(correction=0)) / variance if variance else math.nan


def compute_action_saturation(action: Tensor) -> float:
    """The fraction of action components beyond ±0.99, for actions bounded by ±1."""
    return float((action.abs() > SATURATION_THRESHOLD).float().mean())
