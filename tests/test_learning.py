"""Learning on real tasks. Run with `pytest -m slow -s`."""

from statistics import fmean, median

import numpy as np
import pytest
from helpers import ROOT, rows

import plasticine
from plasticine.config.fit import FitCLI
from plasticine.envs import EpisodeRunner

pytestmark = pytest.mark.slow

# With the default target rate, values spread too slowly through 1,000-step episodes.
SWINGUP = {
    "hidden": [128, 128],
    "batch_size": 128,
    "learning_rate": 1e-3,
    "target_rate": 0.02,
    "exploration_noise": 0.2,
}


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("algorithm", "changes", "task", "steps", "threshold"),
    [
        ("PPO", {}, "gym/CartPole-v1", 100_000, 475),
        ("TD3", {}, "gym/Pendulum-v1", 20_000, -200),
        ("TD3", SWINGUP, "dmc/cartpole-swingup", 100_000, 600),
    ],
    ids=["cartpole", "pendulum", "swingup"],
)
def test_reaches_the_threshold(algorithm, changes, task, steps, threshold, compiled):
    model = {"class_path": algorithm, "init_args": changes}
    settings = {"model": model, "data.tasks": [task], "data.steps_per_task": steps}
    scores = []
    for seed in range(3):
        folder = plasticine.fit(overrides=settings, seed=seed, compile=compiled).run_dir
        scores.append(fmean(float(row["return"]) for row in rows(folder, "episodes")[-20:]))
    print(f"{algorithm} on {task}, last 20 episodes: {[round(score) for score in scores]}")
    assert median(scores) >= threshold


def final_score(name, seed, metric=None):
    """The last value of an evaluation's metric, or the mean return of the last 100 episodes."""
    folder = plasticine.fit(ROOT / f"benchmarks/learning/{name}.yaml", seed=seed).run_dir
    if metric:
        return [float(x["value"]) for x in rows(folder, "metrics") if x["name"] == metric][-1]
    return fmean(float(row["return"]) for row in rows(folder, "episodes")[-100:])


@pytest.mark.parametrize(
    ("name", "seeds", "metric", "lower_end"),
    [
        ("pqn_cartpole", 3, None, 495.13 - 6.89),
        ("c51_cartpole", 3, None, 481.20 - 20.53),
        ("ppo_acrobot", 3, None, -86.36 - 1.32),
        ("sac_pendulum", 3, "eval/return", -157.0 - 88.7),
        ("sac_swingup", 3, "eval/return", 826),
        ("sac_drawer_close", 1, "eval/success", 1.0),
    ],
)
def test_reaches_the_published_score(name, seeds, metric, lower_end, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    scores = [final_score(name, seed, metric) for seed in range(seeds)]
    print(f"{name}: {scores}")
    assert fmean(scores) >= lower_end


def random_returns(name, episodes=100):
    stream = FitCLI(["--config", str(ROOT / f"benchmarks/learning/{name}.yaml")]).datamodule
    [task], returns = stream.tasks, []
    with stream._make(task) as env:
        env.action_space.seed(0)
        for seed in range(episodes):
            runner = EpisodeRunner(env, seed)
            while not runner.over:
                runner.step(env.action_space.sample())
            returns.append(runner.total_reward)
    return returns


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("pqn_breakout", None),
        ("spr_kung_fu", "eval/return"),
        ("ppo_starpilot", None),
        ("ppo_craftax", None),
    ],
)
def test_clearly_beats_a_random_policy(name, metric):
    chance, score = random_returns(name), final_score(name, 0, metric)
    print(f"{name}: {score:.2f}, and at random {fmean(chance):.2f} ± {np.std(chance):.2f}")
    assert score > fmean(chance) + np.std(chance)


def test_the_quickstart_loses_plasticity_and_trac_keeps_it():
    def first_and_later(*fragments):
        """Median over seeds of the mean episode return on the first task and on the others."""
        scores = []
        for seed in range(10):
            folder = plasticine.fit("experiments/quickstart.yaml", *fragments, seed=seed).run_dir
            first, later = [], []
            for row in rows(folder, "episodes"):
                (first if row["task_index"] == "0" else later).append(float(row["return"]))
            scores.append((fmean(first), fmean(later)))
        print(f"{fragments}: {[(round(first), round(later)) for first, later in scores]}")
        return [median(column) for column in zip(*scores, strict=True)]

    first, later = first_and_later()
    assert later < first / 2
    assert first_and_later("callbacks/trac.yaml")[1] >= 2 * later
