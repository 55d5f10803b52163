"""From stored observations to what a network reads."""

import numpy as np
import torch
from torch import Tensor


def as_input(observation: Tensor, device: torch.device | None = None) -> Tensor:
    """Pixels are kept and moved as bytes, and only here become numbers in [0, 1]."""
    observation = observation.to(device)
    if observation.dtype != torch.uint8:
        return observation
    if observation.is_cpu:
        # NumPy converts bytes ten times as fast.
        return torch.from_numpy(np.divide(observation.numpy(), 255, dtype=np.float32))
    return observation.float().div_(255)
