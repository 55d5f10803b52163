"""The `trainer` section of a config."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, cast

import lightning.pytorch as pl
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import ClusterEnvironment, MixedPrecision, Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import Strategy

from plasticine.core import ConfigError, Method
from plasticine.core.roster import listed_twice
from plasticine.errors import require, require_positive
from plasticine.run.loggers import FolderLogger


class Trainer(pl.Trainer):
    """Lightning's Trainer, without the options that would have no effect on a task stream.

    Args:
        callbacks: Methods and metrics. In a later file, `callbacks+:` adds to the list.
        accelerator: cpu, gpu or auto.
        strategy: auto or ddp.
        devices: How many devices on each node, or which.
        num_nodes: How many nodes.
        precision: 32-true, bf16-mixed or 16-mixed.
        logger: Lightning loggers that get the metrics as well as the run folder.
        plugins: Lightning's cluster and precision plugins.
        deterministic: Whether PyTorch must use deterministic kernels, which matters on a GPU.
        enable_progress_bar: Whether progress is shown.
        profiler: One of Lightning's profilers.
    """

    def __init__(
        self,
        callbacks: list[Callback] | None = None,
        accelerator: str = "auto",
        strategy: str | Strategy = "auto",
        devices: int | list[int] | Literal["auto"] = 1,
        num_nodes: int = 1,
        precision: str | int = "32-true",
        logger: Logger | list[Logger] | Literal[False] | None = None,
        plugins: list[ClusterEnvironment | Precision] | None = None,
        deterministic: bool | None = None,
        enable_progress_bar: bool = True,
        profiler: Literal["simple", "advanced"] | None = None,
    ) -> None:
        require_positive("trainer", num_nodes=num_nodes)
        _require_usable(callbacks or [])
        own = (
            [type(x) for x in logger if isinstance(x, FolderLogger)]
            if isinstance(logger, list)
            else []
        )
        require(len(own) == len(set(own)), "trainer.logger lists a logger twice")
        if accelerator == "auto":
            # Lightning would also choose Apple's GPUs, which lack float64 and seeded generators.
            accelerator = "cuda" if torch.cuda.is_available() else "cpu"
        if accelerator == "cpu" and precision in (16, "16", "16-mixed"):
            # Lightning would run bf16 in its place.
            plugins, precision = [*(plugins or []), MixedPrecision("16-mixed", "cpu")], "32-true"
        self.show_progress = enable_progress_bar
        try:
            super().__init__(
                callbacks=callbacks,
                accelerator=accelerator,
                strategy=strategy,
                devices=devices,
                num_nodes=num_nodes,
                # Left unset, Lightning takes it from a precision plugin, if there is one.
                precision=None if precision == "32-true" else cast(Any, precision),
                logger=logger or False,
                plugins=list(plugins or []),
                deterministic=deterministic,
                profiler=profiler or _NoProfiler(),
                max_epochs=1,
                log_every_n_steps=1,
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=False,
            )
        except Exception as error:
            raise ConfigError(f"trainer: {error}") from error
        require(
            getattr(self.strategy, "_start_method", "popen") == "popen",
            "trainer.strategy: use ddp, which starts each rank as a command of its own",
        )
        wanted = self.num_devices * self.num_nodes
        require(
            self.world_size == wanted,
            f"trainer.devices × trainer.num_nodes is {wanted}, but the launcher has started "
            f"{self.world_size} ranks. Under SLURM, set --ntasks-per-node to trainer.devices.",
        )

    def use_folder(self, path: Path) -> None:
        """From here on, the run folder alone says where to continue from and when to stop."""
        # Under SLURM, Lightning would continue from any hpc_ckpt file in the current folder.
        self._default_root_dir = str(path)
        # Its handlers stop in mid-batch with status 0, and under SLURM save checkpoints apart.
        self._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]

    def dump_checkpoint(self) -> dict[str, Any]:
        """This rank's state. `save_checkpoint` would keep only rank 0's."""
        return self._checkpoint_connector.dump_checkpoint(weights_only=False)


class _NoProfiler(PassThroughProfiler):
    """Lightning's default builds a generator around every hook, some fifty times a TD3 step."""

    _nothing = nullcontext()

    def profile(self, action_name: str) -> Any:
        return self._nothing


def _require_usable(callbacks: list[Callback]) -> None:
    seen = set()
    for callback in callbacks:
        require(
            not isinstance(callback, Checkpoint | ProgressBar),
            f"trainer.callbacks: remove {type(callback).__name__}. Every run has its own progress "
            "bar and checkpoints; see checkpoint.every_minutes and checkpoint.every_steps.",
        )
        require(
            not isinstance(callback, EarlyStopping),
            "trainer.callbacks: EarlyStopping checks after an epoch, and a run is one epoch",
        )
        if isinstance(callback, Method):
            require(
                hasattr(callback, "networks"),
                f"trainer.callbacks: {callback.name}.__init__ must call super().__init__()",
            )
            require(callback.state_key not in seen, listed_twice(callback, callback.targets))
            seen.add(callback.state_key)
