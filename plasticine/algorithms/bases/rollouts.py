"""Algorithms that learn from each batch at once, and then drop it."""

from collections.abc import Callable
from functools import partial

import torch
from tensordict import TensorDict
from torch import Tensor

from plasticine.algorithms.bases.standard import Standard
from plasticine.core import Learner, Network, Spaces, as_input
from plasticine.data.buffer import Buffer, Rows
from plasticine.data.plan import batch_count
from plasticine.errors import require, require_fraction, require_positive
from plasticine.functional import generalized_advantage, td_target

RECENT_INPUTS = 4096
"""The fewest inputs kept for measuring, so that a sample's size does not follow the batch's."""

RECENT_BYTES = 2**28
"""Beyond that many, no more than this is kept, since each checkpoint holds them."""

MAX_ROLLOUT = 2**23
"""A rollout's rows are numbered in float32."""


class OnRollouts(Standard):
    """Several passes over each rollout, in minibatches. Write `evaluate_rollout` and `loss`."""

    on_policy = changes_objective = True
    learner: Learner

    def set_rollouts(self, steps: int, epochs: int, discount: float) -> None:
        require_positive("model", rollout_steps=steps, epochs=epochs)
        require_fraction("model", discount=discount)
        self.rollout_steps, self.epochs, self.discount = steps, epochs, discount

    def build_buffers(self, spaces: Spaces, shapes: dict[str, tuple[int, ...]]) -> None:
        """`shapes` are those of one row of what `evaluate_rollout` gives."""
        size = f"model.rollout_steps × data.num_envs = {self.batch_rows:,}"
        require(
            self.batch_size <= self.batch_rows,
            f"model.batch_size ({self.batch_size:,}) is more than a rollout holds: {size}",
        )
        require(self.batch_rows <= MAX_ROLLOUT, f"{size}, and the limit is {MAX_ROLLOUT:,}")
        # A task's last rollout can be longer than the others. Inputs stay in the batch.
        shuffling = self.random.local("minibatches")
        self.rollout = Buffer(2 * self.batch_rows, {"row": (), **shapes}, shuffling)
        batch = min(self.batch_rows, RECENT_BYTES // spaces.observation_bytes)
        inputs = {"input": (spaces.observation_size,)}
        self.recent = Buffer(max(batch, RECENT_INPUTS), inputs, torch.Generator(), spaces.dtype)
        self.input_source = self.stores["recent"] = self.recent

    def evaluate_rollout(self, batch: TensorDict) -> Rows:
        """All that `loss` needs but the `input`, under the weights that collected the batch."""
        raise NotImplementedError

    def loss(self, rows: Rows) -> Tensor:
        raise NotImplementedError

    def learn(self, batch: TensorDict) -> None:
        valid, inputs = ~batch["next", "failed"], self.inputs_of(batch)
        enough = -(-self.recent.capacity // self.rollout_steps)
        self.recent.add(valid[-enough:], input=inputs[-enough:])
        self.rollout.clear()
        with torch.no_grad():
            self.rollout.add(valid, row=torch.arange(batch.numel()), **self.evaluate_rollout(batch))
        if self.anneal_learning_rate:
            self.anneal_learning_rates()
        self.start_objective()
        inputs = inputs.flatten(0, 1).to(self.device)
        minibatches = batch_count(batch.numel(), self.batch_size)
        usual_rows = self.batch_rows / batch_count(self.batch_rows, self.batch_size)
        for _ in range(self.epochs):
            for rows in self.rollout.minibatches(minibatches, self.device):
                rows["input"] = as_input(inputs.index_select(0, rows.pop("row").long()))
                usual_size = abs(len(rows["input"]) - usual_rows) < 1
                self.update_on_minibatch(rows, usual_size)

    def update_on_minibatch(self, rows: Rows, usual_size: bool) -> None:
        self.update(self.learner, partial(self.loss, rows), usual_size)

    def inputs_of(self, batch: TensorDict) -> Tensor:
        """The observations, unless `act` changed them and kept the result as `input`."""
        return batch["input" if "input" in batch else "observation"]

    def next_values(
        self, batch: TensorDict, value: Tensor, value_of: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Within an episode the next value is the next step's. Elsewhere that step is another's."""
        cut = batch["next", "done"].squeeze(-1).clone()
        cut[:, -1] = True
        next_value = value.roll(-1, dims=1)
        next_value[cut] = value_of(batch["next", "observation"][cut]).flatten()
        return next_value

    def advantages(
        self, batch: TensorDict, reward: Tensor, value: Tensor, next_value: Tensor, decay: float
    ) -> Tensor:
        """The λ-return less the value."""
        terminated, done, failed = (
            batch["next", key].squeeze(-1) for key in ("terminated", "done", "failed")
        )
        td_error = td_target(reward, next_value, terminated, self.discount) - value
        # With no error of its own, a failed step ends its episode like a time limit before it.
        return generalized_advantage(td_error.masked_fill(failed, 0), done, self.discount, decay)

    def updates_within(self, steps: int) -> int:
        sizes = self.stream.batch_sizes_within(steps).items()
        return self.epochs * sum(
            count * batch_count(size, self.batch_size) for size, count in sizes
        )

    @property
    def batch_rows(self) -> int:
        return self.rollout_steps * self.stream.num_envs

    def sample_inputs(self, count: int, generator: torch.Generator) -> dict[Network, Tensor]:
        inputs = self.recent.sample_distinct(count, generator, self.device)["input"]
        return dict.fromkeys(self.networks, as_input(inputs))

    def memory_needs(self) -> dict[str, int]:
        recent = self.recent.bytes_for(self.stream.task_steps)
        return {**super().memory_needs(), "the inputs kept for measuring": recent}

    def on_task_switch(self) -> None:
        self.recent.clear()
