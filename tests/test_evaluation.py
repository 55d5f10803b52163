"""Evaluation and Overestimation, against episodes played and returns summed by hand."""

import math
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
import torch
from helpers import SMALL, small, toy
from measuring import STEPS, STILL, run
from toy_envs import Echo

from plasticine.algorithms import PPO, TD3
from plasticine.callbacks import Evaluation, Overestimation
from plasticine.core import Agent, ConfigError, Method
from plasticine.envs import ObservationOffset, Shift

OPENED = []


class Taped(Echo):
    """Keeps its episodes' seeds and rewards, and joins `OPENED`."""

    def __init__(self):
        self.seeds, self.rewards, self.closed = [], [], False
        OPENED.append(self)

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.rewards.append([])
        return super().reset(seed=seed)

    def step(self, action):
        outcome = super().step(action)
        self.rewards[-1].append(outcome[1])
        return outcome

    def close(self):
        self.closed = True


gymnasium.register("Taped-v0", Taped, max_episode_steps=10)
TAPED = "gym/Taped-v0"


@pytest.fixture(autouse=True)
def forget_environments():
    OPENED.clear()


def evaluated(log):
    steps = {
        step: {k.removeprefix("eval/"): v for k, v in values.items() if k.startswith("eval/")}
        for step, values in log.metrics.items()
    }
    return {step: values for step, values in steps.items() if values}


@torch.no_grad()
def play_by_hand(policy, seeds):
    returns = []
    for seed in seeds:
        env, total = Echo(), 0
        observation, _ = env.reset(seed=seed)
        for _ in range(10):
            action = policy(torch.tensor(observation)[None])[0].clamp(-1, 1).numpy()
            observation, reward, *_ = env.step(2 + 2 * action)
            total += reward
        returns.append(total)
    return {"return": np.mean(returns), "return_std": np.std(returns), "length": 10}


# Evaluation


@pytest.mark.parametrize("algorithm", ["TD3", "PPO"])
def test_the_figures_are_those_of_playing_by_hand_with_frozen_statistics(algorithm):
    class Before(Method):
        def on_task_start(self, agent):
            self.actor = deepcopy(agent.actor)

        def after_batch(self, agent):
            if algorithm == "PPO":
                self.normalizers = deepcopy(agent.normalizers)

    before = Before()
    agent, log = run(small(algorithm), before, Evaluation(every=32, episodes=3), task=TAPED)
    _, training, *separate = OPENED
    seeds = separate[0].seeds
    assert [(env.seeds, env.closed) for env in separate] == [(seeds, True)] * 3
    assert len(set(seeds) - set(training.seeds)) == 3

    standardize = before.normalizers.standardize if algorithm == "PPO" else torch.clone
    logged = evaluated(log)
    assert list(logged) == [0, 32, 64]
    assert logged[0] == pytest.approx(play_by_hand(before.actor, seeds), rel=1e-4)
    by_hand = play_by_hand(lambda observation: agent.actor(standardize(observation)), seeds)
    assert logged[64] == pytest.approx(by_hand, rel=1e-4)


@pytest.mark.parametrize("greedy", [True, False])
def test_discrete_actions_are_the_best_or_else_sampled(greedy):
    class Leaning(Method):
        """The right action gets a probability of a half."""

        def on_task_start(self, agent):
            for layer in agent.actor.layers:
                layer.weight.data.copy_(torch.eye(3))
            agent.actor.body.head.weight.data.mul_(math.log(2))

    agent = small("PPO", hidden=[3], normalize_observations=False)
    metric = Evaluation(episodes=40, greedy=greedy)
    logged = evaluated(run(agent, Leaning(), metric, task=toy("Match"), steps=32)[1])[0]
    assert logged["return"] == (10 if greedy else pytest.approx(5, abs=0.75))


def test_noise_is_that_of_training_and_the_same_each_time():
    """An actor that outputs 0 earns 1 − |2ε − u| a step, for noise ε and u uniform on ±1."""

    def returns(greedy):
        agent = small("TD3", learning_rate=STILL, exploration_noise=1e3)
        _, log = run(agent, Evaluation(episodes=20, greedy=greedy), task=toy("Echo"), steps=24)
        return [values["return"] for values in evaluated(log).values()]

    first, last = returns(False)
    assert first == last == pytest.approx(-10, abs=1.3)
    assert returns(True)[0] == pytest.approx(5, abs=0.7)


