import math

import pytest
import torch
from helpers import TEN_METRICS, same_weights, small, toy, train
from lightning.pytorch import Callback
from torch.nn.utils import get_total_norm, parameters_to_vector
from torch.testing import assert_close

from plasticine import functional
from plasticine.callbacks import TRAC, LayerNorm, PlasticityMetrics, ReDo, Regenerative
from plasticine.core import ConfigError, Method, Recorder, probe, reset_units

ALGORITHMS = ["TD3", "PPO"]
METHODS = {
    "trac": TRAC,
    "layer_norm": LayerNorm,
    "redo": lambda **settings: ReDo(threshold=0.5, samples=32, every=64, unit="steps", **settings),
    "regenerative": Regenerative,
}


class Log(Recorder):
    def __init__(self):
        self.metrics, self.events = {}, []

    def on_metrics(self, step, values):
        self.metrics.setdefault(step, {}).update(values)

    def on_event(self, step, event, detail):
        self.events.append((step, event))


class Snapshots(Method):
    def __init__(self):
        super().__init__()
        self.taken = []

    def on_task_start(self, agent):
        self.taken.append({name: p.detach().clone() for name, p in agent.named_parameters()})


@pytest.mark.parametrize("name", METHODS)
def test_a_method_leaves_other_networks_alone(name):
    """In PPO's first rollout, without joint clipping, the critic does not depend on the actor."""
    settings = {"max_grad_norm": None, "rollout_steps": 64}
    method = METHODS[name](targets="actor")
    steps = 128 if name == "redo" else 64
    critics = []

    class FirstBatch(Callback):
        def on_train_batch_end(self, trainer, agent, outputs, batch, index):
            critics.append(parameters_to_vector(agent.critic.parameters()).detach())

        def on_train_batch_start(self, trainer, agent, batch, index):
            if index == 1:
                assert torch.equal(critics[-1], parameters_to_vector(agent.critic.parameters()))

    agent = train(small("PPO", **settings), toy("Terminal"), steps, [method, FirstBatch()])
    plain = train(small("PPO", **settings), toy("Terminal"), steps)
    assert not same_weights(agent.actor.state_dict(), plain.actor.state_dict())
    if name != "layer_norm":
        assert same_weights(agent.critic.state_dict(), plain.critic.state_dict())
    assert not agent.critic.norms


def test_layer_norm_comes_before_every_hidden_activation_and_reaches_the_targets():
    agent = train(small("TD3"), steps=30, callbacks=[LayerNorm()])
    for network in (*agent.networks, agent.target_actor, agent.target_critic2):
        inputs = torch.randn(5, network.spec.inputs)
        seen = probe(network, inputs)
        for site, norm in zip(network.sites, network.norms, strict=True):
            output = seen.activation(site)
            z = site.layer(inputs)
            standard = (z - z.mean(1, True)) / (z.var(1, keepdim=True, correction=0) + 1e-5).sqrt()
            assert_close(output, (norm.weight * standard + norm.bias).relu())
            inputs = output


@pytest.mark.parametrize("squared", [True, False])
def test_regenerative_gradient(squared):
    method = Regenerative(0.3, squared)
    actor = train(small("PPO"), steps=32, callbacks=[LayerNorm(), method]).actor
    pulled = [p for name, p in actor.named_parameters() if "norm" not in name]
    drift = parameters_to_vector(pulled).detach() - method.state["actor"]
    actor.zero_grad()
    method.penalty(actor).backward()
    expected = 0.3 * drift / (1 if squared else drift.norm())
    assert_close(parameters_to_vector([p.grad for p in pulled]), expected)
    assert actor.body.norm0.weight.grad is None

    torch.nn.utils.vector_to_parameters(method.state["actor"].clone(), pulled)
    penalty = method.penalty(actor)
    assert penalty == 0
    assert not parameters_to_vector(torch.autograd.grad(penalty, pulled)).any()


def test_regenerative_holds_weights_near_their_initial_values():
    def drift(*methods):
        snapshots = Snapshots()
        agent = train(small("TD3"), callbacks=[*methods, snapshots])
        return (
            agent.critic1.body.head.weight - snapshots.taken[0]["critic1.body.head.weight"]
        ).norm()

    assert drift(Regenerative(1e3)) < 0.1 * drift()


