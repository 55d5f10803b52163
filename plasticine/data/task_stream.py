"""The `data` section of a config: which tasks, for how long, and what a switch keeps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any, Literal, cast

import gymnasium
import numpy as np

from plasticine.core import Agent, ConfigError, Stream
from plasticine.core.optimizers import has_state
from plasticine.core.randomness import derive_seed, side_work
from plasticine.core.stream import Chooser, Score, TrainingSamples, Trajectory
from plasticine.data.feed import Feed
from plasticine.data.plan import batch_count, last_batch_length, task_order
from plasticine.data.play import play_episode, score_episode
from plasticine.data.sources import Passes, open_source
from plasticine.envs import Aligned, Layout, Shift, make_env
from plasticine.envs.batched import Vectorized
from plasticine.envs.labelled import LabelledData
from plasticine.envs.settings import SETTINGS, Atari, Dataset, MetaWorld, Procgen, unused_suites
from plasticine.errors import require, require_positive

MAX_TASKS = 1_000_000


class TaskStream(Stream):
    """A sequence of tasks.

    Args:
        tasks: Task names, such as dmc/dog-walk or gym/CartPole-v1. One task is a standard run.
        steps_per_task: Environment steps on each task, summed over environments and ranks.
        rounds: How many times the list is gone through.
        order: `shuffled` draws a new order for each round.
        redraw: Parameters that are drawn again for each round, such as Friction.
        num_envs: Parallel environments on each rank.
        keep_replay: Which switches keep the replay buffer. With `same_task` it is emptied when the
            task's name, and so its reward, changes.
        keep_normalizers: Whether a switch keeps observation and reward statistics.
        keep_optimizer: Whether a switch keeps optimizer state.
        seed: The seed from which every random stream derives.
        action_repeat: Simulator steps for each action, whose rewards are summed. A step is still
            one action.
        ale: Settings of ale/ tasks.
        procgen: Settings of procgen/ tasks.
        metaworld: Settings of metaworld/ tasks.
        dataset: Settings of dataset/ tasks.
        only: Train on just the task at this position of the stream, counted from 0: the
            from-scratch baseline for that task.
    """

    def __init__(
        self,
        tasks: list[str],
        steps_per_task: int,
        rounds: int = 1,
        order: Literal["fixed", "shuffled"] = "fixed",
        redraw: list[Shift] | None = None,
        num_envs: int = 1,
        keep_replay: Literal["same_task", "always", "never"] = "same_task",
        keep_normalizers: bool = True,
        keep_optimizer: bool = True,
        seed: int = 0,
        action_repeat: int | None = None,
        ale: Atari = Atari(),
        procgen: Procgen = Procgen(),
        metaworld: MetaWorld = MetaWorld(),
        dataset: Dataset = Dataset(),
        only: int | None = None,
    ) -> None:
        super().__init__()
        require(tasks and not isinstance(tasks, str), "data.tasks must list at least one task")
        require_positive("data", steps_per_task=steps_per_task, rounds=rounds, num_envs=num_envs)
        require_positive("data", action_repeat=action_repeat)
        self.action_repeat = action_repeat or 1
        self._suites = {"ale": ale, "procgen": procgen, "metaworld": metaworld, "dataset": dataset}
        for suite in unused_suites(tasks):
            require(
                self._suites[suite] == SETTINGS[suite](),
                f"data.{suite} has no effect, because no task starts with {suite}/",
            )
        self.clips_rewards = ale.clip_rewards and all(task.startswith("ale/") for task in tasks)
        self.task_count = len(tasks) * rounds
        require(
            self.task_count <= MAX_TASKS,
            f"data.rounds: {self.task_count:,} tasks are more than the limit of {MAX_TASKS:,}",
        )
        self.tasks, self.steps_per_task, self.rounds = tasks, steps_per_task, rounds
        self.order, self.num_envs, self.seed = order, num_envs, seed
        self.keep_replay = keep_replay
        self.keep_normalizers, self.keep_optimizer = keep_normalizers, keep_optimizer
        self._shifts = {type(shift).__name__: shift for shift in redraw or []}
        require(len(self._shifts) == len(redraw or []), "data.redraw lists a parameter twice")
        for name, shift in self._shifts.items():
            require(
                rounds >= shift.min_rounds,
                f"data.redraw: {name} has no effect unless data.rounds is {shift.min_rounds} or "
                "more",
            )
        self._order = task_order(tasks, rounds, order == "shuffled", seed)
        self.only, self._first = only, only or 0
        if only is not None:
            require(self.task_count > 1, "data.only has no effect, because there is only one task")
            require(
                0 <= only < self.task_count,
                f"data.only must be from 0 to {self.task_count - 1:,}, not {only}",
            )
            self.task_count = 1
        self._open_envs = ExitStack()
        self._restarts: list[str] = []

    def task_name(self, index: int) -> str:
        return self._order[self._first + index]

    def round_of(self, index: int) -> int:
        return (self._first + index) // len(self.tasks)

    def describe(self) -> str:
        facts = [f"{self.task_steps:,} steps each"]
        if self.task_steps != self.steps_per_task:
            facts[0] += f" (rounded up to a multiple of {self.width} environments)"
        if self.rounds > 1:
            facts.append(f"{self.rounds:,} rounds")
        if redrawn := ["order"] * (self.order == "shuffled") + list(self._shifts):
            facts.append(f"{' and '.join(redrawn)} drawn each round")
        if self.only is not None:
            facts.append(f"only {self.label_of(0)}")
        return f"{', '.join(self.tasks)}; {', '.join(facts)}"

    def describe_task(self, index: int) -> str:
        values = [
            f"; {name}={' '.join(map(_as_text, np.ravel(value)))}"
            for name, value in self._draw(self.round_of(index)).items()
        ]
        return self.task_name(index) + "".join(values)

    def distinct_tasks(self) -> dict[str, int]:
        indices = range(self.task_count if self._shifts else min(self.task_count, len(self.tasks)))
        return {self.label_of(index): index for index in indices}

    def label_of(self, index: int) -> str:
        return self.label(self.task_name(index), self.round_of(index))

    def label(self, task: str, round_index: int) -> str:
        return f"{task}@{round_index}" if self._shifts else task

    def score(
        self, index: int, episodes: Iterable[int], choose: Chooser, max_steps: int
    ) -> Iterator[Score | str]:
        for env, seed in self.apart(self.task_name(index), self.round_of(index), episodes):
            yield score_episode(env, seed, choose, max_steps)

    def play(
        self, index: int, episodes: Iterable[int], choose: Chooser, max_steps: int
    ) -> Iterator[Trajectory | str]:
        for env, seed in self.apart(self.task_name(index), self.round_of(index), episodes):
            yield play_episode(env, seed, choose, max_steps)

    def apart(
        self, task: str, round_index: int, episodes: Iterable[int]
    ) -> Iterator[tuple[gymnasium.Env, int]]:
        """An environment that training never sees, with the seed of each numbered episode."""
        seed = derive_seed(self.seed, "evaluation", self.label(task, round_index))
        with side_work(seed):
            env = self._make(task)
        with env:
            shifted = self._shifted(env, task, round_index)
            for episode in episodes:
                yield shifted, derive_seed(seed, episode)

    def require_fits(self, task: str) -> None:
        """Refuse a task from outside the stream that the agent's networks could not play."""
        if task not in self.tasks:
            with self._opened([*self.tasks, task]) as envs:
                require(
                    Layout(envs).spaces == self.spaces,
                    f"{task} has observations or actions that the run's tasks lack",
                )

    @property
    def last_batch_start(self) -> int:
        last = last_batch_length(self.task_steps // self.width, self._agent.rollout_steps)
        return self.total_steps - last * self.width

    def replay_spans(self) -> list[tuple[int, int]]:
        emptied = [i for i in range(1, self.task_count) if not self._keeps_replay_before(i)]
        return list(pairwise(index * self.task_steps for index in [0, *emptied, self.task_count]))

    def batch_sizes_within(self, steps: int) -> Counter[int]:
        length, usual = self.task_steps // self.width, self._agent.rollout_steps
        tasks, into_next = divmod(steps // self.width, length)
        before_last = batch_count(length, usual) - 1
        sizes = Counter({last_batch_length(length, usual) * self.num_envs: tasks})
        sizes[usual * self.num_envs] += tasks * before_last + min(into_next // usual, before_last)
        return sizes

    def dropped_before(self, index: int, agent: Agent) -> list[str]:
        """What the switch to this task does not keep."""
        kept = {
            "replay": self._keeps_replay_before(index),
            "normalizers": self.keep_normalizers,
            "optimizer": self.keep_optimizer,
        }
        return [name for name, keep in kept.items() if not keep and _holds(agent, name)]

    def open_task(self, index: int) -> None:
        """Replace the environments with new ones for this task. Running episodes are dropped."""
        self._open_envs.close()
        self._index = index
        task, rank = self.task_name(index), self._agent.trainer.global_rank
        envs = (
            self._shifted(
                self._open_envs.enter_context(self._make(task)), task, self.round_of(index)
            )
            for _ in range(self.num_envs)
        )
        seeds = [derive_seed(self.seed, "episodes", index, rank, n) for n in range(self.num_envs)]
        self.source = open_source(task, envs, seeds, self.spaces, self.task_steps // self.width)
        if isinstance(self.source, Passes):
            self.samples.inputs = self.source.data.inputs

    def take_restarts(self) -> list[str]:
        """Describe the episodes that a resume could not replay, once."""
        restarts, self._restarts = self._restarts, []
        return restarts

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        self.width = self.num_envs * self._agent.trainer.world_size
        self.task_steps = -(-self.steps_per_task // self.width) * self.width
        with self._opened(self.tasks) as envs:
            self._layout = Layout(envs)
            self.spaces = self._layout.spaces
            shifted = {name: self._shifted(env, name, 0).unwrapped for name, env in envs.items()}
        self.reports_success = any(hasattr(env, "reports_success") for env in shifted.values())
        if self.spaces.labelled:
            self._set_up_data_sets(cast(dict[str, LabelledData], shifted))

    def require_settings_apply(self, agent: Agent) -> None:
        changed = {
            "replay": self.keep_replay != "same_task",
            "normalizers": not self.keep_normalizers,
            "optimizer": not self.keep_optimizer,
        }
        for name in filter(changed.get, changed):
            problem = f"data.keep_{name} has no effect, because"
            require(self.task_count > 1, f"{problem} the run has no task switch")
            require(
                _holds(agent, name),
                f"{problem} this {type(agent).__name__} has no {name}",
            )
            require(name != "optimizer" or has_state(agent), f"{problem} plain SGD has no state")

    def train_dataloader(self) -> Feed:
        if not hasattr(self, "source"):
            self.open_task(0)
        return Feed(self, self._agent)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        # Buffers live on the CPU; only what is sampled from them goes to the device.
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"task_index": self._index, **self.source.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.open_task(state_dict["task_index"])
        self._restarts = [
            f"{self.task_name(self._index)} did not repeat itself from its seed and actions, so "
            f"environment {number} began a new episode"
            for number in self.source.restore(state_dict)
        ]

    def teardown(self, stage: str) -> None:
        self._open_envs.close()

    @property
    def _agent(self) -> Agent:
        return cast(Any, self.trainer).lightning_module

    def _keeps_replay_before(self, index: int) -> bool:
        if self.keep_replay == "same_task":
            return self.task_name(index) == self.task_name(index - 1)
        return self.keep_replay == "always"

    def _set_up_data_sets(self, tasks: dict[str, LabelledData]) -> None:
        require(
            self.num_envs == 1, "data.num_envs has no effect on a data set. Use model.batch_size."
        )
        owners: dict[object, str] = {}
        for name, data in tasks.items():
            owner = owners.setdefault(data.train.checksum(), name)
            require(
                owner == name,
                f"data.tasks: {owner} and {name} have the same samples. In data.dataset.folder, "
                "keep each data set in a folder of its own name.",
            )
        self.can_evaluate = all(data.test for data in tasks.values())
        first = tasks[self.task_name(0)].train.inputs
        self.samples = TrainingSamples(len(first), first)

    def _make(self, task: str) -> gymnasium.Env:
        return make_env(task, self._suites, self.action_repeat)

    @contextmanager
    def _opened(self, tasks: list[str]) -> Iterator[dict[str, gymnasium.Env]]:
        with ExitStack() as opened:
            yield {name: opened.enter_context(self._make(name)) for name in dict.fromkeys(tasks)}

    def _draw(self, round_index: int) -> dict[str, Any]:
        return {
            name: shift.draw(
                round_index,
                self.spaces,
                np.random.default_rng(
                    derive_seed(self.seed, name, round_index * shift.fresh_each_round)
                ),
            )
            for name, shift in self._shifts.items()
        }

    def _shifted(self, env: gymnasium.Env, task: str, round_index: int) -> gymnasium.Env:
        env = aligned = Aligned(env, self._layout)
        for name, value in self._draw(round_index).items():
            try:
                env = self._shifts[name].apply(env, value)
                require(
                    env is aligned or not isinstance(env.unwrapped, Vectorized | LabelledData),
                    "it wraps a single environment, and this task runs in batches",
                )
            except ConfigError as error:
                raise ConfigError(f"data.redraw: {name} cannot change {task}: {error}") from error
        return env


def _as_text(number: Any) -> str:
    return str(number) if isinstance(number, np.integer) else f"{number:.6g}"


def _holds(agent: Agent, kind: str) -> bool:
    return kind == "optimizer" or bool(agent.stores_of_kind(kind))
