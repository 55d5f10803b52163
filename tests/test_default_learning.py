"""Every fragment's defaults learn with every algorithm, with small and with large rewards.

Run the whole check with `pytest -m slow -s tests/test_default_learning.py`.
"""

from statistics import fmean
from typing import NamedTuple

import pytest
from helpers import ROOT, Log, train
from roster import SENSELESS

from plasticine import algorithms, callbacks
from plasticine.config import catalog
from plasticine.config.files import read_config
from plasticine.core import ConfigError

SEEDS = (0, 1, 2)
REQUIRED_SEED_COUNT = 2
BUDGET_FACTORS = (1, 3)
"""A seed that misses the threshold is trained again, from scratch, with a larger budget."""

PAIR_BUDGET_FACTORS = {
    # No unit would be replaced within the smaller budget, so that run is refused.
    ("SPR-unit", "continual_backprop"): (3,),
    ("SPR-large", "continual_backprop"): (3,),
}

UPDATE_INTERVAL = 200
"""Replaces the default of methods scheduled by updates, which would not fire in these runs."""


class Problem(NamedTuple):
    """`threshold` applies to the mean `field` of the run's last `episode_count` episodes."""

    algorithm: str
    settings: dict
    task: str
    env_count: int
    step_count: int
    threshold: float
    field: str = "total_reward"
    episode_count: int = 16


OFF_POLICY = {"batch_size": 128, "target_rate": 0.1}
TD3 = {
    **OFF_POLICY,
    "discount": 0.9,
    "exploration_noise": 0.3,
    "updates_per_step": 1 / 8,
    "warmup_steps": 3200,
}
SAC = {
    **OFF_POLICY,
    "discount": 0.95,
    "initial_temperature": 0.05,
    "learning_rate": 5e-3,
    "updates_per_step": 1 / 16,
    "warmup_steps": 1600,
}
PPO = {"batch_size": 256, "epochs": 6, "learning_rate": 3e-3, "rollout_steps": 64}
PQN = {
    "anneal_learning_rate": True,
    "discount": 0.95,
    "exploration_fraction": 0.6,
    "init": "uniform",
    "q_lambda": 0.9,
    "rollout_steps": 32,
}
C51 = {
    "atoms": 21,
    "batch_size": 64,
    "exploration_fraction": 0.5,
    "learning_rate": 5e-3,
    "min_return": 0.0,
    "target_every": 160,
}
SPR = {
    "atoms": 11,
    "batch_size": 16,
    "conv_channels": [8, 8, 8],
    "discount": 0.0,
    "hidden": [32],
    "learning_rate": 3e-3,
    "min_return": 0.0,
    "prediction_steps": 1,
    "return_steps": 1,
    "updates_per_step": 0.25,
    "warmup_steps": 20,
}
CARTPOLE, PENDULUM = "gym/CartPole-v1", "gym/Pendulum-v1"


def get_task_name(name):
    return f"gym/scaled_envs:{name}-v0"


