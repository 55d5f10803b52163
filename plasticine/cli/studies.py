"""`plasticine sweep` and `plasticine report`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import plasticine
from plasticine.errors import require
from plasticine.run.signals import STOPS, handling


def add_sweep(parser: ArgumentParser) -> None:
    parser.epilog = "Options of `fit` that follow STUDY, such as --data.rounds 2, go to every run."
    add = parser.add_argument
    add("study", metavar="STUDY", help="a YAML file, such as experiments/studies/quickstart.yaml")
    add(
        "--dry_run", "--dry-run", action="store_true", help="check and list the runs; write nothing"
    )
    add("--out", metavar="DIR", help="the study's folder; by default runs/ and the file's name")
    add("--seeds", metavar="N|[LIST]", help="how many, or which, in place of the file's")
    add("-c", "--config", action="append", default=[], metavar="FILE", help="add it to every run")
    add("--workers", type=int, metavar="N", help="at most this many runs at a time")
    add("--runs_per_gpu", type=int, metavar="N", help="how many runs may share a GPU; by default 1")
    add(
        "--slurm", nargs="*", metavar="KEY=VALUE", help="run on SLURM, as in partition=gpu time=600"
    )
    parser.set_defaults(run=_sweep, settings=[])


def add_report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="runs, studies, or CSV files of normalised scores")
    add("--out", required=True, metavar="DIR", help="the folder to write")
    add("--score", choices=["final", "auc"], help="the last tenth of each task, or its whole curve")
    add(
        "--returns",
        choices=["training", "evaluation"],
        help="by default the latter, if all have it",
    )
    add(
        "--range",
        nargs=3,
        action="append",
        default=[],
        metavar=("TASK", "LOW", "HIGH"),
        help="the returns that count as 0 and 1",
    )
    add("--shared_tasks", action="store_true", help="leave out tasks that not every method has")
    parser.set_defaults(run=_report)


def _sweep(options: Namespace) -> int:
    slurm = None
    if options.slurm is not None:
        require(all("=" in pair for pair in options.slurm), "--slurm takes KEY=VALUE pairs")
        slurm = {
            key: _read(text, key) for key, _, text in (x.partition("=") for x in options.slurm)
        }
    with handling(STOPS, _stop):
        outcome = plasticine.sweep(
            options.study,
            *options.config,
            overrides=dict(_settings(options.settings)),
            out=options.out,
            seeds=options.seeds and _read(options.seeds, "--seeds"),
            workers=options.workers,
            runs_per_gpu=options.runs_per_gpu,
            slurm=slurm,
            dry_run=options.dry_run,
        )
    return 1 if outcome.failures else 0


def _report(options: Namespace) -> int:
    from plasticine.reporting.report import report, show

    ranges = {task: tuple(_read(end, task) for end in ends) for task, *ends in options.range}
    settings = {"score": options.score, "returns": options.returns, "ranges": ranges}
    show(report(*options.paths, out=options.out, shared_tasks=options.shared_tasks, **settings))
    return 0


def _settings(arguments: Sequence[str]) -> Iterator[tuple[str, Any]]:
    remaining, seen = iter(arguments), set()
    for argument in remaining:
        key, is_joined, text = argument.partition("=")
        require(key.startswith("--"), f"{argument} is not an option. A list goes in [brackets].")
        require(key not in seen, f"{key} is given twice")
        seen.add(key)
        text = text if is_joined else next(remaining, "")
        require(
            text and not text.startswith("--"), f"{key} is no flag of sweep, so it needs a value"
        )
        yield key, _read(text, key)


def _read(text: str, source: str) -> Any:
    from plasticine.config.files import load_yaml

    return load_yaml(text.encode(), source)


def _stop(number: int, _frame: object) -> None:
    """It unwinds the sweep, which then waits for its runs to save."""
    print("\nStopping. The same command continues the study.", file=sys.stderr)
    raise SystemExit(128 + number)