@pytest.mark.parametrize("tasks", ["current", "all"])
def test_each_task_of_a_shuffled_stream_keeps_its_own_figures(tasks):
    pay = {toy("Counter"): 1, toy("RicherCounter"): 2}
    data = {"task": list(pay), "steps": 32, "rounds": 3, "order": "shuffled", "seed": 1}
    _, log = run(small("PPO"), Evaluation(episodes=2, tasks=tasks), **data)
    order = [detail for event, detail in log.events if event in ("first_task", "task_switch")]
    assert len(set(order[::2])) == 2
    logged = evaluated(log)
    assert list(logged) == list(range(0, 193, 32))
    for current, values in zip([order[0], *order], logged.values(), strict=True):
        assert values["return"] == pay[current] * values["length"]
        assert len(values) == (9 if tasks == "all" else 3)
        if tasks == "all":
            assert values["return"] == values[f"{current}/return"]
            assert all(values[f"{t}/return"] == pay[t] * values[f"{t}/length"] for t in pay)


def test_each_round_is_evaluated_with_its_own_redrawn_parameters():
    class Pay(Shift):
        def draw(self, round_index, spaces, rng):
            return rng.uniform(1, 9)

        def apply(self, env, value):
            return gymnasium.wrappers.TransformReward(env, lambda reward: value * reward)

    data = {"task": toy("End5"), "steps": 32, "rounds": 3, "redraw": [Pay(), ObservationOffset()]}
    _, log = run(small("PPO"), Evaluation(episodes=1, tasks="all"), **data)
    pay = [float(detail.split("Pay=")[1].split(";")[0]) for _, detail in log.events]
    assert len(set(pay)) == 3
    for current, values in zip([0, 0, 1, 2], evaluated(log).values(), strict=True):
        returns = [values[f"{toy('End5')}@{index}/return"] for index in range(3)]
        assert returns == pytest.approx([5 * each for each in pay], rel=1e-5)
        assert values["return"] == returns[current]


def test_an_episode_without_an_end_is_cut():
    _, log = run(small("PPO"), Evaluation(episodes=1, max_steps=13), task=toy("Endless"))
    assert evaluated(log)[STEPS] == {"return": 13, "return_std": 0, "length": 13}


def lost(log):
    return sum("lost an evaluation episode: it broke" in detail for _, detail in log.events)


def test_a_lost_episode_is_reported_and_left_out():
    """Those of 5 steps break. Of the rest, a share p takes 7 steps and the others 3."""
    _, log = run(small("PPO"), Evaluation(episodes=12), task=toy("BreakingCounter"))
    finished, values = 12 - lost(log) // 2, evaluated(log)[STEPS]
    p = (values["return"] - 3) / 4
    assert 0 < finished < 12
    assert 0 < p < 1
    assert p * finished == pytest.approx(round(p * finished))
    assert values["return_std"] == pytest.approx(4 * math.sqrt(p * (1 - p)))


@pytest.mark.parametrize(
    ("metric", "count"), [(lambda: Evaluation(episodes=2), 4), (Overestimation, 20)]
)
def test_nothing_is_logged_if_every_episode_is_lost(metric, count):
    _, log = run(small("PPO"), metric(), task=toy("Broken"))
    assert lost(log) == count
    assert not evaluated(log)
    assert not log.under("critic")


def test_rewards_that_are_not_numbers_do_not_hide_the_runs_own_error():
    with pytest.raises(RuntimeError, match="gave a reward that is not finite"):
        run(small("PPO"), Evaluation(episodes=2), task=toy("NanCounter"))


# Overestimation


def bias_of(values, task, discount=0.9, pairs=1, offsets=(0, 0), **settings):
    """What is logged for a TD3 whose critics give `values(observation, action)` plus an offset."""

    class Oracle(Method):
        def after_batch(self, agent):
            if agent.task_ended:
                for critic, offset in zip((agent.critic1, agent.critic2), offsets, strict=True):
                    critic.forward = lambda x, c=offset: values(x[:, :-1], x[:, -1:]) + c

    agent = small("TD3", discount=discount, **settings)
    _, log = run(agent, Oracle(), Overestimation(pairs=pairs), task=task, steps=24)
    logged = log.under("critic", 24)
    return logged["overestimation"], logged["normalized_overestimation"]


