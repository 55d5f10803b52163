"""Compiling the way from a batch to its gradient, where that repays the time it takes.

Compiled code rounds differently. So that a continued run is the same run, whether an update is
compiled follows from the settings and the agent's state, never from a clock or a cache.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import torch
from lightning.pytorch.utilities.model_helpers import is_overridden

from plasticine.core.method import Method
from plasticine.core.metric import Metric
from plasticine.errors import RunError, require

if TYPE_CHECKING:
    from plasticine.core.agent import Agent

Compilation = bool | Literal["auto"]

UPDATES_THAT_REPAY = 30_000
TRUSTED_PACKAGES = {"plasticine", "lightning", "torch"}
"""Other code may change Python values as it runs, and each new value is a new compilation."""

MOST_VERSIONS = 16
TRACING = {
    "trace_autograd_ops": True,
    # Otherwise a hook that is added to a module later would never be called.
    "skip_nnmodule_hook_guards": False,
    # It counts across all the runs of a process.
    "accumulated_recompile_limit": 2**30,
    "record_runtime_overhead": False,
}
CODE_GENERATION = {
    # Dropout and the like then draw the numbers that they draw when not compiled.
    "fallback_random": True,
    # A pool of compilers would take the cores of a sweep's other runs.
    "compile_threads": 1,
    "cpp_wrapper": True,
    "size_asserts": False,
}


def should_compile(agent: Agent) -> bool:
    if agent.compilation != "auto":
        if agent.compilation:
            obstacle = _obstacle(agent)
            require(not obstacle, f"compile: true {obstacle}")
        return agent.compilation
    trainer: Any = agent.trainer
    parts = (*agent.modules(), *trainer.callbacks)
    return (
        trainer.strategy.root_device.type == "cpu"
        and agent.updates_within(agent.stream.total_steps) >= UPDATES_THAT_REPAY
        and {type(part).__module__.partition(".")[0] for part in parts} <= TRUSTED_PACKAGES
        # Compiled, the Nature network ran no faster, and Impala a third slower.
        and not any(isinstance(part, torch.nn.Conv2d) for part in parts)
        and not _obstacle(agent)
    )


def watches_eagerly(method: Method) -> bool:
    """A metric watches too rarely to repay a graph. A watcher's loss term swaps in old weights."""
    return isinstance(method, Metric) or is_overridden("loss_term", method, Method)


def _obstacle(agent: Agent) -> str | None:
    if agent.ranks.count > 1 or agent.trainer.precision != "32-true":
        return "needs one rank and precision 32-true"
    eager = filter(watches_eagerly, agent.methods)
    watchers = {agent.learner_of(n): m for m in eager for n in m.networks if m.watches(n)}
    if len(watchers) == len(agent.learners):
        return f"would have no effect, because {watchers.popitem()[1].name} watches each update"
    return None


class Compiled:
    """A function as one graph. If it cannot be one and that is not `required`, it runs as it is."""

    def __init__(self, function: Callable[..., None], required: bool) -> None:
        self._function, self._required, self._failed = function, required, False
        graph = torch.compile(  # type: ignore[call-overload]
            function,
            fullgraph=True,
            dynamic=False,
            options=dict(CODE_GENERATION),
            recompile_limit=MOST_VERSIONS,
            isolate_recompiles=True,
        )
        self._graph = torch._dynamo.config.patch(TRACING)(graph)

    def __call__(self, *arguments: Any) -> None:
        if not self._failed:
            try:
                return self._graph(*arguments)
            except Exception as error:
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                if self._required:
                    raise RunError(f"compile: {reason}. Try compile: false.") from error
                warnings.warn(f"Updates are not compiled, and so slower: {reason}", stacklevel=1)
                self._failed = True
        return self._function(*arguments)
