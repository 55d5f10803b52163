"""`plasticine evaluate` and `plasticine diagnose`."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import plasticine
from plasticine.errors import ConfigError, require

DIAGNOSIS_COLUMNS = {
    "dormant_ratio": ("Dormant", ".0%"),
    "effective_rank": ("Eff. rank", ".1f"),
    "stable_rank": ("Stable rank", ".0f"),
    "probe_plasticity": ("Probe", ".2f"),
}


def add_evaluate(parser: ArgumentParser) -> None:
    add = _add_shared(parser)
    add("--tasks", nargs="+", metavar="TASK", help="as NAME or NAME@ROUND; by default the stream's")
    add("--episodes", type=int, metavar="N", help="on each task; by default 10")
    add("--explore", action="store_true", help="act as in training, not greedily")
    add("--max_steps", type=int, metavar="N", help="where an episode is cut; by default 100,000")
    add("--video", metavar="FILE.mp4", help="film the first episode of each task")
    parser.set_defaults(run=_evaluate)


def add_diagnose(parser: ArgumentParser) -> None:
    add = _add_shared(parser)
    add("--samples", type=int, default=1024, metavar="N", help="inputs to measure on")
    add("--probe_updates", type=int, default=2000, metavar="N", help="the length of each fit")
    add("--probe_repeats", type=int, default=3, metavar="N", help="sets of targets; 0 for no probe")
    parser.set_defaults(run=_diagnose)


def _add_shared(parser: ArgumentParser) -> Any:
    parser.add_argument("run_dir", metavar="RUN", help="a run folder")
    parser.add_argument(
        "--step", type=int, metavar="N", help="the checkpoint; by default the newest"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE.csv", help="write every row to a new file"
    )
    return parser.add_argument


def _evaluate(options: Namespace) -> int:
    run = _open(options)
    settings = options.episodes, not options.explore, options.max_steps, options.video
    episodes = run.evaluate(options.tasks, *settings)
    columns = [name for name in ("return", "length", "success") if name in episodes]
    rows = []
    for task, own in episodes.groupby("task", sort=False):
        means = [_number(own[name].mean(), ",.6g") for name in columns]
        rows.append(
            [task, str(own["return"].count()), *means, _number(own["return"].std(), ",.4g")]
        )
    print(f"{run.run_dir} at step {run.agent.clock.steps:,}")
    _finish(
        options, episodes, ["Task", "Episodes", *map(str.capitalize, columns), "Return SD"], rows
    )
    if lost := episodes["return"].isna().sum():
        print(f"The simulator could not finish {lost} episodes, which are left out.")
    if options.video:
        print(f"Video: {options.video}")
    return 0


def _diagnose(options: Namespace) -> int:
    run = _open(options)
    layers = run.diagnose(options.samples, options.probe_updates, options.probe_repeats)
    columns = {name: look for name, look in DIAGNOSIS_COLUMNS.items() if name in layers}
    rows = []
    for row in layers.astype({"units": float}).to_dict("records"):
        changes = [
            " → ".join(filter(None, (_number(row[key], form) for key in (f"initial_{name}", name))))
            for name, (_, form) in columns.items()
        ]
        name, growth = f"{row['network']}/{row['layer']}", _number(row["weight_growth"], ",.2f")
        rows.append([name, _number(row["units"], ".0f"), growth and f"×{growth}", *changes])
    step, samples = layers.attrs["step"], layers.attrs["samples"]
    print(f"{run.run_dir}: initial → step {step:,}, both on the same {samples:,} inputs")
    _finish(
        options,
        layers,
        ["Layer", "Units", "Weights", *(title for title, _ in columns.values())],
        rows,
    )
    return 0


def _open(options: Namespace) -> Any:
    if out := options.out:
        require(not out.exists(), f"out: {out} exists already. Remove it, or name another.")
        require(out.parent.is_dir(), f"out: there is no folder {out.parent}")
    return plasticine.load(options.run_dir, options.step)


def _finish(options: Namespace, frame: Any, header: Sequence[str], rows: list[list[str]]) -> None:
    from plasticine.reporting import terminal
    from plasticine.reporting.tables import as_csv

    terminal.console().print(terminal.table(header, rows))
    if options.out:
        try:
            options.out.write_bytes(as_csv(frame))
        except OSError as error:
            raise ConfigError(f"out: cannot write {options.out}: {error.strerror}") from error


def _number(value: float | None, form: str) -> str:
    return "" if value is None or math.isnan(value) else format(value, form)
