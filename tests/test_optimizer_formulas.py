"""Each optimizer's step, against its formula or another implementation."""

import math

import pytest
import pytorch_optimizer
import torch
from descents import ODD_SHAPES, move, normal, through_file, train, weights
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import Parameter
from torch.optim import SGD, Adam

from plasticine.optim import UPGD, Kron, Muon, kron

# UPGD


def bare_upgd(parameters):
    return UPGD(parameters, 0.1, utility_decay=0.5, noise=0, weight_decay=0, adaptive=False)


@pytest.mark.parametrize(
    ("values", "logits"),
    [
        # With g = 1, U = −θ/2, and the correction is 1/2.
        ([-2.0, -1.0, 4.0], [2, 1, -4]),
        # No U is positive, so M is the largest |U|.
        ([1.0, 2.0, 4.0], [-0.5, -1, -2]),
        ([0.0, 2.0, 4.0], [0, -1, -2]),
        ([0.0, 0.0, 0.0], [0, 0, 0]),
    ],
)
def test_upgd_first_step_by_hand(values, logits):
    parameter = Parameter(torch.tensor(values))
    change = move(bare_upgd([parameter]), parameter, torch.ones(3))
    assert change.tolist() == pytest.approx([-0.2 / (1 + math.exp(x)) for x in logits], abs=1e-6)


@pytest.mark.parametrize("adaptive", [True, False])
def test_upgd_follows_the_formula_in_each_group(adaptive):
    parameters = weights([(4, 3), (), (5,), (2, 2)], torch.float64)
    groups = [{"params": parameters[:2]}, {"params": parameters[2:]}]
    optimizer = UPGD(groups, 0.01, 0.9, noise=0, weight_decay=0.1, adaptive=adaptive)
    theta = torch.cat([p.detach().flatten() for p in parameters])
    # The oracle's direction is the step of torch's own optimizer at a learning rate of 1.
    probe = Parameter(torch.zeros_like(theta))
    base = Adam([probe], lr=1, eps=1e-5) if adaptive else SGD([probe], lr=1)
    utility = 0
    for t in range(1, 21):
        gradient = normal(22, t, torch.float64)
        utility = 0.9 * utility - 0.1 * gradient * theta
        scaled = torch.cat([part / part.max() for part in utility.split([13, 9])])
        spared = torch.sigmoid(scaled / (1 - 0.9**t))
        theta = 0.999 * theta + 0.02 * (1 - spared) * move(base, probe, gradient)
        for p, piece in zip(parameters, gradient.split([12, 1, 5, 4]), strict=True):
            p.grad = piece.view_as(p)
        optimizer.step()
    actual = torch.cat([p.flatten() for p in parameters])
    torch.testing.assert_close(actual, theta, rtol=0, atol=1e-12)


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=8))
def test_upgd_moves_useful_entries_less(values):
    parameter = Parameter(torch.tensor(sorted(values), dtype=torch.float64))
    distance = -move(bare_upgd([parameter]), parameter, torch.ones_like(parameter))
    assert (distance.diff() >= -1e-12).all()
    assert ((distance >= 0) & (distance <= 0.2 + 1e-12)).all()


def test_upgd_noise_is_independent_across_parameters_groups_and_steps():
    parameters = [Parameter(torch.zeros(20_000)) for _ in range(3)]
    groups = [{"params": parameters[:2]}, {"params": parameters[2:]}]
    optimizer = UPGD(groups, lr=1, noise=0.5, weight_decay=0)
    # With no utility, 2η(1 − p) = 1.
    changes = []
    for parameter in parameters * 2:
        changes.append(move(optimizer, parameter, torch.zeros(20_000)))
        optimizer.zero_grad()
    torch.testing.assert_close(torch.stack(changes).cov(), torch.eye(6) / 4, rtol=0, atol=0.01)


# Muon