def steady_values(end, discount):
    return lambda observation, _: (1 - discount ** (end - observation[:, 1:])) / (1 - discount)


@pytest.mark.parametrize(
    ("task", "end"), [("End5", 5), ("End400", 400), ("Limit200", math.inf), ("Endless", math.inf)]
)
def test_exact_values_have_no_bias(task, end):
    assert bias_of(steady_values(end, 0.99), toy(task), 0.99) == pytest.approx((0, 0), abs=1e-4)


@pytest.mark.parametrize("end", [5, 400])
@pytest.mark.parametrize("offset", [3, -3])
def test_the_critics_mean_offset_is_recovered_from_the_first_350_steps(end, offset):
    returns = np.array([sum(0.99**k for k in range(end - t)) for t in range(min(end, 350))])
    logged = bias_of(
        steady_values(end, 0.99), toy(f"End{end}"), 0.99, offsets=(offset - 1, offset + 1)
    )
    assert logged == pytest.approx((offset, np.mean(offset / np.maximum(returns, 10))), rel=1e-4)


@pytest.mark.parametrize(
    ("task", "length", "missed"), [("Limit200", 200, 0.2), ("Endless", 1000, 0)]
)
def test_a_time_limit_hides_the_share_of_the_bias_that_the_docstring_states(task, length, missed):
    bias, _ = bias_of(steady_values(math.inf, 0.99), toy(task), 0.99, offsets=(1, 1))
    scored = range(length * 35 // 100)
    assert bias == pytest.approx(np.mean([1 - 0.99 ** (length - t) for t in scored]), abs=1e-4)
    assert 1 - bias == pytest.approx(missed, abs=0.01)


def test_exact_values_of_a_noisy_policy_have_no_bias_at_a_time_limit():
    """Noise this large makes each action ±1, which earns −1 on average."""

    def values(observation, action):
        return 1 - (2 * action - observation).abs() - 0.95 / (1 - 0.95)

    bias, _ = bias_of(values, toy("Echo"), 0.95, pairs=400, exploration_noise=1e3)
    assert bias == pytest.approx(0, abs=0.35)


def test_episodes_are_played_until_there_are_enough_pairs():
    bias_of(lambda _, action: action, TAPED, pairs=13)
    assert [len(rewards) for rewards in OPENED[-1].rewards] == [10] * 4
    assert OPENED[-1].closed


def test_ppo_values_are_turned_back_into_raw_reward():
    class Valuing(Method):
        def after_batch(self, agent):
            agent.critic.body.head.weight.data.zero_()
            agent.critic.body.head.bias.data.fill_(7)

    agent = small("PPO", discount=0.5, rollout_steps=20)
    _, log = run(agent, Valuing(), Overestimation(pairs=5), task=toy("End5"), steps=40)
    # Rewards of 1 give these sums both up to each step and from each step.
    returns = np.array([1, 1.5, 1.75, 1.875, 1.9375])
    bias = log.under("critic", 40)["overestimation"]
    assert bias == pytest.approx(7 * returns.std() - returns.mean(), rel=1e-3)


# Settings


class Mute(PPO):
    choose = Agent.choose


class Valueless(TD3):
    estimate_returns = Agent.estimate_returns


@pytest.mark.parametrize(
    ("agent", "metric", "reason"),
    [
        (PPO, lambda: Evaluation(tasks="all"), "the stream has only one task"),
        (PPO, lambda: Evaluation(tasks="every"), "must be current or all"),
        (PPO, lambda: Evaluation(episodes=0), "episodes must be positive"),
        (PPO, lambda: Evaluation(every=129), "would never come in a run of 128 steps"),
        (TD3, lambda: Evaluation(greedy=False), "this TD3 acts without noise"),
        (PPO, lambda: Overestimation(pairs=0), "pairs must be positive"),
        (Mute, Evaluation, "needs Mute to define choose"),
        (Valueless, Overestimation, "needs Valueless to define estimate_returns"),
    ],
)
def test_settings_that_cannot_apply_are_refused(agent, metric, reason):
    settings = SMALL["PPO"] if issubclass(agent, PPO) else {**SMALL["TD3"], "exploration_noise": 0}
    with pytest.raises(ConfigError, match=reason):
        run(agent(**settings), metric(), rounds=2)
