"""Every algorithm, on environments whose right answers are known."""

from statistics import fmean

import pytest
import torch
from helpers import Batches, Log, blobs, last_checkpoint, small, small_run, toy, toy_for, train

import plasticine
from plasticine import algorithms
from plasticine.algorithms.sac import Temperature
from plasticine.callbacks import AdamRel, CReLU, LayerNorm, Overestimation, Reset, Simba
from plasticine.core import ConfigError, Method, RunError, probe, reset_units
from plasticine.nn.noise import draw_noise, noisy

REINFORCED = [name for name in algorithms.__all__ if name != "Classifier"]
NARROW = {"min_return": 0.0, "max_return": 2.5}
TO_CONVERGE = {
    "TD3": (400, {"target_rate": 0.2}),
    "SAC": (300, {"target_rate": 0.2, "initial_temperature": 1e-6}),
    "PPO": (1600, {"normalize_observations": False, "normalize_rewards": False}),
    "PQN": (1600, {"final_epsilon": 1.0}),
    "C51": (400, {**NARROW, "final_epsilon": 1.0}),
    "SPR": (600, {**NARROW, "learning_rate": 1e-2}),
}


def task_for(algorithm, name):
    return blobs() if algorithm == "Classifier" else toy_for(algorithm, name)


@pytest.mark.parametrize("algorithm", REINFORCED)
@pytest.mark.parametrize(("task", "value"), [("Terminal", 1.0), ("TimeLimit", 2.0)])
def test_time_limits_bootstrap_and_true_ends_do_not(algorithm, task, value):
    steps, settings = TO_CONVERGE[algorithm]
    seen = Batches()
    agent = train(
        small(algorithm, discount=0.5, **settings), toy_for(algorithm, task), steps, [seen]
    )
    observation = seen.all[-1]["observation"][:, 0]
    with torch.no_grad():
        estimate = agent.estimate_returns(observation, agent.choose(observation, None))
    assert estimate.item() == pytest.approx(value, abs=0.07)


@pytest.mark.parametrize(
    ("algorithm", "task", "steps", "settings"),
    [
        ("SAC", "Echo", 700, {"initial_temperature": 0.05}),
        ("PQN", "Match", 1500, {}),
        ("PQN", "MatchImage", 1500, {"conv_channels": [8, 8, 8], "learning_rate": 1e-3}),
        ("C51", "Match", 600, {}),
        ("SPR", "MatchImage", 1200, {"conv_channels": [8, 8, 8], **NARROW}),
        ("PPO", "MatchImage", 1500, {"conv_channels": [4, 4], "normalize_observations": False}),
    ],
)
def test_learns(algorithm, task, steps, settings):
    """A random policy earns about 3 of the 10 on Match, and about 0 on Echo."""
    log, settings = Log(), {"hidden": [32, 32], "learning_rate": 3e-3, **settings}
    train(small(algorithm, discount=0.0, **settings), toy(task), steps, [log])
    assert fmean(episode.total_reward for episode in log.episodes[-10:]) > 6.5


@pytest.mark.parametrize("algorithm", algorithms.__all__)
@pytest.mark.parametrize("steps", [57, 96])
def test_steps_and_updates_are_counted_exactly(algorithm, steps):
    seen, envs = Batches(), 1 if algorithm == "Classifier" else 3
    task = task_for(algorithm, "Counter")
    agent = train(small(algorithm), task, steps, [seen], rounds=2, num_envs=envs)
    sizes = torch.tensor([batch.numel() for batch in seen.all]).cumsum(0)
    assert steps in sizes
    assert sizes[-1] == agent.clock.steps == 2 * steps
    assert agent.clock.updates == agent.updates_within(2 * steps) > 0
    if not agent.on_policy:
        assert agent.clock.updates == int((2 * steps - 20) * agent.updates_per_step)


@pytest.mark.parametrize("algorithm", algorithms.__all__)
def test_acting_uses_the_weights_as_the_latest_batch_left_them(algorithm):
    """A stale copy, a target or a prefetched batch would repeat the choice before."""

    class Dictate(Method):
        choice = None

        def on_train_batch_start(self, trainer, agent, batch, index):
            action = batch["action"] if agent.stream.spaces.discrete else batch["action"] > 0
            if self.choice is not None and not getattr(agent, "warming_up", False):
                assert (action == self.choice).all()
                checked.append(self.choice)

        def between_batches(self, agent):
            self.choice = int(not self.choice)
            [head], spaces = self.networks[0].heads, agent.stream.spaces
            head.weight.zero_(), head.bias.zero_()
            if not spaces.discrete:
                head.bias[0] = 50 if self.choice else -50
            elif algorithm in ("C51", "SPR"):
                head.bias.view(-1, agent.atoms)[self.choice - spaces.action_size, -1] = 500
            else:
                head.bias[self.choice] = 50

    greedy = {"final_epsilon": 0.0, "exploration_fraction": 1e-6}
    checked, agent = [], small(algorithm, **(greedy if algorithm in ("PQN", "C51") else {}))
    train(agent, task_for(algorithm, "Counter"), 160, [Dictate("actor")])
    assert len(checked) >= 4
    assert set(checked) == {0, 1}


