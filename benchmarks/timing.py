"""Each contestant does its work in a process of its own, and they take turns."""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from statistics import median
from subprocess import PIPE, STDOUT, Popen
from typing import Any, NamedTuple

from benchmarks.work import Work
from plasticine.config.files import as_options

ALL_CORES = os.sched_getaffinity(0)
PUBLISHED_FORMS = {
    "trac": ("TRAC.max_scale", None),
    "spectral_norm": ("SpectralNorm.layers", "all"),
}
"""With TD3 these fragments' defaults cover fewer weights, and so do less work."""


@dataclass(frozen=True)
class Timing:
    """All but the rate are in seconds.

    Attributes:
        rate: Steps a second.
        start_up: From the command to the first timed step, `compiling` included.
        measuring: The longest measurement of a metric.
        arithmetic: The floor's, for one step.
        simulator: Likewise.
    """

    rate: float
    start_up: float = 0.0
    compiling: float = 0.0
    measuring: float = 0.0
    arithmetic: float = 0.0
    simulator: float = 0.0

    @property
    def floor(self) -> float:
        return 1 / (self.arithmetic + self.simulator)


def ours(work: Work, laps: int = 1, floor: bool = False) -> Timing:
    """Through the real command, with its logs and checkpoints on, and no callback but those named.

    Metrics measure once in each lap, which is more often than by default.
    """
    counted = max(1, work.lap // 10) if floor else 0
    watch = {"timed_from": work.timed_from, "lap": work.lap, "laps": laps, "counted": counted}
    listed = [{"class_path": "benchmarks.stopwatch.Stopwatch", "init_args": watch}]
    often = {"PlasticityMetrics.every": work.lap} if "metrics" in work.fragments else {}
    with tempfile.TemporaryDirectory() as folder:
        return _reported(*fit_command(work, folder, {"trainer.callbacks+": listed, **often}))


def fit_command(work: Work, run_dir: str, settings: Mapping[str, Any]) -> list[str]:
    machine = {"trainer.accelerator": "cpu", "threads": len(os.sched_getaffinity(0))}
    published = dict(PUBLISHED_FORMS[name] for name in work.fragments if name in PUBLISHED_FORMS)
    return [
        *("-m", "plasticine", "fit", f"--config=experiments/{work.experiment}.yaml"),
        "--trainer.callbacks=null",
        *(f"--config=callbacks/{fragment}.yaml" for fragment in work.fragments),
        *as_options({**settings, **machine, **published, **work.settings}),
        f"--run_dir={run_dir}",
    ]


def peer(name: str, work: Work) -> Timing:
    return _reported("-m", "benchmarks.peer", name, json.dumps(asdict(work)))


class Process(NamedTuple):
    """`peak` is the memory of its largest process, in GB."""

    seconds: float
    peak: float
    output: str


def python(*arguments: str) -> Process:
    started = time.perf_counter()
    with Popen([sys.executable, *arguments], stdout=PIPE, stderr=STDOUT, text=True) as process:
        output = "".join(process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"python {' '.join(arguments)}\n{output}")
    return Process(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output)


def in_turns(contestants: Mapping[str, Callable[[], Timing]], repeats: int) -> dict[str, Timing]:
    """Each one's medians."""
    found: dict[str, list[dict[str, float]]] = {name: [] for name in contestants}
    for _ in range(repeats):
        for name, contestant in contestants.items():
            found[name].append(asdict(contestant()))
            print(f"{name}: {found[name][-1]['rate']:,.4g} a second", file=sys.stderr)
    return {
        name: Timing(**{key: median(each[key] for each in own) for key in own[0]})
        for name, own in found.items()
    }


def parse_options(parser: argparse.ArgumentParser, known: Iterable[str]) -> argparse.Namespace:
    """Also pins this process, and so all that it starts, to the cores asked for."""
    known, available = list(known), sorted(os.sched_getaffinity(0))
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="of which the median counts")
    parser.add_argument("--cores", type=int, default=1, help="that each contestant may use")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no {', '.join(sorted(unknown))}")
    if options.repeats < 1 or not 1 <= options.cores <= len(available):
        parser.error(f"--repeats must be positive, and --cores from 1 to {len(available)}")
    os.sched_setaffinity(0, available[: options.cores])
    os.environ.update(OMP_NUM_THREADS=str(options.cores), JAX_PLATFORMS="cpu")
    options.names = options.names or known
    return options


def print_table(heads: list[str], lines: Iterable[list[str]]) -> None:
    """In Markdown, each line as soon as it is known."""
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    for cells in lines:
        print(f"| {' | '.join(cells)} |", flush=True)


def _reported(*arguments: str) -> Timing:
    [found] = re.findall(r'\{"rate".*\}', python(*arguments).output)
    return Timing(**json.loads(found))