@given(st.lists(st.integers(1, 5), min_size=2, max_size=4), st.integers(0, 1000))
def test_muon_applies_the_quintic_to_singular_values(shape, seed):
    [weight] = weights([shape], torch.float64)
    optimizer = Muon([weight], lr=0.1, weight_decay=0.5)
    first, second = (normal(shape, seed + i, torch.float64) for i in range(2))
    move(optimizer, weight, first)
    nesterov = (0.05 * second + 0.95 * (0.95 * 0.05 * first + 0.05 * second)).flatten(1)
    left, values, right = torch.linalg.svd(nesterov / nesterov.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    gain = math.sqrt(max(1, shape[0] / math.prod(shape[1:])))
    expected = -0.05 * weight.detach() - 0.1 * gain * (left * values @ right).view(shape)
    torch.testing.assert_close(move(optimizer, weight, second), expected)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_matches_torch_to_bfloat16_precision(shape):
    [ours], [theirs] = weights([shape]), weights([shape])
    optimizer, oracle = Muon([ours]), torch.optim.Muon([theirs], lr=0.02, weight_decay=0)
    for step in range(4):
        change = move(optimizer, ours, normal(shape, step))
        assert (change - move(oracle, theirs, normal(shape, step))).norm() < 0.05 * change.norm()
        values = torch.linalg.svdvals(change) / 0.02 / math.sqrt(max(1, shape[0] / shape[1]))
        assert 0.5 < values.min() < values.max() < 1.5


def test_muon_refuses_vectors():
    with pytest.raises(ValueError, match="dimensions"):
        Muon(weights([(3, 3), (3,)]))


# Kron


@pytest.mark.parametrize("shape", [*ODD_SHAPES, (2, 3, 2, 2)])
def test_kron_matches_the_library_given_the_same_probes(shape, monkeypatch):
    monkeypatch.setattr(kron, "draw_like", lambda tensor, *_: torch.randn_like(tensor))
    results = []
    for make in (Kron, pytorch_optimizer.Kron):
        torch.manual_seed(0)
        [parameter] = weights([shape])
        train(make([parameter], lr=0.01), [parameter], 20)
        results.append(parameter - weights([shape])[0])
    # The library does not damp.
    assert (results[0] - results[1]).norm() < 2e-3 * results[1].norm()


@given(st.lists(st.integers(1, 4), max_size=3), st.integers(-12, 8))
def test_kron_caps_the_step(shape, exponent):
    parameter = Parameter(torch.zeros(shape))
    optimizer = Kron([parameter], lr=0.1)
    for step in range(3):
        change = move(optimizer, parameter, normal(shape, step) * 10.0**exponent)
        rms = change.square().mean().sqrt().item()
        assert rms == pytest.approx(0.11, rel=1e-4) if exponent > 4 else 0 < rms < 0.11001


def test_kron_whitens():
    parameter = Parameter(torch.zeros(4, 30))
    optimizer = Kron([parameter], lr=1, momentum=0)
    scales = torch.tensor([[0.1], [0.3], [1], [3]])
    changes = [move(optimizer, parameter, scales * normal((4, 30), t)) for t in range(300)]
    rms = torch.stack(changes[-50:]).square().mean((0, 2)).sqrt()
    assert rms.tolist() == pytest.approx([1] * 4, abs=0.2)


def test_kron_refreshes_each_parameter_on_its_own_schedule():
    old, reset = parameters = weights([(2,), (2,)])
    optimizer = Kron(parameters)

    def refreshes(parameter, steps):
        before = optimizer.param_groups[0]["draws"]
        optimizer.zero_grad()
        train(optimizer, [parameter], steps)
        return optimizer.param_groups[0]["draws"] - before

    assert refreshes(old, 501) == 501
    assert refreshes(old, 20) == 10
    refreshes(reset, 1)
    for parameter in parameters:
        optimizer.state[parameter]["step"] = 5000
    optimizer.state.pop(reset)
    assert refreshes(old, 50) == 1
    optimizer.load_state_dict(through_file(optimizer.state_dict()))
    assert refreshes(old, 18) == 1
    assert refreshes(reset, 20) == 20


@pytest.mark.parametrize("shape", [(), (1, 1), (2,)])
def test_kron_recovers_from_a_long_spell_of_zero_gradients(shape):
    [parameter] = weights([shape])
    optimizer = Kron([parameter], lr=0.02)
    for _ in range(700):
        assert not move(optimizer, parameter, torch.zeros(shape)).any()
    train(optimizer, [parameter], 300)
    assert parameter.abs().max() < 0.3


def test_kron_refuses_to_run_without_opt_einsum():
    with torch.backends.opt_einsum.flags(enabled=False), pytest.raises(RuntimeError, match="opt"):
        Kron(weights())