@pytest.mark.parametrize("algorithm", REINFORCED)
def test_a_simulator_error_costs_its_episode_only(algorithm):
    log = Log()
    agent = train(small(algorithm), toy_for(algorithm, "BreakingCounter"), 200, [log])
    errors = sum(event == "simulator_error" for _, event in log.events)
    assert errors > 3
    assert {episode.length for episode in log.episodes} == {3, 7}
    assert agent.inputs_held == 200 - errors


class Spoil(Method):
    """After step 64, makes the loss or the next action's network non-finite."""

    def __init__(self, what: str):
        super().__init__()
        self.what = what

    def loss_term(self, agent, network, loss):
        return loss * torch.nan if self.what == "loss" and agent.clock.steps > 64 else None

    def between_batches(self, agent):
        if self.what == "action" and agent.clock.steps >= 64:
            for network in self.networks:
                network.trainable[0].fill_(torch.nan)


@pytest.mark.parametrize("algorithm", algorithms.__all__)
@pytest.mark.parametrize(
    ("what", "named"),
    [("loss", r"loss/\S+ became nan"), ("action", r"(actor|critic|classifier) .* not finite")],
)
def test_what_is_not_finite_stops_the_run_and_leaves_the_last_good_checkpoint(
    algorithm, what, named
):
    settings = {
        **small_run(algorithm, task_for(algorithm, "Counter"), 128),
        "trainer.callbacks": [
            {"class_path": "test_known_values.Spoil", "init_args": {"what": what}}
        ],
        "checkpoint.every_steps": 32,
    }
    with pytest.raises(RunError, match=named):
        plasticine.fit(overrides=settings, run_dir="run")
    saved = last_checkpoint("run")
    assert saved["agent"]["clock"]["steps"] == 64
    assert all(tensor.isfinite().all() for tensor in saved["state_dict"].values())


@pytest.mark.parametrize(
    ("task", "what"), [("NanCounter", "a reward"), ("Blind", "an observation")]
)
def test_a_simulator_that_gives_nan_is_named(task, what):
    with pytest.raises(RunError, match=f"{task}-v0 gave {what} that is not finite"):
        train(small("SAC"), toy(task))


def test_sac_finds_the_soft_value_and_overestimation_allows_for_it(monkeypatch):
    """With a reward of 1 whatever it does, and α held at 1, Q = 1 + γ(Q + entropy)."""
    monkeypatch.setattr(Temperature, "learn", lambda *_: None)
    log, agent = (
        Log(),
        small("SAC", discount=0.5, target_rate=0.2, batch_size=128, anneal_learning_rate=True),
    )
    train(agent, toy("TimeLimit"), 500, [log, Overestimation(every=None, pairs=500)])
    one = torch.ones(4096, 1)
    with torch.no_grad():
        entropy = agent.policy_entropy(agent.actor, one)
        value = agent.estimate_returns(one[:1], torch.zeros(1, 1)).item()
    assert entropy == pytest.approx(0.69, abs=0.03)
    assert value == pytest.approx(2 + entropy, abs=0.05)
    assert log.metrics["plasticity/critic/overestimation"] == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("target", [-1.0, 0.0])
def test_sacs_temperature_holds_the_entropy_at_its_target(target):
    agent = small(
        "SAC", discount=0.0, target_entropy=target, initial_temperature=0.3, batch_size=64
    )
    train(agent, toy("Echo"), 700)
    with torch.no_grad():
        entropy = agent.policy_entropy(agent.actor, torch.linspace(-1, 1, 4096)[:, None])
    assert entropy == pytest.approx(target, abs=0.25)


@pytest.mark.parametrize(("layers", "restarts"), [("all", True), (1, False)])
def test_a_whole_reset_restarts_sacs_temperature(layers, restarts):
    class Note(Method):
        def on_task_start(self, agent):
            self.temperature = agent.temperature.value.item()

    note = Note()
    train(
        small("SAC", initial_temperature=0.5), steps=60, callbacks=[Reset(layers), note], rounds=2
    )
    assert (note.temperature == pytest.approx(0.5)) == restarts


