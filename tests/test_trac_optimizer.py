import io
import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfi
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.optim import SGD, Adam
from trac_optimizer import start_trac

from plasticine.optim import TRAC


def regression(seed=0, dtype=torch.float64):
    torch.manual_seed(seed)
    return nn.Linear(3, 1).to(dtype), torch.randn(8, 3).to(dtype), torch.randn(2, 8, 1).to(dtype)


def descend(model, optimizer, inputs, targets, steps):
    """The path of the parameters. The targets change after 40 steps."""
    path = []
    for step in steps:
        optimizer.zero_grad()
        (model(inputs) - targets[int(step >= 40)]).square().mean().backward()
        optimizer.step()
        path.append(parameters_to_vector(model.parameters()).detach())
    return torch.stack(path)


@given(st.integers(0, 1000), st.sampled_from([0.002, 0.01, 0.1]))
def test_follows_the_papers_recurrence(seed, rate):
    model, inputs, targets = regression(seed)
    design = np.c_[inputs.numpy(), np.ones(8)]
    theta = reference = parameters_to_vector(model.parameters()).detach().numpy()
    betas = 1 - 10.0 ** -np.arange(1, 7)
    variance, sigma, scale, expected = np.zeros(6), np.full(6, 1e-8), 0.0, []
    for step in range(50):
        gradient = design.T @ (design @ theta - targets[int(step >= 40)].numpy().ravel()) / 4
        delta = (theta - reference) / (scale + 1e-8)
        variance = betas**2 * variance + (gradient @ delta) ** 2
        sigma = betas * sigma - gradient @ delta
        scale = (1e-8 * erfi(sigma / (np.sqrt(2 * variance) + 1e-8)) / erfi(0.5**0.5)).sum()
        theta = reference + max(scale, 0) * (delta - rate * gradient)
        expected.append(theta)

    path = descend(model, TRAC(SGD(model.parameters(), rate)), inputs, targets, range(50))
    np.testing.assert_allclose(path, np.array(expected), rtol=0, atol=1e-6)


@pytest.mark.parametrize("base", [Adam, SGD])
def test_stays_within_two_percent_of_the_authors_package(base):
    """Their erfi is about 1% low."""
    model, inputs, targets = regression()
    start, theirs = parameters_to_vector(model.parameters()).detach(), deepcopy(model)
    official = start_trac(log_file="trac.log", Base=base)(theirs.parameters(), lr=0.01)
    expected = descend(theirs, official, inputs, targets, range(50))
    path = descend(model, TRAC(base(model.parameters(), lr=0.01)), inputs, targets, range(50))
    movement = (expected - start).abs().amax(1).cummax(0).values
    assert movement[-1] > 1e-3
    assert ((path - expected).abs().amax(1) <= 0.02 * movement).all()


def follow(optimizer, gradients):
    """The path of the optimizer's one parameter."""
    (weight,), path = optimizer.param_groups[0]["params"], []
    for gradient in gradients:
        weight.grad = torch.full_like(weight, gradient)
        optimizer.step()
        path.append(weight.item())
    return path


def one_weight():
    return [torch.zeros(1, dtype=torch.float64, requires_grad=True)]


def test_moves_on_after_a_negative_scale_where_the_authors_package_stands_still():
    gradients = [1.0, -1.0] + [-2.0] * 60
    official = start_trac(log_file="trac.log", Base=SGD)(one_weight(), lr=0.1)
    assert not any(follow(official, gradients)[1:])

    path = follow(TRAC(SGD(one_weight(), lr=0.1)), gradients)
    assert path[1:3] == [0, 0]
    # Step 2 sees h = 0.1·S/(S + ε) and step 3 sees h = 0. Step 4 sees Δ = 0.2, so h = −0.4.
    betas = 1 - 10.0 ** -np.arange(1, 7)
    first = erfi(betas).sum() / erfi(0.5**0.5)
    early = betas**2 * 0.1 * first / (first + 1)
    scale = 1e-8 * erfi((0.4 - early) / np.sqrt(2 * (early**2 + 0.16))).sum() / erfi(0.5**0.5)
    assert path[3] == pytest.approx(scale * 0.4, rel=1e-5, abs=0)
    assert path[-1] > 1


def test_continues_exactly_while_the_scale_is_negative():
    optimizer, loaded = (TRAC(SGD(one_weight(), lr=0.1)) for _ in range(2))
    follow(optimizer, [1.0, -1.0, -2.0])
    assert optimizer.scale < 0
    loaded.load_state_dict(deepcopy(optimizer.state_dict()))
    assert follow(loaded, [-2.0] * 20) == follow(optimizer, [-2.0] * 20)


@given(st.integers(0, 1000))
def test_noisy_gradients_never_hold_it_still_for_good(seed):
    gradients = np.random.default_rng(seed).normal(-1, 2, 300)
    assert follow(TRAC(SGD(one_weight(), lr=0.01)), gradients)[-1] > 0


def test_learns_in_float32_where_the_first_moves_round_away():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1))
    inputs = torch.randn(64, 4)
    optimizer = TRAC(Adam(model.parameters(), lr=1e-4))

    def closure():
        optimizer.zero_grad()
        loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
        loss.backward()
        return loss.item()

    losses = [optimizer.step(closure) for _ in range(400)]
    assert losses[1] == losses[0]
    assert losses[-1] < 0.05 * losses[0]


