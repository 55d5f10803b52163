"""Times `evaluate` and `diagnose`, as commands and from Python, beside loading the agent."""

import argparse
import tempfile
from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.survey import CASES
from benchmarks.timing import fit_command, parse_options, print_table, python

RUNS = ("ppo-width-64", "td3-width-1024", "td3-full-buffer")
COMMANDS: dict[str, dict[str, Any]] = {
    "evaluate": {},
    "diagnose": {"probe_repeats": 1, "probe_updates": 50},
}


def lines(name: str, repeats: int) -> Iterator[list[str]]:
    job = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        python(*fit_command(job, folder, {"stop_after": job.timed_from, "compile": False}))
        load = f"import plasticine; plasticine.load({folder!r})"
        for command, settings in COMMANDS.items():
            options = (f"--{key}={value}" for key, value in settings.items())
            ways = [
                ("-m", "plasticine", command, folder, *options),
                ("-c", f"{load}.{command}(**{settings})"),
                ("-c", f"{load}.agent"),
            ]
            turns = [[python(*way) for way in ways] for _ in range(repeats)]
            own, call, loading = (median(x.seconds for x in xs) for xs in zip(*turns, strict=True))
            figures = (f"{own:.0f}", f"{call:.0f}", f"{own / loading:.1f}")
            yield [f"`{name}`", f"`{command}`", *figures, f"{turns[0][0].peak:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.saved_runs", description=__doc__)
    options = parse_options(parser, RUNS)
    heads = ["Run", "Command", "Command s", "Python s", "× loading the agent", "Peak GB"]
    print_table(heads, (line for name in options.names for line in lines(name, options.repeats)))


if __name__ == "__main__":
    main()
