"""The least that a step can take: the simulator alone, and products at the machine's best rate."""

import time
import timeit
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

SIMULATED_SECONDS = 3


class Operations(TorchDispatchMode):
    """Counts those in matrix products and convolutions, forwards and backwards."""

    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        output = func(*args, **kwargs)
        if formula := flop_registry.get(func.overloadpacket):
            self.count += formula(*args, **kwargs, out_val=output)
        return output


def matrix_rate(size: int = 768) -> float:
    """Operations a second."""
    matrix = torch.randn(size, size)
    return 2 * size**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))


def simulator_seconds(stream: Any) -> float:
    """For one step under random actions, resets included. A data set takes none."""
    if stream.spaces.labelled:
        return 0.0
    rng, size, count = np.random.default_rng(0), stream.spaces.action_size, stream.num_envs
    steps, started = 0, time.perf_counter()
    while (taken := time.perf_counter() - started) < SIMULATED_SECONDS:
        if stream.spaces.discrete:
            actions = rng.integers(size, size=count)
        else:
            actions = 2 * rng.random((count, size), np.float32) - 1
        stream.source.env.simulators.step(actions)
        steps += count
    return taken / steps
