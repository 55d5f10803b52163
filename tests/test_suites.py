"""Atari, Procgen, MetaWorld and Craftax, against the simulators' own interfaces."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import (
    ROOT,
    Batches,
    Log,
    assert_same_run,
    compiles_craftax,
    needs_qt,
    rows,
    small,
    small_run,
    train,
)

import plasticine
from plasticine.algorithms import SAC
from plasticine.callbacks import Evaluation
from plasticine.envs import (
    Aligned,
    Atari,
    EpisodeRunner,
    Layout,
    LevelOffset,
    MetaWorld,
    ObservationOffset,
    Procgen,
    SimulatorError,
    make_env,
)
from plasticine.errors import ConfigError
from plasticine.run.logs import CsvLogs

TINY = {"conv_channels": [2, 2, 2]}


def collect(task, steps, **data):
    """One environment's steps under random actions, and the episodes that were logged."""
    log, seen = Log(), Batches()
    if task.startswith(("dmc", "metaworld")):
        agent = small("TD3", warmup_steps=steps - 2)
    else:
        pixels = TINY if task.startswith(("ale", "procgen")) else {}
        agent = small("PQN", final_epsilon=1.0, epochs=1, batch_size=32, **pixels)
    train(agent, task, steps, [log, seen], **data)
    return torch.cat(seen.all, dim=1)[0], log.episodes


@pytest.mark.parametrize(
    ("task", "steps", "data", "truly_ends"),
    [
        ("gym/CartPole-v1", 96, {}, True),
        ("dmc/cartpole-swingup", 60, {"action_repeat": 40}, False),
        ("metaworld/reach", 60, {"metaworld": MetaWorld(episode_steps=25)}, False),
        ("ale/Breakout", 640, {"ale": Atari(life_loss_ends_episode=False)}, True),
        ("ale/Pong", 128, {"ale": Atari(max_frames=200)}, False),
        pytest.param("procgen/starpilot", 416, {}, True, marks=needs_qt),
        pytest.param("craftax/symbolic", 960, {}, True, marks=compiles_craftax),
    ],
)
def test_an_end_is_one_step_and_the_next_starts_a_new_episode(task, steps, data, truly_ends):
    """Some simulators spend a step on the reset, and others hide the last observation."""
    batch, episodes = collect(task, steps, **data)
    done, result = batch["next", "done"].ravel(), batch["next"]
    ends = (done.nonzero().ravel() + 1).tolist()
    assert len(batch) == steps
    assert len(ends) >= 2
    assert [episode.step for episode in episodes] == ends
    assert [episode.length for episode in episodes] == np.diff([0, *ends]).tolist()
    paid = [result["reward"][start:end].sum().item() for start, end in pairwise([0, *ends])]
    assert [episode.total_reward for episode in episodes] == pytest.approx(paid, abs=1e-4)
    continues = (result["observation"][:-1] == batch["observation"][1:]).all(1)
    assert torch.equal(continues, ~done[:-1])
    assert torch.equal(result["terminated"].ravel(), done & truly_ends)


@pytest.mark.slow
@pytest.mark.parametrize(
    "tasks",
    [
        ["gym/CartPole-v1", "dmc/walker-walk", "metaworld/sweep", "ale/DemonAttack", "dataset"],
        pytest.param(["procgen/starpilot"], marks=needs_qt),
        pytest.param(["craftax/symbolic"], marks=compiles_craftax),
    ],
    ids=["others", "procgen", "craftax"],
)
def test_in_fresh_processes_a_suite_repeats_under_one_seed_and_differs_under_another(tasks):
    def run(seed):
        script = [sys.executable, ROOT / "tests/digests.py", str(seed), *tasks]
        lines = subprocess.check_output(script, text=True).splitlines()
        return [line.split() for line in lines if line.startswith(tuple(tasks))]

    first = run(1)
    assert len(first) == len(tasks)
    assert run(1) == first
    for (task, shown, _), (_, other, _) in zip(first, run(2), strict=True):
        assert shown != other, task


