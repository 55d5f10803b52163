"""The tasks that a run goes through, as its settings describe them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from plasticine.run.identity import Settings

MAX_WINDOWS = 120


@dataclass(frozen=True)
class Course:
    tasks: tuple[str, ...]
    rounds: int
    task_steps: int
    shuffled: bool
    redrawn: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        data = settings["data"]
        shuffled = data["order"] == "shuffled"
        tasks, steps = tuple(data["tasks"]), data["steps_per_task"]
        return cls(tasks, data["rounds"], steps, shuffled, bool(data["redraw"]))

    def __len__(self) -> int:
        return len(self.tasks) * self.rounds

    @property
    def title(self) -> str:
        return listing(list(dict.fromkeys(self.tasks)), most=3)

    @property
    def distinct(self) -> int:
        """How many tasks, from the first, come before the stream repeats itself."""
        return len(self) if self.redrawn else len(self.tasks)

    @property
    def order(self) -> list[str]:
        """Unless it is shuffled."""
        return list(self.tasks) * self.rounds

    @property
    def windows(self) -> int:
        """How many points a curve has in each task."""
        return max(1, min(100, MAX_WINDOWS // len(self)))

    @property
    def window_ends(self) -> np.ndarray:
        return np.arange(1, len(self) * self.windows + 1) * self.task_steps / self.windows

    def labels(self, order: Sequence[str]) -> list[str]:
        """A name for each visit to a task, the same for every seed however its rounds fall."""
        listed, seen, labels = Counter(self.tasks), Counter[str](), []
        for task in order:
            round_index, repeat = divmod(seen[task], listed[task])
            seen[task] += 1
            suffix = f"#{repeat}" * (listed[task] > 1) + f"@{round_index}" * (self.rounds > 1)
            labels.append(task + suffix)
        return labels


def listing(items: Sequence[str], most: int = 6) -> str:
    if len(items) <= most:
        return ", ".join(items)
    return f"{', '.join(items[: most - 1])} and {len(items) - most + 1:,} more"
