"""The base class of plasticity methods and metrics."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Final, Literal

import numpy as np
from lightning.pytorch import Callback
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor
from torch.optim import Optimizer

from plasticine.core.network import Network
from plasticine.core.schedule import Schedule
from plasticine.core.spec import NetworkSpec
from plasticine.errors import require

if TYPE_CHECKING:
    from plasticine.core.agent import Agent

AUTO: Final = "auto"
Auto = Literal["auto"]


class Method(Callback):
    """A callback with hooks into how an agent is built and updated. Override the ones you need.

    Within one hook, methods run in the order in which they are listed.

    Args:
        targets: `all`, or networks by role (`actor`, `critic`, `encoder`) or by name.

    Attributes:
        networks: The targeted networks, from `on_build` onwards.
        state: Tensors, numbers, strings, and lists and dicts of them. It is saved with each
            checkpoint and moved to the agent's device.
        inputs_needed: How many inputs it asks `agent.sample_inputs` for.
        log_name: Its name in `events.csv` and `metrics.csv`; by default the class's, in snake case.
        published_defaults: The value that `auto` stands for, for each setting that accepts it.
        algorithm_defaults: By algorithm class name, values that `auto` stands for instead, where
            the published ones prevent learning. Subclasses of that algorithm inherit them.
        auto_settings: The current value of each setting that was given as `auto`.
    """

    inputs_needed = 0
    log_name = "method"
    published_defaults: ClassVar[Mapping[str, Any]] = {}
    algorithm_defaults: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __init_subclass__(cls) -> None:
        if "log_name" not in vars(cls):
            cls.log_name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    def __init__(self, targets: str | list[str] = "all") -> None:
        self.auto_settings: dict[str, Any] = {}
        self.targets = _to_list(self.resolve_auto("targets", targets))
        require(self.targets, f"{self.name}.targets is empty, so it would have no effect")
        self.networks: list[Network] = []
        self.state: dict[str, Any] = {}
        self._waiting = False

    def edit_spec(self, spec: NetworkSpec) -> None:
        """Change a targeted network before it is built."""

    def obstacle(self, network: Network) -> str | None:
        """Why there is nothing to do on this network, as in "has no hidden layer".

        It is then left out, and a target that this leaves without any network is refused.
        """
        return None

    def on_build(self, agent: Agent) -> None:
        """Check settings and fill `state`. On a resume the saved state then replaces it."""

    def make_optimizer(self, networks: list[Network], rate: float, seed: int) -> Optimizer | None:
        """An optimizer for any of their parameters, in place of the algorithm's at that rate."""
        return None

    def wrap_optimizer(self, optimizer: Optimizer, networks: list[Network]) -> Optimizer:
        """Return the optimizer to use. `networks` are the targeted ones that it trains."""
        return optimizer

    def on_new_objective(self, agent: Agent) -> None:
        """Before the first update on a new rollout, or after a hard copy to the target."""

    def before_update(self, agent: Agent, network: Network) -> None:
        """Prepare for an update of a targeted network."""

    def watches(self, network: Network) -> bool:
        """Whether to record the coming update's forward pass in `agent.training_passes`."""
        return False

    def loss_term(self, agent: Agent, network: Network, loss: Tensor) -> Tensor | None:
        """A term that depends on data. `loss` is the network's own part of the algorithm's."""
        return None

    def penalty(self, network: Network) -> Tensor | None:
        """A term that depends on the weights alone. It is computed in full precision."""
        return None

    def adjust_gradient(
        self, agent: Agent, networks: list[Network], recompute: Callable[[], None]
    ) -> None:
        """Change the ranks' mean gradient, which `recompute` takes again on the same batch."""

    def after_update(self, agent: Agent, network: Network) -> None:
        """Edit a targeted network after each optimizer step, before its target follows."""

    def project(self, network: Network) -> None:
        """Restore a constraint on a network or its target, after an update or an intervention."""

    def after_batch(self, agent: Agent) -> None:
        """Measure, once the agent has learned from a batch."""

    def between_batches(self, agent: Agent) -> None:
        """Intervene, before the next batch is collected and before a switch discards any data."""

    def on_task_start(self, agent: Agent) -> None:
        """Look at the agent as it enters a task, the first included."""

    def is_due(self, agent: Agent, schedule: Schedule) -> bool:
        """Whether to act now. Ask once after each batch.

        A few consecutive states make healthy units look dormant. So after a switch has emptied
        the buffers, a boundary waits until they hold `inputs_needed` or the task ends.
        """
        if not (self._waiting or agent.crossed(schedule)):
            return False
        inside_task = agent.clock.steps % agent.stream.task_steps > 0
        self._waiting = inside_task and agent.ranks.any(agent.inputs_held < self.inputs_needed)
        return not self._waiting

    def resolve_auto(self, name: str, value: Any) -> Any:
        """Return `value`, or for `auto` the published default until the algorithm is known.

        A subclass whose constructor does not accept `name` keeps the published default, because
        no config could record or override another.
        """
        if value != AUTO or name not in self.published_defaults:
            return value
        if accepts_argument(type(self), name):
            self.auto_settings[name] = self.published_defaults[name]
        return self.published_defaults[name]

    def apply_algorithm_defaults(self, agent: Agent) -> None:
        """Set each `auto` setting to its value for this algorithm."""
        defaults = {**self.published_defaults, **self.get_algorithm_defaults(agent)}
        for name, previous in self.auto_settings.items():
            # A subclass may have assigned the attribute after this class's constructor.
            if self._has_value(name, previous):
                value = self.auto_settings[name] = defaults[name]
                setattr(self, name, _to_list(value) if name == "targets" else value)

    def describe_departure(self, agent: Agent) -> str | None:
        """Name the settings that have this algorithm's default instead of the published one."""
        changes = [
            f"{name}={value} (published: {self.published_defaults[name]})".replace("None", "null")
            for name, value in self.get_algorithm_defaults(agent).items()
            if self._has_value(name, value)
        ]
        return f"{self.name} with {type(agent).__name__}: {', '.join(changes)}" if changes else None

    def get_algorithm_defaults(self, agent: Agent) -> Mapping[str, Any]:
        """Return the entry of `algorithm_defaults` for `agent`. Override it to add conditions."""
        names = (base.__name__ for base in type(agent).__mro__)
        return next(filter(None, map(self.algorithm_defaults.get, names)), {})

    def _has_value(self, name: str, value: Any) -> bool:
        return getattr(self, name) in (value, [value])

    @property
    def name(self) -> str:
        return type(self).__name__

    def selects(self, network: Network | NetworkSpec) -> bool:
        return bool({"all", *network.labels} & set(self.targets))

    def describe(self) -> str:
        return f"{self.name} on {', '.join(network.name for network in self.networks)}"

    @property
    def state_key(self) -> str:
        return f"{self.name}[{','.join(self.targets)}]"

    def state_dict(self) -> dict[str, Any]:
        # NumPy's numbers would need unpickling to load.
        state = apply_to_collection(self.state, np.generic, lambda number: number.item())
        return {"state": state, "waiting": self._waiting}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state, self._waiting = state_dict["state"], state_dict["waiting"]


def accepts_argument(component_class: type, name: str) -> bool:
    """Whether the constructor has a parameter `name`, or `**kwargs` that may forward it."""
    parameters = inspect.signature(component_class).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _to_list(targets: str | list[str]) -> list[str]:
    return [targets] if isinstance(targets, str) else list(targets)
