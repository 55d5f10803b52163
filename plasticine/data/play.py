"""Episodes played to measure the agent, which training never sees."""

from collections.abc import Iterator
from itertools import islice

import gymnasium
import numpy as np
import torch

from plasticine.core.randomness import derive_seed, side_work
from plasticine.core.stream import Chooser, Score, Trajectory
from plasticine.envs import EpisodeRunner
from plasticine.envs.episodes import Outcome
from plasticine.envs.labelled import LabelledData

SAMPLES_AT_ONCE = 1024


def score_episode(env: gymnasium.Env, seed: int, choose: Chooser, max_steps: int) -> Score | str:
    """The episode's result, cut after `max_steps`, or why the simulator could not finish it."""
    if isinstance(env.unwrapped, LabelledData):
        return _held_out_accuracy(env.unwrapped, choose, seed)
    # An environment of a user's may draw from the global generators.
    with side_work(seed):
        runner = EpisodeRunner(env, seed)
        for _, outcome in islice(_steps(runner, seed, choose), max_steps):
            if outcome.failure is not None:
                return outcome.failure
    return runner.score


def play_episode(
    env: gymnasium.Env, seed: int, choose: Chooser, max_steps: int
) -> Trajectory | str:
    """As `score_episode`, but step by step, and only until the learner would see an end."""
    with side_work(seed):
        runner = EpisodeRunner(env, seed)
        observations, actions, rewards = [runner.observation], [], []
        for action, outcome in islice(_steps(runner, seed, choose), max_steps):
            if outcome.failure is not None:
                return outcome.failure
            observations.append(outcome.observation)
            actions.append(action)
            rewards.append(outcome.reward)
            if outcome.done:
                break
    return Trajectory(
        torch.from_numpy(np.array(observations)),
        torch.from_numpy(np.array(actions)),
        torch.tensor(rewards, dtype=torch.float64),
        bool(outcome.terminated),
    )


def _held_out_accuracy(data: LabelledData, choose: Chooser, seed: int) -> Score:
    assert data.test, "Stream.can_evaluate says whether there are held-out samples"
    inputs, labels = map(torch.from_numpy, data.test)
    noise = _noise(seed)
    chosen = torch.cat([choose(part, noise) for part in inputs.split(SAMPLES_AT_ONCE)])
    return Score(int((chosen == labels).sum()) / len(labels), len(labels))


def _steps(
    runner: EpisodeRunner, seed: int, choose: Chooser
) -> Iterator[tuple[np.ndarray, Outcome]]:
    noise = _noise(seed)
    while not runner.over:
        action = choose(torch.from_numpy(runner.observation)[None], noise)[0].numpy()
        yield action, runner.step(action)


def _noise(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(seed, "actions"))
