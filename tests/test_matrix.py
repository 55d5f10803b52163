"""Every method with every algorithm. A covering subset runs by default, and all with `-m ""`."""

from functools import cache
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, events
from roster import METHODS, OTHER_FORMS, ROUNDS, SENSELESS, SETUPS, STEPS, entry
from torch.testing import assert_close

import plasticine
from plasticine.core import ConfigError, Intervention, Method


def cases():
    forms = [*((name, {}) for name in METHODS), *OTHER_FORMS]
    for row, (name, given) in enumerate(forms):
        sensible = [label for label in SETUPS if (name, SETUPS[label][0]) not in SENSELESS]
        for label in SETUPS:
            always = label not in sensible or label == sensible[row % len(sensible)]
            marks = [] if always else [pytest.mark.slow]
            yield pytest.param(name, given, label, marks=marks, id="-".join([name, *given, label]))


class Witness(Method):
    """Keeps the weights as they are after the last switch and its interventions."""

    def on_task_start(self, agent):
        self.seen = {p: p.detach().clone() for p in agent.parameters()}


def fit(folder, label, *methods, **options):
    algorithm, settings, task = SETUPS[label]
    if any(method["class_path"] == "CustomNetwork" for method in methods):
        settings = {key: value for key, value in settings.items() if key != "conv_channels"}
        settings["hidden"] = []
    overrides = {
        "model": {"class_path": algorithm, "init_args": settings},
        "data": {"tasks": [task], "steps_per_task": STEPS, "rounds": ROUNDS},
        "trainer.accelerator": "cpu",
        "trainer.callbacks": [*methods, "test_matrix.Witness"],
    }
    return plasticine.fit(overrides=overrides, run_dir=folder, **options).agent


def output(network):
    size = network.path[0].spec.inputs
    return network(torch.randn(32, size, generator=torch.Generator().manual_seed(0)))


@cache
def plain_outputs(label):
    return {network.name: output(network) for network in fit("plain", label).networks}


@pytest.mark.parametrize(("name", "given", "label"), list(cases()))
def test_a_method_acts_learning_goes_on_and_the_run_continues_exactly(name, given, label):
    listed = entry(name, **given)
    if reason := SENSELESS.get((name, SETUPS[label][0])):
        with pytest.raises(ConfigError, match=f"{name}.*{reason}"):
            fit("refused", label, listed)
        assert not Path("refused").exists()
        return

    agent = fit("whole", label, listed)
    method, witness = agent.methods
    for network in method.networks:
        ours, plain = output(network), plain_outputs(label)[network.name]
        assert ours.shape != plain.shape or not torch.allclose(ours, plain), network.name
    if isinstance(method, Intervention):
        assert events("whole", method.log_name)

    for key, parameter in agent.named_parameters():
        assert not torch.equal(parameter, witness.seen[parameter]), f"{key} stands still"
    for learner in (learner for learner in agent.learners if learner.targets):
        learner.update_targets(1.0)
        for network, target in zip(learner.networks, learner.targets, strict=True):
            assert_close(target.state_dict(), network.state_dict())
            assert_close(output(target), output(network))

    for stop_after in (STEPS, STEPS + 32, None):
        fit("parts", label, listed, stop_after=stop_after)
    assert_same_run(Path("whole"), Path("parts"))
