"""From values logged at any steps to a fixed number of points for each task."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

FINAL_WINDOWS = 10
AREA_WINDOWS = 20


@dataclass(frozen=True)
class Timeline:
    """Tasks of equal length. A step at a boundary belongs to the task that ends there.

    Each result has a row for each task, and NaN where nothing was logged.
    """

    tasks: int
    task_steps: int

    def window_of(self, steps: np.ndarray, windows: int = 1) -> np.ndarray:
        """Counted through the whole run, with that many in each task."""
        return (steps * windows - 1) // self.task_steps

    def means(self, steps: np.ndarray, values: np.ndarray, windows: int) -> np.ndarray:
        means = grouped_means(self.window_of(steps, windows), values, self.tasks * windows)
        return means.reshape(self.tasks, windows)

    def final(self, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The mean in the last tenth of the task in which anything was logged."""
        return (
            pd.DataFrame(self.means(steps, values, FINAL_WINDOWS)).ffill(axis=1).to_numpy()[:, -1]
        )

    def area(self, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The mean over time. A mean over episodes would lean towards the short, failed ones.

        Each window's mean stands for the steps from the last value before it to its own last.
        """
        ends = np.zeros(self.tasks * AREA_WINDOWS)
        np.maximum.at(ends, self.window_of(steps, AREA_WINDOWS), (steps - 1) % self.task_steps + 1)
        reached = np.maximum.accumulate(ends.reshape(self.tasks, -1), axis=1)
        parts = np.diff(reached, axis=1, prepend=0) * self.means(steps, values, AREA_WINDOWS)
        with np.errstate(invalid="ignore"):
            return np.nansum(parts, axis=1) / reached[:, -1]


def grouped_means(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, values, count) / np.bincount(groups, minlength=count)
