"""A compiled update is the eager one, within rounding, and is used only where it pays."""

import os
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, blobs, run_command, small, small_run, train
from lightning.pytorch import Callback
from roster import METHODS, SENSELESS, SETUPS, STEPS, Tapered, method
from torch.testing import assert_close

import plasticine
from plasticine.callbacks import Churn
from plasticine.config.files import as_options
from plasticine.config.idle import IdleCLI
from plasticine.core import ConfigError, Method, compiler
from plasticine.errors import RunError

KINDS = [
    ("PPO", "AID Regenerative SAM TRAC Reset ContinualBackprop", False),
    ("SAC", "Rational SpectralNorm PlasticityInjection", True),
    ("TD3", "LayerNorm LeakyReLU Parseval ReDo", True),
    ("TD3", "SimbaV2 Muon", True),
    ("PPO-encoder-discrete", "CReLU SpectralRegularization ShrinkPerturb UPGD", True),
    ("PPO-encoder-discrete", "SelfNormalizedResets LayerNorm", True),
    ("SAC", "ContinualBackprop BroNet", True),
    ("PPO-impala", "NormalizeProject Kron", True),
    ("PQN", "ConstrainedRational WeightDecay AdamRel", True),
    ("C51", "FourierFeatures L2 WeightClipping ReGraMa", True),
    ("Classifier", "BroNet SoftShrinkPerturb", True),
    ("Classifier", "Simba SelfNormalizedResets", True),
    ("Classifier", "CustomNetwork", True),
]
WATCHERS = {"CChain", "PFO"}


@pytest.fixture
def compared(monkeypatch):
    """Does each compiled pass eagerly first, from the same state, and compares what they leave."""
    passes, errors, compiled = [], [], compiler.Compiled.__call__

    def left(update):
        agent, learner = update._agent, update._learner
        return {
            "gradients": [parameter.grad for parameter in learner.parameters],
            "task gradients": learner.task_gradients,
            "losses": dict(agent.journal._new_losses),
            "buffers": [buffer.clone() for buffer in agent.buffers()],
            "watched": {
                site.name: values
                for seen in agent.training_passes.values()
                for site, values in seen.preactivations.items()
            },
            "noise": torch.get_rng_state(),
        }

    def both(self, *arguments):
        update = self._function.__self__
        agent, before = update._agent, left(update)
        entropies = list(getattr(agent, "entropies", []))
        self._function(*arguments)
        eager = left(update)
        for parameter in update._learner.parameters:
            parameter.grad = None
        for buffer, value in zip(agent.buffers(), before["buffers"], strict=True):
            buffer.copy_(value)
        agent.journal._new_losses.clear()
        for seen in agent.training_passes.values():
            seen.preactivations, seen.is_open = {}, True
        agent.entropies = entropies
        torch.set_rng_state(before["noise"])
        compiled(self, *arguments)
        found, largest = left(update), max(float(each.abs().max()) for each in eager["gradients"])
        assert torch.equal(found["noise"], eager["noise"])
        assert_close(found, eager, rtol=1e-4, atol=1e-2 * largest)
        pairs = zip(found["gradients"], eager["gradients"], strict=True)
        errors.append(max(float((first - second).abs().max()) for first, second in pairs) / largest)
        passes.append(update._learner.name)

    monkeypatch.setattr(compiler.Compiled, "__call__", both)
    yield passes
    # Now and then, rounding puts one sample on the other side of a ReLU's corner.
    assert sum(error > 1e-4 for error in errors) <= len(errors) / 100, sorted(errors)[-4:]


def compiled_run(label, *callbacks, **settings):
    algorithm, usual, task = SETUPS[label]
    agent = small(algorithm, **{**usual, **settings})
    agent.compilation = True
    return train(agent, task, STEPS, callbacks, rounds=2)


def test_every_method_is_compared_or_stays_eager():
    assert {name for _, names, _ in KINDS for name in names.split()} | WATCHERS == set(METHODS)
    assert not any((name, x) in SENSELESS for x, names, _ in KINDS for name in names.split())


@pytest.mark.parametrize(
    ("label", "names"),
    [pytest.param(*case, marks=[pytest.mark.slow] * slow) for *case, slow in KINDS],
)
def test_each_compiled_pass_leaves_what_the_eager_one_does(label, names, compared):
    if names == "CustomNetwork":
        agent = compiled_run(label, method(names, network=Tapered), hidden=[])
    else:
        agent = compiled_run(label, *map(method, names.split()))
    for learner in agent.learners:
        assert compared.count(learner.name) == learner.updates * (2 if "SAM" in names else 1) > 0


