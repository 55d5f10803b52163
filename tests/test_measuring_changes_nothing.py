"""A run is the same with any metric as without, and what is measured survives a stop."""

import inspect
import math
from collections import defaultdict

import pytest
from helpers import (
    TEN_METRICS,
    assert_same_run,
    last_checkpoint,
    rows,
    same_weights,
    small_run,
    toy,
)
from roster import SETUPS
from toy_envs import draw_on_globals

import plasticine
from plasticine import callbacks
from plasticine.core import Metric

STEPS = 48
TINY = {
    "every": 20,
    "samples": 12,
    "batch_size": 4,
    "updates": 2,
    "repeats": 1,
    "episodes": 2,
    "pairs": 3,
    "per_layer": True,
    "tasks": "all",
    "greedy": False,
}
"""Each metric takes those of these settings that it has."""


class Careless(Metric):
    """A user's metric, which draws on the global generators."""

    def measure(self, agent, network, inputs):
        return {"luck": draw_on_globals()}


def entry(path, **settings):
    return {"class_path": path, "init_args": settings}


def tiny(kind):
    settings = {k: v for k, v in TINY.items() if k in inspect.signature(kind).parameters}
    return entry(f"{kind.__module__}.{kind.__name__}", **settings)


SHIPPED = [x for x in vars(callbacks).values() if inspect.isclass(x) and issubclass(x, Metric)]
METRICS = {kind.__name__: tiny(kind) for kind in [*SHIPPED, Careless]}
REDO = entry("ReDo", every=30, unit="steps", samples=12, threshold=0.5)
METHODS = {
    "TD3": [
        entry("Rational", targets="actor"),
        entry("Simba", targets="actor"),
        entry("AID", probability=0.8, targets="critic"),
        entry("SpectralNorm", targets="critic"),
        entry("Kron", targets="actor"),
        entry("SAM", targets="actor"),
        entry("PlasticityInjection", targets="critic2"),
        REDO,
    ],
    "PPO": [
        entry("Simba", targets="encoder"),
        entry("AID", probability=0.8, targets=["encoder", "actor"]),
        entry("Rational", targets="critic"),
        entry("SpectralNorm", where="activations", targets=["actor", "critic"]),
        entry("Kron", targets="critic"),
        entry("CChain", targets="actor"),
        entry("SAM"),
        entry("TRAC"),
        REDO,
    ],
}
MODELS = {
    "TD3": {"hidden": [8], "batch_size": 4, "warmup_steps": 8, "updates_per_step": 0.25},
    "PPO": {
        "hidden": [8],
        "encoder_hidden": [8],
        "batch_size": 8,
        "rollout_steps": 16,
        "epochs": 1,
    },
}


def fit(folder, algorithm, metrics, **options):
    data = {"rounds": 2, "redraw": ["ObservationOffset"]}
    if algorithm == "TD3":
        data["keep_replay"] = "never"
    settings = {
        **small_run(algorithm, toy("Lottery"), STEPS, **data),
        **{f"model.{key}": value for key, value in MODELS[algorithm].items()},
        # First, so that anything they disturb reaches the methods within the same hook.
        "trainer.callbacks": [*metrics, *METHODS[algorithm]],
    }
    return plasticine.fit(overrides=settings, run_dir=folder, **options).run_dir


def steps_by_name(folder):
    steps = defaultdict(list)
    for row in rows(folder, "metrics"):
        steps[row["name"]].append(int(row["step"]))
    return steps


def assert_same_training(first, second):
    for name in ("episodes.csv", "events.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    assert same_weights(*(last_checkpoint(folder)["state_dict"] for folder in (first, second)))


@pytest.fixture(scope="module", params=METHODS)
def algorithm(request):
    return request.param


@pytest.fixture(scope="module")
def unmeasured(algorithm, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("runs") / "unmeasured", algorithm, [])


@pytest.fixture(scope="module")
def measured_by_all(algorithm, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("runs") / "all", algorithm, METRICS.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", METRICS)
def test_a_metric_changes_neither_the_run_nor_other_metrics(
    algorithm, name, unmeasured, measured_by_all
):
    folder = fit("measured", algorithm, [METRICS[name]])
    assert_same_training(folder, unmeasured)

    plain = steps_by_name(unmeasured)
    own = [row for row in rows(folder, "metrics") if row["name"] not in plain]
    steps = {int(row["step"]) for row in own}
    assert {STEPS, 2 * STEPS} <= steps
    assert any(step % STEPS for step in steps)
    names = {row["name"] for row in own}
    assert own == [row for row in rows(measured_by_all, "metrics") if row["name"] in names]


def test_all_metrics_together_change_nothing(unmeasured, measured_by_all):
    assert_same_training(measured_by_all, unmeasured)


def test_stopping_anywhere_leaves_the_same_measurements(algorithm, measured_by_all):
    """Before any update, on and off an interval, at a switch, and while buffers refill after it."""
    for stop in (1, 20, 30, STEPS, STEPS + 1, 60, 80):
        fit("parts", algorithm, METRICS.values(), stop_after=stop)
    assert_same_run(measured_by_all, fit("parts", algorithm, METRICS.values()))


@pytest.mark.parametrize("label", [label for label in SETUPS if label not in METHODS])
def test_every_metric_runs_on_every_other_algorithm_and_changes_nothing(label):
    algorithm, model, task = SETUPS[label]
    # Churn needs more states than a minibatch holds.
    task, metrics = task.replace("Match", "Counter"), dict(METRICS)
    metrics["Evaluation"] = entry("Evaluation", every=20)
    if algorithm == "Classifier":
        del metrics["Overestimation"]

    def fit(folder, listed, **options):
        settings = {
            **small_run(algorithm, task, STEPS, rounds=2),
            "model": {"class_path": algorithm, "init_args": model},
            "trainer.callbacks": [*listed, "Rational", REDO],
        }
        return plasticine.fit(overrides=settings, run_dir=folder, **options).run_dir

    measured = fit("measured", metrics.values())
    assert_same_training(measured, fit("unmeasured", []))
    logged = {
        row["name"].rpartition("/")[2]: float(row["value"]) for row in rows(measured, "metrics")
    }
    assert all(map(math.isfinite, logged.values()))
    expected = {"churn", "grama", "ntk_rank", "probe_plasticity", "a1", "return", *TEN_METRICS}
    expected |= {"overestimation"} if "Overestimation" in metrics else set()
    assert expected - set(logged) == ({"policy_entropy"} if algorithm == "SPR" else set())
