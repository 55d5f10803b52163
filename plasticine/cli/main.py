"""The entry point. It imports nothing heavy until a command needs it."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from plasticine.cli import one_run, studies
from plasticine.config import catalog
from plasticine.errors import ConfigError, RunError

EXAMPLES = """\
examples:
  plasticine fit --config experiments/quickstart.yaml --config callbacks/trac.yaml
  plasticine sweep experiments/studies/quickstart.yaml"""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["fit"]:
        from plasticine.config.fit import fit_command

        return fit_command(arguments[1:])
    parser = _parser()
    options, others = parser.parse_known_args(arguments)
    if others and "settings" not in options:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.settings = others
    try:
        return options.run(options)
    except (ConfigError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plasticine",
        description="Measure and restore plasticity in deep reinforcement learning.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("plasticine"))
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    commands.add_parser("fit", help="train an agent, or continue its run", add_help=False)
    for name, summary, add_arguments in (
        ("sweep", "run a study, or continue it, and write its report", studies.add_sweep),
        ("report", "write tables and figures from runs and score files", studies.add_report),
        ("evaluate", "play episodes with a run's checkpoint", one_run.add_evaluate),
        ("diagnose", "compare a checkpoint's layers with the initial ones", one_run.add_diagnose),
        ("list", "show methods, metrics, algorithms, experiments and studies", _add_list),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        add_arguments(
            commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        )
    return parser


def _add_list(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--markdown", action="store_true", help="with formulas, defaults, sources and departures"
    )
    parser.set_defaults(run=_list)


def _list(options: argparse.Namespace) -> int:
    print(catalog.as_markdown() if options.markdown else catalog.as_lines())
    return 0
