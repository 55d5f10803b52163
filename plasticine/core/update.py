"""One update of a learner, and the order in which methods take part in it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import torch
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from plasticine.core.compiler import Compiled, watches_eagerly
from plasticine.core.learner import Learner
from plasticine.core.method import Method
from plasticine.core.network import Network
from plasticine.core.precision import full_precision
from plasticine.core.probe import watching
from plasticine.core.randomness import global_generator
from plasticine.core.stepper import Stepper
from plasticine.functional import substituted

if TYPE_CHECKING:
    from plasticine.core.agent import Agent

MOST_COMPILED_INJECTIONS = 2
"""Each one changes the network, which has to be compiled again."""


class Update:
    """Loss and its terms, penalties, backward, average, adjust, clip, step, edit, project."""

    def __init__(self, agent: Agent, learner: Learner, stepper: Stepper) -> None:
        self._agent, self._learner, self._stepper = agent, learner, stepper
        self._preparing = self._taking_part("before_update")
        self._watching = self._taking_part("watches")
        self._adding_terms = self._taking_part("loss_term")
        self._penalizing = self._taking_part("penalty")
        self._editing = self._taking_part("after_update")
        self._projecting = self._taking_part("project")
        self._adjusting: dict[Method, list[Network]] = {}
        for method, network in self._taking_part("adjust_gradient"):
            self._adjusting.setdefault(method, []).append(network)
        self._heads = [head for network in agent.networks for head in network.injectable_heads]
        self._compiled = None
        if agent.compiles:
            self._compiled = Compiled(self._differentiate, required=agent.compilation is True)

    def __call__(self, compute_loss: Callable[[], Tensor], usual_size: bool) -> None:
        agent, learner = self._agent, self._learner
        device = learner.parameters[0].device
        if self._preparing:
            with torch.no_grad(), full_precision(device):
                for method, network in self._preparing:
                    method.before_update(agent, network)
        compute_gradient = partial(self._compute_gradient, compute_loss, device, usual_size)
        if self._adjusting:
            self._compute_adjusted_gradient(compute_gradient, device)
        else:
            compute_gradient()
        with full_precision(device):
            self._stepper.step(learner)
            agent.clock.updates = max(agent.clock.updates, learner.updates)
            if self._editing or self._projecting:
                with torch.no_grad():
                    for method, network in self._editing:
                        method.after_update(agent, network)
                    for method, network in self._projecting:
                        method.project(network)
        agent.training_passes.clear()

    def _compute_gradient(
        self, compute_loss: Callable[[], Tensor], device: torch.device, usual_size: bool
    ) -> None:
        agent, learner = self._agent, self._learner
        watchers = [(method, n) for method, n in self._watching if method.watches(n)]
        for parameter in learner.parameters:
            parameter.grad = None
        with ExitStack() as hooks:
            # Out here, since compiled code can call a hook but not add or remove one.
            for network in {network: None for _, network in watchers}:
                agent.training_passes[network] = hooks.enter_context(watching(network))
            if self._compiled and usual_size and not self._stays_eager(watchers):
                agent.journal.add_up_losses()
                self._compiled(compute_loss, device)
            else:
                self._differentiate(compute_loss, device)
        if agent.ranks.count > 1:
            learner.synchronize(agent.ranks)

    def _stays_eager(self, watchers: list[tuple[Method, Network]]) -> bool:
        keeps_growing = any(head.injections > MOST_COMPILED_INJECTIONS for head in self._heads)
        return keeps_growing or any(watches_eagerly(method) for method, _ in watchers)

    def _differentiate(self, compute_loss: Callable[[], Tensor], device: torch.device) -> None:
        agent, learner = self._agent, self._learner
        with learner.training_mode():
            loss = compute_loss()
        for seen in agent.training_passes.values():
            seen.is_open = False
        agent.journal.loss(learner.name, loss)
        total, penalties = loss, []
        for method, network in self._adding_terms:
            term = method.loss_term(agent, network, agent.own_losses.get(network, loss))
            total = sum(self._logged(term, method, network), total)
        agent.own_losses.clear()
        with full_precision(device):
            for method, network in self._penalizing:
                penalties += self._logged(method.penalty(network), method, network)
            penalty = sum(penalties[1:], penalties[0]) if penalties else None
            self._stepper.backward(learner, total, penalty)
        for seen in agent.training_passes.values():
            seen.detach()

    def _compute_adjusted_gradient(
        self, compute_gradient: Callable[[], None], device: torch.device
    ) -> None:
        """A repeat has the first pass's noise and buffers, and leaves nothing but its gradient."""
        agent, noise = self._agent, global_generator(device).get_state()
        buffers = [buffer for network in self._learner.networks for buffer in network.buffers()]
        at_start = [buffer.clone() for buffer in buffers]

        def repeat() -> None:
            global_generator(device).set_state(noise)
            with agent.journal.muted(), substituted(buffers, [each.clone() for each in at_start]):
                compute_gradient()

        compute_gradient()
        first_passes = dict(agent.training_passes)
        for method, networks in self._adjusting.items():
            method.adjust_gradient(agent, networks, repeat)
        agent.training_passes.update(first_passes)

    def _logged(self, term: Tensor | None, method: Method, network: Network) -> list[Tensor]:
        if term is None:
            return []
        self._agent.journal.loss(f"{network.name}/{method.log_name}", term)
        return [term]

    def _taking_part(self, hook: str) -> list[tuple[Method, Network]]:
        methods = (each for each in self._agent.methods if is_overridden(hook, each, Method))
        return [(m, n) for m in methods for n in m.networks if n in self._learner.networks]