def test_redo_recycles_dead_units_without_changing_outputs():
    redo = ReDo(threshold=0.0, samples=58, every=10, targets="critic1")
    agent = train(small("TD3"), steps=60, callbacks=[redo])
    critic = agent.critic1
    for layer in critic.hidden_layers:
        layer.bias.data[3] = -1e4
    inputs = agent.sample_inputs(256, torch.Generator())[critic]
    outputs, others = critic(inputs), {k: v.clone() for k, v in agent.state_dict().items()}
    dead = [int((z <= 0).all(0).sum()) for z in probe(critic, inputs).preactivations.values()]

    detail = redo.intervene(agent)
    assert detail == f"recycled units in critic1/0: {dead[0]} of 16, critic1/1: {dead[1]} of 16"
    assert_close(critic(inputs), outputs)
    assert [layer.bias[3] for layer in critic.hidden_layers] == [0, 0]
    for name, weight in agent.state_dict().items():
        assert name.startswith("critic1.") or torch.equal(weight, others[name])


def test_a_unit_reset_touches_exactly_the_units_entries_and_their_moments():
    agent = train(small("PPO"), callbacks=[LayerNorm()])
    critic, state = agent.critic, agent.learner.optimizer.state
    before = {p: p.detach().clone() for p in critic.parameters()}
    moments = {p: {key: value.clone() for key, value in state[p].items()} for p in before}
    first, second = critic.sites
    chosen = {first: torch.arange(16) == 2, second: torch.arange(16) == 5}
    reset_units(agent, chosen, torch.Generator())

    touched = {p: torch.zeros_like(p, dtype=torch.bool) for p in before}
    for site, unit, consumer in [(first, 2, second.layer), (second, 5, critic.body.head)]:
        for parameter in site.parameters():
            touched[parameter][unit] = True
        touched[consumer.weight][:, unit] = True
        assert not consumer.weight[:, unit].any()
        [norm] = site.between
        assert (site.layer.bias[unit], norm.weight[unit], norm.bias[unit]) == (0, 1, 0)
        assert (site.layer.weight[unit] != before[site.layer.weight][unit]).all()
    assert second.layer.weight[5].norm() > 1
    for parameter, mask in touched.items():
        assert torch.equal(parameter[~mask], before[parameter][~mask])
        assert state[parameter]["step"] == moments[parameter]["step"]
        for key in ("exp_avg", "exp_avg_sq"):
            assert torch.equal(state[parameter][key], moments[parameter][key] * ~mask)


@pytest.mark.parametrize("targets", ["all", "critic"])
def test_trac_logs_the_scale_of_each_targets_own_optimizer(targets):
    log = Log()
    agent = train(small("TD3"), steps=100, rounds=2, callbacks=[TRAC(targets=targets), log])
    expected = dict.fromkeys(["critic1", "critic2"], agent.critic_learner.optimizer.scale)
    if targets == "all":
        expected["actor"] = agent.actor_learner.optimizer.scale
    first, last = (
        {
            name.split("/")[1]: s
            for name, s in log.metrics[step].items()
            if name.endswith("trac_scale")
        }
        for step in (100, 200)
    )
    assert last == expected != first


