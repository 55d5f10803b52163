"""From-scratch baselines: a run for each task, read as one stream whose agent is always new."""

from collections import defaultdict

import numpy as np

from plasticine.analysis.digest import Digest
from plasticine.run.identity import Settings


def is_scratch(settings: Settings) -> bool:
    return settings["data"].get("only") is not None


def stitched(parts: list[Digest]) -> list[Digest]:
    """One digest for each stream and seed, from runs that otherwise differ in `data.only`."""
    streams: dict[object, dict[int, Digest]] = defaultdict(dict)
    for part in parts:
        streams[part.course, part.settings["seed"]][part.settings["data"]["only"]] = part
    return [_stitch(by_position) for by_position in streams.values()]


def _stitch(by_position: dict[int, Digest]) -> Digest:
    first = next(iter(by_position.values()))
    course, missing = first.course, Digest(first.settings, "missing")
    # A stream that repeats itself needs baselines for its first round alone.
    parts = [by_position.get(index % course.distinct, missing) for index in range(len(course))]
    whole = Digest(first.settings, order=[task for part in parts for task in part.order])
    if absent := [index for index, part in enumerate(parts) if part.absence]:
        worst = max(absent, key=lambda index: parts[index].failed)
        whole.absence = f"{parts[worst].absence} (task {worst})"
    blanks = {name: rows * np.nan for part in parts for name, rows in part.by_task.items()}
    for name, blank in blanks.items():
        whole.by_task[name] = np.concatenate([part.by_task.get(name, blank) for part in parts])
    marks = [part.marks + index * course.task_steps for index, part in enumerate(parts)]
    whole.marks = np.concatenate(marks)
    whole.latest, whole.profiles = parts[-1].latest, parts[-1].profiles
    return whole
