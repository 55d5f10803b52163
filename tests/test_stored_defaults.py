"""Runs and studies that began under version 1's defaults keep them."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, SMALL, assert_same_run, small_run, toy
from lightning.pytorch.callbacks import Callback, LambdaCallback

import plasticine
from plasticine.algorithms import PQN, TD3
from plasticine.callbacks import TRAC
from plasticine.core import ConfigError
from plasticine.run.identity import fingerprint

ADDED_KEYS = ("loss_scale", "max_scale", "normalize_observations")
CASES = {
    "PQN": ("gym/CartPole-v1", [], {"model.loss_scale": 1.0}),
    "SPR": (toy("MatchImage"), [], {"model.target_rate": 0.01}),
    "C51": (toy("Match"), [], {"model.min_return": -10.0, "model.max_return": 10.0}),
    "TD3": (
        toy("Echo"),
        ["callbacks/trac.yaml", "callbacks/regenerative.yaml"],
        {"TRAC.max_scale": None, "Regenerative.strength": 0.01},
    ),
}
"""By algorithm: a task, fragments, and the values that were version 1's defaults."""


class CustomPQN(PQN):
    pass


class CustomTD3(TD3):
    pass


class FixedPQN(PQN):
    def __init__(self):
        super().__init__(**SMALL["PQN"])


def make_callback() -> Callback:
    return LambdaCallback()


class FixedTRAC(TRAC):
    def __init__(self):
        super().__init__()


def convert_to_version_1(run_dir):
    """Remove the keys that version 1 did not write."""
    settings = yaml.safe_load((run_dir / "config.yaml").read_text())
    for section in [settings["model"], *(settings["trainer"]["callbacks"] or [])]:
        for key in ADDED_KEYS:
            section.get("init_args", {}).pop(key, None)
    (run_dir / "config.yaml").write_text(yaml.safe_dump(settings))
    record = json.loads((run_dir / "run.json").read_text())
    del record["starts"][0]["defaults_version"]
    (run_dir / "run.json").write_text(json.dumps(record))
    return run_dir


def build_settings(algorithm):
    task, fragments, old_defaults = CASES[algorithm]
    settings = small_run(algorithm, task, 96)
    arguments = {k: v for k, v in SMALL[algorithm].items() if f"model.{k}" not in old_defaults}
    settings["model"] = {"class_path": algorithm, "init_args": arguments}
    return fragments, settings, settings | old_defaults


@pytest.mark.parametrize("algorithm", CASES)
def test_the_same_command_continues_a_run_with_its_stored_defaults(algorithm, capsys):
    fragments, settings, old_settings = build_settings(algorithm)
    expected = plasticine.fit(*fragments, overrides=old_settings, run_dir="whole").run_dir
    stored = plasticine.fit(*fragments, overrides=old_settings, stop_after=32).run_dir
    convert_to_version_1(stored)
    assert plasticine.fit(*fragments, overrides=settings, stop_after=64).run_dir == stored
    assert plasticine.fit(*fragments, overrides=settings, run_dir=stored).finished
    assert_same_run(expected, stored)
    assert capsys.readouterr().out.count("keeps the defaults of the release that began it") == 2


@pytest.mark.parametrize("class_path", ["PQN", "test_stored_defaults.CustomPQN"])
def test_a_stored_config_repeats_its_run(class_path):
    _, _, old_settings = build_settings("PQN")
    old_settings["model"]["class_path"] = class_path
    stored = convert_to_version_1(plasticine.fit(overrides=old_settings, run_dir="old").run_dir)
    assert_same_run(stored, plasticine.fit(stored / "config.yaml", run_dir="new").run_dir)


def test_a_subclass_that_hides_a_changed_default_keeps_the_stored_one():
    settings = small_run("PQN", "gym/CartPole-v1", 96) | {"model": "test_stored_defaults.FixedPQN"}
    settings["trainer.callbacks"] = [{"class_path": "test_stored_defaults.make_callback"}]
    first = plasticine.fit(overrides=settings, stop_after=32)
    assert first.agent.loss_scale == 0.5
    convert_to_version_1(first.run_dir)
    assert plasticine.fit(overrides=settings).agent.loss_scale == 1


def test_a_subclass_that_hides_an_auto_setting_keeps_the_published_value():
    settings = small_run("TD3", toy("Echo"), 32)
    settings["trainer.callbacks"] = [{"class_path": "test_stored_defaults.FixedTRAC"}]
    [method] = plasticine.fit(overrides=settings).agent.methods
    assert (method.targets, method.max_scale) == (["all"], None)


def test_a_subclass_keeps_its_fingerprint():
    settings = small_run("TD3", toy("Echo"), 32)
    settings["model"]["class_path"] = "test_stored_defaults.CustomTD3"
    run_dir = convert_to_version_1(plasticine.fit(overrides=settings).run_dir)
    stored = yaml.safe_load((run_dir / "config.yaml").read_text())
    assert run_dir.parent.name == f"customtd3-{fingerprint(stored)}"


def test_an_explicit_value_is_never_replaced_by_a_stored_default():
    _, settings, old_settings = build_settings("PQN")
    stored = convert_to_version_1(plasticine.fit(overrides=old_settings, stop_after=32).run_dir)
    with pytest.raises(ConfigError, match=r"model.loss_scale: 1.0 there, 0.5 here"):
        plasticine.fit(overrides=settings | {"model.loss_scale": 0.5}, run_dir=stored)


def test_a_current_run_with_the_old_value_is_a_different_experiment():
    _, settings, old_settings = build_settings("PQN")
    stored = plasticine.fit(overrides=old_settings, stop_after=32).run_dir
    result = plasticine.fit(overrides=settings, stop_after=32)
    assert result.run_dir != stored
    assert result.agent.loss_scale == 0.5


def test_a_released_study_keeps_its_defaults_for_a_new_variant():
    shutil.copytree(ROOT / "tests/released_studies/format-1/study", "study")
    study = {
        "base": "experiments/quickstart.yaml",
        "overrides": {"data.steps_per_task": 64, "data.rounds": 2},
        "variants": {"PQN": {"overrides": {"model": "PQN", "model.rollout_steps": 32}}},
        "seeds": 1,
    }
    Path("study.yaml").write_text(yaml.safe_dump(study))
    plasticine.sweep("study.yaml", out="study")
    [config] = Path("study").glob("PQN-*/seed-0/config.yaml")
    assert yaml.safe_load(config.read_text())["model"]["init_args"]["loss_scale"] == 1.0
    assert json.loads(Path("study/study.json").read_text())["defaults_version"] == 1
