"""The algorithms' losses, and the formulas that they are built from."""

import math

import torch
from torch import Tensor
from torch.nn.functional import mse_loss, normalize, softplus


def clipped_surrogate_loss(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """−mean(min(ρ·A, clamp(ρ, 1 − ε, 1 + ε)·A)), where ρ = π(a|s)/π_old(a|s)."""
    ratio = log_ratio.exp()
    # Where the clipped term is the smaller it is constant, so it needs no backward pass.
    fixed = ratio.detach()
    held = fixed.clamp(1 - clip, 1 + clip)
    pessimistic = torch.where(held * advantage < fixed * advantage, held, ratio)
    return -(pessimistic * advantage).mean()


def clipped_value_loss(
    value: Tensor, old_value: Tensor, target: Tensor, clip: float | None
) -> Tensor:
    """Half the squared error, with no credit for moving more than `clip` from `old_value`."""
    if clip is not None:
        fixed = value.detach()
        held = fixed.clamp(old_value - clip, old_value + clip)
        value = torch.where((held - target).abs() > (fixed - target).abs(), held, value)
    return 0.5 * mse_loss(value, target)


def smoothed_action(action: Tensor, noise: Tensor, noise_clip: float) -> Tensor:
    """Target policy smoothing: clamp(a + clamp(noise, −c, c), −1, 1)."""
    return (action + noise.clamp(-noise_clip, noise_clip)).clamp(-1, 1)


def twin_critic_loss(first: Tensor, second: Tensor, target: Tensor) -> Tensor:
    """The sum of both critics' mean squared errors against their shared target."""
    return mse_loss(first, target) + mse_loss(second, target)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(μ + σε), and ln π(a) as a column (Haarnoja et al. 2018, Appendix C)."""
    raw = torch.addcmul(mean, noise, log_std.exp())
    # ln(1 − tanh²u) = 2(ln 2 − u − softplus(−2u)), which stays finite where tanh rounds to 1.
    constant = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)
    terms = 2 * (raw + softplus(-2 * raw)) - log_std - (0.5 * noise.square() + constant)
    return raw.tanh(), terms.sum(1, keepdim=True)


def project_onto_atoms(probabilities: Tensor, returns: Tensor, atoms: Tensor) -> Tensor:
    """Share each return's probability between the two nearest atoms (Bellemare et al. 2017).

    Args:
        probabilities: Of each return, as (samples, outcomes).
        returns: Of the same shape. Those beyond the atoms go to the first or the last.
        atoms: Evenly spaced values.
    """
    last = len(atoms) - 1
    position = ((returns - atoms[0]) * (last / (atoms[-1] - atoms[0]))).clamp(0, last)
    below = position.long().clamp(0, last - 1)
    upper_share = probabilities * (position - below)
    projected = probabilities.new_zeros(len(probabilities), len(atoms))
    projected.scatter_add_(1, below, probabilities - upper_share)
    return projected.scatter_add_(1, below + 1, upper_share)


def direction_error(prediction: Tensor, target: Tensor) -> Tensor:
    """‖p/‖p‖ − t/‖t‖‖² = 2 − 2·cos(p, t) along the last dimension (Schwarzer et al. 2021)."""
    first, second = (normalize(each.float(), dim=-1, eps=1e-3) for each in (prediction, target))
    return (first - second).square().sum(-1)
