"""The other metrics' numbers, against values worked out another way."""

import math
from collections import defaultdict
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import same_weights, small, toy
from lightning.pytorch import Callback
from measuring import STEPS, STILL, Edit, Witness, all_inputs, array, flat, of_weights, run
from torch import nn

from plasticine import callbacks, functional
from plasticine.callbacks import (
    NTK,
    Churn,
    GraMa,
    PlasticityInjection,
    PlasticityMetrics,
    PlasticityProbe,
    RationalMetrics,
)
from plasticine.core import ConfigError, Method

# GraMa


@pytest.mark.parametrize("penalty", [0, 10], ids=["alone", "with L2"])
@pytest.mark.parametrize("algorithm", ["TD3", "PPO"])
def test_grama_flags_active_units_that_nothing_reads(algorithm, penalty):
    def cut(network):
        network.body.head.weight[:, :3] = 0

    methods = [Edit(cut), *([callbacks.L2(penalty)] if penalty else [])]
    metrics = [GraMa(threshold=0, per_layer=True), PlasticityMetrics()]
    agent, log = run(small(algorithm, activation="tanh", hidden=[8, 12]), *methods, *metrics)
    for network in agent.networks:
        logged = log.under(network.name)
        assert (logged["grama"], logged["0/grama"], logged["1/grama"]) == (3 / 20, 0, 3 / 12)
        assert logged["dormant_ratio"] == 0


@pytest.mark.parametrize("limit", [0.5, 1e-12], ids=["usual", "clipped to almost nothing"])
def test_grama_scores_the_gradient_whatever_its_scale(limit):
    witness = Witness()
    agent, log = run(small("PPO", max_grad_norm=limit), GraMa(threshold=0.5), witness)
    for network in agent.networks:
        rows = [np.abs(witness.gradients[x.weight]).mean(1) for x in network.hidden_layers]
        expected = flat(row / row.mean() <= 0.5 for row in rows).mean()
        assert 0 < expected < 1
        assert log.under(network.name) == {"grama": expected}


def test_grama_counts_all_of_a_layer_that_gets_no_gradient():
    assert functional.grama_ratio([torch.zeros(3, 2), torch.ones(5, 3)]) == 3 / 8


# NTK


def spectrum_by_rows(function, parameters, inputs):
    jacobian = []
    for row in inputs:
        output = function(row[None])
        gradients = torch.autograd.grad(output.sum() / math.sqrt(output.numel()), parameters)
        jacobian.append(flat(map(array, gradients)))
    values = np.linalg.eigvalsh(np.stack(jacobian) @ np.stack(jacobian).T)[::-1]
    return values, int((values > len(inputs) * 1.2e-7 * values[0]).sum())


def eigenvalues(logged):
    return [logged[f"ntk_eigenvalue/{index}"] for index in range(STEPS)]


def test_the_ntk_of_a_linear_critic_is_the_gram_matrix_of_its_inputs():
    linear = callbacks.CustomNetwork(lambda n, m: nn.Sequential(nn.Linear(n, m, False)), "critic")
    agent, log = run(small("TD3"), linear, NTK())
    inputs = array(all_inputs(agent, agent.critic1))
    expected = np.linalg.eigvalsh(inputs @ inputs.T)[::-1]
    assert eigenvalues(log.under("critic1")) == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert log.under("critic1")["ntk_rank"] == 4
    assert not log.under("actor")


@pytest.mark.parametrize(
    ("algorithm", "settings", "methods", "task"),
    [
        ("TD3", {}, [], "Pendulum-v1"),
        ("TD3", {}, [callbacks.SpectralNorm, callbacks.AID, PlasticityInjection], "Pendulum-v1"),
        ("PPO", {"encoder_hidden": [8]}, [callbacks.Rational], "CartPole-v1"),
    ],
    ids=["plain", "with state", "classifier on an encoder"],
)
def test_the_ntk_equals_one_built_row_by_row(algorithm, settings, methods, task):
    metric = NTK(per_layer=True, targets=["actor", "critic"])
    methods = [method() for method in methods]
    agent, log = run(small(algorithm, **settings), *methods, metric, task=f"gym/{task}")
    for network in metric.networks:
        bodies = nn.Sequential(*([agent.encoder.body] if settings else []), network.body)
        inputs, logged = all_inputs(agent, network), log.under(network.name)
        values, rank = spectrum_by_rows(bodies, list(bodies.parameters()), inputs)
        assert eigenvalues(logged) == pytest.approx(values, rel=1e-4, abs=1e-6 * values[0])
        assert logged["ntk_rank"] == rank
        for index, layer in enumerate([network.body.layer0, network.body.layer1]):
            _, rank = spectrum_by_rows(bodies, list(layer.parameters()), inputs)
            assert logged[f"{index}/ntk_rank"] == rank


