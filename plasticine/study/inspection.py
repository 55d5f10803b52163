"""Building one config's agent, to learn whether it can run and what it needs."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch

from plasticine.config.idle import IdleCLI
from plasticine.errors import ConfigError, require
from plasticine.run.identity import INVOCATION, without_invocation
from plasticine.study.checks import Checked, experiment_folder, is_finished
from plasticine.study.jobs import Needs

PROCESS_BYTES = 400_000_000
"""A rank's interpreter and libraries, beside its buffers."""


def inspect(
    arguments: Sequence[str], parent: Path, seeds: Sequence[int], defaults_version: int
) -> Checked | str:
    """Returns the problem, if there is one. An experiment that has finished is not built."""
    try:
        # The run's own output will have them.
        with warnings.catch_warnings(action="ignore"):
            seeded = [*arguments, f"--seed={seeds[0]}"]
            cli = IdleCLI(seeded, alone=False, defaults_version=defaults_version)
            return _checked(cli, parent, seeds)
    except ConfigError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def count_gpus() -> int:
    return torch.cuda.device_count()


def _checked(cli: IdleCLI, parent: Path, seeds: Sequence[int]) -> Checked:
    for key in INVOCATION:
        require(not cli.settings[key], f"a study's configs cannot set {key}")
    settings, trainer = without_invocation(cli.settings), cli.settings["trainer"]
    require(
        isinstance(trainer["devices"], int) and trainer["devices"] > 0,
        "trainer.devices must be how many each run gets. The sweep chooses which.",
    )
    folder = experiment_folder(parent, settings)
    is_done = folder is not None and all(is_finished(folder, seed) for seed in seeds)
    buffers = 0 if is_done else sum(cli.build().memory_needs().values())
    wants_gpu = {"auto": None, "gpu": True, "cuda": True}.get(trainer["accelerator"], False)
    ranks = trainer["devices"]
    memory = ranks * (PROCESS_BYTES + buffers)
    return Checked(
        settings, Needs(ranks, settings["threads"], trainer["num_nodes"], wants_gpu, memory)
    )
