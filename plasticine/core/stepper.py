"""From a loss to an optimizer step, under the Trainer's strategy and precision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from plasticine.core.learner import Learner


class Stepper:
    """Does the work of `manual_backward` and `LightningOptimizer.step`, and calls their hooks.

    Those two engage DDP's reducer, which expects every parameter of the module in every pass,
    and leave a fused optimizer's fp16 gradients scaled when they are to be clipped. They also call
    every callback, listening or not, which is a twentieth of a small network's update.
    """

    def __init__(self, trainer: Any) -> None:
        self._scaler = getattr(trainer.precision_plugin, "scaler", None)
        self._global_step = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        self._before_backward = _listeners(trainer, "on_before_backward")
        self._after_backward = _listeners(trainer, "on_after_backward")
        self._before_step = _listeners(trainer, "on_before_optimizer_step")

    def backward(self, learner: Learner, loss: Tensor, penalty: Tensor | None) -> None:
        """Add to the gradients in place, which stay multiplied by any fp16 loss scale."""
        for listener in self._before_backward:
            listener(loss if penalty is None else loss + penalty)
        self._scaled(loss).backward(inputs=learner.parameters)
        learner.task_gradients = [parameter.grad for parameter in learner.parameters]
        if penalty is not None:
            # Apart, because a pull on every weight would hide which units have stopped learning.
            parameters = learner.parameters
            pulls = torch.autograd.grad(self._scaled(penalty), parameters, allow_unused=True)
            for parameter, own, pull in zip(parameters, learner.task_gradients, pulls, strict=True):
                if pull is not None:
                    parameter.grad = (torch.zeros_like(parameter) if own is None else own) + pull
                elif own is not None:
                    parameter.grad = own.clone()
        for listener in self._after_backward:
            listener()

    def step(self, learner: Learner) -> None:
        if self._scaler:
            self._scaler.unscale_(learner.optimizer)
        for listener in self._before_step:
            listener(learner.optimizer)
        learner.clip_gradients()
        if self._scaler:
            self._scaler.step(learner.optimizer)
            self._scaler.update()
        else:
            learner.optimizer.step()
        learner.updates += 1
        self._global_step.increment_completed()

    def _scaled(self, loss: Tensor) -> Tensor:
        return self._scaler.scale(loss) if self._scaler else loss


def _listeners(trainer: Any, hook: str) -> list[Callable[..., None]]:
    module = trainer.lightning_module
    listening = [each for each in trainer.callbacks if is_overridden(hook, each, Callback)]
    listeners = [partial(getattr(each, hook), trainer, module) for each in listening]
    return [*listeners, getattr(module, hook)]
