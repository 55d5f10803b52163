"""Times Plasticine against its peers and the floor, and prints a Markdown table."""

import argparse
from importlib.util import find_spec

from benchmarks.rows import ROWS, Line
from benchmarks.timing import parse_options, print_table

HEADS = ["Row", "Rate", "Against", "Its rate", "Ratio", "Target", "Of floor", "Start-up s", "Its"]


def cells(name: str, line: Line) -> list[str]:
    own, other, ratio = line.own, line.other, line.own.rate / line.other.rate
    compiling = f" ({own.compiling:.0f} compiling)" if own.compiling else ""
    return [
        f"`{name}`",
        f"{own.rate:,.4g}",
        line.against,
        f"{other.rate:,.4g}",
        f"{ratio:.2f}" if ratio >= line.target else f"**{ratio:.2f}**",
        f"{line.target:.3g}",
        f"{own.rate / own.floor:.0%}" if own.arithmetic else "",
        f"{own.start_up:.0f}{compiling}" if own.start_up else "",
        f"{other.start_up:.0f}" if other.start_up else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    options = parse_options(parser, ROWS)
    if not all(map(find_spec, ("stable_baselines3", "sbx", "trac_optimizer"))):
        parser.error("the peers are missing: pip install -c constraints.txt -e '.[benchmarks]'")
    lines = ((name, line) for name in options.names for line in ROWS[name](options.repeats))
    print_table(HEADS, (cells(*each) for each in lines))


if __name__ == "__main__":
    main()
