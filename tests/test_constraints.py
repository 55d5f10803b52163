from functools import partial

import pytest
import torch
from helpers import same_weights
from torch.linalg import matrix_norm
from torch.testing import assert_close
from updates import ALGORITHMS, record, snapshot

from plasticine import nn
from plasticine.callbacks import (
    FourierFeatures,
    LayerNorm,
    NormalizeProject,
    Reset,
    ShrinkPerturb,
    SimbaV2,
    SpectralNorm,
    WeightClipping,
    WeightDecay,
)
from plasticine.core import ConfigError, Method


class Unconstrained(Method):
    """The agent's state after each optimizer step, before any projection."""

    def __init__(self):
        super().__init__()
        self.states = {}

    def after_update(self, agent, network):
        learner = agent.learner_of(network)
        self.states[learner, learner.updates] = snapshot(agent)


def last_update(algorithm, *methods, **settings):
    stepped = Unconstrained()
    agent, updates = record(algorithm, *methods, stepped, **settings)
    return agent, updates, list(stepped.states.values())[-1], updates[-1].after


# Normalize-and-Project


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_projection_holds_each_hidden_norm_after_every_update_and_any_decay(algorithm):
    _, updates = record(algorithm, NormalizeProject(), WeightDecay(5.0), init="uniform")
    initial = updates[0].before
    assert not [name for name in initial if ".layer" in name and name.endswith("bias")]
    for update in updates:
        for name in update.parameters:
            ratio = (update.after[name].norm() / initial[name].norm()).item()
            if ".layer" in name:
                assert ratio == pytest.approx(1, abs=1e-6)
            elif name.endswith("head.weight"):
                assert ratio < 0.999


@pytest.mark.parametrize("norm", ["layer", "rms"])
def test_projection_only_rescales_hidden_weights_and_so_keeps_outputs(norm):
    agent, _, stepped, projected = last_update("PPO", NormalizeProject(norm), learning_rate=0.1)
    for name, value in stepped.items():
        factor = projected[name].norm() / value.norm() if ".layer" in name else 1
        assert_close(projected[name], factor * value)
        assert ".layer" not in name or abs(factor - 1) > 1e-4
    inputs = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))
    outputs = agent.critic(inputs)
    agent.load_state_dict(stepped)
    assert_close(agent.critic(inputs), outputs, atol=1e-3, rtol=0)

    z = agent.critic.body.layer0(inputs)
    gain, offset = (stepped.get(f"critic.body.norm0.{part}", 0) for part in ("weight", "bias"))
    centred = z - z.mean(1, True) if norm == "layer" else z
    expected = gain * centred / centred.square().mean(1, True).sqrt() + offset
    assert_close(agent.critic.body.norm0(z), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("norm", ["layer", "rms"])
@pytest.mark.parametrize("option", [{"project_scales": True}, {"scale_decay": 0.25}])
def test_scales_and_offsets_are_projected_together_or_decay(norm, option):
    first = Unconstrained()
    _, updates = record("PPO", first, NormalizeProject(norm, **option))
    stepped, projected = list(first.states.values())[-1], updates[-1].after
    for prefix in ("actor.body.norm0.", "critic.body.norm1."):
        before, after = (
            torch.stack([value for name, value in state.items() if name.startswith(prefix)])
            for state in (stepped, projected)
        )
        start = torch.tensor([[1.0], [0.0]])[: len(before)]
        decayed = 0.75 * before + 0.25 * start
        assert_close(after, decayed if "scale_decay" in option else 4 * before / before.norm())
        assert not torch.equal(before, after)


def test_projection_covers_an_encoders_last_layer_and_spares_other_networks():
    method = NormalizeProject(targets="encoder")
    agent, _, stepped, projected = last_update("PPO", method, encoder_hidden=[8])
    changed = [name for name in stepped if not torch.equal(stepped[name], projected[name])]
    assert changed == ["encoder.body.layer0.weight"]
    assert not agent.actor.norms and agent.actor.body.layer0.bias is not None


def test_projection_leaves_a_zeroed_weight_finite():
    method = NormalizeProject()
    critic = record("PPO", method)[0].critic
    with torch.no_grad():
        critic.body.layer1.weight.zero_()
        method.project(critic)
    assert not critic.body.layer1.weight.any()


# Weight clipping


def test_clipping_bounds_every_layer_and_leaves_the_interior_and_norms_alone():
    methods = LayerNorm(), WeightClipping(0.5, targets="critic")
    _, _, stepped, clipped = last_update("PPO", *methods, hidden=[16, 4], init="uniform")
    limits = {"layer0": 0.5 / 3**0.5, "layer1": 0.125, "head": 0.25}
    changed = set()
    for name, value in stepped.items():
        layer = name.removeprefix("critic.body.").split(".")[0]
        limit = limits.get(layer, torch.inf)
        assert torch.equal(clipped[name], value.clamp(-limit, limit)), name
        changed |= {layer} if (value.abs() > limit).any() else set()
    assert changed == set(limits)


def test_targets_follow_the_clipped_weights():
    agent, _ = record("TD3", WeightClipping(1.0), target_rate=1.0)
    for target in (agent.target_actor, agent.target_critic1, agent.target_critic2):
        assert target.body.layer1.weight.abs().max().item() == pytest.approx(0.25)


# Spectral norm


def largest(network):
    return [matrix_norm(x.weight, 2).item() for x in (network.body.layer0, network.body.layer1)]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_spectral_norm_divides_hidden_weights_by_their_largest_singular_value(algorithm):
    agent, updates = record(
        algorithm, SpectralNorm(layers="all"), init="uniform", learning_rate=1e-3
    )
    state = agent.state_dict()
    for network in agent.networks:
        assert largest(network) == pytest.approx([1, 1], abs=0.02)
        key = f"{network.name}.body.layer1.parametrizations.weight.original"
        assert not torch.equal(state[key], updates[0].before[key])
        expected = state[key] / matrix_norm(state[key], 2)
        assert_close(network.body.layer1.weight, expected, rtol=0.02, atol=0)
        assert f"{network.name}.body.head.weight" in state


def test_spectral_norm_takes_one_iteration_in_each_update_of_that_network():
    _, updates = record("TD3", SpectralNorm(layers="all"))
    key = "critic1.body.layer1.parametrizations.weight."
    for update in updates:
        weight, left = update.before[key + "original"], update.before[key + "0.left"]
        if update.learner.name == "critic":
            left = torch.nn.functional.normalize(weight @ weight.T @ left, dim=0)
        assert_close(update.after[key + "0.left"], left)


def test_spectral_norm_has_the_exact_gradient_and_outlives_a_zeroed_weight():
    weight = torch.rand(5, 3, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    norm, zero = nn.WeightSpectralNorm(weight), torch.zeros_like(weight)
    assert torch.equal(norm(zero), zero)
    for _ in range(10):
        found = norm(weight)
    expected = weight / matrix_norm(weight.flatten(1), 2)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each[0].sum(), weight) for each in (found, expected)))


