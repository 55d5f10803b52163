"""Parameters and gradients on which to try an optimizer."""

import io

import torch
from torch.nn import Parameter

SHAPES = [(4, 3), (3, 3), (2, 3, 2, 2)]
ODD_SHAPES = [(), (1,), (5,), (1, 1), (1, 4), (3, 3)]


def normal(shape, seed, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def weights(shapes=SHAPES, dtype=torch.float32):
    return [Parameter(normal(shape, 1000 + i, dtype)) for i, shape in enumerate(shapes)]


def train(optimizer, parameters, steps, start=0):
    """Descend a noisy quadratic bowl."""
    for step in range(start, start + steps):
        for p in parameters:
            p.grad = p.detach() + 0.3 * normal(p.shape, step, p.dtype)
        optimizer.step()


def move(optimizer, parameter, gradient):
    before = parameter.detach().clone()
    parameter.grad = gradient
    optimizer.step()
    return parameter.detach() - before


def same(left, right):
    return all(torch.equal(a, b) for a, b in zip(left, right, strict=True))


def through_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)
