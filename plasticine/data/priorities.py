"""Prioritised sampling (Schaul et al. 2016). TorchRL's does not load with CPU builds of PyTorch."""

from typing import Any

import numpy as np
import torch

LEAST_ERROR = 1e-6


class Priorities:
    """Row i is drawn in proportion to its latest error to the power `exponent`.

    A new row gets the largest priority so far.
    """

    def __init__(self, capacity: int, exponent: float) -> None:
        self._exponent, self._values = exponent, np.zeros(capacity)
        self._count, self._largest = 0, 1.0

    def add(self, indices: np.ndarray) -> None:
        self._values[indices] = self._largest
        self._count = min(self._count + len(indices), len(self._values))

    def draw(self, count: int, generator: torch.Generator) -> np.ndarray:
        bounds = self._values[: self._count].cumsum()
        points = torch.rand(count, dtype=torch.float64, generator=generator).numpy() * bounds[-1]
        return bounds.searchsorted(points)

    def weights(self, indices: np.ndarray, correction: float) -> torch.Tensor:
        """Importance weights p^−correction, divided by the largest among these rows."""
        values = self._values[indices]
        return torch.from_numpy((values.min() / values) ** correction).float()

    def update(self, indices: np.ndarray, errors: torch.Tensor) -> None:
        # An error that is not finite stops the run through its loss, after this batch.
        values = np.fmax(errors.double().cpu().numpy(), LEAST_ERROR) ** self._exponent
        self._values[indices] = values
        self._largest = max(self._largest, float(values.max()))

    def clear(self) -> None:
        self._count, self._largest = 0, 1.0

    def state_dict(self) -> dict[str, Any]:
        return {"values": torch.tensor(self._values[: self._count]), "largest": self._largest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._largest = len(state["values"]), state["largest"]
        self._values[: self._count] = state["values"].numpy()
