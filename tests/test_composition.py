"""Sets of methods train with every one of them acting, or are refused with the conflict named."""

from itertools import combinations
from pathlib import Path

import pytest
import torch
import yaml
from helpers import last_checkpoint, run_command, same_weights, small_run, toy, train
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from lightning.pytorch.plugins import MixedPrecision
from roster import METHODS, ONE_NETWORK, ROUNDS, SENSELESS, SETUPS, STEPS, entry, method

from plasticine import algorithms
from plasticine.errors import ConfigError

DOUBLING = {"CReLU", "FourierFeatures"}
EXCLUSIVE = [
    {"AID", "LeakyReLU", "ConstrainedRational", "Rational", *DOUBLING},
    {"BroNet", "LayerNorm", "NormalizeProject", "Simba", "SimbaV2"},
    {"NormalizeProject", "SimbaV2", "SpectralNorm", "WeightClipping"},
    {"AdamRel", "Kron", "Muon", "UPGD"},
    {"Parseval", "SpectralNorm"},
    {"SpectralRegularization", "SpectralNorm"},
    {"SelfNormalizedResets", *DOUBLING},
]
"""Two of one group cannot share a network."""

COVERING_SETS = [
    "Simba AID Kron TRAC SAM ReDo PlasticityInjection L2 SpectralNorm SoftShrinkPerturb PFO",
    "SimbaV2 ConstrainedRational Muon ContinualBackprop Reset Parseval CChain WeightDecay",
    "NormalizeProject Rational UPGD SelfNormalizedResets ShrinkPerturb SpectralRegularization",
    "BroNet CReLU AdamRel ReGraMa Regenerative WeightClipping",
    "LayerNorm FourierFeatures",
    "LeakyReLU",
]


def run(label, listed):
    """`listed` holds a name and targets for each method."""
    algorithm, options, task = SETUPS[label]
    methods = [method(name, targets=targets) for name, targets in listed]
    return train(getattr(algorithms, algorithm)(**options), task, STEPS, methods, rounds=ROUNDS)


def assert_each_acts(label, listed):
    whole = run(label, listed).state_dict()
    for left_out in listed:
        rest = run(label, [each for each in listed if each != left_out]).state_dict()
        assert not same_weights(whole, rest), f"{left_out} did nothing"


def conflicts(label, listed):
    algorithm = SETUPS[label][0]
    found = [
        (first, second)
        for (first, these), (second, those) in combinations(listed, 2)
        if any({first, second} <= group for group in EXCLUSIVE)
        and (these == those or "all" in (these, those) or algorithm in ONE_NETWORK)
    ]
    return found + [(name, algorithm) for name, _ in listed if (name, algorithm) in SENSELESS]


LISTS = st.lists(
    st.tuples(
        st.sampled_from([name for name in METHODS if name != "CustomNetwork"]),
        st.sampled_from(["all", "all", "actor", "critic"]),
    ),
    min_size=2,
    max_size=5,
    unique_by=lambda each: each[0],
)


def check_a_random_set(label, listed):
    if expected := conflicts(label, listed):
        with pytest.raises(ConfigError) as refusal:
            run(label, listed)
        assert any(all(name in str(refusal.value) for name in pair) for pair in expected)
    else:
        assert_each_acts(label, listed)


@settings(max_examples=6, phases=[Phase.generate])
@given(st.sampled_from(list(SETUPS)), LISTS)
def test_a_random_set_trains_or_is_refused(label, listed):
    check_a_random_set(label, listed)


@pytest.mark.slow
@settings(max_examples=200, phases=[Phase.generate])
@given(st.sampled_from(list(SETUPS)), LISTS)
def test_many_random_sets_train_or_are_refused(label, listed):
    check_a_random_set(label, listed)


@pytest.mark.parametrize(
    "pair", [pair for group in EXCLUSIVE for pair in combinations(sorted(group), 2)], ids="+".join
)
def test_each_conflict_is_named_in_either_order(pair):
    for names in (pair, pair[::-1]):
        check_a_random_set("PPO", [(name, "all") for name in names])


@pytest.mark.parametrize("label", [pytest.param("TD3", marks=pytest.mark.slow), "PPO"])
@pytest.mark.parametrize(
    "listed",
    [
        [(name, "all") for name in ("LayerNorm", "CReLU", "ReDo", "L2", "TRAC")],
        [(name, "all") for name in ("ConstrainedRational", "Parseval", "SAM")],
        [(name, "all") for name in ("PlasticityInjection", "ReDo", "TRAC")],
        [("ReDo", "actor"), ("ReDo", "critic")],
    ],
    ids=lambda listed: "+".join(name for name, _ in listed),
)
def test_sets_that_must_train(label, listed):
    assert_each_acts(label, listed)


@pytest.mark.parametrize(
    ("model", "names", "reason"),
    [
        ({"activation": "tanh"}, ["CReLU"], "model.activation would have no effect, because CReLU"),
        ({"adam_eps": 1e-3}, ["Kron"], "model.adam_eps would have no effect, because Kron"),
    ],
)
def test_a_setting_that_every_network_overrides_is_refused(model, names, reason):
    def fit(targets):
        agent = algorithms.PPO(**{**SETUPS["PPO"][1], **model})
        train(agent, steps=32, callbacks=[method(name, targets=targets) for name in names])

    fit("actor")
    with pytest.raises(ConfigError, match=reason):
        fit("all")


def test_the_covering_sets_hold_every_method():
    assert {name for names in COVERING_SETS for name in names.split()} == set(METHODS) - {
        "CustomNetwork"
    }


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("names", COVERING_SETS, ids=lambda names: names.split()[0])
def test_every_method_trains_in_mixed_precision(names, precision):
    algorithm, options, task = SETUPS["PPO-encoder-discrete"]
    trainer = {"plugins": [MixedPrecision(precision, "cpu")]}
    agent = getattr(algorithms, algorithm)(**options)
    train(agent, task, STEPS, map(method, names.split()), trainer, rounds=ROUNDS)
    for network in agent.networks:
        assert all(p.dtype == torch.float32 and p.isfinite().all() for p in network.parameters())
    assert agent.learner.optimizer.state


@pytest.mark.slow
@pytest.mark.parametrize("names", COVERING_SETS, ids=lambda names: names.split()[0])
def test_two_ranks_keep_identical_weights(names):
    config = {
        **small_run("PPO", toy("BreakingCounter"), 2 * STEPS, rounds=ROUNDS),
        "trainer.callbacks": [*map(entry, names.split()), "GraMa", "Churn", "Evaluation"],
    }
    assert same_weights(*(checkpoint["state_dict"] for checkpoint in on_two_ranks(config)))


def on_two_ranks(config):
    config = {**config, "trainer.devices": 2, "trainer.strategy": "ddp"}
    Path("run.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    done = run_command("--config", "run.yaml", "--run_dir", "run", timeout=300)
    assert done.returncode == 0, done.stderr
    return [last_checkpoint("run", rank) for rank in (0, 1)]
