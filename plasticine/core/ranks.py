"""Agreement between the processes of a run. With one process each call returns its input."""

from typing import Any, TypeVar

import torch
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy, Strategy
from torch import Tensor

from plasticine.errors import require

Item = TypeVar("Item")


class Ranks:
    """Collective operations through the Lightning strategy. Every rank must make the same calls."""

    def __init__(self, strategy: Strategy) -> None:
        require(
            type(strategy) in (SingleDeviceStrategy, DDPStrategy),
            f"trainer.strategy: {type(strategy).__name__} is not supported, because methods edit "
            "whole weights in place and algorithms use several optimizers. Use auto or ddp.",
        )
        self._strategy = strategy
        self.count: int = getattr(strategy, "world_size", 1)
        self.index: int = getattr(strategy, "global_rank", 0)

    def sum(self, tensor: Tensor) -> Tensor:
        if self.count == 1:
            return tensor
        on_device = tensor.to(self._strategy.root_device, copy=True)
        return self._strategy.reduce(on_device, reduce_op="sum").to(tensor.device)

    def mean(self, tensor: Tensor) -> Tensor:
        return tensor if self.count == 1 else self.sum(tensor) / self.count

    def standardize(self, values: Tensor) -> Tensor:
        """By the mean and deviation of all ranks' values. A single one is left as it is."""
        if self.count == 1:
            std, mean = torch.std_mean(values) if len(values) > 1 else (1.0, 0.0)
        else:
            wide = values.double()
            count, total, squares = self.sum(torch.stack([(wide**n).sum() for n in range(3)]))
            mean = (total / count).float()
            std = ((squares - total**2 / count) / (count - 1)).clamp(min=0).sqrt().float()
        return (values - mean) / (std + 1e-8)

    def any(self, flag: bool) -> bool:
        return flag if self.count == 1 else bool(self.sum(torch.tensor(float(flag))))

    def concatenate(self, items: list[Item]) -> list[Item]:
        """All ranks' items, in rank order."""
        if self.count == 1 or not self.any(bool(items)):
            return items
        gathered: list[Any] = [None] * self.count
        torch.distributed.all_gather_object(gathered, items)
        return [item for part in gathered for item in part]
