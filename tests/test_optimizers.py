"""What all our optimizers do alike, alone and combined."""

import copy
import math
import pickle
import random

import numpy as np
import pytest
import torch
from descents import ODD_SHAPES, SHAPES, move, normal, same, through_file, train, weights
from lightning.fabric.utilities.optimizer import _optimizer_to_device
from torch.optim import SGD, Adam

from plasticine.optim import TRAC, UPGD, Combined, Kron, Muon


def mixed(parameters):
    first, second, third = parameters
    return Combined([Kron([first]), Adam([second], fused=True), UPGD([third])])


MAKERS = {
    "upgd": UPGD,
    "plain_upgd": lambda parameters: UPGD(parameters, adaptive=False),
    "muon": Muon,
    "kron": Kron,
    "combined": mixed,
}
WRAPPED = {f"trac_{name}": lambda p, make=make: TRAC(make(p)) for name, make in MAKERS.items()}
each = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
each_also_in_trac = pytest.mark.parametrize(
    "make", (MAKERS | WRAPPED).values(), ids=MAKERS | WRAPPED
)


@each_also_in_trac
def test_learns_through_a_closure(make):
    parameters = weights()
    optimizer = make(parameters)
    for group in optimizer.param_groups:
        group["lr"] = 0.03
    calls = []

    def closure():
        optimizer.zero_grad()
        calls.append(sum(p.square().sum() for p in parameters))
        calls[-1].backward()
        return calls[-1]

    losses = [optimizer.step(closure).item() for _ in range(90)]
    assert len(calls) == 90
    assert min(losses) < losses[0] / 2


@each_also_in_trac
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_resume_is_bit_identical(make, dtype):
    parameters = weights(dtype=dtype)
    optimizer = make(parameters)
    train(optimizer, parameters, 5)
    twins = copy.deepcopy(parameters)
    resumed = make(twins)
    resumed.load_state_dict(through_file(optimizer.state_dict()))
    train(optimizer, parameters, 5, start=5)
    train(resumed, twins, 5, start=5)
    assert same(parameters, twins)
    # Early TRAC steps and bfloat16 steps can round away, so compare the state too.
    for p, twin in zip(parameters, twins, strict=True):
        torch.testing.assert_close(resumed.state[twin], optimizer.state[p], rtol=0, atol=0)


@each_also_in_trac
def test_pickles(make):
    parameters = weights()
    optimizer = make(parameters)
    train(optimizer, parameters, 2)
    twins, twin = pickle.loads(pickle.dumps((parameters, optimizer)))
    train(optimizer, parameters, 2)
    train(twin, twins, 2)
    assert same(parameters, twins)


@each
def test_global_generators_are_neither_read_nor_advanced(make):
    def draws(seed, work):
        for set_seed in (torch.manual_seed, np.random.seed, random.seed):
            set_seed(seed)
        parameters = weights()
        if work:
            train(make(parameters), parameters, 3)
        return parameters, (torch.rand(()).item(), np.random.random(), random.random())

    assert draws(0, True)[1] == draws(0, False)[1]
    assert same(draws(0, True)[0], draws(1, True)[0])


@pytest.mark.parametrize("make", [UPGD, Kron])
def test_seed_matters(make):
    left, right = weights(), weights()
    train(make(left, lr=0.1, seed=0), left, 3)
    train(make(right, lr=0.1, seed=1), right, 3)
    assert not any(torch.equal(a, b) for a, b in zip(left, right, strict=True))


@each
def test_skips_missing_gradients_and_leaves_the_others_intact(make):
    parameters = weights()
    optimizer = make(parameters)
    optimizer.step()
    move(optimizer, parameters[2], normal(SHAPES[2], 0))
    assert same(parameters[:2], weights()[:2])
    assert len(optimizer.state) == 1
    assert torch.equal(parameters[2].grad, normal(SHAPES[2], 0))


@each
def test_reads_the_learning_rate_at_every_step(make):
    parameters = weights()
    optimizer = make(parameters)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: float(epoch == 0))
    train(optimizer, parameters, 1)
    schedule.step()
    before = copy.deepcopy(parameters)
    train(optimizer, parameters, 1)
    assert same(parameters, before)


@each
def test_autocast_changes_nothing(make):
    left, right = weights(), weights()
    train(make(left), left, 3)
    with torch.autocast("cpu"):
        train(make(right), right, 3)
    assert same(left, right)


@each
@pytest.mark.parametrize("whole", [True, False])
def test_forgotten_parameters_restart_like_new_ones(make, whole):
    parameters = weights()
    optimizer = make(parameters)
    train(optimizer, parameters, 4)
    if whole:
        optimizer.state.clear()
    else:
        for parameter in parameters:
            optimizer.state.pop(parameter, None)
    twins = copy.deepcopy(parameters)
    fresh = make(twins)
    # Only the random stream goes on.
    for new, old in zip(fresh.param_groups, optimizer.param_groups, strict=True):
        new["draws"] = old.get("draws")
    train(optimizer, parameters, 3)
    train(fresh, twins, 3)
    assert same(parameters, twins)


