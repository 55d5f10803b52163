"""Running normalisation of observations and rewards."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticine.core.ranks import Ranks

LIMIT = 10.0
PRIOR_COUNT = 1e-4


class RunningMoments:
    """Mean and deviation of every row seen, kept as sums so that ranks can add theirs together."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.clear()

    def clear(self) -> None:
        # Rows of count, Σx and Σx², from a faint prior of mean 0 and variance 1.
        self._sums = np.array([[PRIOR_COUNT], [0.0], [PRIOR_COUNT]]).repeat(self._size, axis=1)
        self._agreed = self._sums.copy()

    def update(self, rows: np.ndarray) -> None:
        powers = np.ones((3, *rows.shape))
        powers[1] = rows
        np.square(powers[1], out=powers[2])
        self._sums += np.add.reduce(powers, 1)

    def mean_and_std(self) -> tuple[np.ndarray, np.ndarray]:
        sums = self._sums
        mean = sums[1] / sums[0]
        return mean, np.sqrt(np.maximum(sums[2] / sums[0] - mean * mean, 0.0) + 1e-8)

    def synchronize(self, ranks: Ranks) -> None:
        """Add what the other ranks have seen since the last call."""
        if ranks.count > 1:
            self._sums = self._agreed + ranks.sum(torch.tensor(self._sums - self._agreed)).numpy()
            self._agreed = self._sums.copy()

    def state_dict(self) -> dict[str, Any]:
        return {"sums": torch.tensor(self._sums)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums = state["sums"].numpy().copy()
        self._agreed = self._sums.copy()


class Normalizers:
    """Standardises observations, and divides rewards by the deviation of the discounted return.

    Both results are clipped to ±10. Either part can be off, and then returns its input.
    """

    def __init__(
        self, observation_size: int, observations: bool, rewards: bool, discount: float
    ) -> None:
        self._observations = RunningMoments(observation_size) if observations else None
        self._returns = RunningMoments(1) if rewards else None
        self._discount = discount
        self._running_return = np.zeros(1)

    def update_observations(self, observation: Tensor) -> None:
        """Add an (environments, size) observation to the statistics."""
        if self._observations:
            self._observations.update(observation.numpy())

    def observe(self, observation: Tensor) -> Tensor:
        """Update the statistics with `observation`, and return it standardised."""
        self.update_observations(observation)
        return self.standardize(observation)

    def standardize(self, observation: Tensor) -> Tensor:
        if not self._observations:
            return observation
        mean, std = self._observations.mean_and_std()
        return _clipped((observation.numpy() - mean) / std)

    def synchronize_observations(self, ranks: Ranks) -> None:
        if self._observations:
            self._observations.synchronize(ranks)

    def finish_rollout(self, reward: Tensor, done: Tensor, ranks: Ranks) -> Tensor:
        """Bring all ranks' statistics together, and scale the (environments, time) rewards."""
        self.synchronize_observations(ranks)
        if not self._returns:
            return reward
        returns = np.empty(reward.shape[::-1])
        for time, (paid, ended) in enumerate(zip(reward.numpy().T, done.numpy().T, strict=True)):
            returns[time] = self._discount * self._running_return + paid
            self._running_return = np.where(ended, 0.0, returns[time])
        self._returns.update(returns.reshape(-1, 1))
        self._returns.synchronize(ranks)
        return _clipped(reward.double().numpy() / self.reward_scale)

    @property
    def reward_scale(self) -> float:
        return float(self._returns.mean_and_std()[1][0]) if self._returns else 1.0

    def end_episodes(self) -> None:
        self._running_return = np.zeros(1)

    def clear(self) -> None:
        for moments in self._moments().values():
            moments.clear()

    def state_dict(self) -> dict[str, Any]:
        moments = {name: moments.state_dict() for name, moments in self._moments().items()}
        return {**moments, "running_return": torch.tensor(self._running_return)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, moments in self._moments().items():
            moments.load_state_dict(state[name])
        self._running_return = state["running_return"].numpy().copy()

    def _moments(self) -> dict[str, RunningMoments]:
        both = {"observations": self._observations, "returns": self._returns}
        return {name: moments for name, moments in both.items() if moments}


def _clipped(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.minimum(np.maximum(values, -LIMIT), LIMIT).astype(np.float32))
