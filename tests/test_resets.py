"""Methods that redraw whole layers."""

import pytest
import torch
from helpers import same_weights
from own_parts import Normed, Plain, changed, fire, moments, regress, weights
from redraws import EARLY, assert_fresh, assert_orthogonal, same_moments, shared, td3
from torch.testing import assert_close

from plasticine.callbacks import (
    TRAC,
    CustomNetwork,
    Kron,
    LayerNorm,
    Muon,
    PlasticityInjection,
    Rational,
    ReDo,
    Reset,
    ShrinkPerturb,
    SoftShrinkPerturb,
)
from plasticine.core import ConfigError, Method
from plasticine.functional import shrink_and_perturb


def test_shrink_and_perturb_by_hand():
    old, fresh = torch.tensor([2.0, -1.0]), torch.tensor([10.0, 30.0])
    assert torch.equal(shrink_and_perturb(old, fresh, 1, 0), old)
    assert torch.equal(shrink_and_perturb(old, fresh, 0, 1), fresh)
    assert_close(shrink_and_perturb(old, fresh, 0.4, 0.1), torch.tensor([1.8, 2.6]))


def test_shrink_perturb_adds_a_new_draw_each_time_and_the_same_one_to_the_target():
    method = ShrinkPerturb(0.4, 0.1, **EARLY)
    agent, draws = td3(LayerNorm(), method), []
    for _ in range(2):
        before, state = weights(agent), moments(agent)
        fire(method, agent)
        drawn = {k: (value - 0.4 * before[k]) / 0.1 for k, value in weights(agent).items()}
        for name, gain in [("actor", 0.01), ("critic1", 1), ("critic2", 1)]:
            assert_fresh(drawn, name, gain)
            assert_close(drawn[f"{name}.body.norm0.weight"], torch.ones(16))
            assert_close(drawn[f"{name}.body.norm0.bias"], torch.zeros(16))
        for name in (name for name in drawn if name.startswith("target_")):
            assert_close(drawn[name], drawn[name.removeprefix("target_")])
        assert same_moments(moments(agent), state)
        draws += [drawn[f"critic{twin}.body.layer1.weight"].flatten() for twin in (1, 2)]
    assert torch.pdist(torch.stack(draws)).min() > 5


def test_shrink_0_and_perturb_1_forget_the_weights_of_the_targeted_network_alone():
    method = ShrinkPerturb(0, 1, targets="actor", **EARLY)
    agent = shared(method)
    before = weights(agent)
    fire(method, agent)
    assert_fresh(weights(agent), "actor", 0.01)
    assert agent.actor.log_std == 0
    assert changed(agent, before) == {name for name in before if name.startswith("actor.")}


def test_soft_shrink_perturb_mixes_after_every_update_and_leaves_the_target_to_follow():
    class Note(Method):
        def after_update(self, agent, network):
            noted.append(weights(agent))

    class NoteAgain(Note):
        pass

    noted = []
    agent = td3(Note("critic2"), SoftShrinkPerturb(0.9, 0.2, "critic2"), NoteAgain("critic2"))
    assert len(noted) == 2 * agent.clock.updates == 40
    draws = []
    for before, after in zip(noted[::2], noted[1::2], strict=True):
        drawn = {name: (after[name] - 0.9 * before[name]) / 0.2 for name in after}
        assert_fresh(drawn, "critic2")
        assert all(torch.equal(after[k], before[k]) for k in after if not k.startswith("critic2"))
        draws.append(drawn["critic2.body.layer1.weight"].flatten())
    assert torch.pdist(torch.stack(draws)).min() > 5


def test_the_default_soft_shrink_is_a_millionth_despite_float32():
    method = SoftShrinkPerturb(perturb=0, targets="critic1")
    agent = td3(method, hidden=[64, 64])
    weight = agent.critic1.body.layer1.weight
    before = weight.detach().double()
    with torch.no_grad():
        for _ in range(50):
            method.after_update(agent, agent.critic1)
    assert (1 - weight / before).mean().item() == pytest.approx(50e-6, rel=0.005)


