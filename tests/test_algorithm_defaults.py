"""`auto` settings of methods, which depend on the algorithm."""

import pytest
import torch
from helpers import Log, small, small_run, toy, train
from torch.nn.utils.parametrize import is_parametrized

import plasticine
from plasticine.algorithms import TD3
from plasticine.callbacks import TRAC, Regenerative, SpectralNorm
from plasticine.config.files import read_config
from plasticine.core import ConfigError, Method


def fit_fragment(algorithm, fragment, **overrides):
    task = "gym/CartPole-v1" if algorithm == "PQN" else toy("Echo")
    settings = small_run(algorithm, task, 64) | overrides
    result = plasticine.fit(f"callbacks/{fragment}.yaml", overrides=settings)
    [stored] = read_config(result.run_dir / "config.yaml")["trainer"]["callbacks"]
    return result, stored["init_args"]


@pytest.mark.parametrize(
    ("algorithm", "fragment", "expected", "departure"),
    [
        ("TD3", "trac", {"targets": "actor", "max_scale": 1}, "max_scale=1.0 (published: null)"),
        ("SAC", "regenerative", {"strength": 1e-4}, "strength=0.0001 (published: 0.01)"),
        ("PQN", "spectral_norm", {"layers": "last"}, "layers=last (published: all)"),
        ("PPO", "trac", {"targets": "all", "max_scale": None}, None),
        ("PPO", "regenerative", {"strength": 0.01}, None),
    ],
)
def test_the_chosen_values_are_stored_and_printed(algorithm, fragment, expected, departure, capsys):
    _, stored = fit_fragment(algorithm, fragment)
    assert {name: stored[name] for name in expected} == expected
    lines = [x for x in capsys.readouterr().out.splitlines() if x.startswith("Departure")]
    assert [departure in line for line in lines] == ([True] if departure else [])


def test_one_setting_selects_the_published_trac(capsys):
    result, stored = fit_fragment("TD3", "trac", **{"TRAC.max_scale": None})
    assert (stored["targets"], stored["max_scale"]) == ("all", None)
    assert all(isinstance(x.optimizer, plasticine.optim.TRAC) for x in result.agent.learners)
    assert "Departure" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "expected"), [({}, (0.8, 0.2)), ({"ShrinkPerturb.shrink": 0.5}, (0.5, 0.5))]
)
def test_one_setting_selects_the_published_shrink_and_perturb(overrides, expected):
    result, stored = fit_fragment("PQN", "shrink_perturb", **overrides, **{"data.rounds": 2})
    [method] = result.agent.methods
    assert (stored["shrink"], stored["perturb"]) == (method.shrink, method.perturb) == expected


def test_auto_and_its_value_are_the_same_experiment():
    first, _ = fit_fragment("TD3", "regenerative")
    second, _ = fit_fragment("TD3", "regenerative", **{"Regenerative.strength": 1e-4})
    assert (second.run_dir, second.agent) == (first.run_dir, None)


def test_a_subclass_gets_the_defaults_of_its_algorithm_under_a_plain_trainer():
    class CustomTD3(TD3):
        pass

    trac, regenerative = TRAC(), Regenerative(strength=0.5)
    agent = CustomTD3(hidden=[8], batch_size=8, warmup_steps=10)
    train(agent, toy("Echo"), 20, [trac, regenerative])
    assert (trac.networks, trac.max_scale, regenerative.strength) == ([agent.actor], 1, 0.5)


def test_a_value_that_a_subclass_assigns_is_kept():
    class StrongRegenerative(Regenerative):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.strength = 0.5

    assert train(small("TD3"), toy("Echo"), 24, [StrongRegenerative()]).methods[0].strength == 0.5


def test_start_from_keeps_the_outputs_of_a_simba_v2_with_another_head_scale():
    source, _ = fit_fragment("PQN", "simba_v2", **{"SimbaV2.head_scale": 1})
    unchanged = {"start_from": source.run_dir, "model.learning_rate": 1e-12}
    result, stored = fit_fragment("PQN", "simba_v2", **unchanged)
    assert stored["head_scale"] == 10
    inputs = torch.ones(1, 16)
    outputs = [each.agent.critic.body.head_scaler(inputs) for each in (source, result)]
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize(("layers", "expected"), [("all", [True, True]), ("last", [False, True])])
def test_spectral_norm_normalizes_the_selected_layers(layers, expected):
    agent = train(small("PQN"), "gym/CartPole-v1", 32, [SpectralNorm(layers=layers)])
    assert [is_parametrized(layer) for layer in agent.critic.hidden_layers] == expected


def test_trac_logs_the_minimum_of_its_scale_since_the_previous_row():
    scales, log = [], Log()

    class RecordScale(Method):
        def after_update(self, agent, network):
            scales.append(agent.learner.optimizer.scale)

    train(small("PPO"), toy("Echo"), 64, [TRAC(), RecordScale("actor"), log], rounds=2)
    assert log.metrics["plasticity/actor/trac_scale_min"] == min(scales[8:]) != min(scales)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        (TRAC, {"max_scale": 0.0}, "TRAC.max_scale=0.0 must exceed"),
        (SpectralNorm, {"where": "activations", "layers": "last"}, "would have no effect"),
    ],
)
def test_an_invalid_value_is_refused(method, arguments, message):
    with pytest.raises(ConfigError, match=message):
        method(**arguments)
