"""Plasticity injection: a new head, and the same outputs."""

from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, events, last_checkpoint, same_weights, small_run
from own_parts import Normed, Plain, changed, fire, moments, noise, regress, weights
from redraws import EARLY, assert_orthogonal, same_moments, shared, td3
from torch import nn
from torch.testing import assert_close

import plasticine
from plasticine.callbacks import (
    TRAC,
    CustomNetwork,
    LayerNorm,
    PlasticityInjection,
    Reset,
    SpectralNorm,
)
from plasticine.core import reset_units


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(
    "others", [list, lambda: [LayerNorm(), TRAC(targets="all")], lambda: [CustomNetwork(Normed)]]
)
def test_each_injection_keeps_every_output_and_the_trainable_parameters(layers, others):
    method = PlasticityInjection(layers, **EARLY)
    agent = td3(*others(), method)
    copies = [copy for network in agent.networks for copy in agent.copies_of(network)]
    for _ in range(3):
        regress(agent, agent.critic1, 5)
        agent.critic_learner.update_targets(0.3)
        outputs = [copy(noise(copy)) for copy in copies]
        trainable = {name: p.shape for name, p in agent.named_parameters() if p.requires_grad}
        fire(method, agent)
        for copy, output in zip(copies, outputs, strict=True):
            assert torch.equal(copy(noise(copy)), output)
        assert trainable == {k: p.shape for k, p in agent.named_parameters() if p.requires_grad}


@pytest.mark.parametrize("layers", [1, 2])
def test_after_an_injection_only_the_new_head_and_the_encoder_learn(layers):
    method = PlasticityInjection(layers, targets="critic1", **EARLY)
    agent = td3(method)
    critic, target = agent.critic1, agent.target_critic1
    old, old_target = weights(critic.body.head.head), weights(target.body.head.head)
    state = moments(agent)
    fire(method, agent)

    new = weights(critic.body.head.head)
    assert_orthogonal(new["weight" if layers == 1 else "head.weight"], 1)
    assert not any(torch.equal(old[name], new[name]) for name in old)
    assert not same_weights(old, old_target)
    for copy, kept in [(critic, old), (target, old_target)]:
        head = copy.body.head
        assert same_weights(weights(head.frozen[-2]), kept)
        assert same_weights(weights(head.frozen[-1]), new)
        assert same_weights(weights(head.head), new)
    assert same_moments(
        moments(agent), {k: v for k, v in state.items() if not k.startswith("critic1.body.head")}
    )

    before = weights(critic)
    assert regress(agent, critic, 40) < 0.2
    assert changed(critic, before) == {name for name in before if "frozen" not in name}
    agent.critic_learner.update_targets(1.0)
    assert_close(target(noise(critic)), critic(noise(critic)))


def test_the_encoders_gradient_comes_through_all_three_heads():
    agent = shared(PlasticityInjection(), hidden=[])
    head = agent.critic.body.head
    old, copy, new = (layer.weight for layer in (*head.frozen, head.head))
    assert (new - copy).abs().max() > 1e-3
    layer, inputs = agent.encoder.body.layer0, noise(agent.critic)
    by_hand = layer(inputs).relu() @ (old + new - copy).T
    gradients = [
        torch.autograd.grad(y.sum(), layer.weight) for y in (agent.critic(inputs), by_hand)
    ]
    assert_close(*gradients)


@pytest.mark.parametrize("layers", [1, 2])
def test_a_recycled_unit_is_cut_from_the_frozen_heads_too(layers):
    agent = shared(PlasticityInjection(layers, every=16), hidden=[16] * (layers - 1))
    [site] = agent.encoder.sites
    reset_units(agent, {site: torch.arange(12) == 3}, torch.Generator())
    inputs = noise(agent.critic)
    outputs = agent.actor(inputs), agent.critic(inputs)
    site.layer.bias.data[3] = 100
    assert_close((agent.actor(inputs), agent.critic(inputs)), outputs, rtol=0, atol=0)


