import math
from functools import partial

import pytest
import torch
from helpers import same_weights, toy
from torch.nn.functional import layer_norm, linear
from torch.testing import assert_close
from updates import ALGORITHMS, record, snapshot

from plasticine import nn
from plasticine.callbacks import (
    AID,
    BroNet,
    ConstrainedRational,
    CReLU,
    FourierFeatures,
    LayerNorm,
    LeakyReLU,
    Rational,
    Reset,
    Simba,
    SimbaV2,
)
from plasticine.core import ConfigError, Method


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class TaskStarts(Method):
    def __init__(self):
        super().__init__()
        self.states = []

    def on_train_batch_start(self, trainer, agent, batch, index):
        if agent.clock.steps % agent.stream.task_steps == 0:
            self.states.append(snapshot(agent))


# Activations on their own


@pytest.mark.parametrize("shape", [(5, 3), (5, 3, 4, 4)])
def test_the_halves_of_doubling_activations(shape):
    z = torch.randn(shape)
    kept = z.clone()
    first, second = nn.CReLU()(z).chunk(2, dim=1)
    assert torch.equal(first - second, z) and torch.equal(first, z.relu())
    first, second = nn.FourierFeatures()(z).chunk(2, dim=1)
    assert_close(first**2 + second**2, torch.ones(shape))
    assert_close(torch.atan2(first, second)[z.abs() < 3], z[z.abs() < 3])
    assert torch.equal(z, kept)


@pytest.mark.parametrize("training", [True, False])
def test_aid_with_certainty_is_relu(training):
    z = torch.randn(100)
    assert torch.equal(nn.AID(1.0).train(training)(z), z.relu())


