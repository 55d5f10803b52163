"""Penalties on how a network's outputs or features change."""

from copy import deepcopy
from functools import partial
from itertools import pairwise

import pytest
import torch
from helpers import same_weights, toy
from torch.testing import assert_close
from updates import (
    ALGORITHMS,
    assert_term,
    gradients_at,
    record,
    record_one_state,
)

from plasticine.callbacks import (
    L2,
    PFO,
    SAM,
    CChain,
    LayerNorm,
    Parseval,
    ShrinkPerturb,
    SpectralNorm,
    SpectralRegularization,
    WeightClipping,
    WeightDecay,
)
from plasticine.core import ConfigError, Method, Recorder

ONE_STATE = torch.ones(1, 1)

# C-CHAIN


def output_at(agent, state, inputs, network="actor"):
    agent.load_state_dict(state)
    return getattr(agent, network)(inputs).detach()


def churn_term(agent, earlier, weight, inputs=ONE_STATE, network="actor"):
    reference = output_at(agent, earlier, inputs, network)
    return lambda: weight * ((getattr(agent, network)(inputs) - reference) ** 2).mean()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_c_chains_reference_lags_by_exactly_one_update_even_across_batches(algorithm):
    agent, updates = record_one_state(algorithm, CChain(), learning_rate=1e-3)
    updates = [update for update in updates if agent.actor in update.learner.networks]
    assert_close(updates[0].gradients, gradients_at(agent, updates[0]))
    assert len({update.steps for update in updates}) > 1
    for earlier, update in pairwise(updates):
        assert_term(agent, update, churn_term(agent, earlier.before, 100), tolerance=1e-4)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", [partial(WeightClipping, 1.0), partial(WeightDecay, 5.0)])
def test_c_chains_reference_is_the_real_earlier_network_whatever_else_edits_it(other, order):
    agent, updates = record_one_state("PPO", *[CChain(), other()][::order])
    for earlier, update in pairwise(updates):
        assert_term(agent, update, churn_term(agent, earlier.before, 100), tolerance=1e-4)


def test_c_chain_on_a_critic_includes_the_shared_encoder():
    agent, updates = record_one_state("PPO", CChain(targets="critic"), encoder_hidden=[8])
    term = churn_term(agent, updates[-2].before, 50, network="critic")
    assert_term(agent, updates[-1], term, tolerance=1e-3)


class SecondBatches(Method):
    def on_build(self, agent):
        self.drawn, sample = [], agent.sample_inputs

        def recording(count, generator):
            inputs = sample(count, generator)
            self.drawn.append(inputs[agent.actor])
            return inputs

        agent.sample_inputs = recording


def test_c_chain_takes_cross_entropy_on_a_second_batch_for_a_categorical_policy():
    batches = SecondBatches()
    agent, updates = record("PPO", CChain(initial_weight=7.0), batches, task="gym/CartPole-v1")
    inputs, trained_on = batches.drawn[-1], updates[-1].loss.args[0]["input"]
    assert inputs.shape == trained_on.shape and not torch.equal(inputs, trained_on)
    reference = output_at(agent, updates[-2].before, inputs).softmax(1)

    def term():
        return -7 * (reference * agent.actor(inputs).softmax(1).log()).sum(1).mean()

    assert_term(agent, updates[-1], term)


@pytest.mark.parametrize("task", ["Match", "Echo"])
def test_c_chain_gives_no_gradient_while_the_network_stands_still(task):
    agent, updates = record("PPO", CChain(), task=toy(task), learning_rate=1e-30, init="uniform")
    assert_close(updates[-1].gradients, gradients_at(agent, updates[-1]))


@pytest.mark.parametrize("others", [[], [SAM]])
def test_c_chains_weight_adapts_over_a_window_after_the_warm_up(others):
    method = CChain(ratio=0.7, initial_weight=3.0, warmup=3, window=2)
    agent, updates = record_one_state("PPO", method, *(x() for x in others), steps=128)
    records = {}
    for earlier, update in pairwise(updates):
        churn = churn_term(agent, earlier.before, 1)
        gradients_at(agent, update)
        entry = torch.stack([agent.own_losses[agent.actor].abs(), churn()]).detach()
        records.setdefault(update.steps, []).append(entry)

    def adapted(*rollouts):
        loss, churn = sum(torch.stack(records[steps]).mean(0) for steps in rollouts) / 2
        return float(0.7 * loss / (churn + 1e-8))

    assert method.state["actor"]["weight"] == pytest.approx(adapted(96, 128), rel=1e-3)
    if not others:
        for index, weight in [(11, 3.0), (12, adapted(64, 96))]:
            term = churn_term(agent, updates[index - 1].before, weight)
            assert_term(agent, updates[index], term, tolerance=1e-4)


def test_c_chain_on_td3_uses_its_authors_ratio_and_keeps_its_first_weight_for_long():
    def final_weight(**settings):
        method = CChain(**settings)
        record_one_state("TD3", method, learning_rate=1e-3)
        return method.state["actor"]["weight"]

    assert final_weight() == 100
    assert final_weight(warmup=1) == final_weight(warmup=1, ratio=5e-5) != 100


def test_c_chains_weight_for_logits_is_at_least_one():
    method = CChain(ratio=1e-6, initial_weight=5.0, warmup=1)
    record("PPO", method, task=toy("Match"))
    assert method.state["actor"]["weight"] == 1


