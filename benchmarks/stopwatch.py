"""A callback that times laps of a run, and prints them as its last line of JSON."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from statistics import median
from typing import Any

import psutil
import torch
from lightning.pytorch import Callback

from benchmarks.floor import Operations, matrix_rate, simulator_seconds
from plasticine.core import Metric, compiler

# So that being timed does not decide whether a run is compiled.
compiler.TRUSTED_PACKAGES.add("benchmarks")


class Stopwatch(Callback):
    """Stops the run after `laps` laps, and `counted` more steps in which it counts arithmetic."""

    def __init__(self, timed_from: int, lap: int, laps: int, counted: int) -> None:
        self.timed_from, self.lap, self.laps, self.counted = timed_from, lap, laps, counted
        self._marks: list[tuple[int, float]] = []
        self._measuring, self._counting = [0.0], ExitStack()
        self._operations = Operations()

    def on_train_start(self, trainer: Any, agent: Any) -> None:
        for metric in (each for each in agent.methods if isinstance(each, Metric)):
            vars(metric)["after_batch"] = self._timed(metric.after_batch)

    def on_train_batch_end(self, trainer: Any, agent: Any, *_: Any) -> None:
        steps, marks = agent.clock.steps, self._marks
        if len(marks) <= self.laps and steps >= self.timed_from + len(marks) * self.lap:
            marks.append((steps, time.time()))
            if len(marks) > self.laps:
                self._counting.enter_context(torch.compiler.set_stance("force_eager"))
                self._counting.enter_context(self._operations)
        if len(marks) > self.laps and steps >= marks[-1][0] + self.counted:
            self._counting.close()
            print(json.dumps(self._timing(agent)), flush=True)
            trainer.should_stop = True

    def _timing(self, agent: Any) -> dict[str, float]:
        laps = pairwise(self._marks)
        timing = {
            "rate": median((last - first) / (end - start) for (first, start), (last, end) in laps),
            "start_up": self._marks[0][1] - psutil.Process().create_time(),
            "compiling": torch._dynamo.utils.calculate_time_spent()["total_wall_time"],
            "measuring": max(self._measuring),
        }
        if self.counted:
            each_step = self._operations.count / (agent.clock.steps - self._marks[-1][0])
            timing["arithmetic"] = each_step / matrix_rate()
            timing["simulator"] = simulator_seconds(agent.stream)
        return timing

    def _timed(self, measure: Callable[[Any], None]) -> Callable[[Any], None]:
        def timed(agent: Any) -> None:
            started = time.perf_counter()
            measure(agent)
            if len(self._marks) <= self.laps:
                self._measuring.append(time.perf_counter() - started)

        return timed
