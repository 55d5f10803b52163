"""An agent built from a config without being trained: to check the config, or to load weights."""

from collections.abc import Sequence
from typing import Any

from plasticine.config.fit import FitCLI
from plasticine.core import Agent
from plasticine.run.arithmetic import arithmetic
from plasticine.run.checkpoints import read_model
from plasticine.run.identity import Settings
from plasticine.run.migrations import DEFAULTS_VERSION

STAGE = "predict"


class IdleCLI(FitCLI):
    """Builds on the CPU, whatever hardware `settings` ask for.

    Args:
        arguments: Those of `plasticine fit`.
        alone: Whether to build for one rank and no logger, where the settings have more.
        defaults_version: Which release's defaults apply to the settings that are not given.
    """

    def __init__(
        self, arguments: Sequence[str], alone: bool, defaults_version: int = DEFAULTS_VERSION
    ) -> None:
        self._alone, self._defaults_version = alone, defaults_version
        super().__init__(arguments)

    def uses_version_1_defaults(self, settings: Settings) -> bool:
        return self._defaults_version == 1

    def before_instantiate_classes(self) -> None:
        trainer = self.config.trainer
        if self._alone:
            trainer.devices = trainer.num_nodes = 1
            trainer.strategy, trainer.precision = "auto", "32-true"
            trainer.logger = trainer.plugins = None
        elif isinstance(trainer.devices, list):
            trainer.devices = len(trainer.devices)
        if self._alone or trainer.accelerator in ("auto", "gpu", "cuda", "mps"):
            trainer.accelerator = "cpu"

    def build(self, with_first_model: bool = True) -> Agent:
        """The agent as its run begins, having passed every check but that of memory.

        One whose weights are about to be replaced needs none from `start_from`.
        """
        trainer: Any = self.trainer
        agent, stream = self.model, self.datamodule
        if with_first_model and self.settings["start_from"]:
            agent.first_model = read_model(self.settings["start_from"])
        trainer.strategy.connect(agent)
        agent.trainer = stream.trainer = trainer
        trainer.datamodule = stream
        with arithmetic(self.settings["threads"]), self.parser.blame.naming_files():
            stream.setup(STAGE)
            for callback in trainer.callbacks:
                callback.setup(trainer, agent, STAGE)
            agent.setup(STAGE)
            agent.configure_optimizers()
        return agent