@pytest.mark.parametrize("name", sorted(WATCHERS))
def test_a_method_that_watches_each_update_leaves_nothing_to_compile(name):
    with pytest.raises(ConfigError, match=f"no effect, because {name} watches each update"):
        compiled_run("PPO", method(name))


@pytest.mark.slow
def test_only_the_watched_updates_stay_eager(compared):
    agent = compiled_run("TD3", method("CChain", targets="actor"), Churn(every=64))
    assert set(compared) == {"critic"}
    # Churn watches one at steps 64, 128 and 192, and at the end of the first task.
    assert agent.critic_learner.updates - len(compared) == 4


@pytest.mark.slow
def test_compiled_code_follows_a_changed_setting_and_a_new_hook(compared):
    class Meddler(Method):
        def between_batches(self, agent):
            if agent.clock.switches and not agent.entropy_weight:
                agent.entropy_weight = 0.5
            elif agent.entropy_weight and not agent.critic.body._forward_hooks:
                agent.critic.body.register_forward_hook(lambda _, __, value: 2 * value)

    agent = compiled_run("PPO", Meddler())
    assert agent.critic.body._forward_hooks
    assert len(compared) == agent.clock.updates


def test_a_compiled_run_continues_exactly(monkeypatch):
    """The last rollout of each task has minibatches of another size, which are not compiled."""
    monkeypatch.setattr(compiler, "UPDATES_THAT_REPAY", 1)
    overrides, calls, call = small_run("PPO", steps=220, rounds=2), [], compiler.Compiled.__call__
    monkeypatch.setattr(compiler.Compiled, "__call__", lambda *own: calls.append(1) or call(*own))
    agent = plasticine.fit(overrides=overrides, run_dir="whole").agent
    assert 0.75 < len(calls) / agent.clock.updates < 1
    for stop_after in (300, None):
        plasticine.fit(overrides=overrides, run_dir="parts", stop_after=stop_after)
    assert_same_run(Path("whole"), Path("parts"))


class Foreign(Callback):
    pass


LONG = {"data.steps_per_task": 1_000_000}


@pytest.mark.parametrize(
    ("changes", "compiles"),
    [
        ({}, False),
        (LONG, True),
        ({**LONG, "compile": False}, False),
        ({"compile": True}, True),
        ({**LONG, "trainer.callbacks": ["TRAC", "LayerNorm"]}, True),
        ({**LONG, "trainer.callbacks": ["test_compile.Foreign"]}, False),
        ({**LONG, "trainer.callbacks": ["ContinualBackprop"]}, True),
        ({**LONG, "trainer.callbacks": ["CChain"]}, False),
        ({**LONG, "trainer.precision": "bf16-mixed"}, False),
        (small_run("C51", "ale/Pong", 1_000_000), False),
        (small_run("Classifier", blobs(), 1_000_000), True),
    ],
)
def test_only_a_long_run_of_our_own_parts_is_compiled_unasked(changes, compiles):
    arguments = as_options({**small_run("PPO"), **changes})
    assert IdleCLI(arguments, alone=False).build().compiles == compiles


def test_what_cannot_be_compiled_is_refused():
    overrides = {**small_run("PPO"), "trainer.precision": "bf16-mixed"}
    with pytest.raises(ConfigError, match="compile: true needs one rank and precision 32-true"):
        plasticine.fit(overrides=overrides, compile=True)
    assert not Path("runs").exists()
    with pytest.raises(RunError, match=r"compile: .* Try compile: false"):
        plasticine.fit(overrides=small_run("SPR", SETUPS["SPR"][2]), compile=True)


@pytest.mark.slow
def test_a_machine_without_a_compiler_makes_the_eager_run():
    settings = {**small_run("PPO", steps=1_000_000), "stop_after": 1000}
    plasticine.fit(overrides=settings, run_dir="eager", compile=False)
    bare = {
        **os.environ,
        "CXX": "missing",
        "TORCHINDUCTOR_CACHE_DIR": str(Path("cache").absolute()),
    }
    done = run_command(*as_options(settings), "--run_dir=bare", env=bare)
    assert done.returncode == 0
    assert "not compiled" in done.stderr
    assert_same_run(Path("eager"), Path("bare"))
