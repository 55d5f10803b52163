"""The iterable that Lightning trains on: batches from each task's source in turn."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING

from tensordict import TensorDict
from torch.nn.utils import parametrize

from plasticine.core import Agent, Episode
from plasticine.data.plan import batch_count, next_batch_length

if TYPE_CHECKING:
    from plasticine.data.task_stream import TaskStream


class Feed:
    """The batches that remain in a run.

    It has a length because Lightning prefetches from an iterable without one, which would collect
    each batch with weights that are one update old.
    """

    def __init__(self, stream: TaskStream, agent: Agent) -> None:
        self._stream, self._agent = stream, agent
        later_tasks = stream.task_count - agent.clock.switches - 1
        whole_task = batch_count(stream.task_steps // stream.width, agent.rollout_steps)
        self._length = batch_count(self._remaining, agent.rollout_steps) + later_tasks * whole_task

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[TensorDict]:
        for _ in range(self._length):
            self._prepare()
            batch = self._collect()
            self._report_endings()
            yield batch

    @property
    def _remaining(self) -> int:
        """Steps that each environment has left in the current task."""
        clock, stream = self._agent.clock, self._stream
        return ((clock.switches + 1) * stream.task_steps - clock.steps) // stream.width

    def _prepare(self) -> None:
        """Switch and intervene. Nothing does so after the last batch, to spoil the final agent."""
        agent, stream = self._agent, self._stream
        for detail in agent.ranks.concatenate(stream.take_restarts()):
            agent.journal.event("episode_restart", detail)
        if agent.clock.steps == 0:
            agent.journal.event("first_task", stream.describe_task(0))
            agent.start_task()
        elif agent.task_ended:
            self._switch_task()
        else:
            agent.intervene()

    def _switch_task(self) -> None:
        agent, stream = self._agent, self._stream
        agent.clock.switches += 1
        index = agent.clock.switches
        dropped = stream.dropped_before(index, agent)
        note = f"; reset {', '.join(dropped)}" if dropped else ""
        agent.journal.event("task_switch", stream.describe_task(index) + note)
        agent.intervene()
        for name in dropped:
            if name == "optimizer":
                for learner in agent.learners:
                    learner.reset_optimizer()
            for store in agent.stores_of_kind(name):
                store.clear()
        stream.open_task(index)
        agent.on_task_switch()
        agent.start_task()

    def _collect(self) -> TensorDict:
        length = next_batch_length(self._remaining, self._agent.rollout_steps)
        # Lightning enters autocast only around the training step; act at the same precision.
        precision = self._agent.trainer.precision_plugin.forward_context()
        # Weights stand still meanwhile, so computed ones, as under spectral norm, are kept.
        with precision, parametrize.cached():
            return self._stream.source.collect(self._agent.act, length)

    def _report_endings(self) -> None:
        agent, stream = self._agent, self._stream
        endings = agent.ranks.concatenate(stream.source.take_endings())
        index = agent.clock.switches
        task, round_index = stream.task_name(index), stream.round_of(index)
        episodes = []
        for after, ((total_reward, length, success), failure) in sorted(endings, key=itemgetter(0)):
            step = agent.clock.steps + after * stream.width
            if failure is None:
                episodes.append(
                    Episode(step, task, total_reward, length, index, round_index, success)
                )
            else:
                detail = f"{task} lost an episode after {length} steps: {failure}"
                agent.journal.event("simulator_error", detail, step)
        if episodes:
            agent.journal.episodes(episodes)
