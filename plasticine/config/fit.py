"""`plasticine fit`, and the same from Python."""

import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningCLI

# Imported so that configs can use their classes' short names.
import plasticine.algorithms
import plasticine.callbacks  # noqa: F401
from plasticine.config.files import as_options
from plasticine.config.messages import shorten
from plasticine.config.parser import Parser
from plasticine.config.stored_defaults import apply_version_1_attributes, apply_version_1_defaults
from plasticine.core import Agent, ConfigError, Method, RunError
from plasticine.core.compiler import Compilation
from plasticine.data import TaskStream
from plasticine.envs.settings import unused_suites
from plasticine.errors import require_non_negative, require_positive
from plasticine.run.checkpointer import Cadence
from plasticine.run.folder import RUNS, RunFolder
from plasticine.run.identity import Settings, class_name, fingerprint, is_same_experiment
from plasticine.run.migrations import iterate_class_sections
from plasticine.run.run import Result, Run
from plasticine.run.trainer import Trainer


def fit(
    *configs: str | os.PathLike[str], overrides: Mapping[str, Any] = {}, **options: Any
) -> Result:
    """Do what `plasticine fit` does, and return how it left the run.

    Args:
        configs: YAML files, as for `--config`.
        overrides: Settings by dotted key, as in `{"data.steps_per_task": 10_000}`.
        options: Top-level settings, as in `seed=3` or `run_dir="runs/mine"`.
    """
    arguments = [part for config in configs for part in ("--config", os.fspath(config))]
    return FitCLI([*arguments, *as_options({**overrides, **options})]).run()