@pytest.mark.parametrize(
    ("layers", "parts"),
    [
        (1, ("head",)),
        (2, ("head", "layer1", "norm1", "activation1")),
        ("all", ("head", "layer", "norm", "activation")),
    ],
)
def test_reset_redraws_the_last_layers_with_their_targets_and_keeps_the_rest(layers, parts):
    method = Reset(layers, targets="critic", **EARLY)
    agent = td3(LayerNorm(), Rational(), method)
    before, state = weights(agent), moments(agent)
    replay = agent.replay.sample_distinct(40, torch.Generator(), "cpu")
    fire(method, agent)

    after = weights(agent)
    reset = {k for k in before if "critic" in k and k.split(".")[2].startswith(parts)}
    assert changed(agent, before) == reset
    untrained = Rational().make_activation().state_dict()
    for name in reset:
        assert torch.equal(after[name], after[name.removeprefix("target_")])
        *_, part, kind = name.split(".")
        if part.startswith("activation"):
            assert torch.equal(after[name], untrained[kind])
        elif part.startswith("norm") or kind == "bias":
            assert (after[name] == (kind == "weight")).all()
        else:
            assert_orthogonal(after[name], 1 if part == "head" else 2**0.5)
    assert not torch.equal(agent.critic1.body.head.weight, agent.critic2.body.head.weight)
    assert same_moments(moments(agent), {k: v for k, v in state.items() if k not in reset})
    assert same_weights(replay, agent.replay.sample_distinct(40, torch.Generator(), "cpu"))

    # Adam's first step moves an entry by the learning rate.
    regress(agent, agent.critic1, 1)
    assert_close(agent.critic1.body.head.bias.abs(), torch.tensor([0.01]))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"layers": 1}, ("actor.log_std", "actor.body.head", "critic.body.head")),
        ({"layers": 1, "targets": "encoder"}, ("encoder",)),
        ({"layers": "all", "targets": ["actor", "critic"]}, ("actor", "critic")),
        ({"layers": "all"}, ("actor", "critic", "encoder")),
    ],
)
def test_reset_with_a_shared_encoder(settings, expected):
    method = Reset(**settings, **EARLY)
    agent = shared(method)
    before = weights(agent)
    fire(method, agent)
    assert changed(agent, before) == {name for name in before if name.startswith(expected)}
    assert moments(agent).keys() == before.keys() - changed(agent, before)


def test_reset_forgets_running_statistics():
    method = Reset(2, **EARLY)
    agent = td3(CustomNetwork(Normed), method)
    assert agent.target_critic1.body[3].running_mean.all()
    fire(method, agent)
    for critic in (agent.critic1, agent.target_critic1):
        assert not critic.body[3].running_mean.any()


@pytest.mark.parametrize(
    ("kind", "settings", "optimizer"),
    [
        *(
            (kind, {}, x)
            for kind in (ShrinkPerturb, Reset, PlasticityInjection)
            for x in (None, TRAC)
        ),
        (Reset, {"layers": "all"}, TRAC),
        (Reset, {"layers": 2}, Muon),
        (PlasticityInjection, {}, Kron),
    ],
)
def test_learning_goes_on_afterwards(kind, settings, optimizer):
    method = kind(**settings, **EARLY)
    agent = td3(method, *([optimizer()] if optimizer else []))
    regress(agent, agent.critic1, 60 if optimizer is TRAC else 5)
    fire(method, agent)
    before = {name: p.detach().clone() for name, p in agent.critic1.named_parameters()}
    assert regress(agent, agent.critic1, 100 if optimizer is TRAC else 30) < 0.9
    assert not any(torch.equal(p, before[name]) for name, p in agent.critic1.named_parameters())


class FrozenHead(Plain):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.out.requires_grad_(False)


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        (lambda: [ShrinkPerturb(1, 0)], "would have no effect"),
        (lambda: [SoftShrinkPerturb(0, 0)], "would zero every weight"),
        (lambda: [ShrinkPerturb(1.5)], "shrink must be between 0 and 1"),
        (lambda: [ShrinkPerturb()], "would never fire"),
        (lambda: [Reset(0)], "must be positive or all"),
        (lambda: [Reset(4, **EARLY)], "layers is 4, but actor has 3"),
        (lambda: [PlasticityInjection(4)], "layers is 4, but actor has 3"),
        (lambda: [PlasticityInjection(unit="updates")], "unit has no effect"),
        (lambda: [PlasticityInjection(targets="encoder")], "encoder has no head"),
        (lambda: [CustomNetwork(Plain), PlasticityInjection(2)], "not an nn.Sequential"),
        (lambda: [CustomNetwork(FrozenHead), PlasticityInjection()], "no head that trains"),
        (lambda: [CustomNetwork(FrozenHead), Reset(**EARLY)], "are frozen"),
        (lambda: [PlasticityInjection(), ReDo(samples=8, every=999)], "would never fire"),
    ],
)
def test_settings_that_cannot_work_are_refused(methods, reason):
    with pytest.raises(ConfigError, match=reason):
        shared(*methods())
