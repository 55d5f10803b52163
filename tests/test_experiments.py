"""Every shipped experiment runs on its real simulator, with only its budget and sizes shrunk."""

import math
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import yaml
from data_files import write_cifar, write_mnist
from helpers import ROOT, compiles_craftax, events, needs_qt, rows

import plasticine
from plasticine.config.files import read_config
from plasticine.core import Intervention
from plasticine.envs import make_env
from plasticine.envs.labelled import LabelledData

STEPS = 32
FILES = sorted(ROOT.glob("experiments/*.yaml"))
MARKS = {"procgen": needs_qt, "craftax": compiles_craftax}
LIMITS = {
    "batch_size": 8,
    "rollout_steps": 8,
    "buffer_size": 100,
    "warmup_steps": 24,
    "target_every": 4,
}
CALLBACK_LIMITS = {
    "PlasticityMetrics": {"samples": 8},
    "Evaluation": {"every": None, "episodes": 1, "max_steps": 5},
    "Reset": {"every": 8},
}


def suite_of(path):
    return read_config(path)["data"]["tasks"][0].partition("/")[0]


def shrunk(path):
    settings = read_config(path)
    model, data, suite = settings["model"]["init_args"], settings["data"], suite_of(path)
    model |= {key: min(limit, model[key]) for key, limit in LIMITS.items() if key in model}
    model |= {key: [8] * len(model[key]) for key in ("hidden", "encoder_hidden") if key in model}
    if "conv_net" in model:
        model["conv_channels"] = [4, 4, 4]
    data["steps_per_task"] = STEPS
    data["num_envs"] = min(data.get("num_envs", 1), 1 if suite == "craftax" else 2)
    if suite == "dataset" and data["tasks"] != ["dataset/mnist-5k"]:
        write = write_cifar if "cifar" in data["tasks"][0] else write_mnist
        data.setdefault("dataset", {})["folder"] = str(write(Path("files")))
    for entry in settings.get("trainer", {}).get("callbacks", []):
        entry.setdefault("init_args", {}).update(CALLBACK_LIMITS.get(entry["class_path"], {}))
    Path("shrunk.yaml").write_text(yaml.safe_dump(settings))
    return "shrunk.yaml"


def what_happens(stream, index):
    """All that a task shows and pays, from one seed and one list of actions."""
    apart = stream.apart(stream.task_name(index), stream.round_of(index), [0])
    env, _ = next(apart)
    if isinstance(data := env.unwrapped, LabelledData):
        return np.concatenate([part[:100].ravel() for part in data.train])
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    for _ in range(30):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        seen += [observation, [reward]]
        if terminated or truncated:
            break
    return np.concatenate(seen)


@pytest.mark.parametrize(
    "path", [pytest.param(x, marks=MARKS.get(suite_of(x), []), id=x.stem) for x in FILES]
)
def test_an_experiment_runs_past_its_first_update_and_switch_and_its_tasks_differ(path):
    result = plasticine.fit(
        shrunk(path), stop_after=2 * STEPS, overrides={"trainer.accelerator": "cpu"}
    )
    agent, stream, logged = result.agent, result.agent.stream, rows(result.run_dir, "metrics")
    assert all(math.isfinite(float(row["value"])) for row in logged)
    learned_by = {int(row["step"]) for row in logged if row["name"].startswith("loss/")}
    if stream.task_count == 1:
        assert result.finished
        assert learned_by == {STEPS}
    else:
        assert [row["step"] for row in events(result.run_dir, "task_switch")] == [str(STEPS)]
        assert learned_by == {STEPS, 2 * STEPS}
    for method in agent.methods:
        assert not isinstance(method, Intervention) or events(result.run_dir, method.log_name)

    if stream.task_count > 1:
        firsts = {stream.label_of(index): index for index in reversed(range(stream.task_count))}
        happened = {label: what_happens(stream, index) for label, index in firsts.items()}
        assert np.array_equal(what_happens(stream, 0), happened[stream.label_of(0)])
        for first, second in pairwise(map(stream.label_of, range(stream.task_count))):
            assert not np.array_equal(happened[first], happened[second]), (first, second)


@pytest.mark.parametrize(
    ("name", "count"), [("sac_dmc", 15), ("sac_metaworld", 15), ("atari_100k", 5)]
)
def test_the_tasks_that_a_file_lists_for_separate_runs_exist(name, count):
    path = ROOT / f"experiments/{name}.yaml"
    [listed] = re.findall(r"# Tasks: (.*?)\nmodel:", path.read_text(), re.S)
    tasks = set(re.split(r"[,#\s]+", listed))
    assert len(tasks) == count
    for task in tasks:
        with make_env(f"{suite_of(path)}/{task}") as env:
            env.reset(seed=0)
            assert math.isfinite(env.step(env.action_space.sample())[1])