def fit_command(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    try:
        result = FitCLI(arguments).run()
    except ConfigError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except RunError as error:
        print(f"error: {error}\nThe run folder keeps its last checkpoint.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    # If a rank that it started exits with any other status, Lightning kills the first.
    if result.finished or os.environ.get("LOCAL_RANK", "0") != "0":
        return 0
    return 128 + result.stop_signal if result.stop_signal else 0


class FitCLI(LightningCLI):
    """Parses and builds on construction; `run` trains."""

    parser: Parser
    trainer: Trainer

    def __init__(self, arguments: Sequence[str]) -> None:
        _quiet_libraries()
        # Last, so that a user's `my_method.py` is found but can shadow no library.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        super().__init__(
            Agent,
            TaskStream,
            trainer_class=Trainer,
            subclass_mode_model=True,
            parser_class=Parser,
            parser_kwargs={
                "prog": "plasticine fit",
                "description": "Train an agent. The same command again continues its run.",
                "dump_header": None,
            },
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            args=list(arguments),
            run=False,
        )

    def run(self) -> Result:
        folder = self._get_run_directory(self.settings)
        stored = self._read_stored_settings(folder)
        if self._stored_defaults and self.trainer.is_global_zero:
            print(
                f"The run in {folder.path} keeps the defaults of the release that began it: "
                f"{', '.join(self._stored_defaults)}. Use a new --run_dir for the current defaults."
            )
        with self.parser.blame.naming_files():
            return Run(folder, self.settings, stored).fit(self.trainer, self.model, self.datamodule)

    def uses_version_1_defaults(self, settings: Settings) -> bool:
        """Whether the run directory for `settings` holds that experiment, begun at version 1."""
        folder = self._get_run_directory(settings)
        stored = self._read_stored_settings(folder)
        if stored is None or folder.defaults_version > 1:
            return False
        return is_same_experiment(stored, settings)

    def add_default_arguments_to_parser(self, parser: Any) -> None:
        add = parser.add_argument
        add("--seed", type=int, default=0, help="The seed from which all random streams derive.")
        add("--run_dir", type=str | None, help="The run folder; by default one under runs/.")
        add("--stop_after", type=int | None, help="Save and exit at or just past this step.")
        add("--extend", type=bool, default=False, help="Let a larger budget lengthen the run.")
        add(
            "--start_from", type=str | None, help="A finished run or checkpoint to take weights of."
        )
        add("--threads", type=int, default=1, help="CPU threads for PyTorch, on each rank.")
        add("--compile", type=Compilation, default="auto", help="Whether to compile updates.")
        add("--checkpoint", type=Cadence, default=Cadence())

    def add_arguments_to_parser(self, parser: Any) -> None:
        parser.link_arguments("seed", "data.seed")

    def parse_arguments(self, parser: Any, args: Any) -> None:
        self.config = parser.parse_command(args)
        with parser.blame.naming_files():
            require_positive("", stop_after=self.config.stop_after, threads=self.config.threads)
            require_non_negative("", seed=self.config.seed)
        self._stored_defaults: list[str] = []
        earlier_config = self.config.clone()
        assignments = apply_version_1_defaults(earlier_config, parser.blame.given_keys)
        self._is_version_1 = self.uses_version_1_defaults(self._resolved(earlier_config))
        if self._is_version_1:
            self.config, self._stored_defaults = earlier_config, assignments
        self.settings = self._resolved(self.config)

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except ValueError as error:
            # jsonargparse wraps what a constructor raises in the context of each enclosing type.
            cause: BaseException = error
            while cause.__cause__ and not isinstance(cause, ConfigError):
                cause = cause.__cause__
            ours = isinstance(cause, ConfigError)
            with self.parser.blame.naming_files():
                raise ConfigError(str(cause) if ours else shorten(str(error), [])) from error
        self.model.compilation = self.config.compile
        if self._is_version_1:
            apply_version_1_attributes(self.model)
        self._record_auto_settings()

    def _record_auto_settings(self) -> None:
        """Replace each `auto` with its value, so the stored run does not follow later defaults."""
        components = [self.model, *(self.config_init.trainer.callbacks or [])]
        sections = iterate_class_sections(self.settings)
        for component, section in zip(components, sections, strict=True):
            if isinstance(component, Method):
                component.apply_algorithm_defaults(self.model)
            arguments = section.get("init_args", {})
            for name, value in getattr(component, "auto_settings", {}).items():
                if name in arguments:
                    arguments[name] = value

    def _get_run_directory(self, settings: Settings) -> RunFolder:
        run_dir = self.config.run_dir
        return RunFolder(Path(run_dir).expanduser() if run_dir else self._default_dir(settings))

    def _read_stored_settings(self, folder: RunFolder) -> Settings | None:
        folder.require_usable()
        # Parsed again, so that a setting newer than the folder gets its value.
        path = folder.config_path
        return self._resolved(self.parser.parse_path(path)) if folder.holds_run else None

    def _set_seed(self) -> None:
        """The agent seeds everything from `--seed`."""

    def _resolved(self, config: Namespace) -> Settings:
        settings = yaml.safe_load(self.parser.dump(config, skip_unset=False))
        for suite in unused_suites(settings["data"]["tasks"]):
            del settings["data"][suite]
        return settings

    def _default_dir(self, settings: Settings) -> Path:
        stems = [Path(str(path)).stem for path in self.config.config or []]
        name = re.sub(r"[^\w+.-]", "_", "+".join(stems) or class_name(settings["model"]).lower())
        return RUNS / f"{name[:100]}-{fingerprint(settings)}" / f"seed-{settings['seed']}"


def _quiet_libraries() -> None:
    """Their notes on hardware, storage and cloud services would bury ours."""
    for name in ("lightning.pytorch", "lightning.fabric", "torchrl"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", message=r"`isinstance\(treespec, LeafSpec\)` is deprecated")
    warnings.filterwarnings("ignore", message="The `srun` command is available")
    # No batch is left for a run that was killed after its last checkpoint.
    warnings.filterwarnings("ignore", message="Total length of `.*` across ranks is zero")
    # A run flushes them to zero on purpose.
    warnings.filterwarnings("ignore", message="The value of the smallest subnormal")
