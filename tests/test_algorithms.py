"""What TD3 and PPO store and learn, on environments whose right answers are known."""

from statistics import fmean

import pytest
import torch
from helpers import Log, same_weights, small, toy, train
from lightning.pytorch import Callback
from lightning.pytorch.plugins import MixedPrecision

from plasticine.callbacks import TRAC, GraMa, ShrinkPerturb
from plasticine.core import ConfigError, Method, RunError


def stored(agent):
    return agent.replay.sample_distinct(10**6, torch.Generator(), agent.device)


@pytest.mark.parametrize(
    "methods", [[], pytest.param([TRAC], marks=pytest.mark.slow)], ids=["plain", "trac"]
)
@pytest.mark.parametrize(
    ("algorithm", "task", "steps"),
    [("TD3", "Echo", 900), ("PPO", "Echo", 6400), ("PPO", "Match", 2000)],
)
def test_learns(algorithm, task, steps, methods):
    """A random policy earns about 3 of the 10 on Match, and about 0 on Echo."""
    log = Log()
    agent = small(algorithm, discount=0.0, hidden=[32, 32], learning_rate=3e-3)
    train(agent, toy(task), steps * (1 + len(methods)), [log, *(method() for method in methods)])
    assert fmean(episode.total_reward for episode in log.episodes[-20:]) > 6.5


@pytest.mark.parametrize("num_envs", [1, 3])
def test_no_stored_transition_crosses_an_episode_or_a_task(num_envs):
    rows = stored(train(small("TD3"), toy("Counter"), 99, rounds=2, num_envs=num_envs))
    (name, count), (next_name, next_count) = rows["observation"].T, rows["next_observation"].T
    assert len(name) == 198
    assert torch.equal(name, next_name)
    assert torch.equal(count + 1, next_count)
    assert set(next_count[rows["terminated"].ravel() == 1].tolist()) == {3, 5}
    assert 7 in next_count


@pytest.mark.parametrize("reader", [GraMa(32), ShrinkPerturb(every=32, unit="steps")])
def test_weights_that_are_not_finite_stop_the_run_before_a_method_reads_them(reader):
    class Spoil(Method):
        def after_batch(self, agent):
            agent.critic.body.layer0.weight.data[0, 0] = torch.nan

    with pytest.raises(RunError, match=r"critic.body.layer0.weight is not finite at step 32"):
        train(small("PPO"), callbacks=[Spoil(), reader])


def test_acting_uses_the_current_weights():
    """Prefetching would collect each batch before the update that precedes it."""

    class Check(Callback):
        checked = 0

        def on_train_batch_start(self, trainer, agent, batch, index):
            torch.testing.assert_close(batch["action"], agent.actor(batch["observation"]))
            self.checked += 1

    check = Check()
    train(small("TD3", warmup_steps=0, exploration_noise=0.0), steps=60, callbacks=[check])
    assert check.checked == 30


@pytest.mark.parametrize(
    ("settings", "num_envs", "critic_updates"),
    [
        ({}, 1, 100),
        ({}, 4, 100),
        ({"updates_per_step": 0.1}, 1, 10),
        ({"updates_per_step": 3}, 2, 300),
    ],
)
def test_td3_keeps_its_ratio_of_updates(settings, num_envs, critic_updates):
    agent = train(small("TD3", actor_delay=3, **settings), steps=120, num_envs=num_envs)
    assert agent.clock.updates == agent.critic_learner.updates == critic_updates
    assert agent.actor_learner.updates == critic_updates // 3


@pytest.mark.parametrize("num_envs", [1, 5])
def test_td3_plans_for_the_updates_that_a_refill_costs(num_envs):
    agent = small("TD3", batch_size=64)
    train(agent, steps=100, rounds=4, keep_replay="never", num_envs=num_envs)
    assert agent.updates_within(400) == agent.clock.updates < 200


def test_td3_targets_follow_at_the_target_rate():
    agent = small("TD3", warmup_steps=18, target_rate=0.25)

    class Start(Callback):
        def on_train_start(self, trainer, agent):
            self.weights = [network.body.head.weight.detach().clone() for network in agent.networks]

    start = Start()
    train(agent, steps=20, callbacks=[start])
    targets = [agent.target_actor, agent.target_critic1, agent.target_critic2]
    for before, network, target in zip(start.weights, agent.networks, targets, strict=True):
        assert not torch.equal(before, network.body.head.weight)
        torch.testing.assert_close(
            target.body.head.weight, 0.75 * before + 0.25 * network.body.head.weight
        )


@pytest.mark.parametrize("steps", [10, 33, 47, 48, 100])
def test_ppo_plans_the_updates_that_it_makes(steps):
    agent = train(small("PPO"), steps=steps, rounds=2)
    assert agent.clock.steps == 2 * steps
    assert agent.updates_within(2 * steps) == agent.clock.updates


def test_ppo_anneals_its_rate_over_the_whole_run():
    agent = train(small("PPO", anneal_learning_rate=True), steps=64, rounds=2)
    assert agent.learner.optimizer.param_groups[0]["lr"] == pytest.approx(1e-2 / 4)


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("methods", [[], [TRAC]], ids=["plain", "trac"])
def test_mixed_precision_clips_true_gradients_and_acts_as_it_trains(precision, methods):
    class Watch(Callback):
        def on_train_batch_start(self, trainer, agent, batch, index):
            activation = agent.actor.body.activation0
            self.types = set()
            activation.register_forward_hook(lambda _, __, output: self.types.add(output.dtype))

    watch, agent = Watch(), small("PPO", max_grad_norm=0.01)
    trainer = {"plugins": [MixedPrecision(precision, "cpu")]}
    train(agent, steps=320, callbacks=[watch, *(method() for method in methods)], trainer=trainer)
    norm = torch.nn.utils.get_total_norm([p.grad for p in agent.learner.parameters])
    assert norm.item() == pytest.approx(0.01, rel=1e-3)
    assert watch.types == {torch.bfloat16 if precision == "bf16-mixed" else torch.float16}


def test_lightnings_own_hooks_see_every_update():
    class Count(Callback):
        def __init__(self):
            self.calls = []

        def on_before_backward(self, trainer, agent, loss):
            self.calls.append("before")

        def on_after_backward(self, trainer, agent):
            self.calls.append("after")

        def on_before_optimizer_step(self, trainer, agent, optimizer):
            self.calls.append("step")

    count = Count()
    agent = train(small("PPO"), steps=64, callbacks=[count])
    assert count.calls == ["before", "after", "step"] * 8
    assert agent.trainer.global_step == 8


def test_the_seed_decides_the_run_and_global_generators_do_not():
    first = train(small("PPO"), seed=1).state_dict()
    torch.manual_seed(99)
    assert same_weights(first, train(small("PPO"), seed=1).state_dict())
    assert not same_weights(first, train(small("PPO"), seed=2).state_dict())


@pytest.mark.parametrize("task", ["gym/CartPole-v1", toy("Unbounded")])
def test_td3_refuses_actions_that_it_cannot_span(task):
    with pytest.raises(ConfigError, match="continuous actions with limits"):
        train(small("TD3"), task)