# RationalMetrics


@pytest.mark.parametrize("constrained", [False, True])
def test_rational_metrics_describe_each_layers_own_activation(constrained):
    kind = callbacks.ConstrainedRational if constrained else callbacks.Rational
    witness = Witness()
    agent, log = run(small("PPO"), kind(targets="critic"), RationalMetrics(), witness)
    assert not log.under("actor")
    body, inputs = agent.critic.body, all_inputs(agent, agent.critic)
    for index in range(2):
        rational = getattr(body, f"activation{index}")
        z = getattr(body, f"layer{index}")(inputs)
        inputs = rational(z)
        a = dict(enumerate(rational.numerator.tolist(), int(constrained)))
        b = dict(enumerate(rational.denominator.tolist(), 1))
        expected = {f"a{i}": v for i, v in a.items()} | {f"b{i}": v for i, v in b.items()}
        for x in np.arange(-10, 11) / 2:
            below = sum(abs(v * x**i) for i, v in b.items())
            below += 1 + (x / 2) ** 4 if constrained else 2
            expected[f"shape/{x:g}"] = sum(v * x**i for i, v in a.items()) / below
        for p in (0, 1, 5, 25, 50, 75, 95, 99, 100):
            expected[f"input_percentile/{p}"] = z.quantile(p / 100).item()
        expected["gradient_norm"] = of_weights(witness, rational)["gradient_norm"]
        assert log.under(f"critic/{index}/rational") == pytest.approx(expected, rel=1e-4, abs=1e-6)


# Churn


class FirstUpdate(Callback):
    """Keeps each network's minibatch, and its weights around its first update of the last batch."""

    def __init__(self):
        self.copies, self.minibatches = defaultdict(list), {}

    def on_train_batch_start(self, trainer, agent, batch, index):
        self.copies.clear()
        self.minibatches.clear()

    def on_train_start(self, trainer, agent):
        update = agent.update

        def recorded(learner, compute_loss, *size):
            first = learner.networks[0] not in self.copies
            before = deepcopy(learner.networks)
            update(learner, compute_loss, *size)
            for network, *pair in zip(
                learner.networks, before, deepcopy(learner.networks), strict=True
            ):
                if first:
                    self.copies[network] = pair
                    given = compute_loss.args[0]
                    self.minibatches[network] = given["input"] if agent.on_policy else given

        agent.update = recorded


@pytest.mark.parametrize(
    ("algorithm", "task", "settings"),
    [
        ("TD3", "Pendulum-v1", {}),
        ("PPO", "Pendulum-v1", {"encoder_hidden": [8]}),
        ("PPO", "CartPole-v1", {}),
    ],
)
def test_churn_is_one_updates_change_outside_its_minibatch(algorithm, task, settings):
    """The edit that follows each optimizer step is part of the update, wherever it is listed."""
    first, edit = FirstUpdate(), callbacks.WeightDecay(1.0)
    agent, log = run(small(algorithm, **settings), Churn(), edit, first, task=f"gym/{task}")
    assert not log.under("encoder")
    for network in (each for each in agent.networks if each.role != "encoder"):
        inputs, minibatch = all_inputs(agent, network), first.minibatches[network]
        inside = (inputs[:, None, : minibatch.shape[1]] == minibatch).all(2).any(1).numpy()
        before, after = (array(copy(inputs)) for copy in first.copies[network])
        if network.role == "critic":
            change = np.abs(after - before)
        elif task == "CartPole-v1":
            change = after.argmax(1) != before.argmax(1)
        else:
            change = (after - before) ** 2
        assert log.under(network.name) == {"churn": pytest.approx(change[~inside].mean(), rel=1e-4)}
        assert change[~inside].mean() != pytest.approx(change.mean(), rel=1e-3)


@pytest.mark.parametrize("algorithm", ["TD3", "PPO"])
def test_without_learning_there_is_no_churn_even_with_noisy_activations(algorithm):
    agent = small(algorithm, learning_rate=STILL)
    agent, log = run(agent, callbacks.AID(0.6), Churn(every=32), rounds=2)
    for network in agent.networks:
        churn = {s: log.under(network.name, s) for s in log.metrics if log.under(network.name, s)}
        assert churn == {s: {"churn": pytest.approx(0, abs=1e-20)} for s in (32, 64, 96, 128)}


