"""Algorithms that learn from a replay buffer, at a ratio of updates to steps."""

import math

from tensordict import TensorDict

from plasticine.algorithms.bases.standard import Standard
from plasticine.data.buffer import Buffer
from plasticine.data.sequences import SequenceReplay
from plasticine.errors import require, require_fraction, require_non_negative, require_positive

USUAL_CAPACITY = 1_000_000
MAX_CAPACITY = 1_000_000_000


class OnReplay(Standard):
    """Write `remember` and `make_updates`, and call `use_replay` in `build`."""

    def set_replay(
        self, buffer_size: int, warmup_steps: int, updates_per_step: float, discount: float
    ) -> None:
        require_positive("model", updates_per_step=updates_per_step)
        require_non_negative("model", warmup_steps=warmup_steps)
        require_fraction("model", discount=discount)
        require(
            buffer_size >= self.batch_size,
            f"model.buffer_size ({buffer_size}) is less than model.batch_size ({self.batch_size})",
        )
        require(buffer_size <= MAX_CAPACITY, f"model.buffer_size is limited to {MAX_CAPACITY:,}")
        self.buffer_size, self.warmup_steps = buffer_size, warmup_steps
        self.updates_per_step, self.discount = updates_per_step, discount

    @property
    def capacity(self) -> int:
        """Buffers reserve their addresses at once, so one that can never fill is made smaller."""
        return min(self.buffer_size, max(self.stream.total_steps, USUAL_CAPACITY))

    def use_replay(self, replay: Buffer | SequenceReplay, policy_delay: int = 1) -> None:
        """`policy_delay` is how many updates it takes to change the network that acts."""
        self.input_source = self.stores["replay"] = self._replay = replay
        # That network stands still in between, so those steps can be collected in one go.
        updates_per_vector_step = self.updates_per_step * self.stream.num_envs
        self.rollout_steps = max(1, int(policy_delay / updates_per_vector_step))
        total = self.stream.total_steps
        require(
            self._updates_between(0, total) >= policy_delay,
            f"model.warmup_steps ({self.warmup_steps:,}) leaves no update in a run of {total:,} "
            "steps. Lower it, or raise data.steps_per_task.",
        )
        require(
            self.updates_within(total) >= policy_delay,
            f"model.batch_size ({self.batch_size:,}) leaves no update, because the replay buffer "
            "never holds that many transitions. Lower it, or raise data.steps_per_task.",
        )

    def remember(self, batch: TensorDict) -> None:
        raise NotImplementedError

    def make_updates(self, count: int) -> None:
        raise NotImplementedError

    def learn(self, batch: TensorDict) -> None:
        self.remember(batch)
        if self.ranks.any(len(self._replay) < self.batch_size):
            return
        if self.anneal_learning_rate:
            self.anneal_learning_rates()
        self.make_updates(self._updates_between(self.batch_start.steps, self.clock.steps))

    @property
    def warming_up(self) -> bool:
        return self.clock.steps < self.warmup_steps

    def updates_within(self, steps: int) -> int:
        collected = self.rollout_steps * self.stream.num_envs
        refill = (self.batch_size - 1) // collected * collected * self.ranks.count
        spans = ((start + refill, min(end, steps)) for start, end in self.stream.replay_spans())
        return sum(self._updates_between(start, end) for start, end in spans if start < end)

    def memory_needs(self) -> dict[str, int]:
        longest = max(end - start for start, end in self.stream.replay_spans()) // self.ranks.count
        return {"model.buffer_size": self._replay.bytes_for(longest), **super().memory_needs()}

    def _updates_between(self, start: int, end: int) -> int:
        own_steps = (max(0, step - self.warmup_steps) // self.ranks.count for step in (start, end))
        # The margin keeps a product such as 0.29 × 100 from falling just short of a whole number.
        before, after = (math.floor(own * self.updates_per_step + 1e-6) for own in own_steps)
        return after - before
