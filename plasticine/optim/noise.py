"""Random numbers for an optimizer, which are saved with its parameter groups."""

import hashlib
from typing import Any

import torch
from torch import Tensor


def new_stream(seed: int) -> dict[str, int]:
    """The entries that `draw_like` needs in a parameter group, with which they are saved.

    A seed and a count load on any device, which the state of a generator would not.
    """
    if not isinstance(seed, int):
        raise ValueError(f"seed must be an int, not {seed!r}")
    return {"seed": seed, "draws": 0}


def draw_like(tensor: Tensor, group: dict[str, Any], group_index: int) -> Tensor:
    """The next standard normal tensor of the group's stream."""
    key = f"{group['seed']} {group_index} {group['draws']}".encode()
    group["draws"] += 1
    generator = torch.Generator(tensor.device)
    generator.manual_seed(int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()))
    return torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype, device=tensor.device)