def test_trac_does_not_undo_a_unit_reset_when_its_scale_falls():
    agent = train(small("TD3"), steps=300, callbacks=[TRAC(targets="all")])
    learner, head = agent.critic_learner, agent.critic1.body.head.weight
    reset_units(agent, {agent.critic1.sites[1]: torch.arange(16) < 8}, torch.Generator())
    before = head.detach().clone()
    learner.optimizer._tuners.sigma = [-1e3] * 6
    learner.optimizer.step()
    assert learner.optimizer.scale < 0
    assert not head[:, :8].any()
    assert (head[:, 8:] - before[:, 8:]).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("schedule", "steps"),
    [
        ({"every": 50, "unit": "steps"}, [64, 128, 160, 224, 256]),
        ({"every": 10, "unit": "updates"}, [96, 160, 256]),
        ({"every": 1, "unit": "switches"}, [96, 192]),
        ({"every": None, "at": [2], "unit": "switches"}, [192]),
    ],
)
def test_schedules_in_each_unit(schedule, steps):
    """A batch is 32 steps and 4 updates, and a task is 96 steps."""
    log = Log()
    train(small("PPO"), steps=96, rounds=3, callbacks=[ReDo(samples=32, **schedule), log])
    assert [step for step, event in log.events if event == "redo"] == steps


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_metrics_leave_the_run_bit_identical(algorithm):
    def run(*extra):
        methods = [*extra, METHODS["redo"](), TRAC(targets="all")]
        return train(small(algorithm), rounds=2, callbacks=methods).state_dict()

    assert same_weights(run(), run(PlasticityMetrics(every=20, samples=8)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_network_is_measured_on_its_own_values(algorithm):
    class Gradients(Callback):
        def __init__(self):
            self.norms = {}

        def on_before_optimizer_step(self, trainer, agent, optimizer):
            for network in agent.networks:
                if agent.learner_of(network).optimizer is optimizer:
                    self.norms[network] = get_total_norm([p.grad for p in network.parameters()])

    log, snapshots, gradients = Log(), Snapshots(), Gradients()
    callbacks = [PlasticityMetrics(every=64, samples=192), log, snapshots, gradients]
    agent = train(small(algorithm), steps=96, rounds=2, callbacks=callbacks)
    measured = [s for s, values in log.metrics.items() if "plasticity/actor/stable_rank" in values]
    assert measured == [96, 192]

    for network, inputs in agent.sample_inputs(1024, torch.Generator()).items():
        prefix = f"plasticity/{network.name}/"
        logged = {k.removeprefix(prefix): v for k, v in log.metrics[192].items() if prefix in k}
        first = network.body.layer0(inputs).relu()
        features = network.body.layer1(first).relu()
        earlier = [v for k, v in snapshots.taken[1].items() if k.startswith(f"{network.name}.")]
        expected = {
            "dormant_ratio": functional.dormant_ratio([first, features]),
            "active_fraction": functional.active_fraction([first, features]),
            "stable_rank": functional.stable_rank(features),
            "effective_rank": functional.effective_rank(features),
            "weight_magnitude": functional.weight_magnitude(network.parameters()),
            "weight_difference": functional.weight_difference(network.parameters(), earlier),
            "feature_norm": functional.feature_norm(features),
            "feature_variance": functional.feature_variance(features),
            "gradient_norm": gradients.norms[network].item(),
        }
        if network is agent.actor:
            std = 0.1 if algorithm == "TD3" else agent.actor.log_std.exp().item()
            expected["policy_entropy"] = math.log(std * math.sqrt(2 * math.pi * math.e))
            assert set(logged) == TEN_METRICS
        assert logged == pytest.approx(expected, rel=1e-4)


def test_a_boundary_just_after_the_replay_is_emptied_waits_for_enough_inputs():
    log = Log()
    methods = [ReDo(samples=40, every=50, unit="steps"), PlasticityMetrics(every=50, samples=30)]
    train(small("TD3"), steps=98, rounds=2, keep_replay="never", callbacks=[*methods, log])
    assert [step for step, event in log.events if event == "redo"] == [50, 138, 150]
    measured = [s for s, values in log.metrics.items() if "plasticity/actor/stable_rank" in values]
    assert measured == [50, 98, 128, 150, 196]


def test_a_uniform_policy_has_the_entropy_of_its_action_count():
    log = Log()
    train(small("PPO", learning_rate=1e-9), toy("Match"), 32, [PlasticityMetrics(), log])
    entropy = log.metrics[32]["plasticity/actor/policy_entropy"]
    assert entropy == pytest.approx(math.log(3), abs=1e-3)


class OtherNorm(Method):
    def edit_spec(self, spec):
        spec.claim("normalisation", self)


class Idle(Method):
    pass


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        ([LayerNorm(), OtherNorm("critic")], "LayerNorm and OtherNorm both set the normalisation"),
        ([TRAC(), TRAC(targets="critic")], "TRAC is listed twice for critic"),
        ([TRAC(targets="encoder")], "'encoder' matches no network"),
        ([ReDo(every=1000)], "ReDo.every: it would never fire"),
        ([ReDo(every=1, unit="switches")], "ReDo.every: it would never fire"),
        ([ReDo(every=None, at=[32, 64], unit="steps")], "ReDo.at: it would never fire at 64"),
        ([ReDo(every=1)], "needs 256 samples"),
        ([PlasticityMetrics(samples=5000)], "samples .5,000. is more than the 4,096"),
        ([Idle()], "Idle overrides no hook"),
    ],
)
def test_lists_that_cannot_work_are_refused(methods, reason):
    with pytest.raises(ConfigError, match=reason):
        train(small("PPO"), steps=64, callbacks=methods)


def test_one_method_twice_with_different_targets():
    log = Log()
    methods = [
        ReDo(samples=8, every=32, unit="steps", targets="actor"),
        ReDo(samples=8, every=8, targets="critic"),
    ]
    train(small("PPO"), steps=96, callbacks=[*methods, log])
    assert [step for step, event in log.events if event == "redo"] == [32, 64, 64]
