"""The base class of algorithms. It owns the clock, the update and the order of methods' hooks."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, Protocol

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from tensordict import TensorDict
from torch import Tensor
from torch.optim import Optimizer

from plasticine.core.compiler import Compilation, should_compile
from plasticine.core.first_model import take_normalizers, take_weights
from plasticine.core.journal import Journal
from plasticine.core.learner import Learner
from plasticine.core.method import Method
from plasticine.core.network import Network
from plasticine.core.optimizers import base_optimizer
from plasticine.core.precision import full_precision
from plasticine.core.probe import Pass
from plasticine.core.randomness import RandomStreams
from plasticine.core.ranks import Ranks
from plasticine.core.roster import (
    assign_networks,
    lower_default_samples,
    require_firings,
    require_inputs,
    require_settings_apply,
)
from plasticine.core.schedule import Clock, Schedule
from plasticine.core.spec import NetworkSpec
from plasticine.core.stepper import Stepper
from plasticine.core.stream import Spaces, Stream
from plasticine.core.update import Update
from plasticine.errors import DivergenceError, require
from plasticine.memory import require_memory

LOG_SCHEDULE = Schedule(every=1000)
PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")


class Store(Protocol):
    """State outside the networks, such as a replay buffer."""

    def clear(self) -> None: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class InputSource(Protocol):
    capacity: int

    def __len__(self) -> int: ...


class Agent(LightningModule):
    """An algorithm. Subclasses write `build`, `act`, `learn` and the two questions after them.

    Attributes:
        rollout_steps: Steps of each environment in one batch.
        input_source: The buffer on which `sample_inputs` draws.
        stores: Saved with each checkpoint. A task stream may clear `replay` and `normalizers`,
            and any named like `normalizers/…`.
        on_policy: Whether each batch is learned from at once and then dropped.
        changes_objective: Whether `learn` calls `start_objective`.
        learns_labels: Whether it learns from a data set, and not from rewards.
        own_losses: Where one loss trains several networks, each one's part, set with the loss.
        first_model: A checkpoint's model to begin with, in place of fresh weights.
        compilation: The `compile` setting. `compiles` is what comes of it.
        training_passes: During an update, the forward pass of each network that a method watches.
    """

    rollout_steps = 1
    on_policy = False
    changes_objective = False
    learns_labels = False
    first_model: dict[str, Any] | None = None
    compilation: Compilation = "auto"
    discount: float
    input_source: InputSource

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.clock = Clock()
        self.batch_start = Clock()
        self.stores: dict[str, Store] = {}
        self.learners: list[Learner] = []
        self.own_losses: dict[Network, Tensor] = {}
        self.training_passes: dict[Network, Pass] = {}

    # What an algorithm writes

    def build(self, spaces: Spaces) -> list[Learner]:
        """Make the networks, from specs passed through `edited`, and the stores."""
        raise NotImplementedError

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        """An `action` for each environment, and anything else to keep for `learn`; on the CPU."""
        raise NotImplementedError

    def learn(self, batch: TensorDict) -> None:
        """Learn from a collector's batch of shape (environments, time), through `update`."""
        raise NotImplementedError

    def updates_within(self, steps: int) -> int:
        """At most how many updates the run's first `steps` steps bring."""
        raise NotImplementedError

    def sample_inputs(self, count: int, generator: torch.Generator) -> dict[Network, Tensor]:
        """For each network, up to `count` distinct inputs of the kind that it now trains on."""
        raise NotImplementedError

    # What an algorithm may write

    def policy_entropy(self, network: Network, inputs: Tensor) -> float | None:
        """The mean entropy on these inputs, if the network defines a stochastic policy."""
        return None

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        """For evaluation: actions as in training, or the best ones if there is no generator.

        It changes nothing in the agent, such as a normaliser, and answers on the CPU.
        """
        raise NotImplementedError

    def estimate_returns(self, observation: Tensor, action: Tensor) -> Tensor:
        """For overestimation: the critics' mean value of each step, in units of raw reward."""
        raise NotImplementedError

    def entropy_bonus(self, observation: Tensor, generator: torch.Generator) -> Tensor:
        """For overestimation: what the critics add to the reward for acting in each state."""
        return torch.zeros(len(observation))

    def get_entropy_bonus_range(self) -> tuple[float, float]:
        """For diagnostics: bounds of the mean `entropy_bonus` over the run."""
        return 0.0, 0.0

    def compute_update_diagnostics(self) -> dict[str, float]:
        """Return statistics of the latest batch's updates, logged as `diagnostics/<name>`."""
        return {"learning_rate": self.learners[0].get_learning_rate()}

    def compute_output_diagnostics(self, inputs: dict[Network, Tensor]) -> dict[str, float]:
        """Return statistics of the networks' outputs on a result of `sample_inputs`."""
        return {}

    def memory_needs(self) -> dict[str, int]:
        """The bytes that each rank will hold at most, by the settings that decide them."""
        return {}

    def on_reset(self, network: Network) -> None:
        """A whole network has been redrawn. Forget what was learned along with it."""

    def on_task_switch(self) -> None:
        """Drop what belonged to the episodes that the switch cut short."""

    # What algorithms and methods call

    def edited(self, spec: NetworkSpec) -> NetworkSpec:
        """The spec after every method that targets it has had its say."""
        for method in self.methods:
            if method.selects(spec):
                method.edit_spec(spec)
        return spec

    def update(
        self, learner: Learner, compute_loss: Callable[[], Tensor], usual_size: bool = True
    ) -> None:
        """One optimizer step, with every method's part in it. The loss may be computed twice.

        Each size of batch is compiled on its own, so say if this one's is rare.
        """
        self._updates[learner](compute_loss, usual_size)

    @property
    def inputs_held(self) -> int:
        return len(self.input_source)

    def start_objective(self) -> None:
        with torch.no_grad():
            for method in self.methods:
                method.on_new_objective(self)

    def anneal_learning_rates(self) -> None:
        """Let them fall linearly, from their first values to zero at the end of the run."""
        for learner in self.learners:
            learner.scale_learning_rates(1 - self.batch_start.steps / self.stream.total_steps)

    def require_finite_weights(self) -> None:
        """A loss shows a bad step only at the next update, after a save or a measurement."""
        for name, parameter in self.named_parameters():
            if not parameter.isfinite().all():
                raise DivergenceError(f"{name} is not finite at step {self.clock.steps:,}")

    def stores_of_kind(self, kind: str) -> list[Store]:
        return [store for name, store in self.stores.items() if name.partition("/")[0] == kind]

    def copies_of(self, network: Network) -> list[Network]:
        """The network, and its target if it has one."""
        return [network, *(t for t in self.learner_of(network).targets if t.name == network.name)]

    def learner_of(self, network: Network) -> Learner:
        return next(learner for learner in self.learners if network in learner.networks)

    def crossed(self, schedule: Schedule) -> bool:
        """Whether the latest batch, or the switch after it, passed one of its boundaries."""
        return schedule.crossed(self.batch_start, self.clock)

    @property
    def task_ended(self) -> bool:
        return self.clock.steps == (self.clock.switches + 1) * self.stream.task_steps

    @property
    def logs_losses(self) -> bool:
        """Whether they are written down after this batch."""
        return self.task_ended or self.crossed(LOG_SCHEDULE)

    def log(self, name: str, value: Any, *_: Any, **__: Any) -> None:
        """Record a value at the current environment step, not at Lightning's count of batches."""
        self.journal.metrics({name: float(value)})

    # What the task stream calls

    def intervene(self) -> None:
        with torch.no_grad():
            for method in self.methods:
                method.between_batches(self)

    def start_task(self) -> None:
        for method in self.methods:
            method.on_task_start(self)

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        require(not self.learners, "this agent has been fitted before. Make a new one.")
        require(isinstance(trainer.datamodule, Stream), "pass a TaskStream as the datamodule")
        require(
            trainer.precision in PRECISIONS,
            f"trainer.precision must be one of {', '.join(PRECISIONS)}, not {trainer.precision}",
        )
        # Lightning has set `device` to where the weights will be, but they are built on the CPU.
        self.cpu()
        self.stream: Stream = trainer.datamodule
        self.ranks = Ranks(trainer.strategy)
        self.random = RandomStreams(self.stream.seed, self.ranks.index)
        self.random.seed_globals()
        self.journal = Journal(trainer, trainer.callbacks, self.clock)
        self.methods = [each for each in trainer.callbacks if isinstance(each, Method)]
        for method in self.methods:
            method.apply_algorithm_defaults(self)
        require(
            self.learns_labels == self.stream.spaces.labelled,
            f"model: {type(self).__name__} cannot learn data.tasks. Classifier learns dataset/ "
            "tasks, and the other algorithms learn the rest.",
        )
        self.learners = self.build(self.stream.spaces)
        # An agent that is only checked or evaluated fills no buffer.
        if stage == "fit":
            require_memory(self.memory_needs(), trainer.num_devices)
        self.networks = [network for learner in self.learners for network in learner.networks]
        assign_networks(self.methods, self.networks)
        require_settings_apply(self, self.networks)
        if self.first_model:
            take_weights(self, self.first_model)
        for method in self.methods:
            method.on_build(self)
        if self.first_model:
            take_normalizers(self, self.first_model)
        self.stream.require_settings_apply(self)
        lower_default_samples(self.methods, self.input_source.capacity)
        require_inputs(self.methods, self.input_source.capacity)
        steps = self.stream.last_batch_start
        require_firings(
            self.methods, Clock(steps, self.updates_within(steps), self.stream.task_count - 1)
        )
        self.compiles = should_compile(self)
        # They are meant to be: each update turns training mode on for its loss alone.
        warnings.filterwarnings("ignore", r"Found \d+ module\(s\) in eval mode")

    def configure_optimizers(self) -> list[Optimizer]:
        for learner in self.learners:
            learner.optimizer = base_optimizer(self, learner, learner.networks)
            for method in self.methods:
                if networks := [n for n in method.networks if n in learner.networks]:
                    learner.optimizer = method.wrap_optimizer(learner.optimizer, networks)
        return [learner.optimizer for learner in self.learners]

    def on_train_start(self) -> None:
        stepper = Stepper(self.trainer)
        self._updates = {learner: Update(self, learner, stepper) for learner in self.learners}
        for method in self.methods:
            method.state = move_data_to_device(method.state, self.device)
        self.random.restore_globals()

    def training_step(self, batch: TensorDict) -> None:
        self.batch_start = replace(self.clock)
        self.clock.steps += batch.numel() * self.ranks.count
        self.learn(batch)
        self.journal.require_finite_losses()
        if self.logs_losses:
            self.journal.flush_losses(self.ranks)
        with full_precision(self.device):
            for method in self.methods:
                method.after_batch(self)
        if self.clock.steps == self.stream.total_steps:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The clock is the position. A continued run is a new epoch of the batches that remain.
        del checkpoint["loops"]
        checkpoint["agent"] = {
            "clock": asdict(self.clock),
            "batch_start": asdict(self.batch_start),
            "parts": {name: part.state_dict() for name, part in self._parts().items()},
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.restore(checkpoint["agent"], self._parts())

    def restore(self, state: dict[str, Any], parts: Iterable[str]) -> None:
        """Set the clock, and the named parts of a checkpoint's state."""
        vars(self.clock).update(state["clock"])
        self.batch_start = Clock(**state["batch_start"])
        own = self._parts()
        for name in parts:
            own[name].load_state_dict(state["parts"][name])

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this around every hook, and a module's own __setattr__ is slow.
        if name == "_current_fx_name":
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def _parts(self) -> dict[str, Store | Learner | Journal | RandomStreams]:
        return {
            "random": self.random,
            "journal": self.journal,
            **{f"learner/{learner.name}": learner for learner in self.learners},
            **{f"store/{name}": store for name, store in self.stores.items()},
        }
