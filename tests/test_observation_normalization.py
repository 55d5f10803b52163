"""`normalize_observations` of TD3 and SAC."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformObservation
from helpers import assert_same_run, small, small_run, train
from torch.testing import assert_close

import plasticine
from plasticine.callbacks import Simba
from plasticine.nn import Standardize

pytestmark = pytest.mark.parametrize("algorithm", ["TD3", "SAC"])
SCALES = np.array([1000, 0.5, 30], np.float32)


def make_rescaled_pendulum():
    space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float32)
    return TransformObservation(gymnasium.make("Pendulum-v1"), lambda x: SCALES * x, space)


gymnasium.register("RescaledPendulum-v0", make_rescaled_pendulum)


def test_every_consumer_standardizes_by_the_statistics_of_all_observations(algorithm):
    agent = train(small(algorithm, normalize_observations=True), steps=120, num_envs=2)
    stored = agent.replay.at(slice(None))
    raw, action = stored["observation"], stored["action"]
    assert_close(raw[:, :2].norm(dim=1), torch.ones(120))
    std, mean = torch.std_mean(raw, 0, correction=0)
    expected = (raw - mean) / std

    def assert_rows_of(actual, table):
        assert torch.cdist(actual.double(), table.double()).amin(1).max() < 1e-3

    sampled = agent.sample_transitions(50)
    assert_rows_of(sampled["observation"], expected)
    assert_rows_of(sampled["next_observation"], (stored["next_observation"] - mean) / std)
    inputs = agent.sample_inputs(50, torch.Generator())
    pairs = torch.cat([expected, action], 1)
    assert_rows_of(inputs[agent.actor], expected)
    assert_rows_of(inputs[agent.critic1], pairs)
    values = (agent.critic1(pairs) + agent.critic2(pairs)).squeeze(1) / 2
    assert_close(agent.choose(raw, None), agent.actor(expected), atol=1e-3, rtol=0)
    assert_close(agent.estimate_returns(raw, action), values, atol=1e-2, rtol=0)


@pytest.mark.parametrize("normalize", [True, False])
def test_training_is_invariant_to_the_units_of_observations(algorithm, normalize):
    first, second = (
        train(small(algorithm, normalize_observations=normalize, warmup_steps=200), task, 220)
        for task in ("gym/Pendulum-v1", "gym/RescaledPendulum-v0")
    )
    actions = [agent.replay.at(slice(200, None))["action"] for agent in (first, second)]
    assert torch.allclose(*actions, atol=0.01) == normalize


def test_a_run_continues_exactly_and_loads_its_statistics(algorithm):
    settings = small_run(algorithm, rounds=2) | {"model.normalize_observations": True}
    whole = plasticine.fit(overrides=settings, run_dir="whole")
    plasticine.fit(overrides=settings, run_dir="parts", stop_after=90)
    assert_same_run(whole.run_dir, plasticine.fit(overrides=settings, run_dir="parts").run_dir)
    observation, loaded = torch.ones(1, 3), plasticine.load("whole").agent
    assert torch.equal(loaded.choose(observation, None), whole.agent.choose(observation, None))


def test_a_switch_can_clear_the_statistics(algorithm):
    agent = small(algorithm, normalize_observations=True)
    train(agent, steps=40, rounds=2, keep_normalizers=False)
    last_task = agent.replay.at(slice(40, None))["observation"]
    assert_close(agent.prepare_observations(last_task).mean(0), torch.zeros(3), atol=1e-3, rtol=0)


def test_simba_does_not_standardize_twice(algorithm):
    agent = train(small(algorithm, normalize_observations=True), steps=30, callbacks=[Simba()])
    assert not any(isinstance(module, Standardize) for module in agent.modules())