@pytest.mark.parametrize("stop", [0, 30])
def test_continues_exactly_from_a_state_dict_or_a_pickle(stop):
    model, inputs, targets = regression(dtype=torch.float32)
    optimizer = TRAC(Adam(model.parameters(), lr=0.01))
    if stop:
        descend(model, optimizer, inputs, targets, range(stop))
    pickled = pickle.loads(pickle.dumps((model, optimizer)))
    file, copy = io.BytesIO(), deepcopy(model)
    torch.save(optimizer.state_dict(), file)
    loaded = TRAC(Adam(copy.parameters(), lr=1.0))
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))

    expected = descend(model, optimizer, inputs, targets, range(stop, 70))
    assert torch.equal(descend(copy, loaded, inputs, targets, range(stop, 70)), expected)
    assert torch.equal(descend(*pickled, inputs, targets, range(stop, 70)), expected)


def test_keeps_an_outside_edit():
    model, inputs, targets = regression()
    optimizer = TRAC(Adam(model.parameters(), lr=0.01))
    descend(model, optimizer, inputs, targets, range(10))
    model.weight.data.fill_(7)
    descend(model, optimizer, inputs, targets, range(2))
    assert (model.weight - 7).abs().max() < 1e-3


def test_parameters_without_a_gradient_stay_and_unchosen_ones_follow_the_base():
    model, inputs, targets = regression()
    optimizer = TRAC(SGD(model.parameters(), lr=0.1))
    descend(model, optimizer, inputs, targets, range(35))
    bias, weight = model.bias.requires_grad_(False).clone(), model.weight.detach().clone()
    descend(model, optimizer, inputs, targets, range(5))
    assert torch.equal(model.bias, bias)
    assert not torch.equal(model.weight, weight)

    model.requires_grad_(True)
    weight = model.weight.detach().clone()
    optimizer = TRAC(SGD(model.parameters(), lr=0.1), params=[model.weight])
    descend(model, optimizer, inputs, targets, range(1))
    assert torch.allclose(model.bias, bias - 0.1 * model.bias.grad)
    assert torch.allclose(model.weight, weight, atol=1e-6)


def test_takes_new_groups_and_a_scheduler():
    model, inputs, targets = regression()
    base = SGD([model.weight], lr=0.1)
    optimizer = TRAC(base)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    descend(model, optimizer, inputs, targets, range(30))
    scheduler.step()
    assert base.param_groups[0]["lr"] == 0.05
    bias = model.bias.detach().clone()
    optimizer.add_param_group({"params": [model.bias]})
    descend(model, optimizer, inputs, targets, range(1))
    assert torch.allclose(model.bias - bias, -0.1 * optimizer.scale * model.bias.grad, atol=1e-12)


def test_refuses_what_is_not_an_optimizer():
    with pytest.raises(TypeError, match="wraps an optimizer"):
        TRAC(nn.Linear(1, 1).parameters())


@given(st.integers(0, 1000), st.sampled_from([0.01, 1.0]))
def test_a_limited_scale_follows_the_recurrence_with_anti_windup(seed, max_scale):
    gradients = np.random.default_rng(seed).normal(-1, 0.3, 120) * np.repeat([1, -1], [100, 20])
    betas = 1 - 10.0 ** -np.arange(1, 7)
    variance, sigma, scale, delta = np.zeros(6), np.full(6, 1e-8), 0.0, 0.0
    expected, scales = [], []
    for gradient in gradients:
        delta *= scale / (scale + 1e-8) if scale > 0 else 1
        alignment = max(gradient * delta, 0) if scale == max_scale else gradient * delta
        variance, sigma = betas**2 * variance + alignment**2, betas * sigma - alignment
        total = (1e-8 * erfi(sigma / (np.sqrt(2 * variance) + 1e-8)) / erfi(0.5**0.5)).sum()
        delta = 0.0 if total <= 0 < scale else delta - 0.1 * gradient
        scale = min(total, max_scale)
        expected.append(max(scale, 0) * delta)
        scales.append(scale)

    assert max_scale in scales
    path = follow(TRAC(SGD(one_weight(), lr=0.1), max_scale=max_scale), gradients)
    np.testing.assert_allclose(path, expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("step_count", [200, 5000])
def test_a_limited_scale_falls_within_three_steps_of_a_reversed_gradient(step_count):
    optimizer = TRAC(SGD(one_weight(), lr=0.01), max_scale=1.0)
    path = follow(optimizer, [-1.0] * step_count)
    assert optimizer.scale == 1
    assert path[-1] - path[-2] == pytest.approx(0.01, rel=1e-3)
    follow(optimizer, [1.0] * 3)
    assert optimizer.scale < 0.5


def test_the_scale_is_unbounded_by_default():
    optimizer = TRAC(SGD(one_weight(), lr=0.01))
    follow(optimizer, [-1.0] * 200)
    assert optimizer.scale > 1000


@pytest.mark.parametrize("max_scale", [0, -1, 1e-9, float("nan")])
def test_refuses_a_max_scale_that_does_not_exceed_the_initial_scale(max_scale):
    with pytest.raises(ValueError, match=r"max_scale=.* must exceed initial_scale"):
        TRAC(SGD(one_weight(), lr=0.1), max_scale=max_scale)