@pytest.mark.parametrize("where", ["weights", "activations"])
def test_targets_copy_the_estimates_and_acting_changes_none(where):
    agent, updates = record("TD3", SpectralNorm(where, "critic", "all"))
    assert not list(agent.actor.buffers())
    estimates = dict(agent.critic2.named_buffers())
    assert same_weights(estimates, dict(agent.target_critic2.named_buffers()))
    assert not any(torch.equal(x, updates[0].before[f"critic2.{k}"]) for k, x in estimates.items())

    _, updates = record("PPO", SpectralNorm(where))
    assert updates[3].steps < updates[4].steps
    assert same_weights(updates[3].after, updates[4].before)


class SecondTask(Method):
    def on_task_start(self, agent):
        self.state_then = snapshot(agent)


@pytest.mark.parametrize("edit", [partial(Reset, "all"), partial(Reset, 2), ShrinkPerturb])
def test_the_estimate_catches_up_with_an_intervention_at_once(edit):
    second = SecondTask()
    agent, _ = record(
        "TD3", SpectralNorm(layers="all"), edit(), second, init="uniform", data={"rounds": 2}
    )
    agent.load_state_dict(second.state_then)
    for network in (*agent.networks, agent.target_actor, agent.target_critic1):
        assert largest(network)[1] == pytest.approx(1, abs=0.1)
    if edit is not ShrinkPerturb:
        assert_close(agent.critic1.body.layer1.weight, agent.target_critic1.body.layer1.weight)


def test_a_projection_follows_an_intervention_at_once_in_targets_too():
    second = SecondTask()
    methods = SimbaV2(), ShrinkPerturb(), second
    agent, _ = record("TD3", *methods, data={"rounds": 2})
    agent.load_state_dict(second.state_then)
    for network in (*agent.networks, agent.target_actor, agent.target_critic1):
        for layer in network.hidden_layers:
            assert_close(layer.weight.norm(dim=1), torch.ones(len(layer.weight)))


def test_a_reset_forgets_the_divisor_of_the_redrawn_layers_outputs():
    second = SecondTask()
    record("TD3", SpectralNorm("activations"), Reset(2), second, data={"rounds": 2})
    for network in ("critic1", "target_critic1"):
        assert second.state_then[f"{network}.body.output_norm1.scale"] == 1
        assert second.state_then[f"{network}.body.output_norm0.scale"] != 1


def test_output_norm_gives_a_batch_the_singular_value_of_root_n():
    layer = nn.OutputSpectralNorm(6)
    batch = torch.rand(25, 6, generator=torch.Generator().manual_seed(0)).mul(9).requires_grad_()
    for _ in range(10):
        found = layer(batch)
    expected = 5 * batch / matrix_norm(batch, 2)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(each[0].sum(), batch) for each in (found, expected)))
    assert_close(layer.eval()(batch[:1]), expected[:1])


def test_a_silent_batch_does_not_blow_up_what_output_norm_sees_next():
    layer, batch = nn.OutputSpectralNorm(3), torch.full((4, 3), 2.0)
    expected = layer(batch)
    silent = torch.zeros(4, 3, requires_grad=True)
    layer(silent).sum().backward()
    assert silent.grad.abs().max() < 1
    assert_close(layer.eval()(batch), expected)
    assert_close(layer.train()(batch), expected)


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        (lambda: [NormalizeProject("batch")], "norm must be layer or rms, not 'batch'"),
        (lambda: [NormalizeProject(scale_decay=1.0)], r"scale_decay must be in \[0, 1\)"),
        (lambda: [NormalizeProject(project_scales=True, scale_decay=0.1)], "alternatives"),
        (lambda: [NormalizeProject(project_scales=True), FourierFeatures()], "commutes with"),
        (lambda: [NormalizeProject(), LayerNorm()], "both set the normalisation"),
        (lambda: [NormalizeProject(), WeightClipping()], "both set the scale of the weights"),
        (lambda: [SimbaV2(), SpectralNorm()], "both set the scale of the weights"),
        (lambda: [WeightClipping(0.0)], "bound must be positive"),
        (lambda: [SpectralNorm("weight")], "where must be weights or activations, not 'weight'"),
    ],
)
def test_what_cannot_work_is_refused(methods, reason):
    with pytest.raises(ConfigError, match=reason):
        record("PPO", *methods())
