"""The defaults of PQN, SPR and C51 are their authors', or are refused where those cannot work."""

import pytest
import torch
from helpers import ROOT, SMALL, same_weights, small, toy, train

import plasticine
from plasticine import algorithms
from plasticine.config.files import read_config
from plasticine.core import ConfigError


def build_without_support(algorithm, **settings):
    arguments = {k: v for k, v in SMALL[algorithm].items() if not k.endswith("_return")}
    return {"class_path": algorithm, "init_args": arguments | settings}


def test_the_loss_of_pqn_is_half_the_mean_squared_error():
    agent = train(small("PQN"), "gym/CartPole-v1", 32)
    agent.critic.body.head.weight.data.zero_()
    agent.critic.body.head.bias.data.copy_(torch.tensor([1.0, 5.0]))
    rows = {"input": torch.zeros(2, 4), "action": torch.tensor([0, 1]), "target": torch.ones(2) * 2}
    assert agent.loss(rows).item() == 0.5 * (1**2 + 3**2) / 2


def test_the_target_network_of_spr_equals_the_online_network():
    agent = train(small("SPR"), toy("MatchImage"), 40)
    for network, target in zip(agent.learner.networks, agent.learner.targets, strict=True):
        assert same_weights(network.state_dict(), target.state_dict())


@pytest.mark.parametrize("name", ["atari_100k", "atari_100k_resets"])
def test_the_spr_experiments_have_the_default_target_rate(name):
    arguments = read_config(ROOT / f"experiments/{name}.yaml")["model"]["init_args"]
    assert arguments["target_rate"] == algorithms.SPR().target_rate == 1


@pytest.mark.parametrize(
    ("algorithm", "data"),
    [
        ("C51", {"tasks": ["gym/CartPole-v1"]}),
        ("SPR", {"tasks": [toy("MatchImage")]}),
        ("C51", {"tasks": ["ale/Pong"], "ale": {"clip_rewards": False}}),
    ],
)
@pytest.mark.parametrize("given", [{}, {"min_return": 0}])
def test_the_default_support_is_refused_without_clipped_atari_rewards(algorithm, data, given):
    model = build_without_support(algorithm, **given)
    settings = {"model": model, "data": {**data, "steps_per_task": 64}}
    with pytest.raises(ConfigError, match=r"model.min_return and model.max_return must be set"):
        plasticine.fit(overrides=settings)


@pytest.mark.parametrize(
    ("task", "given", "expected"),
    [
        ("ale/Pong", {}, (-10, 10)),
        ("gym/CartPole-v1", {"min_return": 0, "max_return": 100}, (0, 100)),
    ],
)
def test_the_resolved_support_is_used_and_stored(task, given, expected):
    data = {"tasks": [task], "steps_per_task": 32}
    result = plasticine.fit(
        overrides={"model": build_without_support("C51", **given), "data": data}
    )
    assert tuple(result.agent.critic.atoms[[0, -1]].tolist()) == expected
    stored = read_config(result.run_dir / "config.yaml")["model"]["init_args"]
    assert (stored["min_return"], stored["max_return"]) == expected