def test_aid_keeps_or_drops_each_element_and_evaluates_to_the_mean():
    layer, z = nn.AID(0.8), torch.tensor([2.0, -3.0])
    samples = layer(z.expand(40_000, 2))
    assert ((samples == z) | (samples == 0)).all()
    assert (samples == z).all(1).float().mean().item() == pytest.approx(0.8 * 0.2, abs=0.01)
    assert_close(layer.eval()(z), torch.tensor([1.6, -0.6]))
    assert_close(samples.mean(0), layer(z), atol=0.03, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("make", [nn.CReLU, nn.FourierFeatures, nn.AID])
def test_activations_keep_their_inputs_type(make, training, dtype):
    assert make().train(training)(torch.ones(2, 2, dtype=dtype)).dtype == dtype


def body(architecture, widths=(8, 8), inputs=4, **settings):
    return architecture(nn.mlp_spec("critic", "critic", inputs, 1, widths, **settings))


def sequential(make, fold=1):
    return torch.nn.Sequential(torch.nn.Linear(4, 8), make(), torch.nn.Linear(8 * fold, 1))


@pytest.mark.parametrize(
    "make",
    [
        partial(sequential, nn.CReLU, 2),
        partial(sequential, nn.FourierFeatures, 2),
        partial(sequential, nn.AID),
        partial(sequential, partial(nn.Diagonal, 8)),
        partial(sequential, partial(nn.OutputSpectralNorm, 8)),
        *(partial(body, architecture) for architecture in (nn.BroNet, nn.Simba, nn.SimbaV2)),
    ],
)
def test_layers_learn_and_reload_in_plain_pytorch(make):
    model, inputs = make(), torch.randn(64, 4)
    target, optimizer = inputs[:, :1] - inputs[:, 1:2], torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(80):
        optimizer.zero_grad()
        (model(inputs) - target).square().mean().backward()
        optimizer.step()
    reloaded = make().eval()
    reloaded.load_state_dict(model.state_dict())
    assert torch.equal(reloaded(inputs), model.eval()(inputs))
    assert (reloaded(inputs) - target).square().mean() < 0.1 * target.var()


# Activations as callbacks


@pytest.mark.parametrize(
    ("method", "formula"),
    [
        (CReLU, lambda z: torch.cat([z.relu(), (-z).relu()], 1)),
        (FourierFeatures, lambda z: torch.cat([z.sin(), z.cos()], 1)),
        (partial(LeakyReLU, 0.2), lambda z: torch.maximum(z, 0.2 * z)),
        (partial(AID, 0.7), lambda z: 0.7 * z.relu() - 0.3 * (-z).relu()),
    ],
)
def test_an_activation_replaces_every_hidden_one_of_its_targets(method, formula):
    agent, _ = record("TD3", method(targets="critic"))
    for network in (agent.critic1, agent.critic2, agent.target_critic1, agent.actor):
        activate = torch.relu if network is agent.actor else formula
        parts, inputs = network.body, torch.randn(5, network.spec.inputs)
        assert (parts.layer0.out_features, parts.layer1.out_features) == (16, 16)
        hidden = activate(parts.layer1(activate(parts.layer0(inputs))))
        assert_close(parts(inputs), parts.head(hidden))


def test_aid_is_noisy_only_in_the_loss_of_the_network_being_updated():
    class Modes(Method):
        def on_build(self, agent):
            self.seen = set()
            for name, module in agent.named_modules():
                if name.endswith("activation0"):
                    module.register_forward_hook(partial(self.note, name.split(".")[0]))

        def note(self, name, module, inputs, output):
            self.seen.add((name, torch.is_grad_enabled(), bool((output == 0).any())))

    modes = Modes()
    record("TD3", AID(0.5), modes)
    assert modes.seen == {
        *((name, True, True) for name in ("actor", "critic1", "critic2")),
        ("critic1", True, False),
        *((name, False, False) for name in ("target_critic1", "target_critic2", "target_actor")),
        ("actor", False, False),
    }


@pytest.mark.parametrize(
    ("method", "at_two"),
    [
        (Rational, (0.768 + 2.604 + 2.356 + 0.381) / (2 + 0.596 + 0.498)),
        (partial(Rational, "high"), 160.1 / 90),
        (partial(Rational, "high", constant=False, floor=1.0), 160 / 89),
        (ConstrainedRational, (31.728 + 76.76 + 31.56) / (1 + 0.0004 + 69.6 + 1)),
        (partial(ConstrainedRational, "low"), 8.4 / 3.2),
        (partial(ConstrainedRational, "low", scale=1.0, power=5), 8.4 / 34.2),
    ],
)
def test_rational_options_reach_the_network(method, at_two):
    agent, updates = record("PPO", method(), steps=32)
    agent.load_state_dict(updates[0].before)
    assert agent.critic.body.activation1(torch.tensor(2.0)).item() == pytest.approx(at_two)


@pytest.mark.parametrize("method", [Rational, ConstrainedRational])
def test_a_rational_of_other_degrees_is_fitted(method):
    agent, _ = record("PPO", method("tanh", (5, 4), constant=True), steps=32, learning_rate=1e-9)
    activation, x = agent.actor.body.activation0, torch.linspace(-3, 3, 50)
    assert (len(activation.numerator), len(activation.denominator)) == (6, 4)
    assert_close(activation(x), x.tanh(), atol=0.05, rtol=0)


def is_coefficient(name):
    return name.endswith(("numerator", "denominator"))


@pytest.mark.parametrize("method", [Rational, ConstrainedRational])
def test_every_coefficient_trains_is_averaged_into_the_target_and_is_restored_by_reset(method):
    starts = TaskStarts()
    _, updates = record("TD3", method(), Reset(2), starts, target_rate=0.25, data={"rounds": 2})
    (initial, after_reset), trained = starts.states, updates[2].after
    names = [name for name in initial if is_coefficient(name) and "target" not in name]
    assert len(names) == 3 * 2 * 2
    for name in names:
        assert (trained[name] != initial[name]).all()
        assert_close(updates[3].before[f"target_{name}"], initial[name].lerp(trained[name], 0.25))
        for key in (name, f"target_{name}"):
            assert torch.equal(after_reset[key], initial[key]) == ("activation1" in name)


@pytest.mark.parametrize("method", [Rational, ConstrainedRational])
@pytest.mark.parametrize("decay", [0.0, 3.0])
def test_with_zero_gradients_only_coefficients_shrink(method, decay):
    class NoGradient(Method):
        def on_before_optimizer_step(self, trainer, agent, optimizer):
            optimizer.zero_grad(set_to_none=False)

    agent, updates = record("PPO", method(weight_decay=decay), NoGradient())
    for name, value in agent.state_dict().items():
        factor = (1 - 0.01 * decay) ** 8 if is_coefficient(name) else 1
        assert_close(value, factor * updates[0].before[name])


# Residual networks


def scrambled(module):
    """So that no scale of 1 or offset of 0 hides a missing part."""
    for parameter in module.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return module


def norm(x, layer):
    return layer_norm(x, x.shape[1:], layer.weight, layer.bias, eps=1e-6)


def unit(x):
    return x / x.norm(dim=1, keepdim=True)


def test_bronet_by_hand():
    net, inputs = scrambled(body(nn.BroNet)), torch.randn(5, 4)
    x = norm(net.layer(inputs), net.norm).relu()
    for block in (net.block0, net.block1):
        x = x + norm(block.out(norm(block.layer(x), block.norm).relu()), block.out_norm)
    assert_close(net(inputs), net.head(x))
    assert net.block1.layer.weight.shape == (8, 8)
    for parameter in net.block0.out_norm.parameters():
        parameter.data.zero_()
    assert torch.equal(net.block0(x), x)


def test_simba_by_hand():
    net, inputs = scrambled(body(nn.Simba, observations=3)), torch.randn(5, 4)
    net.standardize.mean.fill_(0.5)
    net.standardize.std.copy_(torch.tensor([2.0, 3.0, 1e-6]))
    standard = (inputs - torch.tensor([0.5, 0.5, 0.5, 0])) / torch.tensor([2, 3, 1e-6, 1])
    x = net.embedding(standard.clamp(-10, 10))
    for block in (net.block0, net.block1):
        x = x + block.out(block.layer(norm(x, block.in_norm)).relu())
    assert_close(net(inputs), net.head(norm(x, net.norm)))
    assert net.block1.layer.weight.shape == (32, 8)
    for parameter in net.block0.out.parameters():
        parameter.data.zero_()
    assert torch.equal(net.block0(x), x)


def test_simbas_initial_weights():
    net = body(nn.Simba, [128])
    assert_close(net.embedding.weight.T @ net.embedding.weight, torch.eye(4))
    for layer in (net.block0.layer, net.block0.out):
        std = math.sqrt(2 / layer.in_features)
        assert layer.weight.std().item() == pytest.approx(std, rel=0.02)
        assert layer.weight.abs().max() < 2.28 * std
        assert not layer.bias.any()


def test_simba_v2_by_hand():
    """Width 32 and two blocks: r = 1/4 and α = 1/3, stored as 1/√32."""
    net, inputs = body(nn.SimbaV2, [32, 32]), torch.randn(5, 4)
    x = unit(torch.cat([inputs, torch.full((5, 1), 3.0)], 1))
    x = unit(0.25 * linear(x, net.embedding.weight))
    for block in (net.block0, net.block1):
        assert block.branch.layer.weight.shape == (128, 32)
        hidden = 0.125 * linear(x, block.branch.layer.weight).relu()
        assert_close(block.branch(x), hidden)
        expected = unit(x + (unit(linear(hidden + 1e-8, block.out.weight)) - x) / 3)
        assert_close(block(x), expected)
        assert_close(block.alpha.weight, torch.full((32,), 32**-0.5))
        x = expected
    assert_close(net(inputs), net.head(linear(x, net.projection.weight)))
    assert_close(net.scaler.weight, torch.full((32,), 0.25))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_simba_v2_keeps_hidden_rows_and_block_outputs_at_length_one(algorithm):
    agent, updates = record(algorithm, SimbaV2())
    for state in (updates[0].before, *(update.after for update in updates)):
        for name, weight in state.items():
            if weight.ndim == 2 and "head" not in name and "target" not in name:
                assert_close(weight.norm(dim=1), torch.ones(len(weight)))
    assert_close(agent.actor.body.block1(torch.randn(5, 16)).norm(dim=1), torch.ones(5))
    assert [name for name, _ in agent.actor.named_parameters() if "bias" in name] == [
        "body.head.bias"
    ]


@pytest.mark.parametrize("method", [BroNet, Simba, SimbaV2])
def test_each_network_takes_its_own_size_and_every_weight_trains(method):
    methods = method([6], targets="actor"), method(targets="critic1")
    agent, updates = record("TD3", *methods)
    for network, blocks, width in [("actor", 1, 6), ("critic1", 2, 16), ("critic2", 0, 16)]:
        parts = getattr(agent, network).body
        assert sum("block" in name for name, _ in parts.named_children()) == blocks
        assert parts.head.in_features == width
    for name, parameter in agent.named_parameters():
        assert not torch.equal(parameter, updates[0].before[name]), name


class Seen(Method):
    def __init__(self, key):
        super().__init__()
        self.key, self.rows = key, []

    def on_train_batch_start(self, trainer, agent, batch, index):
        self.rows.append(batch[self.key].flatten(0, 1))


def assert_statistics(layer, rows):
    assert_close(layer.mean, rows.mean(0), atol=1e-4, rtol=1e-3)
    assert_close(layer.std, rows.std(0, correction=0), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("method", [Simba, SimbaV2])
@pytest.mark.parametrize("keep", [True, False])
def test_running_statistics_reach_every_copy_and_restart_when_asked(method, keep):
    seen, starts = Seen("observation"), TaskStarts()
    data = {"rounds": 2, "keep_normalizers": keep, "num_envs": 2}
    agent, _ = record("TD3", method(), seen, starts, steps=40, data=data)
    rows = torch.cat(seen.rows)
    for name, network in agent.named_children():
        assert_statistics(network.body.standardize, rows if keep else rows[40:])
        mean, std = (starts.states[1][f"{name}.body.standardize.{x}"] for x in ("mean", "std"))
        assert_close(mean, rows[:40].mean(0) * keep, atol=1e-4, rtol=1e-3)
        assert keep or (std == 1).all()


def test_ppo_learns_from_a_rollout_under_the_statistics_that_collected_it():
    seen = Seen("observation")
    settings = {"encoder_hidden": [8], "normalize_observations": False}
    agent, updates = record("PPO", Simba(), seen, task=toy("Counter"), **settings)
    assert_statistics(agent.encoder.body.standardize, torch.cat(seen.rows))
    assert not list(agent.actor.buffers())
    buffers = [{k: u.before[k] for k, _ in agent.named_buffers()} for u in updates]
    assert same_weights(buffers[4], buffers[7])
    agent.load_state_dict(updates[4].before)
    assert_statistics(agent.encoder.body.standardize, seen.rows[0])


@pytest.mark.parametrize("method", [Simba, SimbaV2])
@pytest.mark.parametrize("by_ppo", [True, False])
def test_observations_are_standardized_only_once(method, by_ppo):
    agent, _ = record("PPO", method(), normalize_observations=by_ppo)
    assert sum(isinstance(module, nn.Standardize) for module in agent.modules()) == 2 * (not by_ppo)


@pytest.mark.parametrize(
    ("methods", "settings", "reason"),
    [
        (lambda: [CReLU(), FourierFeatures()], {}, "both set the activation"),
        (lambda: [CReLU()], {"activation": "tanh"}, "model.activation would have no effect"),
        (lambda: [CReLU("actor")], {"hidden": [], "encoder_hidden": [8]}, "no hidden layer"),
        (lambda: [LeakyReLU(0.0)], {}, "LeakyReLU.slope must be above 0"),
        (lambda: [AID(1.0)], {}, "AID.probability must be"),
        (lambda: [Rational(degrees=(5, 4))], {}, "Rational.init.*only for degrees"),
        (lambda: [Rational("sideways")], {}, "Rational.*sideways"),
        (lambda: [Rational(weight_decay=-1.0)], {}, "weight_decay must be zero or more"),
        (lambda: [ConstrainedRational(power=3)], {}, "ConstrainedRational.power must exceed"),
        (lambda: [BroNet([8, 4])], {}, "BroNet.hidden must repeat one positive width"),
        (lambda: [BroNet([])], {}, "BroNet.hidden must repeat one positive width"),
        (lambda: [Simba()], {"hidden": [8, 4]}, "model.hidden must repeat one width"),
        (lambda: [Simba()], {"encoder_hidden": [8, 4]}, "model.encoder_hidden must repeat"),
        (lambda: [Simba([8])], {}, "model.hidden would have no effect"),
        (lambda: [Simba(), BroNet()], {}, "both set the architecture"),
        (lambda: [Simba(), LayerNorm()], {}, "both set the normalisation"),
    ],
)
def test_what_cannot_work_is_refused(methods, settings, reason):
    with pytest.raises(ConfigError, match=reason):
        record("PPO", *methods(), **settings)
