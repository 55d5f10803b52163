"""One step of TRAC around fused Adam, on the twin critics of TD3 for Walker."""

import os
import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch import nn
from trac_optimizer import start_trac

from benchmarks.timing import Timing
from plasticine.optim import TRAC
from plasticine.run.arithmetic import arithmetic

SHAPES = [(256, 30), (256,), (256, 256), (256,), (1, 256), (1,)] * 2
STEPS = 300

adam = partial(torch.optim.Adam, fused=True)
OPTIMIZERS: dict[str, Callable[[list[nn.Parameter]], Any]] = {
    "Plasticine": lambda parameters: TRAC(adam(parameters)),
    "trac-optimizer": partial(start_trac(os.devnull, torch.optim.Adam), fused=True),
    "Adam alone": adam,
}


def time_steps(name: str) -> Timing:
    torch.manual_seed(0)
    parameters = [nn.Parameter(torch.randn(shape) / 16) for shape in SHAPES]
    # With gradients that agreed, the scale would grow until it overflowed.
    drawn = [[torch.randn(shape) for shape in SHAPES] for _ in range(2)]
    gradients = cycle([*drawn, *([-each for each in own] for own in drawn)])
    optimizer = OPTIMIZERS[name](parameters)

    def step() -> None:
        for parameter, gradient in zip(parameters, next(gradients), strict=True):
            parameter.grad = gradient
        optimizer.step()

    with arithmetic(len(os.sched_getaffinity(0))):
        timeit.timeit(step, number=20)
        return Timing(STEPS / timeit.timeit(step, number=STEPS))
