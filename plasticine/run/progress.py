"""What a run shows: a banner, progress in environment steps, and its speed in the logs."""

import sys
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from tqdm import tqdm

from plasticine.core import Agent, Episode, Intervention, Recorder
from plasticine.core.agent import LOG_SCHEDULE
from plasticine.run.health import WINDOW_SIZE, extract_record, find_warnings

RECENT_EPISODES = 20
SECONDS_BETWEEN_LINES = 10.0
BAR = "{desc} {bar} {n:,}/{total:,} steps, {rate_noinv_fmt}, {remaining} left"


class Progress(Recorder):
    """A bar on a terminal, and a plain line every ten seconds anywhere else."""

    def __init__(self, show: bool) -> None:
        self._show = show
        self._bar: tqdm | None = None
        self._recent: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._counts: Counter[str] = Counter()
        self._episodes = 0
        self._earlier_seconds = 0.0
        self._records: deque[dict[str, float]] = deque(maxlen=WINDOW_SIZE)
        self._printed_conditions: set[str] = set()

    def on_train_start(self, trainer: Any, agent: Agent) -> None:  # type: ignore[override]
        self._show = self._show and trainer.is_global_zero
        self._started = self._timed_at = self._printed_at = time.monotonic()
        self._printed_step = self._timed_step = agent.clock.steps
        if self._show and sys.stdout.isatty():
            self._bar = tqdm(
                desc=self._status(agent),
                total=agent.stream.total_steps,
                initial=agent.clock.steps,
                unit="",
                bar_format=BAR,
                smoothing=0.05,
                dynamic_ncols=True,
                file=sys.stdout,
            )

    def on_episodes(self, episodes: Sequence[Episode]) -> None:
        self._episodes += len(episodes)
        self._recent.extend(episode.total_reward for episode in episodes)

    def on_metrics(self, step: int, values: Mapping[str, float]) -> None:
        """Print each warning once per task."""
        if record := extract_record(values):
            self._records.append(record)
            for condition, evidence in find_warnings(self._records).items():
                if self._show and condition not in self._printed_conditions:
                    self._printed_conditions.add(condition)
                    tqdm.write(f"Warning at step {step:,}: {condition} ({evidence}).", sys.stdout)

    def on_event(self, step: int, event: str, detail: str) -> None:
        self._counts[event] += 1
        if event == "task_switch":
            self._recent.clear()
            self._printed_conditions.clear()

    def on_train_batch_end(self, trainer: Any, agent: Agent, *_: Any) -> None:  # type: ignore[override]
        now, steps = time.monotonic(), agent.clock.steps
        if agent.task_ended or agent.crossed(LOG_SCHEDULE):
            rate = (steps - self._timed_step) / (now - self._timed_at)
            self._timed_at, self._timed_step = now, steps
            agent.journal.metrics({"time/steps_per_second": rate, "time/seconds": self._seconds()})
        if self._bar is not None:
            self._bar.set_description_str(self._status(agent), refresh=False)
            self._bar.update(steps - self._bar.n)
        elif self._show and (agent.task_ended or now - self._printed_at >= SECONDS_BETWEEN_LINES):
            self._print_line(agent, now)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def summary(self, agent: Agent) -> list[str]:
        clock, seconds = agent.clock, self._earlier_seconds
        lines = [
            f"{clock.steps:,} steps, {clock.updates:,} updates and {self._episodes:,} episodes in "
            f"{tqdm.format_interval(seconds)} ({clock.steps / seconds:,.0f} steps/s)"
        ]
        if self._recent:
            task = agent.stream.task_name(clock.switches)
            lines.append(
                f"Mean {self._score(agent)} over the last {len(self._recent)} episodes of {task}"
            )
        fired = [method.log_name for method in agent.methods if isinstance(method, Intervention)]
        mishaps = [event for event in ("simulator_error", "episode_restart") if self._counts[event]]
        if events := dict.fromkeys(fired + mishaps):
            lines.append("Events: " + ", ".join(f"{self._counts[e]:,} {e}" for e in events))
        warnings = find_warnings(self._records).items()
        return lines + [f"Warning: {condition} ({evidence})." for condition, evidence in warnings]

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._earlier_seconds = self._seconds()

    def state_dict(self) -> dict[str, Any]:
        return {
            "recent": list(self._recent),
            "counts": dict(self._counts),
            "episodes": self._episodes,
            "diagnostics": list(self._records),
            "seconds": self._seconds(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._recent.extend(state_dict["recent"])
        # Checkpoints of the first release have no diagnostics.
        self._records.extend(state_dict.get("diagnostics", ()))
        self._counts.update(state_dict["counts"])
        self._episodes, self._earlier_seconds = state_dict["episodes"], state_dict["seconds"]

    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def _status(self, agent: Agent) -> str:
        index, stream = agent.clock.switches, agent.stream
        return f"{stream.task_name(index)} ({index + 1}/{stream.task_count}), {self._score(agent)}"

    def _score(self, agent: Agent) -> str:
        name, form = ("accuracy", ".1%") if agent.learns_labels else ("return", ",.1f")
        return f"{name} {format(fmean(self._recent), form) if self._recent else '-'}"

    def _print_line(self, agent: Agent, now: float) -> None:
        steps, total = agent.clock.steps, agent.stream.total_steps
        rate = (steps - self._printed_step) / (now - self._printed_at)
        self._printed_step, self._printed_at = steps, now
        left = tqdm.format_interval((total - steps) / rate)
        line = f"{self._status(agent)}, {steps:,}/{total:,} steps, {rate:,.0f} steps/s, {left} left"
        print(line, flush=True)
