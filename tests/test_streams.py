import itertools

import numpy as np
import pytest
import torch
from helpers import small, toy, train
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch.strategies import SingleDeviceStrategy

from plasticine.callbacks import TRAC
from plasticine.core import Clock, Method, Schedule
from plasticine.core.ranks import Ranks
from plasticine.data import Buffer, Normalizers
from plasticine.data.plan import batch_count, last_batch_length, next_batch_length, task_order
from plasticine.envs import ObservationOffset

CPU = torch.device("cpu")


class AtTaskStart(Method):
    def __init__(self, look):
        super().__init__()
        self.look, self.seen = look, []

    def on_task_start(self, agent):
        self.seen.append(self.look(agent))


@given(st.integers(1, 5000), st.integers(1, 300))
def test_batches_cover_a_task_exactly_and_none_is_a_sliver(length, usual):
    lengths = []
    while sum(lengths) < length:
        lengths.append(next_batch_length(length - sum(lengths), usual))
    assert sum(lengths) == length
    assert len(lengths) == batch_count(length, usual)
    assert set(lengths[:-1]) <= {usual}
    assert min(length, usual / 2) <= lengths[-1] == last_batch_length(length, usual) < 1.5 * usual


@given(st.integers(0, 10**6), st.integers(3, 6))
def test_shuffled_rounds_are_permutations_that_never_repeat_a_task(seed, count):
    tasks = list("abcdef"[:count])
    order = task_order(tasks, 12, True, seed)
    rounds = [tuple(order[start : start + count]) for start in range(0, len(order), count)]
    assert all(sorted(one) == tasks for one in rounds)
    assert len(set(rounds)) > 1
    assert all(first != second for first, second in itertools.pairwise(order))
    assert task_order(tasks, 5, True, seed) == order[: 5 * count]


@given(st.integers(1, 50), st.lists(st.integers(1, 50), min_size=1, max_size=30))
def test_a_schedule_fires_once_for_each_batch_that_holds_a_boundary(every, batches):
    ends = np.cumsum([0, *batches]).tolist()
    for start, end in itertools.pairwise(ends):
        expected = any(step % every == 0 for step in range(start + 1, end + 1))
        assert Schedule(every).crossed(Clock(start), Clock(end)) == expected
        assert Schedule(at=[every]).crossed(Clock(start), Clock(end)) == (start < every <= end)


@pytest.mark.parametrize(
    ("keep", "sizes"),
    [("same_task", [0, 40, 0]), ("always", [0, 40, 80]), ("never", [0, 0, 0])],
)
def test_what_a_switch_keeps_of_the_replay(keep, sizes):
    watch = AtTaskStart(lambda agent: len(agent.replay))
    tasks = [toy("Counter"), toy("Counter"), toy("RicherCounter")]
    agent = train(small("TD3"), tasks, 40, [watch], keep_replay=keep)
    assert watch.seen == sizes
    assert (agent.replay.sample(200, CPU)["reward"] == 2).all() == (keep != "always")


@pytest.mark.parametrize("keep", [True, False])
def test_what_a_switch_keeps_of_the_normalizers_and_the_optimizer(keep):
    def look(agent):
        optimizer, probe = agent.learner.optimizer, torch.ones(1, 3)
        moved = not torch.allclose(agent.normalizers.standardize(probe), probe)
        return moved, bool(optimizer.state), optimizer.scale != 0

    watch = AtTaskStart(look)
    settings = {"rounds": 2, "keep_normalizers": keep, "keep_optimizer": keep}
    agent = train(small("PPO"), steps=64, callbacks=[TRAC(), watch], **settings)
    assert watch.seen == [(False,) * 3, (keep,) * 3]
    assert look(agent) == (True,) * 3


def test_an_offset_holds_for_a_round_in_every_environment():
    watch = AtTaskStart(lambda agent: list(agent.stream.source.env.simulators.observations[:, 0]))
    tasks, shift = [toy("Terminal"), toy("TimeLimit")], ObservationOffset()
    train(small("PPO"), tasks, 32, [watch], rounds=3, redraw=[shift], num_envs=2)
    by_round = np.reshape(watch.seen, (3, 4))
    assert (by_round == by_round[:, :1]).all()
    assert by_round[0, 0] == 1
    assert len(set(by_round[:, 0])) == 3


def test_every_task_and_environment_has_its_own_episodes():
    watch = AtTaskStart(lambda agent: list(agent.stream.source.env.simulators.observations[:, 0]))
    train(small("PPO"), toy("Counter"), 32, [watch], rounds=3, num_envs=4)
    assert len(set(np.ravel(watch.seen))) == 12


def test_a_budget_is_rounded_up_to_whole_steps_of_all_environments():
    agent = train(small("PPO"), steps=100, rounds=2, num_envs=3)
    assert agent.clock.steps == 204
    assert "102 steps each (rounded up" in agent.stream.describe()


@given(st.integers(1, 12), st.lists(st.integers(1, 20), min_size=2, max_size=8), st.data())
def test_a_restored_buffer_goes_on_like_the_original(capacity, sizes, data):
    original, restored = (Buffer(capacity, {"x": ()}, torch.Generator()) for _ in range(2))
    pieces = torch.arange(sum(sizes)).split(sizes)
    stop = data.draw(st.integers(0, len(sizes) - 1))
    for index, piece in enumerate(pieces):
        if index == stop:
            restored.load_state_dict(original.state_dict())
        for buffer in (original, restored) if index >= stop else (original,):
            buffer.add(torch.ones(len(piece), dtype=torch.bool), x=piece)
    assert torch.equal(original.sample(50, CPU)["x"], restored.sample(50, CPU)["x"])
    held = torch.cat([rows["x"] for rows in restored.minibatches(3, CPU)])
    assert sorted(held.tolist()) == list(range(sum(sizes)))[-capacity:]


def test_normalizers_agree_with_numpy():
    normalizers = Normalizers(2, observations=True, rewards=True, discount=0.5)
    data = np.random.default_rng(0).normal([3, -50], [0.5, 20], (500, 4, 2)).astype("f")
    for step in data:
        result = normalizers.observe(torch.from_numpy(step))
    expected = (data[-1] - data.mean((0, 1))) / data.std((0, 1))
    np.testing.assert_allclose(result, expected, atol=1e-4)
    assert normalizers.standardize(torch.tensor([[1e6, -1e6]])).tolist() == [[10, -10]]

    reward, done = torch.tensor([[1.0, 1, 4, 2]]), torch.tensor([[False, True, False, False]])
    scaled = normalizers.finish_rollout(reward, done, Ranks(SingleDeviceStrategy()))
    np.testing.assert_allclose(scaled, reward / np.std([1, 1.5, 4, 4]), rtol=1e-3)