@pytest.mark.parametrize("layers", [1, 2])
def test_injection_keeps_outputs_under_spectral_norm(layers):
    method = PlasticityInjection(layers, **EARLY)
    agent = td3(SpectralNorm(layers="all"), method)
    critic = agent.critic1
    output = critic(noise(critic))
    agent.batch_start.steps = 0
    agent.intervene()
    assert len(critic.body.head.frozen) == 4
    assert torch.equal(critic(noise(critic)), output)
    frozen = weights(critic.body.head.frozen)
    assert regress(agent, critic, 40) < 0.5
    assert not changed(critic.body.head.frozen, frozen)


def test_a_reset_after_an_injection_leaves_only_a_fresh_head():
    method = Reset(**EARLY)
    agent = td3(PlasticityInjection(), method)
    fire(method, agent)
    for critic in (agent.critic1, agent.target_critic1):
        body, inputs = critic.body, noise(critic)
        features = body.layer1(body.layer0(inputs).relu()).relu()
        assert_close(critic(inputs), features @ agent.critic1.body.head.head.weight.T)


def one_activation(inputs, outputs):
    act = nn.Tanh()
    layers = nn.Linear(inputs, 8), act, nn.Linear(8, 8), act, nn.Linear(8, outputs)
    return nn.Sequential(*layers, nn.Sigmoid())


class TwoNames(Plain):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.net = nn.Sequential(self.fc1, nn.ReLU(), self.fc2, nn.ReLU(), self.out)

    def forward(self, x):
        return self.net(x)


@pytest.mark.parametrize(("network", "layers"), [(one_activation, 2), (TwoNames, 1)])
def test_a_users_network_is_the_same_function_with_an_injectable_head(network, layers):
    method = PlasticityInjection(layers, at=[2])
    agent = td3(CustomNetwork(network), method, learning_rate=1e-12)
    plain = td3(CustomNetwork(network), learning_rate=1e-12)
    inputs = noise(agent.critic1)
    assert_close(agent.critic1(inputs), plain.critic1(inputs))
    if layers == 2:
        agent.critic1.heads[0].bias.data += 100
        assert_close(agent.critic1(inputs), torch.ones(32, 1))


def test_an_injected_head_has_no_running_statistics_of_the_old_one():
    method = PlasticityInjection(2, **EARLY)
    agent = td3(CustomNetwork(Normed), method)
    [head] = agent.critic1.injectable_heads
    fire(method, agent)
    assert head.frozen[-2][1].running_mean.all()
    assert not head.head[1].running_mean.any()


def entry(name, **settings):
    return {"class_path": name, "init_args": settings}


STEPS = {"unit": "steps"}
COMBINATIONS = {
    "TD3": [
        entry("PlasticityInjection", layers=2, every=30),
        entry("ReDo", every=14, samples=16, threshold=0.5, **STEPS),
        entry("Reset", every=None, at=[70], targets="actor", **STEPS),
        "SpectralNorm",
        "TRAC",
    ],
    "PPO": [
        entry("PlasticityInjection", every=30),
        entry("ShrinkPerturb", every=64, **STEPS),
        "SoftShrinkPerturb",
        entry("ContinualBackprop", rate=0.05, maturity=2),
    ],
}


@pytest.mark.parametrize("algorithm", COMBINATIONS)
def test_a_continued_run_regrows_its_injected_heads(algorithm):
    settings = small_run(algorithm, "gym/toy_envs:Echo-v0", 128)
    settings["trainer.callbacks"] = COMBINATIONS[algorithm]
    plasticine.fit(overrides=settings, run_dir="whole")
    for stop in (64, 90, None):
        plasticine.fit(overrides=settings, run_dir="parts", stop_after=stop)
    assert_same_run(Path("whole"), Path("parts"))
    saved = last_checkpoint("parts")["state_dict"]
    heads = {k.split("frozen.")[1][0] for k in saved if k.startswith("critic") and "frozen" in k}
    assert len(heads) == 2 * len(events("parts", "plasticity_injection")) >= 6


def test_by_default_it_injects_once_half_way_even_if_the_run_is_extended():
    settings = {**small_run("PPO", steps=128), "trainer.callbacks": ["PlasticityInjection"]}
    plasticine.fit(overrides=settings, run_dir="run")
    plasticine.fit(overrides={**settings, "data.rounds": 3}, run_dir="run", extend=True)
    assert [row["step"] for row in events("run", "plasticity_injection")] == ["64"]