@pytest.mark.parametrize(
    ("algorithm", "task", "steps", "data"),
    [
        ("C51", "ale/Breakout", 320, {"ale": {"sticky_actions": 0.25}}),
        ("SPR", "ale/DemonAttack", 96, {"ale": {"max_frames": 130}, "num_envs": 2}),
        (
            "SAC",
            "metaworld/drawer-close",
            96,
            {"metaworld": {"episode_steps": 60}, "action_repeat": 2},
        ),
        pytest.param("PQN", "procgen/starpilot", 384, {"num_envs": 2}, marks=needs_qt),
        pytest.param("PPO", "craftax/symbolic", 576, {}, marks=compiles_craftax),
    ],
)
def test_a_stopped_run_continues_exactly(algorithm, task, steps, data):
    settings = small_run(algorithm, task, steps, **data)
    if algorithm in ("C51", "PQN"):
        settings["model.conv_channels"] = TINY["conv_channels"]
    whole = plasticine.fit(overrides=settings, run_dir="whole").run_dir
    for stop in (steps // 3, 5 * steps // 6, None):
        parts = plasticine.fit(overrides=settings, run_dir="parts", stop_after=stop).run_dir
    assert_same_run(whole, parts)


@pytest.mark.parametrize("skip", [4, 3])
def test_a_hundred_atari_steps_are_400_frames(skip):
    env = make_env("ale/Breakout", {} if skip == 4 else {"ale": Atari(frame_skip=skip)})
    start = env.reset(seed=0)[1]["frame"]
    steps = [env.step(1) for _ in range(100)]
    assert steps[-1][-1]["frame"] - start == 100 * skip
    for (earlier, *_), (later, *_) in pairwise(steps):
        assert (later.shape, later.dtype) == ((4, 84, 84), np.uint8)
        np.testing.assert_array_equal(earlier[1:], later[:-1])


def test_atari_logs_the_consoles_score_for_whole_games_and_learns_from_clipped_lives():
    from ale_py import ALEInterface, roms

    batch, [game] = collect("ale/SpaceInvaders", 800, ale=Atari(max_noops=0, fire_on_start=False))
    console = ALEInterface()
    console.setFloat("repeat_action_probability", 0)
    console.loadROM(roms.get_rom_path("space_invaders"))
    console.reset_game()
    actions, rewards, lives = console.getMinimalActionSet(), [], [console.lives()]
    for action in batch["action"][: game.length]:
        assert not console.game_over()
        rewards.append(sum(console.act(actions[action]) for _ in range(4)))
        lives.append(console.lives())
    assert console.game_over()
    assert game.total_reward == sum(rewards)
    assert max(rewards) > 1
    learned = batch["next"][: game.length]
    assert learned["reward"].ravel().tolist() == np.sign(rewards).tolist()
    lost = (np.diff(lives) < 0).tolist()
    assert sum(lost) > 1
    assert learned["terminated"].ravel().tolist() == [*lost[:-1], True]


def test_evaluation_on_atari_plays_whole_games_for_the_raw_score():
    log, agent = Log(), small("PQN", final_epsilon=1.0, **TINY)
    train(agent, "ale/SpaceInvaders", 32, [log, Evaluation(None, episodes=1, greedy=False)])
    [life] = agent.stream.play(0, [0], agent.choose, 10**6)
    assert life.terminated
    assert log.metrics["eval/length"] > len(life.rewards)
    assert log.metrics["eval/return"] >= 5 * life.rewards.sum() > 0


def test_the_saved_config_states_the_settings_of_the_suites_that_it_uses():
    settings = {**small_run("PQN", "ale/Pong", 32), "model.conv_channels": [2, 2, 2]}
    data = yaml.safe_load((plasticine.fit(overrides=settings).run_dir / "config.yaml").read_text())[
        "data"
    ]
    stated = {"frame_skip": 4, "sticky_actions": 0, "life_loss_ends_episode": True}
    assert stated.items() <= data["ale"].items()
    assert "procgen" not in data


def test_sticky_actions_change_what_the_same_actions_do():
    def ending(chance):
        env = make_env("ale/Pong", {"ale": Atari(sticky_actions=chance, max_noops=0)})
        env.reset(seed=0)
        return np.array([env.step(2 + step % 2)[0] for step in range(60)])

    assert not np.array_equal(ending(0.0), ending(0.5))


@needs_qt
def test_procgen_plays_what_a_pool_of_envpools_own_plays():
    import envpool

    batch, episodes = collect("procgen/starpilot", 320, procgen=Procgen(levels=1, start_level=7))
    pool = envpool.make_gymnasium("StarpilotEasy-v0", num_envs=1, start_level=7, num_levels=1)
    observation, _ = pool.reset()
    assert episodes
    for step in batch:
        np.testing.assert_array_equal(step["observation"], observation.ravel())
        observation, reward, terminated, truncated, _ = pool.step(step["action"].numpy()[None])
        assert (reward[0], terminated[0] or truncated[0]) == (
            step["next", "reward"],
            step["next", "done"],
        )
        if step["next", "done"]:
            observation, *_ = pool.step(np.zeros(1, int))


@needs_qt
def test_a_level_offset_moves_the_range_of_levels():
    env = make_env("procgen/bigfish", {"procgen": Procgen(levels=3, start_level=5)})
    shift = LevelOffset(10)
    shift.apply(env, shift.draw(2, None, None))
    assert {env.reset(seed=seed)[1]["level"] for seed in range(30)} == {25, 26, 27}


def metaworld_tasks():
    from plasticine.envs.metaworld import TASKS

    usual = ("sweep", "drawer-close", "stick-pull")
    return [pytest.param(x, marks=[] if x in usual else [pytest.mark.slow]) for x in TASKS]


@pytest.mark.parametrize("name", metaworld_tasks())
def test_metaworld_goals_vary_between_episodes_and_an_episode_replays(name):
    envs = [make_env(f"metaworld/{name}") for _ in range(2)]
    runner, resumed = (EpisodeRunner(Aligned(env, Layout({name: env})), 3) for env in envs)
    actions, starts = np.random.default_rng(0).uniform(-1, 1, (40, 4)).astype("f"), []
    for _ in range(4):
        runner.next_episode()
        starts.append(runner.observation)
        for action in actions[:20]:
            runner.step(action)
    goals = {tuple(start[-3:]) for start in starts}
    assert all(any(goal) for goal in goals)
    assert len(goals) == (1 if name in FIXED_GOALS else 4)
    assert len({start.tobytes() for start in starts}) == 4
    assert resumed.restore(runner.state_dict())
    for action in actions[20:]:
        np.testing.assert_equal(resumed.step(action), runner.step(action))


@pytest.mark.parametrize("name", ["dial-turn", "window-open", "disassemble", "drawer-open"])
def test_a_metaworld_episode_is_that_of_the_benchmark_on_its_layout(name):
    ours = make_env(f"metaworld/{name}")
    first = ours.reset(seed=3)[0]
    # The benchmark's tasks are layouts that stay frozen.
    theirs = type(ours._task)(seed=0)
    theirs._last_rand_vec = ours._task._last_rand_vec
    np.testing.assert_allclose(first, theirs.reset()[0], atol=1e-9)
    for action in np.random.default_rng(0).uniform(-1, 1, (10, 4)):
        assert ours.step(action)[1] == pytest.approx(theirs.step(action)[1])


def test_a_bipedal_walker_episode_does_not_depend_on_those_before_it():
    pytest.importorskip("Box2D")
    actions = np.random.default_rng(0).uniform(-1, 1, (120, 4)).astype("f")

    def play(env, seed):
        env.reset(seed=seed)
        return [env.step(action)[0] for action in actions]

    used = make_env("gym/BipedalWalker-v3")
    for seed in range(8):
        np.testing.assert_equal(play(used, seed), play(make_env("gym/BipedalWalker-v3"), seed))


FIXED_GOALS = ("bin-picking", "hammer", "sweep-into")
"""Only the object moves."""


def test_success_is_logged_beside_the_return():
    from metaworld.policies import SawyerDrawerCloseV3Policy

    class Expert(SAC):
        """Succeeds in its first episode and in evaluation, and then lies still."""

        def act(self, observation):
            return {"action": self.choose(observation, None) * (self.clock.steps < 100)}

        def choose(self, observation, generator):
            action = SawyerDrawerCloseV3Policy().get_action(observation[0].double().numpy())
            return torch.from_numpy(action).float()[None].clamp(-1, 1)

    logs, log = CsvLogs(Path()), Log()
    listed = [logs, log, Evaluation(None, episodes=2)]
    train(
        Expert([8], batch_size=8, warmup_steps=190),
        "metaworld/drawer-close",
        200,
        listed,
        action_repeat=2,
    )
    logs.close()
    assert [(row["length"], row["success"]) for row in rows(".", "episodes")] == [
        ("100", "1"),
        ("100", "0"),
    ]
    assert log.metrics["eval/success"] == 1


def test_an_unstable_metaworld_simulation_is_a_simulator_error():
    env = make_env("metaworld/reach")
    env.reset(seed=0)
    env._task.data.qvel[:] = 1e30
    with pytest.raises(SimulatorError):
        env.step(np.zeros(4))
    env.reset(seed=1)
    assert np.isfinite(env.step(np.zeros(4))[0]).all()


def test_a_repeated_action_sums_its_rewards():
    plain, repeated = (make_env("dmc/cartpole-balance", action_repeat=times) for times in (1, 3))
    plain.reset(seed=0), repeated.reset(seed=0)
    steps = [plain.step(np.ones(1)) for _ in range(3)]
    observation, reward, *_ = repeated.step(np.ones(1))
    np.testing.assert_equal(dict(observation), dict(steps[-1][0]))
    assert reward == sum(step[1] for step in steps)


@pytest.mark.slow
def test_craftax_gives_each_episode_a_world_of_its_own_and_resumes_in_mid_stock():
    env, rng = make_env("craftax/classic-symbolic"), np.random.default_rng(0)
    worlds, resumed = env.together(40, 0), env.together(40, 0)
    starts = {row.tobytes() for row in worlds.observations}
    ended = 0
    while ended < 20 or ended % 3 != 1:
        steps, endings = worlds.step(rng.integers(17, size=40))
        starts |= {row.tobytes() for row in worlds.observations[steps.done]}
        ended += len(endings)
    assert len(starts) == 40 + ended
    resumed.restore(worlds.state_dict())
    for actions in rng.integers(17, size=(100, 40)):
        np.testing.assert_equal(resumed.step(actions), worlds.step(actions))


@pytest.mark.parametrize(
    ("task", "data", "reason"),
    [
        ("ale/demon_attack", {}, "Did you mean DemonAttack"),
        ("ale/PongNoFrameskip-v4", {}, "Did you mean Pong"),
        ("ale/Combat", {}, "no such game"),
        ("procgen/StarPilot", {}, "Did you mean starpilot"),
        ("metaworld/reach-v3", {}, "Did you mean reach"),
        ("craftax/pixels", {}, "symbolic and classic-symbolic"),
        ("gym/CartPole-v1", {"ale": Atari(frame_skip=2)}, "data.ale has no effect"),
        ("ale/Pong", {"action_repeat": 2}, "data.ale.frame_skip"),
        ("ale/Pong", {"redraw": [LevelOffset()]}, "only procgen/"),
        ("ale/Pong", {"redraw": [ObservationOffset()]}, "pixels"),
        ("craftax/symbolic", {"redraw": [ObservationOffset()]}, "runs in batches"),
        pytest.param("procgen/maze", {"redraw": [LevelOffset()]}, "all levels", marks=needs_qt),
    ],
)
def test_a_bad_task_or_setting_is_refused(task, data, reason):
    with pytest.raises(ConfigError, match=reason):
        train(small("PQN"), task, rounds=2, **data)


def test_a_missing_suite_answers_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    monkeypatch.delitem(sys.modules, "plasticine.envs.procgen", raising=False)
    with pytest.raises(ConfigError, match=r"envpool is not installed.*pip install '.\[procgen\]'"):
        make_env("procgen/maze")
