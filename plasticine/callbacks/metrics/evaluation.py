from typing import Literal

import numpy as np
import torch
from lightning.pytorch.utilities.model_helpers import is_overridden

from plasticine.core import Agent, Metric, measuring
from plasticine.core.stream import Chooser
from plasticine.errors import require, require_positive


class Evaluation(Metric):
    """Returns of episodes in separate environments, with frozen normalisers.

    Formula: `eval/return`, `eval/return_std` and `eval/length` on the current task, also at step 0.
    `eval/success` is the share that succeeded, where a task says so. On a data set, the return is
    the accuracy on all held-out samples.
    With `tasks: all`, the same under `eval/<task>/` for every task of the stream. An episode that
    the simulator cannot finish is left out, and logged as an event.

    Args:
        episodes: How many on each task, shared out among ranks. Their seeds are the same each time.
        tasks: Which tasks.
        greedy: Whether to take the best action, or to act as in training.
        max_steps: Where an episode is cut if it has not ended.
    """

    def __init__(
        self,
        every: int | None = 50_000,
        episodes: int = 10,
        tasks: Literal["current", "all"] = "current",
        greedy: bool = True,
        max_steps: int = 100_000,
    ) -> None:
        super().__init__(every, None)
        require_positive(self.name, episodes=episodes, max_steps=max_steps)
        require(
            tasks in ("current", "all"), f"{self.name}.tasks must be current or all, not {tasks!r}"
        )
        self.episodes, self.tasks, self.greedy, self.max_steps = episodes, tasks, greedy, max_steps

    def on_build(self, agent: Agent) -> None:
        require_written(self, agent, "choose")
        if agent.learns_labels:
            self._suit_data_set(agent)
        require(
            self.tasks == "current" or len(agent.stream.distinct_tasks()) > 1,
            f"{self.name}.tasks: all would have no effect, because the stream has only one task",
        )
        require(
            self.greedy or _explores(agent),
            f"{self.name}.greedy: false would have no effect, because this "
            f"{type(agent).__name__} acts without noise",
        )

    def _suit_data_set(self, agent: Agent) -> None:
        require(
            agent.stream.can_evaluate,
            f"trainer.callbacks: {self.name} needs held-out samples. Add x_test and y_test.",
        )
        self.require_defaults(("episodes", "max_steps"), "a data set is scored once, as a whole")
        self.episodes = 1

    def on_task_start(self, agent: Agent) -> None:
        if agent.clock.steps == 0:
            self.measure_now(agent)

    def measure_all(self, agent: Agent) -> None:
        stream, index = agent.stream, agent.clock.switches
        current = stream.label_of(index)
        for label, each in (
            stream.distinct_tasks() if self.tasks == "all" else {current: index}
        ).items():
            values = self._evaluate(agent, each)
            prefixes = ["eval"] * (label == current) + [f"eval/{label}"] * (self.tasks == "all")
            agent.journal.metrics(
                {f"{p}/{name}": v for p in prefixes for name, v in values.items()}
            )

    def _evaluate(self, agent: Agent, index: int) -> dict[str, float]:
        own = range(agent.ranks.index, self.episodes, agent.ranks.count)
        scores = agent.stream.score(index, own, chooser(agent, self.greedy), self.max_steps)
        results = agent.ranks.concatenate(list(scores))
        for failure in (result for result in results if isinstance(result, str)):
            report_lost_episode(agent, index, failure)
        finished = [result for result in results if not isinstance(result, str)]
        if not finished:
            return {}
        returns, lengths = np.array([(each.total_reward, each.length) for each in finished]).T
        values = {"return": returns.mean(), "return_std": returns.std(), "length": lengths.mean()}
        if agent.learns_labels:
            del values["return_std"]
        if finished[0].success is not None:
            values["success"] = np.mean([bool(each.success) for each in finished])
        return {name: float(value) for name, value in values.items()}

    def describe(self) -> str:
        where = "every task" if self.tasks == "all" else "the current task"
        count = f" of {self.episodes} episodes" if self.episodes > 1 else ""
        return f"{self.name}{count} on {where}, {self.describe_schedule()}"


def chooser(agent: Agent, greedy: bool) -> Chooser:
    return lambda observation, noise: agent.choose(observation, None if greedy else noise)


def _explores(agent: Agent) -> bool:
    # So many that discrete actions cannot all be the best by chance.
    spaces = agent.stream.spaces
    observations = torch.from_numpy(np.zeros((1024, spaces.observation_size), spaces.dtype))
    with measuring(agent.device):
        noisy = agent.choose(observations, torch.Generator().manual_seed(0))
        return not torch.equal(noisy, agent.choose(observations, None))


def require_written(metric: Metric, agent: Agent, *hooks: str) -> None:
    for hook in hooks:
        require(
            is_overridden(hook, agent, Agent),
            f"trainer.callbacks: {metric.name} needs {type(agent).__name__} to define {hook}",
        )


def report_lost_episode(agent: Agent, index: int, failure: str) -> None:
    task = agent.stream.label_of(index)
    agent.journal.event("simulator_error", f"{task} lost an evaluation episode: {failure}")
