"""A TorchRL replay buffer whose rows are named fields packed side by side."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor
from torchrl.data import LazyTensorStorage, ReplayBuffer

from plasticine.core.randomness import distinct_indices

Rows = dict[str, Tensor]


class Buffer:
    """Keeps the latest `capacity` rows on the CPU, as one tensor.

    One tensor is written and sampled about three times as fast as a TensorDict of the fields.

    Args:
        capacity: The most rows that it holds.
        shapes: Each field's shape within a row; () for a number.
        generator: The stream from which `sample` and `minibatches` draw.
        dtype: The type of every field.

    Attributes:
        rows_added: How many since it was last empty. Row n is at index n modulo the capacity.
    """

    def __init__(
        self,
        capacity: int,
        shapes: Mapping[str, tuple[int, ...]],
        generator: torch.Generator,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.capacity = capacity
        self._shapes = dict(shapes)
        self._widths = [math.prod(shape) for shape in shapes.values()]
        self._generator, self._dtype = generator, np.dtype(dtype)
        self._replay = ReplayBuffer(storage=LazyTensorStorage(capacity), generator=generator)
        self.rows_added = 0

    def __len__(self) -> int:
        return min(self.rows_added, self.capacity)

    def bytes_for(self, rows: int) -> int:
        return min(rows, self.capacity) * sum(self._widths) * self._dtype.itemsize

    def at(self, indices: np.ndarray | slice) -> Rows:
        """Rows on the CPU. A slice gives views."""
        chosen = indices if isinstance(indices, slice) else torch.from_numpy(indices)
        return self._unpack(self._replay[chosen])

    def add(self, keep: Tensor, **fields: Tensor) -> None:
        """Add the rows marked in `keep`, whose shape is the leading shape of every field."""
        # In NumPy, which is several times quicker for the single row of an off-policy step.
        kept = keep.numpy().ravel()
        columns = [fields[name].cpu().numpy().reshape(len(kept), -1) for name in self._shapes]
        self._extend(torch.from_numpy(np.concatenate(columns, axis=1, dtype=self._dtype)[kept]))

    def sample(self, count: int, device: torch.device) -> Rows:
        """Rows drawn with replacement."""
        return self._unpack(self._replay.sample(count).to(device))

    def sample_distinct(self, count: int, generator: torch.Generator, device: torch.device) -> Rows:
        """Up to `count` different rows. The buffer's own stream is not touched."""
        rows = self.at(distinct_indices(len(self), count, generator))
        return {name: field.to(device) for name, field in rows.items()}

    def minibatches(self, count: int, device: torch.device) -> Iterator[Rows]:
        """One pass over all rows, in a new order, in `count` nearly equal parts."""
        order = torch.randperm(len(self), generator=self._generator)
        rows = self._unpack(self._replay[order].to(device))
        for part in zip(*(field.tensor_split(count) for field in rows.values()), strict=True):
            yield dict(zip(rows, part, strict=True))

    def clear(self) -> None:
        self._replay.empty()
        self.rows_added = 0

    def state_dict(self) -> dict[str, Any]:
        # Through NumPy, as a slice of a tensor would be saved with all the storage behind it.
        rows = torch.from_numpy(self._replay[:].numpy()) if len(self) else torch.empty(0)
        return {"rows": rows, "rows_added": self.rows_added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clear()
        rows, rows_added = state["rows"], state["rows_added"]
        self._extend(rows)
        if rows_added > self.capacity:
            # Writing the first rows again leaves the writer where it was.
            self._extend(rows[: rows_added % self.capacity])
        self.rows_added = rows_added

    def _extend(self, rows: Tensor) -> None:
        if len(rows):
            # In pieces, since one write to a repeated index may keep either row.
            for piece in rows.split(self.capacity) if len(rows) > self.capacity else (rows,):
                self._replay.extend(piece)
            self.rows_added += len(rows)

    def _unpack(self, rows: Tensor) -> Rows:
        columns = zip(self._shapes.items(), rows.split_with_sizes(self._widths, 1), strict=True)
        return {
            name: column if len(shape) == 1 else column.view(-1, *shape)
            for (name, shape), column in columns
        }
