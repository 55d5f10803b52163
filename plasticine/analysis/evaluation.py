"""A checkpoint's returns on chosen tasks."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, cast

import pandas as pd

from plasticine.analysis.video import Film
from plasticine.callbacks import Evaluation
from plasticine.callbacks.metrics.evaluation import chooser
from plasticine.core import Agent, measuring
from plasticine.data import TaskStream
from plasticine.data.play import score_episode
from plasticine.errors import require
from plasticine.run.arithmetic import arithmetic


def evaluate(
    agent: Agent,
    tasks: Sequence[str] | None,
    episodes: int | None,
    greedy: bool,
    max_steps: int | None,
    film: Film | None,
) -> pd.DataFrame:
    """Episodes have the seeds that the `Evaluation` callback gives them."""
    stream = cast(TaskStream, agent.stream)
    limits: dict[str, Any] = {"episodes": episodes, "max_steps": max_steps}
    settings = Evaluation(greedy=greedy, **{k: v for k, v in limits.items() if v is not None})
    settings.on_build(agent)
    labels = [tasks] if isinstance(tasks, str) else tasks or stream.distinct_tasks()
    rounds = [_task_and_round(agent, stream, label) for label in labels]
    rows = []
    with film or nullcontext(), arithmetic(threads=1), measuring(agent.device):
        for task, round_index in dict.fromkeys(rounds):
            played = stream.apart(task, round_index, range(settings.episodes))
            for episode, (env, seed) in enumerate(played):
                if film and episode == 0:
                    env = film.watching(env, task, stream.action_repeat)
                score = score_episode(env, seed, chooser(agent, greedy), settings.max_steps)
                row: dict[str, Any] = {"task": stream.label(task, round_index), "episode": episode}
                if isinstance(score, str):
                    row |= {"return": float("nan"), "length": float("nan"), "failure": score}
                else:
                    row |= {"return": score.total_reward, "length": score.length}
                    row |= {} if score.success is None else {"success": float(score.success)}
                rows.append(row)
    return pd.DataFrame(rows)


def _task_and_round(agent: Agent, stream: TaskStream, label: str) -> tuple[str, int]:
    """Without a round, a task is as in the round that the checkpoint is in."""
    task, at, number = label.rpartition("@")
    if not (at and number.isdecimal()):
        task, number = label, str(stream.round_of(agent.clock.switches))
    else:
        require(
            stream.label(task, 0) != task,
            f"{label}: the run redraws nothing, so all rounds are alike. Write {task}.",
        )
    stream.require_fits(task)
    return task, int(number)