def test_churn_says_so_when_no_state_lies_outside_the_minibatch():
    _, log = run(small("TD3"), Churn(targets="actor"), task=toy("Terminal"))
    assert not log.under("actor")
    assert ("churn", "not measured for actor: the minibatch held every state drawn") in log.events


# PlasticityProbe


def small_probe(updates=5, **settings):
    return PlasticityProbe(samples=16, batch_size=16, updates=updates, repeats=1, **settings)


def test_a_dead_network_has_no_plasticity_and_has_lost_what_it_had():
    def kill(network):
        network.body.layer1.bias.fill_(-1e3)
        network.body.head.bias.fill_(50)

    methods = [Edit(kill, "critic"), small_probe(300, targets="critic")]
    logged = run(small("PPO", hidden=[32, 32]), *methods)[1].under("critic")
    assert logged["probe_plasticity"] == pytest.approx(0, abs=1e-3)
    # A sine's variance, which is the most that can be scored, is about a half.
    assert 0.25 < logged["probe_initial_plasticity"] < 0.75
    assert logged["probe_plasticity_loss"] == pytest.approx(
        logged["probe_initial_plasticity"], abs=1e-3
    )


class Doubling(Method):
    def on_build(self, agent):
        for network in self.networks:
            network.body.layer0.weight.data.mul_(2)


@pytest.mark.parametrize(
    "method",
    [callbacks.Kron, callbacks.Muon, callbacks.UPGD, callbacks.Simba, callbacks.AID, Doubling],
)
def test_no_plasticity_is_lost_at_the_initial_weights(method):
    """The first measurement comes before any update."""
    _, log = run(small("TD3"), small_probe(every=16), method(), steps=24)
    for name in ("actor", "critic1", "critic2"):
        assert log.under(name, 16)["probe_plasticity_loss"] == 0
        assert log.under(name, 24)["probe_plasticity_loss"] != 0


@pytest.mark.parametrize(
    "method",
    [lambda: PlasticityInjection(2), lambda: callbacks.SpectralNorm("activations")],
    ids=["injection", "running statistics"],
)
def test_the_probe_works_on_copies_and_its_baseline_ignores_training(method):
    probe = small_probe(targets="critic")
    agent, _ = run(small("PPO", encoder_hidden=[8]), method(), probe)
    inputs = all_inputs(agent, agent.critic)[:16]
    weights, optimizer = deepcopy((agent.state_dict(), agent.learner.optimizer.state_dict()))
    with torch.no_grad():
        first = probe.measure(agent, agent.critic, inputs)
        assert same_weights(agent.state_dict(), weights)
        torch.testing.assert_close(
            agent.learner.optimizer.state_dict()["state"], optimizer["state"], rtol=0, atol=0
        )
        for tensor in agent.state_dict().values():
            tensor.mul_(0.5)
        second = probe.measure(agent, agent.critic, inputs)
    assert second["probe_initial_plasticity"] == first["probe_initial_plasticity"]
    assert second["probe_plasticity"] != first["probe_plasticity"]


# Settings


@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        (lambda: PlasticityMetrics(every=65), r"every \(65\) would never come in a run of 64"),
        (lambda: Churn(every=65), "Churn.every .* would never come"),
        (lambda: PlasticityMetrics(per_layer=True, targets="actor"), "per_layer would have no"),
        (lambda: PlasticityMetrics(dormant_threshold=0.1, targets="actor"), "threshold would have"),
        (lambda: NTK(per_layer=True), "no hidden layer in critic"),
        (lambda: NTK(targets="encoder"), "encoder has no outputs"),
        (lambda: NTK(samples=0), "NTK.samples must be positive"),
        (lambda: GraMa(targets="critic"), "critic has no hidden layer"),
        (lambda: GraMa(threshold=2), "between 0 and 1"),
        (lambda: Churn(targets="encoder"), "encoder has no outputs"),
        (RationalMetrics, "has no rational activation"),
        (lambda: PlasticityProbe(samples=8), "batch_size .256. is more than its samples"),
    ],
)
def test_settings_that_cannot_apply_are_refused(metric, reason):
    with pytest.raises(ConfigError, match=reason):
        run(small("PPO", hidden=[], encoder_hidden=[8]), metric())
