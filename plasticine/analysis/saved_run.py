"""`plasticine.load`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from plasticine.analysis.logs import read_log
from plasticine.errors import require
from plasticine.run.folder import RunFolder

if TYPE_CHECKING:
    from plasticine.core import Agent


def load(run_dir: str | os.PathLike[str], step: int | None = None) -> SavedRun:
    """Open a run folder. Nothing in it is changed, and the run may be in progress.

    Args:
        run_dir: The folder.
        step: The step of the checkpoint to use; by default the newest.
    """
    folder = RunFolder(Path(run_dir).expanduser())
    require(folder.path.exists(), f"{folder.path}: no such folder")
    inside = None if folder.holds_run else next(folder.path.glob("**/run.json"), None)
    require(
        folder.holds_run,
        f"{folder.path} is not a run folder, which holds config.yaml and run.json."
        + (f" One is {inside.parent}" if inside else ""),
    )
    folder.require_usable()
    return SavedRun(folder, step)


class SavedRun:
    """Each part is read when it is first used, and only those that need the agent import PyTorch.

    Attributes:
        config: Every setting, resolved.
        finished: Whether the whole budget has been run.
    """

    def __init__(self, folder: RunFolder, step: int | None) -> None:
        self._folder, self._step = folder, step
        self.run_dir, self.config, self.finished = folder.path, folder.settings(), folder.finished

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return read_log(self._folder, "episodes.csv")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return read_log(self._folder, "metrics.csv")

    @cached_property
    def events(self) -> pd.DataFrame:
        return read_log(self._folder, "events.csv")

    @cached_property
    def agent(self) -> Agent:
        """On the CPU, with the checkpoint's weights and normalisers, and empty buffers."""
        from plasticine.analysis.restore import initial_agent, restore
        from plasticine.run import checkpoints

        model = checkpoints.only_model(checkpoints.read(self._folder.checkpoints, self._step))
        return restore(initial_agent(self._folder, with_first_model=False), model)

    def evaluate(
        self,
        tasks: Sequence[str] | None = None,
        episodes: int | None = None,
        greedy: bool = True,
        max_steps: int | None = None,
        video: str | os.PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """Play episodes, and return a row for each.

        Args:
            tasks: Any that fit the networks, as `name` or `name@round`; by default the stream's.
            episodes: How many on each task; by default ten.
            greedy: Whether to take the best action, or to act as in training.
            max_steps: Where an episode is cut; by default at 100,000 steps.
            video: A new `.mp4` file, for the first episode of each task.
        """
        from plasticine.analysis.video import Film

        # First, since MuJoCo chooses how to draw as it is imported.
        film = None if video is None else Film(Path(video), self.config["data"]["tasks"])

        from plasticine.analysis.evaluation import evaluate

        return evaluate(self.agent, tasks, episodes, greedy, max_steps, film)

    def diagnose(
        self, samples: int = 1024, probe_updates: int = 2000, probe_repeats: int = 3
    ) -> pd.DataFrame:
        """A row for each layer and each network, with every measure beside its initial value.

        Args:
            samples: At most how many of the checkpoint's inputs to measure on.
            probe_updates: The length of each of the probe's fits.
            probe_repeats: How many sets of targets the probe fits; 0 for no probe.
        """
        from plasticine.analysis.diagnosis import diagnose

        return diagnose(self._folder, self._step, samples, probe_updates, probe_repeats)
