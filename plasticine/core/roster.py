"""Matching the listed methods with an agent's networks, and refusing lists that cannot work."""

import inspect
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from lightning.pytorch import Callback
from lightning.pytorch.utilities.model_helpers import is_overridden

from plasticine.core.intervention import Intervention
from plasticine.core.method import Method
from plasticine.core.metric import Metric
from plasticine.core.network import Network
from plasticine.core.schedule import Clock
from plasticine.errors import require

HOOKS = (
    "edit_spec",
    "on_build",
    "make_optimizer",
    "wrap_optimizer",
    "on_new_objective",
    "before_update",
    "loss_term",
    "penalty",
    "adjust_gradient",
    "after_update",
    "project",
    "after_batch",
    "between_batches",
    "on_task_start",
)


def assign_networks(methods: Sequence[Method], networks: Sequence[Network]) -> None:
    known = dict.fromkeys(["all", *(label for n in networks for label in n.labels)])
    for method in methods:
        require(
            _overrides_a_hook(method),
            f"trainer.callbacks: {method.name} overrides no hook, so it would have no effect. "
            f"A Method's are {', '.join(HOOKS)}; an Intervention needs intervene, and a "
            "Metric needs measure.",
        )
        obstacles = {n: method.obstacle(n) for n in networks if method.selects(n)}
        for target in method.targets:
            require(
                target in known,
                f"{method.name}.targets: {target!r} matches no network of this algorithm. "
                f"Choose from {', '.join(known)}.",
            )
            matched = [n for n in obstacles if target in ("all", *n.labels)]
            require(
                any(obstacles[network] is None for network in matched),
                f"{method.name}.targets: it would have no effect on {target}, because "
                + " and ".join(f"{network.name} {obstacles[network]}" for network in matched),
            )
        method.networks = [network for network in obstacles if obstacles[network] is None]
    for first, second in combinations(methods, 2):
        shared = [network.name for network in first.networks if network in second.networks]
        require(type(first) is not type(second) or not shared, listed_twice(first, shared))


def require_settings_apply(agent: Any, networks: Sequence[Network]) -> None:
    """Refuse a setting, other than its default, that methods override on every network."""
    for name, parameter in inspect.signature(type(agent)).parameters.items():
        # An encoder's widths are a setting of their own.
        concerned = (n for n in networks if name != "hidden" or n.spec.has_head)
        culprits = {network.spec.overridden.get(name, "") for network in concerned}
        value = getattr(agent, name, parameter.default)
        require(
            "" in culprits or value in (parameter.default, ()),
            f"model.{name} would have no effect, because {' and '.join(sorted(culprits))} would "
            "replace it in every network. Remove it, or set it to "
            f"{[] if isinstance(value, tuple) else parameter.default}.",
        )


def listed_twice(method: Method, targets: Sequence[str]) -> str:
    problem = f"trainer.callbacks: {method.name} is listed twice"
    if "targets" not in inspect.signature(type(method)).parameters:
        return f"{problem}. Remove one."
    return f"{problem} for {', '.join(targets)}. Remove one, or give them different targets."


def lower_default_samples(methods: Sequence[Method], capacity: int) -> None:
    """A metric takes all the inputs that there are, as on a small data set."""
    for method in methods:
        if isinstance(method, Metric) and method.inputs_needed == method.default_of("samples"):
            method.inputs_needed = min(method.inputs_needed, capacity)


def require_inputs(methods: Sequence[Method], capacity: int) -> None:
    for method in methods:
        require(
            method.inputs_needed <= capacity,
            f"{method.name}.samples ({method.inputs_needed:,}) is more than the {capacity:,} "
            "inputs that this algorithm holds",
        )


def require_firings(methods: Sequence[Method], last_chance: Clock) -> None:
    for method in methods:
        if isinstance(method, Intervention):
            method.require_firing_by(last_chance)


def _overrides_a_hook(method: Method) -> bool:
    if isinstance(method, Intervention):
        return is_overridden("intervene", method, Intervention)
    if isinstance(method, Metric):
        return any(
            is_overridden(h, method, Metric) for h in ("measure", "measure_all", "after_batch")
        )
    hooks = [*HOOKS, *(name for name in vars(Callback) if name.startswith("on_"))]
    return any(is_overridden(hook, method, Method) for hook in hooks)
