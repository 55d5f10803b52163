"""Lightning loggers that belong to a run folder, so that a continued run is still one run."""

import os
import shutil
import uuid
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch.loggers import Logger

from plasticine.errors import ConfigError, require
from plasticine.run import checkpoints
from plasticine.run.files import replacing
from plasticine.run.folder import RunFolder

AXIS = "environment_steps"


class FolderLogger(Logger):
    """Starts once the run has passed its checks and holds its folder, and on rank 0 alone."""

    package: str

    def __init__(self) -> None:
        super().__init__()
        require(
            find_spec(self.package),
            f"trainer.logger: {self.package} is not installed. In Plasticine's folder, run: "
            f"pip install '.[{self.package}]'",
        )
        self._client: Any = None

    @property
    def experiment(self) -> Any:
        """The library's own run or writer."""
        return self._client

    @property
    def name(self) -> str:
        return self.package

    @property
    def version(self) -> None:
        return None

    def open(self, folder: RunFolder, step: int) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """`open` reads them from the folder."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        require(self._client, f"{type(self).__name__} needs a run folder. Use plasticine.fit.")
        self._write(metrics, step)

    def _write(self, metrics: Mapping[str, float], step: int | None) -> None:
        raise NotImplementedError


class TensorBoard(FolderLogger):
    """Writes to `tensorboard/` in the run folder."""

    package = "tensorboard"

    def open(self, folder: RunFolder, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Hides what a killed run wrote after its checkpoint.
        self._client = SummaryWriter(str(folder.path / self.package), purge_step=step and step + 1)
        if step == 0:
            lines = folder.config_path.read_text(encoding="utf-8").splitlines()
            self._client.add_text("config", "\n".join(f"    {line}" for line in lines), 0)

    def save(self) -> None:
        if self._client:
            self._client.flush()

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _write(self, metrics: Mapping[str, float], step: int | None) -> None:
        for name, value in metrics.items():
            self._client.add_scalar(name, value, step)


class WandB(FolderLogger):
    """Logs to Weights & Biases. A finished run's config and model become an artifact.

    Args:
        project: The project; null for $WANDB_PROJECT, or else plasticine.
        entity: The user or team.
        group: The group; null for $WANDB_RUN_GROUP, which a sweep sets to its study's name.
        tags: The run's tags.
        mode: `offline` keeps everything in the run folder, for `wandb sync`; null for $WANDB_MODE.
    """

    package = "wandb"

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
        mode: Literal["online", "offline"] | None = None,
    ) -> None:
        super().__init__()
        self._options: dict[str, Any] = {
            "project": project or os.environ.get("WANDB_PROJECT", "plasticine"),
            "entity": entity,
            "group": group,
            "tags": tags,
            "mode": mode,
        }

    def open(self, folder: RunFolder, step: int) -> None:
        import wandb

        self._folder = folder
        try:
            self._client = wandb.init(
                **self._options,
                id=_lasting_id(folder.path / "wandb-id.txt"),
                resume="allow",
                reinit="create_new",
                name="/".join(folder.path.resolve().parts[-2:]),
                dir=folder.path,
                config=folder.settings(),
                allow_val_change=True,
            )
        except wandb.Error as error:
            raise ConfigError(f"trainer.logger: W&B did not start: {error}") from error
        # W&B's own step must never go back, and ours does after a kill.
        self._client.define_metric(AXIS)
        self._client.define_metric("*", step_metric=AXIS)

    def close(self) -> None:
        run, self._client = self._client, None
        if run is None:
            return
        try:
            if self._folder.finished:
                run.log_artifact(self._model_artifact(f"model-{run.id}"))
        finally:
            run.finish(exit_code=int(self._folder.failure is not None))

    def _write(self, metrics: Mapping[str, float], step: int | None) -> None:
        self._client.log({**{name: float(value) for name, value in metrics.items()}, AXIS: step})

    def _model_artifact(self, name: str) -> Any:
        """Laid out as a run folder, so that `plasticine.load` opens a download of it."""
        import wandb

        model = checkpoints.only_model(checkpoints.read(self._folder.checkpoints, None))
        step = model["agent"]["clock"]["steps"]
        copy = RunFolder(self._folder.path / self.package / f"model-{step}")
        copy.checkpoints.mkdir(parents=True, exist_ok=True)
        torch.save(model, checkpoints.checkpoint_path(copy.checkpoints, step, 0))
        for file in (self._folder.config_path, self._folder.record_path):
            shutil.copy(file, copy.path)
        artifact = wandb.Artifact(name, type="model")
        # Or W&B would keep two more copies in the home folder.
        artifact.add_dir(str(copy.path.absolute()), skip_cache=True, policy="immutable")
        return artifact


def _lasting_id(path: Path) -> str:
    if not path.exists():
        with replacing(path) as file:
            file.write(uuid.uuid4().hex[:16].encode())
    return path.read_text(encoding="utf-8").strip()
