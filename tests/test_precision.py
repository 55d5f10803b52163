"""Every method in half precision and, where there is one, on a GPU."""

from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, rows, small_run
from on_ranks import pairs
from roster import ROUNDS, SETUPS, STEPS, entry
from torch.utils._pytree import tree_leaves

import plasticine
from plasticine import callbacks
from plasticine.core import Metric

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
HALVES = ("bf16-mixed", "16-mixed")
HARDWARE = [
    ("cpu", "16-mixed"),
    pytest.param("cpu", "bf16-mixed", marks=pytest.mark.slow),
    *(pytest.param("gpu", precision, marks=needs_gpu) for precision in ["32-true", *HALVES]),
]
METRICS = [name for name in callbacks.__all__ if issubclass(getattr(callbacks, name), Metric)]


def fit(folder, label, listed, accelerator, precision, **options):
    algorithm, settings, task = SETUPS[label]
    if listed[0]["class_path"] == "CustomNetwork":
        settings = {**settings, "hidden": []}
    overrides = {
        "model": {"class_path": algorithm, "init_args": settings},
        "data": {"tasks": [task], "steps_per_task": STEPS, "rounds": ROUNDS},
        "trainer": {"accelerator": accelerator, "precision": precision, "callbacks": listed},
    }
    return plasticine.fit(overrides=overrides, run_dir=folder, **options)


@pytest.mark.parametrize(("accelerator", "precision"), HARDWARE)
@pytest.mark.parametrize(
    ("name", "label"),
    [
        pytest.param(*pair, marks=[pytest.mark.slow] * (row % 4 > 0))
        for row, pair in enumerate(pairs(everything=False))
    ],
)
def test_a_method_trains_and_continues_with_nothing_kept_in_half_precision(
    name, label, accelerator, precision
):
    arguments = "run", label, [entry(name)], accelerator, precision
    fit(*arguments, stop_after=STEPS + 32)
    agent = fit(*arguments).agent
    assert agent.trainer.precision == precision
    optimizers = [learner.optimizer.state_dict() for learner in agent.learners]
    assert all(learner.optimizer.state for learner in agent.learners)
    kept = tree_leaves([agent.state_dict(), agent.methods[0].state, optimizers])
    numbers = [each for each in kept if torch.is_tensor(each) and each.is_floating_point()]
    assert {each.dtype for each in numbers} <= {torch.float32, torch.float64}
    assert all(each.isfinite().all() for each in numbers)


@pytest.mark.parametrize(("accelerator", "precision"), HARDWARE)
def test_every_metric_is_measured(accelerator, precision):
    quick = {
        "PlasticityProbe": {"updates": 2, "repeats": 1, "samples": 32, "batch_size": 8},
        "Overestimation": {"pairs": 10},
        "Evaluation": {"episodes": 1, "greedy": False},
    }
    listed = [
        entry("Rational"),
        *({"class_path": n, "init_args": quick.get(n, {})} for n in METRICS),
    ]
    names = {
        row["name"]
        for row in rows(fit("run", "SAC", listed, accelerator, precision).run_dir, "metrics")
    }
    for name in ("stable_rank", "ntk_rank", "probe_plasticity", "0/rational/a0"):
        assert f"plasticity/critic1/{name}" in names


@pytest.mark.parametrize("precision", HALVES)
def test_a_run_in_half_precision_continues_exactly(precision):
    arguments = "SAC", [entry("TRAC")], "cpu", precision
    fit("parts", *arguments, stop_after=70)
    assert_same_run(fit("whole", *arguments).run_dir, fit("parts", *arguments).run_dir)


def test_a_users_output_layer_tells_near_values_apart_in_bf16():
    critic = fit("run", "PPO", [entry("CustomNetwork")], "cpu", "bf16-mixed").agent.critic
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        critic.heads[0].bias.fill_(300)
        assert len(critic(torch.linspace(-3, 3, 100)[:, None]).unique()) > 50


@needs_gpu
def test_a_run_moves_between_a_gpu_and_a_cpu():
    for accelerator, stop_after in (("gpu", 60), ("cpu", 120), ("gpu", None)):
        result = fit("run", "TD3", [entry("TRAC")], accelerator, "32-true", stop_after=stop_after)
    assert result.finished
    assert len(plasticine.load(Path("run")).evaluate(episodes=1)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("gpu", marks=needs_gpu)])
@pytest.mark.parametrize(
    ("algorithm", "task", "steps", "threshold"),
    [("PPO", "gym/CartPole-v1", 100_000, 475), ("SAC", "gym/Pendulum-v1", 20_000, -200)],
)
def test_learning_reaches_its_threshold_in_bf16(algorithm, task, steps, threshold, accelerator):
    settings = {**small_run(algorithm, task, steps), "model": algorithm}
    settings |= {"trainer.accelerator": accelerator, "trainer.precision": "bf16-mixed"}
    returns = plasticine.load(plasticine.fit(overrides=settings).run_dir).episodes["return"]
    print(f"{algorithm} in bf16, last 20 episodes: {returns[-20:].mean():.0f}")
    assert returns[-20:].mean() >= threshold
