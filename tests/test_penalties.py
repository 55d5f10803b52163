"""Penalties on weights."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.linalg import matrix_norm
from torch.testing import assert_close
from updates import (
    ALGORITHMS,
    assert_steps,
    assert_term,
    gradients_at,
    record,
)

from plasticine import functional
from plasticine.callbacks import (
    L2,
    SAM,
    CReLU,
    LayerNorm,
    Muon,
    Parseval,
    SpectralRegularization,
    WeightDecay,
)
from plasticine.core import Method


@st.composite
def weights(draw):
    """Dense or convolutional, wide or tall."""
    shape = draw(st.lists(st.integers(1, 6), min_size=2, max_size=4))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))
    return torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


def distance_from_orthogonal(weight, scale):
    matrix = weight.flatten(1)
    return matrix_norm(matrix @ matrix.T - scale * torch.eye(len(matrix), dtype=weight.dtype))


# The formulas


def test_formulas_by_hand():
    parts = [torch.tensor([3.0]), torch.tensor([[0.0, -4.0]])]
    assert functional.norm_penalty(parts) == 12.5
    assert functional.norm_penalty(parts, squared=False) == 5
    # WWᵀ − 2I = [[3, 2], [2, −1]].
    assert functional.parseval_penalty(torch.tensor([[1.0, 2.0], [0.0, 1.0]])) == 18
    first = torch.tensor([1.0, 0.0])
    assert functional.spectral_penalty(torch.diag(torch.tensor([2.0, 1.0])), first, first) == 9


@given(weights(), st.floats(0.1, 4), st.booleans())
def test_parseval_penalty_and_its_gradient_are_the_definitions(weight, scale, squared):
    found = functional.parseval_penalty(weight, scale, squared)
    expected = distance_from_orthogonal(weight, scale) ** (2 if squared else 1)
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, weight), torch.autograd.grad(expected, weight))


@given(st.integers(1, 8), st.integers(1, 8))
def test_parseval_starts_at_zero_unless_there_are_more_outputs_than_inputs(outputs, inputs):
    weight = torch.nn.init.orthogonal_(torch.empty(outputs, inputs), 2**0.5)
    expected = 4 * max(0, outputs - inputs)
    assert functional.parseval_penalty(weight).item() == pytest.approx(expected, abs=1e-3)


@given(weights())
def test_power_iteration_finds_the_largest_singular_value(weight):
    left = torch.ones(len(weight), dtype=torch.float64)
    for _ in range(300):
        left, right = functional.power_iteration(weight, left)
    assert not (left.requires_grad or right.requires_grad)
    expected = (matrix_norm(weight.flatten(1), 2) ** 2 - 1) ** 2
    assert_close(functional.spectral_penalty(weight, left, right), expected, rtol=1e-3, atol=1e-4)


def test_power_iteration_survives_a_weight_of_zeros():
    left, _ = functional.power_iteration(torch.zeros(2, 2), torch.tensor([0.6, 0.8]))
    assert_close(functional.power_iteration(torch.eye(2), left)[0], torch.tensor([0.6, 0.8]))


# L2 and weight decay


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("squared", [True, False])
def test_l2_adds_its_gradient_to_the_targeted_networks_before_clipping(algorithm, squared):
    agent, updates = record(algorithm, LayerNorm(), L2(0.3, squared, targets="actor"))
    for update in updates[-2:]:
        expected = gradients_at(agent, update)
        norm = torch.cat([p.detach().flatten() for p in agent.actor.parameters()]).norm()
        for name in expected:
            if name.startswith("actor."):
                expected[name] = expected[name] + 0.3 * update.before[name] / (squared or norm)
        assert_close(update.gradients, expected)


def test_l2_is_adams_coupled_weight_decay():
    agent, updates = record("PPO", L2(0.3), max_grad_norm=None)
    for update in updates:
        update.gradients = gradients_at(agent, update)
    adam = partial(torch.optim.Adam, lr=1e-2, eps=1e-5, weight_decay=0.3)
    assert_steps(updates, adam, updates[0].parameters, tolerance=1e-5)


def test_weight_decay_is_adamw_up_to_the_order_of_its_two_parts():
    """They differ by ηλ times a step, about 1e-6 here, where the decay is up to 1e-3."""
    _, updates = record("TD3", WeightDecay(1.0, targets="critic1"), learning_rate=1e-3)
    updates = [update for update in updates if update.learner.name == "critic"]
    for network, decay in [("critic1.", 1.0), ("critic2.", 0.0)]:
        names = [name for name in updates[0].parameters if name.startswith(network)]
        adamw = partial(torch.optim.AdamW, lr=1e-3, weight_decay=decay)
        assert_steps(updates, adamw, names, tolerance=2e-6)


class NoGradient(Method):
    def adjust_gradient(self, agent, networks, recompute):
        for parameter in (p for network in networks for p in network.trainable):
            parameter.grad.zero_()


def test_weight_decay_follows_each_parameters_own_annealed_rate():
    methods = NoGradient(), Muon(0.2), WeightDecay(2.0)
    _, updates = record("PPO", *methods, anneal_learning_rate=True)
    for update, share in [(updates[0], 1.0), (updates[-1], 0.5)]:
        for name, rate in [("actor.body.layer1.weight", 0.2), ("critic.body.head.weight", 0.01)]:
            assert_close(update.after[name], (1 - share * rate * 2.0) * update.before[name])


def test_a_decay_too_small_for_one_float32_update_still_adds_up():
    agent, updates = record("PPO", NoGradient(), WeightDecay(2.5e-6), steps=32, epochs=40)
    name = "critic.body.layer1.weight"
    kept = (agent.state_dict()[name].double() / updates[0].before[name]).mean().item()
    assert 1 - kept == pytest.approx(80 * 0.01 * 2.5e-6, rel=0.05)


# Parseval


@pytest.mark.parametrize(
    ("settings", "others", "factor"),
    [
        ({}, [], 16),
        ({"scale": 0.5}, [], 16),
        ({"squared": False}, [], 1),
        ({"diagonal": True}, [], 16),
        ({}, [CReLU], 4),
    ],
)
def test_parseval_covers_all_but_the_output_layers(settings, others, factor):
    methods = Parseval(0.01, **settings), *(other() for other in others)
    agent, updates = record("PPO", *methods, encoder_hidden=[16])
    bodies = agent.actor.body, agent.critic.body
    layers = [agent.encoder.body.layer0, *(x for b in bodies for x in (b.layer0, b.layer1))]
    scale, power = settings.get("scale", 2), 2 if settings.get("squared", True) else 1

    def term():
        distances = (distance_from_orthogonal(layer.weight, scale) for layer in layers)
        return 0.01 * factor * sum(distance**power for distance in distances)

    assert_term(agent, updates[-1], term)


def test_parsevals_diagonal_layer_starts_as_the_identity_and_learns():
    agent, updates = record("TD3", Parseval(diagonal=True), hidden=[16])
    assert (updates[0].before["critic1.body.norm0.weight"] == 1).all()
    assert not updates[0].before["critic1.body.norm0.bias"].any()
    body, inputs = agent.critic1.body, torch.randn(5, 4)
    assert (body.norm0.weight != 1).any() and body.norm0.bias.any()
    hidden = (body.norm0.weight * body.layer0(inputs) + body.norm0.bias).relu()
    assert_close(agent.critic1(inputs), body.head(hidden))


# Spectral regularisation


def test_spectral_regularization_matches_the_svd_once_its_estimate_has_converged():
    method = SpectralRegularization(0.3)
    agent, _ = record("TD3", LayerNorm(), method, init="uniform")
    critic = agent.critic2
    for _ in range(500):
        method.before_update(agent, critic)
    layers = critic.body.layer0, critic.body.layer1, critic.body.head
    expected = 0.3 * (
        sum((matrix_norm(x.weight, 2) ** 2 - 1) ** 2 + x.bias.norm() ** 4 for x in layers)
        + sum(((x.weight**2 - 1) ** 2).sum() for x in (critic.body.norm0, critic.body.norm1))
    )
    assert_close(method.penalty(critic), expected)
    gradients = partial(torch.autograd.grad, inputs=critic.trainable, materialize_grads=True)
    assert_close(gradients(method.penalty(critic)), gradients(expected), atol=1e-4, rtol=1e-4)

    for name, parameter in critic.named_parameters():
        if parameter.ndim == 2:
            torch.nn.init.orthogonal_(parameter)
        else:
            torch.nn.init.constant_(parameter, name.endswith("weight"))
    method.before_update(agent, critic)
    assert method.penalty(critic) < 1e-10


def test_spectral_regularization_takes_one_power_iteration_in_each_update_even_under_sam():
    class FirstEstimates(Method):
        def on_task_start(self, agent):
            self.left = method.state["critic"][1][0]

    method, first = SpectralRegularization(), FirstEstimates()
    _, updates = record("PPO", method, SAM(), first, init="uniform")
    left = first.left
    for update in updates:
        weight = update.before["critic.body.layer1.weight"]
        left = weight @ weight.T @ left
        left = left / left.norm()
    assert_close(method.state["critic"][1][0], left)


def test_spectral_regularization_brings_the_largest_singular_value_to_one():
    agent, _ = record("PPO", SpectralRegularization(10.0, targets="critic"), epochs=25)
    assert matrix_norm(agent.critic.body.layer0.weight, 2).item() == pytest.approx(1, abs=0.15)
    assert matrix_norm(agent.actor.body.layer0.weight, 2) > 1.3
