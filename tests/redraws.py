"""Briefly trained agents, and checks of the layers that a method has redrawn in them."""

import torch
from helpers import same_weights, small, train
from torch.testing import assert_close

from plasticine.callbacks import (
    CustomNetwork,
)

EARLY = {"every": None, "at": [2], "unit": "steps"}
"""Before TD3's first update, so that the agent that comes out has trained since."""


def widths(methods):
    return {"hidden": []} if any(isinstance(each, CustomNetwork) for each in methods) else {}


def td3(*methods, **settings):
    return train(small("TD3", **widths(methods), **settings), steps=40, callbacks=methods)


def shared(*methods, **settings):
    agent = small("PPO", encoder_hidden=[12], **widths(methods), **settings)
    return train(agent, steps=64, callbacks=methods)


def assert_orthogonal(weight, gain):
    short = weight if len(weight) <= weight.shape[1] else weight.T
    assert_close(short @ short.T / gain**2, torch.eye(len(short)), atol=1e-3, rtol=0)


def assert_fresh(values, prefix, head_gain=1.0):
    for layer, gain in [("layer0", 2**0.5), ("layer1", 2**0.5), ("head", head_gain)]:
        assert_orthogonal(values[f"{prefix}.body.{layer}.weight"], gain)
        assert values[f"{prefix}.body.{layer}.bias"].abs().max() < 1e-5


def same_moments(first, second):
    return first.keys() == second.keys() and all(same_weights(first[k], second[k]) for k in first)
