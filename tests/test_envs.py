import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import toy
from torchrl.envs import check_env_specs

from plasticine.envs import (
    Aligned,
    BatchedEnv,
    EpisodeRunner,
    Friction,
    InTurn,
    Layout,
    SimulatorError,
    make_env,
)
from plasticine.envs.dmc import TASKS, suite
from plasticine.errors import ConfigError


def aligned(task):
    env = make_env(task)
    return Aligned(env, Layout({task: env}))


def actions(env, count):
    return np.random.default_rng(0).uniform(-1, 1, (count, *env.action_space.shape)).astype("f")


@pytest.mark.parametrize("name", TASKS)
def test_every_control_task_resumes_exactly_in_a_new_simulator(name):
    runner, resumed = (EpisodeRunner(aligned(f"dmc/{name}"), seed=3) for _ in range(2))
    steps = actions(runner.env, 30)
    for action in steps[:10]:
        runner.step(action)
    runner.next_episode()
    for action in steps[10:20]:
        runner.step(action)
    assert resumed.restore(runner.state_dict())
    for action in steps[20:]:
        np.testing.assert_equal(resumed.step(action), runner.step(action))


def test_the_adapter_gives_what_dm_control_gives():
    ours, theirs = aligned("dmc/quadruped-walk"), suite.load("quadruped", "walk", {"random": 5})
    ours.reset(seed=5)
    theirs.reset()
    limits = theirs.action_spec()
    for number, action in enumerate(np.sign(actions(ours, 1000)) * 3, 1):
        observation, reward, terminated, truncated, _ = ours.step(action)
        expected = theirs.step(np.where(action > 0, limits.maximum, limits.minimum))
        flat = np.concatenate([np.ravel(part) for part in expected.observation.values()])
        np.testing.assert_array_equal(observation, flat.astype(np.float32))
        assert (reward, terminated, truncated) == (expected.reward, False, number == 1000)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * ("-bring" not in x)) for x in TASKS]
)
def test_remembered_names_give_dm_controls_own_steps(name):
    ours, theirs = make_env(f"dmc/{name}"), suite.load(*TASKS[name], {"random": 0})
    theirs.physics.__class__ = type(ours.unwrapped.physics)
    for seed in range(2):
        theirs.task.random.seed(seed)
        np.testing.assert_equal(ours.reset(seed=seed)[0], theirs.reset().observation)
        for action in actions(ours, 5):
            expected = theirs.step(action)
            np.testing.assert_equal(ours.step(action)[:2], (expected.observation, expected.reward))


def test_dog_tasks_are_aligned_by_key():
    envs = {task: make_env(task) for task in ("dmc/dog-walk", "dmc/dog-fetch")}
    layout = Layout(envs)
    assert layout.spaces.observation_size == 232
    walk, fetch = (Aligned(env, layout).reset(seed=0)[0] for env in envs.values())
    assert not walk[223:].any()
    raw = envs["dmc/dog-fetch"].reset(seed=0)[0]
    for key, place in layout.places.items():
        np.testing.assert_array_equal(fetch[place], np.ravel(raw[key]).astype(np.float32))


@pytest.mark.parametrize(
    ("tasks", "reason"),
    [
        (
            ["dmc/cartpole-swingup", "dmc/cartpole-two_poles"],
            "'position' has 3 values in one and 5",
        ),
        (["gym/CartPole-v1", "gym/Acrobot-v1"], "4 values in one and 6"),
        (["gym/MountainCar-v0", "gym/MountainCarContinuous-v0"], "3 discrete actions"),
        ([toy("PixelsAndMore")], "one image or vectors"),
        ([toy("Pixels"), toy("Echo")], r"images of \(3, 8, 8\) and the other no images"),
        (["ale/Pong", "ale/Breakout"], "6 discrete actions .* data.ale.all_actions"),
    ],
)
def test_tasks_that_cannot_share_a_network_are_refused(tasks, reason):
    with pytest.raises(ConfigError, match=reason):
        Layout({task: make_env(task) for task in tasks})


@pytest.mark.parametrize("task", ["dmc/quadruped-walk", "dmc/dog-walk", "dmc/walker-walk"])
def test_friction_reaches_the_contacts_and_changes_the_trajectory(task):
    ends = []
    for friction in (0.02, 0.9):
        env = Friction().apply(aligned(task), friction)
        env.reset(seed=0)
        seen = set()
        for action in actions(env, 100):
            observation = env.step(0.3 * action)[0]
            seen |= set(env.unwrapped.physics.data.contact.friction[:, 0])
        assert seen == {friction}
        ends.append(observation)
    assert np.abs(ends[0] - ends[1]).max() > 0.1


def test_friction_is_log_uniform():
    rng = np.random.default_rng(0)
    values = [Friction().draw(0, None, rng) for _ in range(4000)]
    quantiles = np.quantile(np.log10(np.array(values) / 0.02), [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quantiles, [0, 0.5, 1, 1.5, 2], atol=0.06)


def test_an_unstable_simulation_is_a_simulator_error():
    env = aligned("dmc/walker-walk")
    env.reset(seed=0)
    env.unwrapped.physics.data.qvel[:] = 1e30
    with pytest.raises(SimulatorError, match="Physics state is invalid"):
        env.step(np.zeros(6))
    env.reset(seed=1)
    assert np.isfinite(env.step(np.zeros(6))[0]).all()


@pytest.mark.parametrize("task", ["gym/CartPole-v1", "dmc/cartpole-swingup", "ale/Pong"])
def test_the_batched_env_meets_torchrls_specs(task):
    envs = [aligned(task) for _ in range(3)]
    batched = BatchedEnv(
        task, InTurn([EpisodeRunner(env, 0) for env in envs]), Layout({task: make_env(task)}).spaces
    )
    check_env_specs(batched)
    assert batched.rollout(4)["next", "observation"].shape[:2] == (3, 4)


def test_a_missing_extra_answers_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio", None)
    # MetaWorld may have imported them already.
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ConfigError, match=r'pip install "gymnasium\[mujoco\]"'):
        make_env("gym/HalfCheetah-v5")


def test_control_tasks_start_without_a_display_or_a_gl_library():
    program = (
        "import plasticine.config.fit\n"
        "from plasticine.envs import make_env\n"
        "make_env('dmc/quadruped-escape').reset(seed=0)\n"
        "import sys; print([name for name in ('glfw', 'OpenGL') if name in sys.modules])"
    )
    bare = {key: value for key, value in os.environ.items() if key not in ("DISPLAY", "MUJOCO_GL")}
    assert subprocess.check_output([sys.executable, "-c", program], env=bare, text=True) == "[]\n"
