"""PlasticityMetrics' numbers, against values worked out another way."""

import math

import numpy as np
import pytest
import torch
from helpers import TEN_METRICS, small
from measuring import Edit, Witness, all_inputs, array, flat, of_weights, run

from plasticine import callbacks
from plasticine.callbacks import (
    GraMa,
    PlasticityInjection,
    PlasticityMetrics,
)


def of_units(*layers, fold=1):
    activity = [np.abs(array(x)).mean(0).reshape(fold, -1).mean(0) for x in layers]
    return {
        "dormant_ratio": flat(a / (a.mean() + 1e-9) <= 0.025 for a in activity).mean(),
        "active_fraction": flat(array(x) > 0 for x in layers).mean(),
    }


def of_features(features):
    matrix = array(features)
    values = np.linalg.svd(matrix, compute_uv=False)
    shares = values[values > 0] / values.sum()
    return {
        "stable_rank": np.argmax(shares.cumsum() > 0.99) + 1,
        "effective_rank": np.exp(-shares @ np.log(shares)),
        "feature_norm": np.sqrt((matrix**2).sum(1)).mean(),
        "feature_variance": ((matrix - matrix.mean(0)) ** 2).mean(),
    }


def assert_ten(log, witness, network, layers, features, fold=1):
    """`layers` holds each hidden layer's activations and then its modules."""
    expected = of_features(features) | of_weights(witness, network)
    if layers:
        expected |= of_units(*(layer[0] for layer in layers), fold=fold)
    for index, (output, *modules) in enumerate(layers):
        own = of_units(output, fold=fold) | of_features(output) | of_weights(witness, *modules)
        expected |= {f"{index}/{name}": value for name, value in own.items()}
    logged = log.under(network.name)
    assert (logged.pop("policy_entropy", None) is not None) == (network.role == "actor")
    assert logged == pytest.approx(expected, rel=1e-4)


def measured(algorithm, *methods, **settings):
    witness = Witness()
    metric = PlasticityMetrics(per_layer=True)
    return *run(small(algorithm, **settings), *methods, metric, witness), witness


@pytest.mark.parametrize("algorithm", ["TD3", "PPO"])
def test_each_layer_is_measured_on_its_own(algorithm):
    agent, log, witness = measured(algorithm, callbacks.LayerNorm(), hidden=[12, 7])
    for network in agent.networks:
        body = network.body
        first = body.norm0(body.layer0(all_inputs(agent, network))).relu()
        second = body.norm1(body.layer1(first)).relu()
        layers = [(first, body.layer0, body.norm0), (second, body.layer1, body.norm1)]
        assert_ten(log, witness, network, layers, second)


def test_dead_units_are_pooled_across_layers_of_different_widths():
    def kill(network):
        for layer, dead in [(network.body.layer0, 3), (network.body.layer1, 2)]:
            layer.weight.zero_()
            layer.bias.copy_((torch.arange(len(layer.bias)) >= dead) * 2.0 - 1)

    logged = measured("PPO", Edit(kill), hidden=[12, 4])[1].under("critic")
    shares = {name: logged[f"{name}dormant_ratio"] for name in ("", "0/", "1/")}
    assert shares == {"": 5 / 16, "0/": 3 / 12, "1/": 2 / 4}
    assert logged["active_fraction"] == 11 / 16
    assert (logged["stable_rank"], logged["feature_variance"]) == (1, 0)
    assert logged["feature_norm"] == pytest.approx(math.sqrt(2))


def test_a_crelu_unit_counts_once_and_is_active_half_the_time():
    def one_sided(network):
        network.body.layer0.weight[:3] = 0
        network.body.layer0.bias[:3] = torch.tensor([0.0, 1.0, -1.0])

    agent, log, witness = measured("TD3", callbacks.CReLU(), Edit(one_sided))
    body = agent.critic2.body
    z = body.layer0(all_inputs(agent, agent.critic2))
    z2 = body.layer1(first := torch.cat([z, -z], 1).relu())
    second = torch.cat([z2, -z2], 1).relu()
    layers = [(first, body.layer0), (second, body.layer1)]
    assert_ten(log, witness, agent.critic2, layers, second, fold=2)
    assert log.under("critic2")["0/dormant_ratio"] == 1 / 16
    assert log.under("critic2")["1/active_fraction"] == 0.5


def test_the_features_of_a_residual_network_are_its_stream():
    agent, log, witness = measured("TD3", callbacks.BroNet([8, 8]))
    body = agent.critic1.body
    stream = body.norm(body.layer(all_inputs(agent, agent.critic1))).relu()
    layers = [(stream, body.layer, body.norm)]
    for block in (body.block0, body.block1):
        inner = block.norm(block.layer(stream)).relu()
        layers.append((inner, block.layer, block.norm))
        stream = stream + block.out_norm(block.out(inner))
    assert_ten(log, witness, agent.critic1, layers, stream)


@pytest.mark.parametrize("hidden", [[], [6]], ids=["head only", "own layer"])
def test_an_encoder_and_the_networks_that_read_it(hidden):
    agent, log, witness = measured("PPO", hidden=hidden, encoder_hidden=[10])
    layer = agent.encoder.body.layer0
    shared = layer(all_inputs(agent, agent.encoder)).relu()
    assert_ten(log, witness, agent.encoder, [(shared, layer)], shared)
    for network in (agent.actor, agent.critic):
        features = network.body.layer0(shared).relu() if hidden else shared
        layers = [(features, network.body.layer0)] if hidden else []
        assert_ten(log, witness, network, layers, features)


@pytest.mark.parametrize("depth", [1, 2])
def test_after_an_injection_the_parts_that_train_are_measured(depth):
    agent, log, witness = measured("TD3", PlasticityInjection(depth))
    body = agent.critic1.body
    assert len(body.head.frozen) == 2
    last = body.layer1 if depth == 1 else body.head.head.layer1
    first = body.layer0(all_inputs(agent, agent.critic1)).relu()
    second = last(first).relu()
    assert_ten(log, witness, agent.critic1, [(first, body.layer0), (second, last)], second)


def test_before_any_update_there_is_no_gradient_to_report():
    _, log = run(small("TD3"), PlasticityMetrics(every=16, samples=16), GraMa(every=16))
    assert set(log.under("actor", 16)) == TEN_METRICS - {"gradient_norm"}
    assert log.under("actor", 16)["weight_difference"] == 0
    assert set(log.under("actor", 32)) == TEN_METRICS | {"grama"}