@pytest.mark.parametrize(
    ("make", "shape"), [(Muon, (3, 3)), *[(m, s) for m in (UPGD, Kron) for s in ODD_SHAPES]]
)
def test_learning_continues_after_entries_are_zeroed(make, shape):
    [parameter] = weights([shape])
    optimizer = make([parameter], lr=0.01)
    train(optimizer, [parameter], 3)
    for name, value in optimizer.state[parameter].items():
        if name != "step" and torch.is_tensor(value) and value.shape == shape:
            value.zero_()
    change = move(optimizer, parameter, parameter.detach().clone())
    assert change.isfinite().all()
    assert (change * parameter).sum() < -1e-4


@each
def test_zero_gradients_are_harmless(make):
    parameters = weights()
    optimizer = make(parameters)
    for parameter in parameters:
        assert move(optimizer, parameter, torch.zeros_like(parameter)).abs().max() < 1e-5


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        *[(make, "lr", v) for make in (UPGD, Muon, Kron) for v in (-1, math.nan, math.inf)],
        *[(make, "momentum", v) for make in (Muon, Kron) for v in (-0.1, 1)],
        *[(make, "weight_decay", -1) for make in (UPGD, Muon)],
        *[(make, "seed", None) for make in (UPGD, Kron)],
        (UPGD, "utility_decay", 1),
        (UPGD, "noise", -1),
        (UPGD, "betas", (0.9, 1)),
        (UPGD, "betas", (0.9,)),
        (UPGD, "eps", 0),
    ],
)
def test_bad_arguments(make, name, value):
    with pytest.raises(ValueError, match=name):
        make(weights(), **{name: value})


# Combined


def test_combined_equals_its_members_stepped_apart():
    together, apart = weights(), weights()
    train(mixed(together), together, 5)
    for member, parameter in zip(mixed(apart).optimizers, apart, strict=True):
        train(member, [parameter], 5)
    assert same(together, apart)


def test_combined_in_trac_equals_one_optimizer_in_trac():
    split, whole = weights(), weights()
    train(TRAC(Combined([Adam(split[:1]), Adam(split[1:])])), split, 80)
    train(TRAC(Adam(whole)), whole, 80)
    assert (whole[0] - weights()[0]).abs().max() > 0.01
    torch.testing.assert_close(split, whole)


@pytest.mark.parametrize("wrap", [lambda optimizer: optimizer, TRAC])
def test_combined_groups_and_state_stay_live_after_loading(wrap):
    parameters = weights()
    combined = mixed(parameters)
    optimizer = wrap(combined)
    state = optimizer.state
    train(optimizer, parameters, 1)
    optimizer.load_state_dict(through_file(optimizer.state_dict()))
    _optimizer_to_device(optimizer, torch.device("cpu"))
    assert list(map(id, state)) == list(map(id, parameters))
    for member, group, p in zip(
        combined.optimizers, optimizer.param_groups, parameters, strict=True
    ):
        assert group is member.param_groups[0]
        assert state[p] is state.get(p) is member.state[p]
        assert state.pop(p)
        assert state.get(p) is state.pop(p, None) is None
        assert p not in state
        assert not member.state
        state[p]["note"] = 1
        assert member.state[p] == {"note": 1}
        state[p] = {"note": 2}
        assert member.state[p] == {"note": 2}
    with pytest.raises(KeyError):
        state[torch.zeros(1)]
    state.clear()
    assert not any(member.state for member in combined.optimizers)


def test_lightning_moves_all_combined_state():
    parameters = weights()
    optimizer = mixed(parameters)
    train(optimizer, parameters, 1)
    _optimizer_to_device(optimizer, torch.device("meta"))
    first, second, _ = optimizer.optimizers
    assert all(factor.is_meta for factor in first.state[parameters[0]]["factors"])
    assert second.state[parameters[1]]["exp_avg"].is_meta


def test_grad_scaler_unscales_or_skips_all_members():
    scaled, plain = weights(), weights()
    optimizer, scaler = mixed(scaled), torch.amp.GradScaler("cpu")
    for last_factor in (math.inf, 1):
        optimizer.zero_grad()
        scaler.scale(scaled[0].sum() + scaled[1].sum() + last_factor * scaled[2].sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    sum(p.sum() for p in plain).backward()
    mixed(plain).step()
    assert same(scaled, plain)


def test_combined_takes_new_groups_inside_trac():
    def run(make, extra):
        first, second, third = parameters = weights()
        optimizer = TRAC(make(first, second))
        train(optimizer, parameters[:2], 40)
        optimizer.add_param_group({"params": [third], **extra})
        optimizer.load_state_dict(through_file(optimizer.state_dict()))
        train(optimizer, parameters, 40)
        return parameters

    split = run(lambda a, b: Combined([Adam([a]), Adam([b])]), {"member": 0})
    assert same(split, run(lambda a, b: Adam([{"params": [a]}, {"params": [b]}]), {}))


def test_combined_refuses_misuse():
    first, second, third = weights()
    for members in ([], [first], [Adam([first]), SGD([first])]):
        with pytest.raises(ValueError, match="optimizers"):
            Combined(members)
    optimizer = Combined([Adam([first]), SGD([second])])
    with pytest.raises(ValueError, match="member"):
        optimizer.add_param_group({"params": [third]})
    with pytest.raises(ValueError, match="share"):
        optimizer.add_param_group({"params": [first], "member": 1})
    with pytest.raises(ValueError, match="other optimizers"):
        optimizer.load_state_dict(Adam([first, second]).state_dict())
    optimizer.step()
    optimizer.optimizers[0].add_param_group({"params": [third]})
    with pytest.raises(RuntimeError, match="through Combined"):
        optimizer.step()