def test_epsilon_falls_over_its_share_of_the_first_task():
    class Note(Method):
        def after_batch(self, agent):
            chosen = agent.explore(torch.zeros(20_000, dtype=torch.int64), torch.Generator())
            shares.append(1.5 * (chosen != 0).double().mean().item())

    shares, agent = [], small("PQN", final_epsilon=0.2, exploration_fraction=0.5)
    train(agent, toy("Match"), 256, [Note()], rounds=2)
    assert shares == pytest.approx([0.8, 0.6, 0.4, *[0.2] * 13], abs=0.02)


def test_c51_copies_its_target_on_schedule_and_not_between():
    class Note(Method):
        def after_batch(self, agent):
            if torch.equal(agent.critic.body.head.weight, agent.targets[-1].body.head.weight):
                copied.append(agent.clock.steps)

    copied = []
    train(small("C51", target_every=30), toy("Match"), 100, [Note()])
    assert [step for step in copied if step > 20] == [30, 60, 90]


@pytest.mark.parametrize(
    ("algorithm", "settings", "task", "reason"),
    [
        ("SAC", {}, "gym/CartPole-v1", "SAC needs continuous actions"),
        ("TD3", {}, toy("Pixels"), "not images"),
        ("PQN", {}, "gym/Pendulum-v1", "PQN needs discrete actions"),
        ("SPR", {}, "gym/CartPole-v1", "SPR needs images"),
        ("Classifier", {}, "gym/CartPole-v1", "Classifier learns dataset/"),
        ("PQN", {}, blobs(), "Classifier learns dataset/"),
        ("PPO", {}, toy("Pixels"), "normalize_observations is for vectors"),
        ("PQN", {"conv_net": "impala"}, toy("Match"), "conv_net would have no effect"),
        ("C51", {"target_every": 500}, toy("Match"), "target_every .* would never come"),
        ("PQN", {"conv_channels": [4, 4]}, toy("MatchImage"), "three numbers"),
        ("PPO", {"conv_net": "nature", "normalize_observations": False}, toy("Pixels"), "36 × 36"),
    ],
    ids=lambda value: value if value in algorithms.__all__ else "",
)
def test_what_cannot_work_is_refused(algorithm, settings, task, reason):
    with pytest.raises(ConfigError, match=reason):
        train(small(algorithm, **settings), task)


@pytest.mark.parametrize(
    ("algorithm", "settings", "method", "reason"),
    [
        ("PQN", {"optimizer": "radam"}, AdamRel(), "for Adam, not RAdam"),
        ("Classifier", {}, AdamRel(), "no task switch"),
        ("SPR", {}, CReLU("predictor"), "predictor has no hidden layer"),
        ("PPO", {"normalize_observations": False}, Simba(targets="convolutions"), "not an MLP"),
    ],
)
def test_a_method_that_cannot_act_is_refused(algorithm, settings, method, reason):
    task = blobs() if algorithm == "Classifier" else toy("MatchImage")
    with pytest.raises(ConfigError, match=reason):
        train(small(algorithm, **settings), task, callbacks=[method])


def test_a_reset_unit_of_spr_acts_through_neither_weights_nor_noise():
    agent = train(small("SPR"), toy("CounterImage"), 40)
    site, generator = agent.critic.sites[-1], torch.Generator()
    reset_units(agent, {site: torch.arange(site.units) == 3}, generator)
    features, noise = (
        torch.rand(5, agent.convolutions.output_size),
        draw_noise(agent.critic, generator),
    )
    with torch.no_grad(), noisy(noise):
        before = agent.critic.logits(features)
        site.layer.bias[3] = 100
        assert torch.equal(agent.critic.logits(features), before)


def test_layer_norm_after_a_convolution_is_over_the_channels_at_each_position():
    agent = train(
        small("PQN", conv_channels=[5, 5, 5], learning_rate=1e-12),
        toy("MatchImage"),
        32,
        [LayerNorm()],
    )
    seen = probe(agent.convolutions, torch.rand(3, 44 * 44))
    for values in seen.preactivations.values():
        variance, mean = torch.var_mean(values, dim=1, correction=0)
        torch.testing.assert_close(mean, torch.zeros_like(mean), atol=1e-5, rtol=0)
        torch.testing.assert_close(variance, torch.ones_like(mean), atol=1e-2, rtol=0)
