"""The convolutional networks, against sizes and formulas worked by hand."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from plasticine.nn import Impala, NatureCNN, mlp_spec


@pytest.mark.parametrize(
    ("architecture", "channels", "weights", "outputs"),
    [
        (NatureCNN, [32, 64, 64], 6176 + 32_832 + 36_928, 64 * 4 * 4),
        (Impala, [16, 32, 32], 448 + 4 * 2320 + 4640 + 9 * 9248, 32 * 8 * 8),
    ],
)
def test_convolutions_have_their_published_sizes(architecture, channels, weights, outputs):
    spec = replace(mlp_spec("c", "encoder", 3 * 64 * 64, outputs, channels), image=(3, 64, 64))
    body = architecture(spec)
    assert sum(parameter.numel() for parameter in body.parameters()) == weights
    assert body(torch.zeros(2, spec.inputs)).shape == (2, outputs)
    assert math.prod(architecture.size(64, 64, 3)) * channels[-1] == outputs


def test_impala_is_its_formula():
    body = Impala(replace(mlp_spec("c", "encoder", 2 * 7 * 9, 1, [3]), image=(2, 7, 9)))
    first, *inner = (each for each in body.modules() if isinstance(each, torch.nn.Conv2d))
    images = torch.randn(4, 2, 7, 9)
    x = torch.max_pool2d(first(images), 3, 2, 1)
    for a, b in (inner[:2], inner[2:]):
        x = x + b(a(x.relu()).relu())
    assert_close(body(images.flatten(1)), x.relu().flatten(1))
