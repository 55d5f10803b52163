"""A sweep's progress: one live table on a terminal, and plain lines anywhere else."""

import csv
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text
from tqdm import tqdm

from plasticine.analysis.buckets import by
from plasticine.reporting import terminal
from plasticine.study.jobs import Job, State, States, tail

SECONDS_BETWEEN_LINES = 60
RECENT_EPISODES = 20


class Board:
    """It reads the runs' logs, so it shows a cluster's runs as it does this machine's."""

    def __init__(self, screen: Console, heading: str, states: States) -> None:
        self._screen, self._heading, self._states = screen, heading, states
        self._methods = by(states, lambda job: job.method)
        self._steps = {job: self._reached(job) for job in states}
        self._first_steps, self._began = sum(self._steps.values()), time.monotonic()
        self._shown, self._printed_at = dict(states), self._began

    def follow(self, ticks: Iterator[None]) -> None:
        if not self._screen.is_terminal:
            for _ in ticks:
                self._print_lines()
            self._print_lines()
            return
        with Live(self._table(), console=self._screen, auto_refresh=False) as live:
            for _ in ticks:
                live.update(self._table(), refresh=True)
            live.update(self._table())

    def _changed(self) -> list[Job]:
        changed = [job for job, state in self._states.items() if state is not self._shown[job]]
        running = [job for job, state in self._states.items() if state is State.RUNNING]
        self._steps |= {job: self._reached(job) for job in changed + running}
        self._shown = dict(self._states)
        return changed

    def _print_lines(self) -> None:
        ended = [
            job for job in self._changed() if self._states[job] in (State.FINISHED, State.FAILED)
        ]
        for job in ended:
            self._screen.print(f"{self._states[job].value.capitalize()}: {job.title}")
        if ended or time.monotonic() - self._printed_at > SECONDS_BETWEEN_LINES:
            self._printed_at = time.monotonic()
            self._screen.print(self._totals())

    def _table(self) -> RenderableType:
        self._changed()
        busy = {job.method for job, state in self._states.items() if state is State.RUNNING}
        room = max(1, self._screen.height - 6)
        shown = set(sorted(self._methods, key=lambda method: method not in busy)[:room])
        rows = [self._row(name, jobs) for name, jobs in self._methods.items() if name in shown]
        header = ["Method", "Progress", "Finished", "Running", "Failed", "Return"]
        return Group(terminal.table(header, rows, names=2), Text(self._totals()))

    def _row(self, method: str, jobs: Sequence[Job]) -> list[RenderableType]:
        counts = Counter(self._states[job] for job in jobs)
        done, total = sum(self._steps[job] for job in jobs), sum(job.steps for job in jobs)
        returns = [r for job in jobs if self._states[job] is State.RUNNING for r in _returns(job)]
        return [
            method,
            ProgressBar(total, done, width=20),
            f"{counts[State.FINISHED]}/{len(jobs)}",
            *(str(counts[state] or "") for state in (State.RUNNING, State.FAILED)),
            f"{fmean(returns):,.4g}" if returns else "",
        ]

    def _totals(self) -> str:
        counts = Counter(self._states.values())
        parts = [f"{counts[state]:,} {state.value}" for state in reversed(State) if counts[state]]
        alive = (job for job, state in self._states.items() if state is not State.FAILED)
        left = sum(max(0, job.steps - self._steps[job]) for job in alive)
        gained, seconds = (
            sum(self._steps.values()) - self._first_steps,
            time.monotonic() - self._began,
        )
        eta = (
            f", about {tqdm.format_interval(left * seconds / gained)} left"
            if gained > 0 < left
            else ""
        )
        return f"{self._heading}: {', '.join(parts)}; {tqdm.format_interval(seconds)} so far{eta}"

    def _reached(self, job: Job) -> int:
        if self._states[job] is State.FINISHED:
            return job.steps
        steps = [int(row[0]) for row in _last_rows(job, "metrics.csv") if row[0].isdecimal()]
        return min(job.steps, max(steps, default=0))


def _returns(job: Job) -> list[float]:
    rows = [row for row in _last_rows(job, "episodes.csv") if len(row) > 2 and row[0].isdecimal()]
    return [float(row[2]) for row in rows[-RECENT_EPISODES:]]


def _last_rows(job: Job, name: str) -> list[list[str]]:
    """The first and the last line read may be parts of rows."""
    return list(filter(None, csv.reader(tail(job.path / name).split("\n")[1:-1])))
