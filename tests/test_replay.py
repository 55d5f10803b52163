"""Sequences, frames and priorities against plain lists, and the memory that a run will need."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import small, toy, train
from hypothesis import given
from hypothesis import strategies as st
from tensordict import TensorDict

import plasticine
from plasticine import memory
from plasticine.core import ConfigError, Spaces
from plasticine.data import frames
from plasticine.data.priorities import Priorities
from plasticine.data.sequences import SequenceReplay
from plasticine.functional import n_step_return

ENDS = ["goes on"] * 6 + ["life lost", "terminated", "time limit", "failed", "restarted"]


def play(rng, envs, times, stack, side):
    """Steps by time and environment. Each reward is its step's own number."""

    def frame(count=1):
        return rng.integers(256, size=count * side, dtype=np.uint8)

    seen, steps = [frame(stack) for _ in range(envs)], []
    for time, env in np.ndindex(times, envs):
        end, after = rng.choice(ENDS), np.concatenate([seen[env][side:], frame()])
        steps.append({"before": seen[env], "after": after, "end": end, "number": time * envs + env})
        seen[env] = after if end in ("goes on", "life lost") else frame(stack)
    return steps


def as_batch(steps, envs, dtype):
    def field(read):
        values = torch.from_numpy(np.array([read(step) for step in steps]))
        return values.unflatten(0, (-1, envs)).transpose(0, 1)

    result = {
        "observation": field(lambda step: step["after"].astype(dtype)),
        "reward": field(lambda step: [np.float32(step["number"])]),
        "terminated": field(lambda step: [step["end"] in ("life lost", "terminated")]),
        "done": field(lambda step: [step["end"] not in ("goes on", "restarted")]),
        "failed": field(lambda step: [step["end"] == "failed"]),
    }
    own = {
        "observation": field(lambda x: x["before"].astype(dtype)),
        "action": field(lambda x: x["number"] % 5),
    }
    return TensorDict({**own, "next": result}, (envs, len(steps) // envs))


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@given(
    st.integers(0, 2**31),
    st.integers(1, 4),
    st.integers(1, 60),
    st.sampled_from([0, 1, 4]),
    st.integers(1, 7),
)
def test_replay_gives_back_what_happened_through_wraps_and_saves(
    seed, envs, capacity, stack, length
):
    spaces = Spaces(8 * (stack or 1), 5, True, True, (stack, 2, 4) if stack else None, stack or 1)
    steps = play(np.random.default_rng(seed), envs, 5 * length, stack or 1, 8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frames, "PAGE_BYTES", 40)
        replay = SequenceReplay(capacity, spaces, torch.Generator())
        for start in range(0, len(steps), envs * length):
            replay.add(as_batch(steps[start : start + envs * length], envs, spaces.dtype))
            saved, replay = replay, SequenceReplay(capacity, spaces, torch.Generator())
            replay.load_state_dict(through_a_file(saved.state_dict()))

    kept = [step["number"] for step in steps if step["end"] != "failed"][-capacity:]
    indices = np.arange(len(replay))
    found = replay.sequences(indices, 3)
    assert sorted(found.reward[:, 0].tolist()) == kept
    paid, rest = n_step_return(found.reward, found.real, found.terminated, 0.5)
    before = replay.observations(indices)
    last = replay.observations(found.indices[:, -1], after=True)
    for index in indices:
        chain = [int(found.reward[index, 0])]
        while len(chain) < 3 and steps[chain[-1]]["end"] == "goes on" and chain[-1] + envs in kept:
            chain.append(chain[-1] + envs)
        assert found.action[index][found.real[index]].tolist() == [each % 5 for each in chain]
        assert paid[index] == sum(0.5**k * each for k, each in enumerate(chain))
        ended = steps[chain[-1]]["end"] in ("life lost", "terminated")
        assert rest[index] == (0 if ended else 0.5 ** len(chain))
        np.testing.assert_array_equal(before[index], steps[chain[0]]["before"])
        np.testing.assert_array_equal(last[index], steps[chain[-1]]["after"])


def bytes_in(state):
    if isinstance(state, dict | tuple):
        return sum(map(bytes_in, state.values() if isinstance(state, dict) else state))
    return state.nbytes if torch.is_tensor(state) else 0


def test_a_million_atari_transitions_take_under_8_gb(monkeypatch):
    """On a game whose episodes are short, with a buffer that has wrapped."""
    monkeypatch.setattr(frames, "PAGE_BYTES", 20 * 84 * 84)
    sizes = {"buffer_size": 1000, "warmup_steps": 2400, "updates_per_step": 0.1}
    agent = train(small("C51", conv_channels=[2, 2, 2], **sizes), "ale/Breakout", 2500)
    assert len(agent.replay) == 1000
    assert 7056 < bytes_in(agent.replay.state_dict()) / 1000 < 8000
    assert 7056 < agent.replay.bytes_for(10**6) / 1000 < 8000


def test_rows_are_drawn_and_weighted_by_their_priorities():
    priorities = Priorities(8, exponent=0.5)
    priorities.add(np.arange(3))
    priorities.update(np.arange(3), torch.tensor([1.0, 4.0, 9.0]))
    priorities.add(np.array([3]))
    drawn = priorities.draw(40_000, torch.Generator().manual_seed(0))
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, np.array([1, 2, 3, 3]) / 9, atol=0.01)
    assert priorities.weights(np.array([1, 2]), 0.5).tolist() == pytest.approx([1, (2 / 3) ** 0.5])


def test_a_switch_that_empties_sprs_buffer_empties_its_priorities():
    agent = train(small("SPR"), toy("CounterImage"), 48, rounds=2, keep_replay="never")
    assert agent.priorities.draw(1000, torch.Generator()).max() == len(agent.replay) - 1 == 47


def test_memory_that_the_run_cannot_get_is_refused_before_anything_is_written(tmp_path):
    huge = {"model.buffer_size": 10**9, "data.steps_per_task": 10**9}
    with pytest.raises(ConfigError, match=r"need 7,\d+\.\d GB for model.buffer_size"):
        plasticine.fit("experiments/standard_ale_c51.yaml", overrides=huge)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("3:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_cluster_jobs_limit_counts(tmp_path, monkeypatch, membership, limit_file):
    limit = tmp_path / limit_file
    (limit.parent / "step").mkdir(parents=True)
    (limit.parent / "step" / limit.name).write_text("max\n")
    limit.write_text(f"{4 * 10**9}\n")
    (tmp_path / "cgroup").write_text(f"5:cpu,cpuacct:/other\n{membership}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=10**12))
    monkeypatch.setattr(memory.psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=10**9))
    memory.require_memory({"it": 2 * 10**9}, ranks_here=1)
    with pytest.raises(ConfigError, match=r"2.0 GB for it on each of 2 ranks, and 3.0 GB"):
        memory.require_memory({"it": 2 * 10**9}, ranks_here=2)


def test_a_buffer_that_a_run_cannot_fill_reserves_no_more_than_usual():
    agent = train(small("SPR", buffer_size=10**9), toy("CounterImage"), 40)
    assert (agent.replay.capacity, len(agent.replay)) == (10**6, 40)


def test_the_activations_of_a_minibatch_count(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**9)
    agent = small("PPO", rollout_steps=2048, batch_size=2048, normalize_observations=False)
    with pytest.raises(ConfigError, match=r"need [\d.]+ GB for model.batch_size, and 1.0 GB"):
        train(agent, "ale/Pong", 2048)
