"""Times `plasticine report` on 500 made-up runs."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

import plasticine
from benchmarks.timing import print_table, python

EPISODES = 10_000
MEASUREMENTS = 100
STEPS = 1_200_000
SHAPES = {
    "5 methods, 100 seeds, a stream of 6": (5, 1, 100, 6),
    "10 methods, 10 tasks, 5 seeds": (10, 10, 5, 1),
    "50 methods, 10 seeds, a stream of 60": (50, 1, 10, 60),
    "100 methods, 5 seeds, a stream of 6": (100, 1, 5, 6),
    "500 methods, 1 seed": (500, 1, 1, 1),
}


def make_runs(template: Path, methods: int, tasks: int, seeds: int, rounds: int) -> None:
    """With a real run's config and names of metrics."""
    real, rng = plasticine.load(template), np.random.default_rng(0)
    names = real.metrics["name"].cat.categories
    ends = np.arange(1, EPISODES + 1) * (STEPS // EPISODES)
    measured = np.repeat(np.arange(1, MEASUREMENTS + 1) * (STEPS // MEASUREMENTS), len(names))
    for method, number, seed in product(range(methods), range(tasks), range(seeds)):
        folder, task = Path(f"runs/{method:03}/{number}/{seed}"), f"dmc/task-{number}"
        folder.mkdir(parents=True)
        config: Any = {**real.config, "seed": seed}
        config["model"]["init_args"]["epochs"] = method + 1
        config["data"] |= {"tasks": [task], "rounds": rounds, "steps_per_task": STEPS // rounds}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        record = {"format_version": 1, "finished": True, "starts": [{"budget": STEPS}]}
        (folder / "run.json").write_text(json.dumps(record))
        index, into = np.divmod(ends - 1, STEPS // rounds)
        returns = into / into.max() * rng.uniform(300, 900) + rng.normal(0, 30, EPISODES)
        logs = {
            "episodes": {"step": ends, "task": task, "return": returns, "length": 120},
            "metrics": {"step": measured, "name": np.tile(names, MEASUREMENTS)},
            "events": {"step": np.arange(rounds) * (STEPS // rounds), "event": "task_switch"},
        }
        logs["episodes"] |= {"task_index": index, "round": index}
        logs["metrics"]["value"] = measured / STEPS * method + rng.random(len(measured))
        logs["events"]["detail"] = task
        for name, columns in logs.items():
            pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)


def lines(keep: Path | None) -> Iterator[list[str]]:
    read = "import glob, pandas; [len(pandas.read_csv(f)) for f in glob.glob('runs/*/*/*/*.csv')]"
    fit = "-m plasticine fit -c experiments/quickstart.yaml -c callbacks/metrics.yaml"
    with tempfile.TemporaryDirectory() as template:
        python(*fit.split(), "--data.steps_per_task", "512", "--run_dir", template)
        for number, (name, shape) in enumerate(SHAPES.items()):
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                make_runs(Path(template), *shape)
                out = str(keep / str(number)) if keep else "out"
                floor = python("-c", read)
                command = python("-m", "plasticine", "report", "runs", "--out", out)
                call = python("-c", "import plasticine; plasticine.report('runs', out='again')")
            seconds = (f"{each.seconds:.0f}" for each in (command, call))
            yield [name, *seconds, f"{command.seconds / floor.seconds:.1f}", f"{command.peak:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reports", description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the reports")
    options = parser.parse_args()
    heads = ["500 runs as", "Command s", "Python s", "× reading the CSV files", "Peak GB"]
    print_table(heads, lines(options.keep and options.keep.absolute()))


if __name__ == "__main__":
    main()
