"""Beginning a new experiment with the model of an earlier run's checkpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from plasticine.core.injection import InjectableHead
from plasticine.errors import ConfigError, require

if TYPE_CHECKING:
    from plasticine.core.agent import Agent


def take_weights(agent: Agent, model: dict[str, Any]) -> None:
    """Before methods are built, so that these are the weights that they count as initial."""
    weights = dict(model["state_dict"])
    for path, module in agent.named_modules(remove_duplicate=False):
        # The new experiment may inject plasticity where the earlier one did not.
        for key in module.head.state_dict() if isinstance(module, InjectableHead) else ():
            for plain in (f"{path}.{key}", f"{path.rpartition('.')[0]}.{key}"):
                if plain in weights and f"{path}.head.{key}" not in weights:
                    weights[f"{path}.head.{key}"] = weights.pop(plain)
    try:
        agent.load_state_dict(weights)
    except RuntimeError as error:
        reason = str(error).splitlines()[1].strip()[:200]
        raise ConfigError(
            f"start_from: its networks are not this experiment's. {reason}"
        ) from error


def take_normalizers(agent: Agent, model: dict[str, Any]) -> None:
    """After methods are built, since some bring their own."""
    saved = {name.removeprefix("store/"): state for name, state in model["agent"]["parts"].items()}
    normalizers = agent.stores_of_kind("normalizers")
    own = {name: store for name, store in agent.stores.items() if store in normalizers}
    require(
        {name: set(state) for name, state in saved.items()}
        == {name: set(store.state_dict()) for name, store in own.items()},
        "start_from: its weights were trained with other normalisation of observations or rewards",
    )
    for name, store in own.items():
        store.load_state_dict(saved[name])
    agent.on_task_switch()
