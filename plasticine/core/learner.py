"""Networks together with the optimizer that trains them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from plasticine.core.injection import InjectableHead
from plasticine.core.network import Network
from plasticine.core.ranks import Ranks

OptimizerFactory = Callable[[list[nn.Parameter]], Optimizer]


class Learner:
    """What one optimizer step changes.

    Args:
        name: Its loss is logged as `loss/<name>`.
        networks: The networks that it trains.
        make_optimizer: Called once the networks are on their device.
        max_grad_norm: The limit on the norm of the joint gradient.
        with_targets: Whether to make slowly following copies of the networks.

    Attributes:
        targets: Those copies, in the same order. Keep each as an attribute of the agent.
        task_gradients: The latest gradient of each parameter, without any penalty on weights.
            It may have been clipped or scaled as a whole, and may be this rank's alone.
    """

    optimizer: Optimizer

    def __init__(
        self,
        name: str,
        networks: Sequence[Network],
        make_optimizer: OptimizerFactory,
        max_grad_norm: float | None = None,
        with_targets: bool = False,
    ) -> None:
        self.name, self.networks = name, list(networks)
        self.make_optimizer, self.max_grad_norm = make_optimizer, max_grad_norm
        for network in networks:
            network.seal()
        self.targets = [t.requires_grad_(False) for t in deepcopy(self.networks * with_targets)]
        self.parameters = [p for network in networks for p in network.trainable]
        self._target_parameters = [p for target in self.targets for p in target.trainable]
        self._modules = [module for network in networks for module in network.modules()]
        target_modules = [module for target in self.targets for module in target.modules()]
        self._followers = [
            (module, follower)
            for module, follower in zip(self._modules, target_modules, strict=False)
            if isinstance(module, InjectableHead) or list(module.buffers(recurse=False))
        ]
        self.updates = 0
        self.task_gradients: list[Tensor | None] = [None] * len(self.parameters)
        self._norms_before_clipping: Tensor | None = None

    @contextmanager
    def training_mode(self) -> Iterator[None]:
        """Only losses are computed in it, so acting and measuring leave no trace."""
        # Module.train would take a tenth as long as a small network's update.
        for module in self._modules:
            vars(module)["training"] = True
        try:
            yield
        finally:
            for module in self._modules:
                vars(module)["training"] = False

    def synchronize(self, ranks: Ranks) -> None:
        """Average the gradients, and the statistics that a training pass keeps in buffers."""
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        buffers = [b for module in self._modules for b in module.buffers(recurse=False)]
        tensors = gradients + [buffer for buffer in buffers if buffer.is_floating_point()]
        flat = ranks.mean(torch.cat([tensor.flatten() for tensor in tensors]))
        pieces = flat.split([tensor.numel() for tensor in tensors])
        for tensor, piece in zip(tensors, pieces, strict=True):
            tensor.copy_(piece.view_as(tensor))

    def clip_gradients(self) -> None:
        self._norms_before_clipping = None
        if self.max_grad_norm is None:
            return
        self._norms_before_clipping = self._gradient_norms()
        total = torch.linalg.vector_norm(self._norms_before_clipping)
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        torch._foreach_mul_(gradients, (self.max_grad_norm / (total + 1e-6)).clamp_(max=1))

    def gradient_norm(self, parameters: Iterable[Tensor]) -> float | None:
        """Of their latest gradient, before clipping; None if there is none, or fp16 lost it."""
        if not self.updates:
            return None
        chosen = set(parameters)
        norm = self._gradient_norms()[[p in chosen for p in self.parameters]].norm()
        return float(norm) if norm.isfinite() else None

    def task_gradient(self, parameter: Tensor) -> Tensor | None:
        pairs = zip(self.parameters, self.task_gradients, strict=True)
        found = next((gradient for candidate, gradient in pairs if candidate is parameter), None)
        return found if found is None else found.to(parameter.device)

    def _gradient_norms(self) -> Tensor:
        """One for each parameter. Unclipped gradients stay in place, so they are read on demand."""
        if self._norms_before_clipping is not None:
            return self._norms_before_clipping
        gradients = [p.new_zeros(()) if p.grad is None else p.grad for p in self.parameters]
        return torch.stack(torch._foreach_norm(gradients))

    @torch.no_grad()
    def update_targets(self, rate: float) -> None:
        """θ′ ← θ′ + rate·(θ − θ′), for frozen heads too. Other buffers are copied."""
        torch._foreach_lerp_(list(self._target_parameters), list(self.parameters), rate)
        for module, follower in self._followers:
            if isinstance(module, InjectableHead):
                for name, own in module.frozen.named_buffers("frozen"):
                    following = follower.get_buffer(name)
                    following.copy_(following.lerp(own, rate) if own.is_floating_point() else own)
            for name, own in module.named_buffers(recurse=False):
                follower.get_buffer(name).copy_(own)

    def get_learning_rate(self) -> float:
        """Return the last parameter's rate. Hidden layers can have their own, as under Muon."""
        groups = self.optimizer.param_groups
        return float(next(g["lr"] for g in groups if self.parameters[-1] in set(g["params"])))

    def scale_learning_rates(self, share: float) -> None:
        """Set each rate to a share of its first value."""
        for group in self.optimizer.param_groups:
            group["lr"] = share * group.setdefault("initial_lr", group["lr"])

    def reset_optimizer(self, parameters: Sequence[Tensor] | None = None) -> None:
        """Forget the moments and step counts of these parameters, or of all."""
        if parameters is None or set(parameters) == set(self.parameters):
            self.optimizer.state.clear()
            self._tell_wrappers("restart")
            return
        for parameter in parameters:
            self.optimizer.state.pop(parameter, None)
            everywhere = torch.ones_like(parameter, dtype=torch.bool)
            self._tell_wrappers("restart_entries", parameter, everywhere)

    def reset_optimizer_entries(self, parameter: Tensor, mask: Tensor) -> None:
        """Forget what the optimizer knows of the masked entries. The step count is kept."""
        for name, moment in self.optimizer.state.get(parameter, {}).items():
            if name != "step" and isinstance(moment, Tensor) and moment.shape == parameter.shape:
                moment.masked_fill_(mask, 0)
        self._tell_wrappers("restart_entries", parameter, mask)

    def _tell_wrappers(self, request: str, *arguments: Tensor) -> None:
        """Wrappers such as TRAC keep a history of their own beside the optimizer's `state`."""
        optimizer: Any = self.optimizer
        while optimizer is not None:
            if hasattr(optimizer, request):
                getattr(optimizer, request)(*arguments)
            optimizer = getattr(optimizer, "base_optimizer", None)

    def state_dict(self) -> dict[str, Any]:
        """What Lightning does not already save with the weights and the optimizer."""
        return {
            "updates": self.updates,
            "gradient_norms": self._gradient_norms(),
            "task_gradients": self.task_gradients,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates, self._norms_before_clipping = state["updates"], state["gradient_norms"]
        self.task_gradients = state["task_gradients"]