# A random policy scores 125 on UnitPendulum, -1,200 on Pendulum, 22 steps on CartPole, a third of
# the maximum of 10 or 1,000 on Match, and 0.1 on digits.
PROBLEMS = {
    "TD3-unit": Problem(
        "TD3",
        {**TD3, "learning_rate": 1e-3, "normalize_observations": True},
        get_task_name("UnitPendulum"),
        8,
        19_200,
        160,
    ),
    "TD3-large": Problem("TD3", {**TD3, "learning_rate": 3e-3}, PENDULUM, 8, 12_800, -650),
    "SAC-unit": Problem("SAC", SAC, get_task_name("UnitPendulum"), 8, 9600, 160),
    "SAC-large": Problem("SAC", SAC, PENDULUM, 8, 12_800, -650),
    "PPO-unit": Problem("PPO", PPO, CARTPOLE, 16, 16_384, 100),
    "PPO-large": Problem(
        "PPO", {**PPO, "discount": 0.9, "gae_lambda": 0.9}, PENDULUM, 16, 32_000, -650
    ),
    "PQN-unit": Problem("PQN", {**PQN, "learning_rate": 2e-3}, CARTPOLE, 16, 32_768, 100),
    "PQN-large": Problem(
        "PQN",
        {**PQN, "learning_rate": 5e-3},
        get_task_name("LargeCartPole"),
        16,
        24_576,
        100,
        field="length",
    ),
    "C51-unit": Problem(
        "C51",
        {
            **C51,
            "discount": 0.95,
            "max_return": 20.0,
            "updates_per_step": 1 / 16,
            "warmup_steps": 1000,
        },
        CARTPOLE,
        8,
        12_800,
        100,
    ),
    "C51-large": Problem(
        "C51",
        {**C51, "discount": 0.5, "max_return": 200.0, "warmup_steps": 100},
        get_task_name("LargeMatch"),
        4,
        1200,
        800,
    ),
    "SPR-unit": Problem("SPR", {**SPR, "max_return": 2.0}, get_task_name("MatchImage"), 4, 1000, 8),
    "SPR-large": Problem(
        "SPR", {**SPR, "max_return": 200.0}, get_task_name("LargeMatchImage"), 4, 1000, 800
    ),
    "Classifier": Problem(
        "Classifier", {"batch_size": 32}, "dataset/mnist-5k", 1, 16_000, 0.8, episode_count=1
    ),
}
FRAGMENTS = {
    entry.fragment: entry.name
    for kind in ("Methods", "Networks")
    for entry in catalog.entries(catalog.FOLDERS[kind])
    if entry.fragment
}


def build_method(fragment, **overrides):
    [entry] = read_config(ROOT / f"callbacks/{fragment}.yaml")["trainer"]["callbacks+"]
    arguments = entry["init_args"]
    if arguments.get("unit") == "updates":
        arguments["every"] = UPDATE_INTERVAL
    return getattr(callbacks, entry["class_path"])(**arguments | overrides)


def compute_final_score(problem, fragment, seed, budget_factor, **overrides):
    """Train for two rounds, so that methods that fire at a task switch do so half-way."""
    agent = getattr(algorithms, problem.algorithm)(**{"hidden": [64, 64], **problem.settings})
    log, methods = Log(), [build_method(fragment, **overrides)] if fragment else []
    steps_per_task = budget_factor * problem.step_count // 2
    data = {"rounds": 2, "num_envs": problem.env_count, "seed": seed}
    train(agent, problem.task, steps_per_task, [*methods, log], **data)
    return fmean(getattr(each, problem.field) for each in log.episodes[-problem.episode_count :])


def check_seed_learns(label, fragment, seed):
    problem = PROBLEMS[label]
    for budget_factor in PAIR_BUDGET_FACTORS.get((label, fragment), BUDGET_FACTORS):
        score = compute_final_score(problem, fragment, seed, budget_factor)
        print(f"{label}, {fragment}, seed {seed}, budget x{budget_factor}: {score:.4g}")
        if score >= problem.threshold:
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("fragment", [None, *FRAGMENTS])
@pytest.mark.parametrize("label", PROBLEMS)
def test_a_fragment_learns_on_two_seeds_of_three_or_is_refused(label, fragment):
    if reason := SENSELESS.get((FRAGMENTS.get(fragment), PROBLEMS[label].algorithm)):
        with pytest.raises(ConfigError, match=reason):
            check_seed_learns(label, fragment, SEEDS[0])
        return
    outcomes = []
    for seed in SEEDS:
        outcomes.append(check_seed_learns(label, fragment, seed))
        if REQUIRED_SEED_COUNT in (outcomes.count(True), outcomes.count(False)):
            break
    assert outcomes.count(True) == REQUIRED_SEED_COUNT


def test_td3_learns_with_the_default_trac_and_not_with_the_published_one():
    problem = PROBLEMS["TD3-unit"]
    assert compute_final_score(problem, "trac", 0, 1) >= problem.threshold
    assert compute_final_score(problem, "trac", 0, 1, max_scale=None) < problem.threshold
