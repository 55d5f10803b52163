"""The `diagnostics/` values, and the warnings that the progress output and reports derive."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from helpers import SMALL, Log, rows, same_weights, small, small_run, toy, toy_for, train
from hypothesis import given
from hypothesis import strategies as st
from made_runs import make_run, summarized
from stable_baselines3 import PPO as SB3PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import explained_variance

import plasticine
from plasticine.algorithms import PPO
from plasticine.callbacks import SAM
from plasticine.core import Method
from plasticine.functional.diagnostics import compute_explained_variance
from plasticine.run.diagnostics import Diagnostics
from plasticine.run.health import find_warnings

SATURATED = "the policy is saturated"
OUT_OF_RANGE = "values lie outside what the rewards allow"
DORMANT = "most units are dormant"
COMMON_NAMES = {"learning_rate", "dormant_ratio"}
VALUE_NAMES = {"q_mean", "q_lower_bound", "q_upper_bound"}
PPO_NAMES = {"approx_kl", "clip_fraction", "explained_variance"}


def get_diagnostics(log):
    prefix = "diagnostics/"
    return {k.removeprefix(prefix): v for k, v in log.metrics.items() if k.startswith(prefix)}


def train_with_diagnostics(agent, task, step_count=300, callbacks=(), **data):
    log = Log()
    train(agent, task, step_count, [*callbacks, Diagnostics(), log], **data)
    return get_diagnostics(log)


class Corrupt(Method):
    """Sets the biases of an actor and its critics to values whose diagnostics are known."""

    def after_batch(self, agent):
        agent.actor.body.head.bias.data.fill_(50)
        agent.actor.body.layer0.bias.data.fill_(-1000)
        agent.actor.body.layer1.bias.data.copy_(torch.tensor([1.0] * 4 + [-1.0] * 12))
        for critic, value in ((agent.critic1, -20), (agent.critic2, -40)):
            critic.body.head.weight.data.zero_()
            critic.body.head.bias.data.fill_(value)


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        ("TD3", {*VALUE_NAMES, "action_saturation", "entropy"}),
        ("SAC", {*VALUE_NAMES, "action_saturation", "entropy"}),
        ("PPO", {*PPO_NAMES, "action_saturation", "entropy"}),
        ("PQN", {*VALUE_NAMES, "epsilon", "entropy"}),
        ("C51", {*VALUE_NAMES, "epsilon", "entropy"}),
        ("SPR", VALUE_NAMES),
    ],
)
def test_an_algorithm_logs_its_diagnostics_without_changing_its_weights(algorithm, expected):
    task, agent = toy_for(algorithm, "Counter"), small(algorithm)
    values = train_with_diagnostics(agent, task, 270, rounds=2)
    assert set(values) == COMMON_NAMES | expected
    assert all(map(math.isfinite, values.values()))
    plain = train(small(algorithm), task, 270, rounds=2)
    assert same_weights(agent.state_dict(), plain.state_dict())


def test_td3_diagnostics_equal_values_derived_by_hand():
    agent = small("TD3", discount=0.9, anneal_learning_rate=True)
    values = train_with_diagnostics(agent, toy("RicherCounter"), callbacks=[Corrupt()])
    assert values == pytest.approx(
        {
            "learning_rate": 1e-2 * 2 / 300,
            "q_mean": -30,
            "q_lower_bound": 0,
            "q_upper_bound": 2 / (1 - 0.9),
            "action_saturation": 1,
            "dormant_ratio": (16 + 12) / 32,
            "entropy": 0.5 * math.log(2 * math.pi * math.e * 0.1**2),
        }
    )


def test_value_bounds_include_the_entropy_bonus_and_need_a_discount_below_one():
    agent = small("SAC", discount=0.5, initial_temperature=3.0)
    values = train_with_diagnostics(agent, toy("Counter"))
    assert values["q_lower_bound"] == pytest.approx(-3 / 0.5)
    assert values["q_upper_bound"] == pytest.approx((1 + 3 * math.log(2)) / 0.5)
    undiscounted = train_with_diagnostics(small("TD3", discount=1.0), toy("Counter"))
    assert VALUE_NAMES & set(undiscounted) == {"q_mean"}


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_ppo_diagnostics_equal_those_of_stable_baselines3_training_on_the_same_rollout(task):
    size, epochs, rate = 128, 6, 1e-2
    peer = SB3PPO(
        "MlpPolicy",
        gymnasium.make(task),
        rate,
        n_steps=size,
        batch_size=size,
        n_epochs=epochs,
        vf_coef=0.25,  # Our value loss has a factor of 1/2.
        policy_kwargs={"net_arch": [16, 16], "activation_fn": torch.nn.ReLU},
        device="cpu",
    )
    peer.set_logger(Logger(None, []))

    class CopyToPeer(Method):
        def on_new_objective(self, agent):
            policy, buffer = peer.policy, peer.rollout_buffer
            extractor = policy.mlp_extractor
            layers = [*extractor.policy_net[::2], policy.action_net]
            layers += [*extractor.value_net[::2], policy.value_net]
            for layer, source in zip(layers, agent.actor.layers + agent.critic.layers, strict=True):
                layer.load_state_dict(source.state_dict())
            rollout = agent.rollout.at(slice(None)) | agent.recent.at(slice(None))
            for name, field in {
                "observations": rollout["input"],
                "actions": rollout["action"],
                "log_probs": rollout["log_prob"],
                "values": rollout["value"],
                "advantages": rollout["advantage"],
                "returns": rollout["value"] + rollout["advantage"],
            }.items():
                getattr(buffer, name)[:] = field.numpy().reshape(getattr(buffer, name).shape)
            buffer.full = True

    agent = small("PPO", rollout_steps=size, batch_size=size, epochs=epochs, value_clip=None)
    values = train_with_diagnostics(agent, f"gym/{task}", size, [CopyToPeer()])
    peer.train()
    expected = {name: peer.logger.name_to_value[f"train/{name}"] for name in PPO_NAMES}
    assert expected["clip_fraction"] > 0.01
    assert {name: values[name] for name in PPO_NAMES} == pytest.approx(expected, rel=1e-3)


def test_ppo_diagnostics_ignore_the_second_pass_of_sam():
    agent = small("PPO", rollout_steps=64, batch_size=64, epochs=1)
    values = train_with_diagnostics(agent, "gym/Pendulum-v1", 64, [SAM(radius=5.0)])
    assert values["approx_kl"] == pytest.approx(0, abs=1e-9)
    assert values["clip_fraction"] == 0


def test_a_ppo_subclass_with_its_own_loss_logs_no_ratio_diagnostics():
    class ValueOnlyPPO(PPO):
        def loss(self, rows):
            return self.critic(rows["input"]).square().mean()

    values = train_with_diagnostics(ValueOnlyPPO(**SMALL["PPO"]), "gym/CartPole-v1", 64)
    assert set(values) == {"learning_rate"}


@given(st.integers(0, 1000), st.sampled_from([0.0, 1.0, 100.0]))
def test_explained_variance_equals_that_of_stable_baselines3(seed, scale):
    value, target = np.random.default_rng(seed).normal(size=(2, 20)) * [[1], [scale]]
    result = compute_explained_variance(torch.tensor(value), torch.tensor(target))
    assert result == pytest.approx(explained_variance(value, target), nan_ok=True)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"action_saturation": 0.97}, {SATURATED}),
        ({"action_saturation": 0.53, "dormant_ratio": 0.5}, set()),
        ({"dormant_ratio": 0.51}, {DORMANT}),
        ({"q_mean": -3, "q_lower_bound": 0, "q_upper_bound": 100}, {OUT_OF_RANGE}),
        ({"q_mean": 150, "q_lower_bound": 0, "q_upper_bound": 100}, {OUT_OF_RANGE}),
        ({"q_mean": 102, "q_lower_bound": 0, "q_upper_bound": 100}, set()),
        ({"q_mean": 0.01, "q_lower_bound": 0, "q_upper_bound": 0}, set()),
    ],
)
def test_a_warning_needs_three_consecutive_records(record, expected):
    assert set(find_warnings([{}, record, record, record])) == expected
    assert not find_warnings([record, record])
    assert not find_warnings([record, record, {}, record, record])


def test_the_progress_output_and_the_report_name_each_condition(capsys):
    settings = small_run("TD3", toy("Counter"), 260, rounds=3)
    settings["trainer.callbacks"] = [{"class_path": "test_diagnostics.Corrupt"}]
    run_dir = plasticine.fit(overrides=settings).run_dir
    output, (_, notes) = capsys.readouterr().out, summarized(run_dir)
    for condition in (SATURATED, OUT_OF_RANGE, DORMANT):
        assert output.count(f"Warning at step 780: {condition}") == 1
        assert output.count(f"Warning: {condition}") == 1
        assert sum(f"TD3 + Corrupt: {condition} in 1 of 1 runs" in note for note in notes) == 1
    assert "mean Q is -30, and returns are within [0, 100]" in output


def test_a_healthy_run_logs_diagnostics_and_no_warning(capsys):
    run_dir = plasticine.fit(overrides=small_run("PPO", "gym/CartPole-v1", 260, rounds=3)).run_dir
    logged = [row for row in rows(run_dir, "metrics") if row["name"] == "diagnostics/dormant_ratio"]
    assert [row["step"] for row in logged] == ["260", "520", "780"]
    assert "Warning" not in capsys.readouterr().out
    assert summarized(run_dir)[1] == []


def test_the_report_counts_runs_with_a_condition_at_the_end_of_any_task():
    for seed, saturated_steps in enumerate([(800, 900, 1000), (500, 600, 700), (1900, 2000)]):
        metrics = [
            (step, "diagnostics/action_saturation", 0.9 if step in saturated_steps else 0.1)
            for step in range(100, 2001, 100)
        ]
        make_run(f"runs/seed-{seed}", [1, 1], seed=seed, metrics=metrics, rounds=2)
    assert summarized("runs")[1] == [
        f"PPO: {SATURATED} in 1 of 3 runs (for example, 90% of actions are at their bounds)."
    ]