def test_c_chain_starts_over_in_each_task():
    method = CChain(initial_weight=300.0, warmup=1)
    agent, updates = record_one_state("PPO", method, data={"rounds": 2})
    assert_close(updates[8].gradients, gradients_at(agent, updates[8]))
    assert_term(agent, updates[9], churn_term(agent, updates[8].before, 300), tolerance=1e-4)


def test_c_chain_does_not_take_an_intervention_for_churn():
    agent, updates = record_one_state("PPO", CChain(), ShrinkPerturb(every=32, unit="steps"))
    last, first = updates[3:5]
    assert not same_weights(last.after, first.before)
    earlier = {k: value - (last.after[k] - last.before[k]) for k, value in first.before.items()}
    assert_term(agent, first, churn_term(agent, earlier, 100), tolerance=1e-4)


def test_under_sam_c_chain_keeps_its_batch_and_reference_for_both_passes():
    batches = SecondBatches()
    agent, updates = record("PPO", CChain(), SAM(0.2), batches)
    assert len(batches.drawn) == len(updates) - 1
    update = updates[-1]
    term = churn_term(agent, updates[-2].before, 100, batches.drawn[-1])
    first = gradients_at(agent, update, term)
    norm = torch.cat([g.flatten() for g in first.values()]).norm()
    uphill = {name: update.before[name] + 0.2 * g / norm for name, g in first.items()}
    assert_close(update.gradients, gradients_at(agent, update, term, uphill), atol=1e-4, rtol=1e-4)


# PFO


@pytest.mark.parametrize(
    ("network", "shape", "depth"),
    [
        ("actor", {}, 3),
        ("critic", {}, 3),
        ("actor", {"encoder_hidden": [8]}, 5),
        ("actor", {"encoder_hidden": [8], "hidden": []}, 1),
    ],
)
def test_pfo_holds_the_last_preactivation_near_that_at_collection(network, shape, depth):
    agent, updates = record("PPO", PFO(3.0, targets=network), **shape)
    modules = [x for part in getattr(agent, network).path for x in part.body]
    up_to_last = torch.nn.Sequential(*modules[:depth])
    for first, last in [(updates[0], updates[3]), (updates[4], updates[7])]:
        assert_close(first.gradients, gradients_at(agent, first))
        inputs = last.loss.args[0]["input"]
        old = up_to_last(inputs).detach()
        assert_term(agent, last, lambda x=inputs, old=old: 3 * ((up_to_last(x) - old) ** 2).mean())


class Terms(Recorder):
    def on_metrics(self, step, values):
        vars(self).setdefault("values", {}).update(values)


@pytest.mark.parametrize("where", ["weights", "activations"])
def test_pfo_compares_with_the_spectral_estimates_of_the_collection_too(where):
    log = Terms()
    agent, updates = record("PPO", PFO(), SpectralNorm(where), log, steps=32)
    now, terms = deepcopy(agent.actor.body), []
    agent.load_state_dict(updates[0].before)
    for update in updates:
        now.load_state_dict({k: update.before[f"actor.body.{k}"] for k in now.state_dict()})
        seen = []
        for body in (now.train(), agent.actor.body):
            with body.layer1.register_forward_hook(lambda *x, to=seen: to.append(x[2].clone())):
                body(update.loss.args[0]["input"])
        terms.append(((seen[0] - seen[1]) ** 2).mean().item())
    assert log.values["loss/actor/pfo"] == pytest.approx(sum(terms) / 4, rel=1e-4)


def test_pfo_sees_the_old_weights_under_mixed_precision():
    logs = {"32-true": Terms(), "bf16-mixed": Terms()}
    for precision, log in logs.items():
        record("PPO", PFO(), log, steps=32, trainer={"precision": precision})
    exact, mixed = (log.values["loss/actor/pfo"] for log in logs.values())
    assert mixed == pytest.approx(exact, rel=0.3)


@pytest.mark.parametrize(
    ("algorithm", "methods", "reason"),
    [
        ("PPO", lambda: [L2(0.0)], "L2.strength must be positive"),
        ("PPO", lambda: [WeightDecay(-1.0)], "WeightDecay.strength must be positive"),
        ("PPO", lambda: [Parseval(scale=0.0)], "Parseval.scale must be positive"),
        ("PPO", lambda: [Parseval(diagonal=True), LayerNorm()], "both set the normalisation"),
        ("PPO", lambda: [Parseval(), SpectralNorm()], "SpectralNorm fixes at 1"),
        ("PPO", lambda: [SpectralNorm(), SpectralRegularization()], "SpectralNorm fixes at 1"),
        ("PPO", lambda: [SpectralRegularization(float("nan"))], "strength must be positive"),
        ("PPO", lambda: [CChain(window=0)], "CChain.window must be positive"),
        ("PPO", lambda: [CChain(ratio=0.1)], "would never adapt"),
        ("PPO", lambda: [CChain(warmup=2)], "would never adapt"),
        ("PPO", lambda: [PFO(0.0)], "PFO.strength must be positive"),
        ("TD3", lambda: [PFO()], "TD3 learns from replay"),
    ],
)
def test_what_cannot_work_is_refused(algorithm, methods, reason):
    with pytest.raises(ConfigError, match=reason):
        record(algorithm, *methods())


def test_pfo_is_refused_when_a_rollout_has_only_one_update():
    with pytest.raises(ConfigError, match="only one update"):
        record("PPO", PFO(), epochs=1, batch_size=32)
