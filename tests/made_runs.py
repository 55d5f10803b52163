"""Run folders whose logs a test dictates, so that it knows every score."""

import csv
import json
from copy import deepcopy
from pathlib import Path

import yaml
from helpers import ROOT

from plasticine.analysis.comparison import compare
from plasticine.analysis.summary import summarize

RELEASED = yaml.safe_load(
    next(ROOT.glob("tests/released/format-1/ppo-*/*/config.yaml")).read_text()
)
STEPS = 1000


def make_run(
    path,
    returns,
    tasks=("dmc/walker-walk",),
    seed=0,
    callbacks=(),
    metrics=(),
    events=(),
    finished=True,
    order=None,
    model=None,
    **data,
):
    """`returns` has an entry for each task reached: one return for ten episodes, or (step, return)
    pairs with steps counted within the task."""
    settings, path = deepcopy(RELEASED), Path(path)
    settings["seed"] = seed
    settings["model"]["init_args"] |= model or {}
    settings["data"] |= {"tasks": list(tasks), "steps_per_task": STEPS, "rounds": 1, "redraw": None}
    settings["data"] |= data
    listed = [{"class_path": c} if isinstance(c, str) else c for c in callbacks]
    settings["trainer"]["callbacks"] = listed or None
    order = order or list(tasks) * settings["data"]["rounds"]
    if data.get("only") is not None:
        order = [order[data["only"]]]
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(yaml.safe_dump(settings))
    starts = [{"step": 0, "budget": STEPS * len(order)}]
    record = {"format_version": 1, "finished": finished, "starts": starts}
    (path / "run.json").write_text(json.dumps(record))

    episodes, starts = [], []
    for index, (task, own) in enumerate(zip(order, returns, strict=False)):
        starts.append((index * STEPS, "task_switch" if index else "first_task", f"{task}; note"))
        pairs = own if isinstance(own, list) else [(s, own) for s in range(100, STEPS + 1, 100)]
        for step, value in pairs:
            success = int(value > 100) if task.startswith("metaworld/") else ""
            episodes.append((index * STEPS + step, task, value, 100, index, 0, success))
    header = "step,task,return,length,task_index,round,success"
    _write(path / "episodes.csv", header, episodes)
    _write(path / "metrics.csv", "step,name,value", metrics)
    _write(path / "events.csv", "step,event,detail", sorted([*starts, *events]))
    return path


def _write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])


def summarized(*paths, shared_tasks=False, **options):
    """Each method's summary, without drawing anything."""
    comparison = compare([Path(path) for path in paths], options, shared_tasks)
    summaries = [s for each in comparison.benchmarks for s in summarize(each, comparison.scoring)]
    return {summary.method.name: summary for summary in summaries}, comparison.notes
