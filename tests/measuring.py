"""Short runs whose measurements a test can work out again."""

from collections import defaultdict

import numpy as np
import torch
from helpers import train

from plasticine.core import Method, Recorder

STEPS = 64
"""No more than any metric here samples, so each is measured on all inputs held."""
STILL = 1e-30
"""A learning rate that moves no weight."""


class Log(Recorder):
    def __init__(self):
        self.metrics, self.events = defaultdict(dict), []

    def on_metrics(self, step, values):
        assert not self.metrics[step].keys() & values.keys()
        self.metrics[step].update(values)

    def on_event(self, step, event, detail):
        self.events.append((event, detail))

    def under(self, subject, step=STEPS):
        prefix = f"plasticity/{subject}/"
        return {k.removeprefix(prefix): v for k, v in self.metrics[step].items() if prefix in k}


class Edit(Method):
    """Edits the networks before each update and before each measurement."""

    def __init__(self, edit, targets="all"):
        super().__init__(targets)
        self.edit = edit

    def before_update(self, agent, network):
        self.edit(network)

    @torch.no_grad()
    def after_batch(self, agent):
        for network in self.networks:
            self.edit(network)


def run(agent, *methods, task="gym/Pendulum-v1", steps=STEPS, **data):
    log = Log()
    return train(agent, task, steps, [*methods, log], **data), log


def array(tensor):
    return tensor.detach().double().numpy().copy()


def flat(arrays):
    return np.concatenate([each.ravel() for each in arrays])


def all_inputs(agent, network):
    return agent.sample_inputs(4096, torch.Generator())[network]


class Witness(Method):
    """Keeps the weights at the start of the task, and the latest gradients before clipping."""

    def on_task_start(self, agent):
        self.start = {p: array(p) for p in agent.parameters()}
        self.gradients = {}

    def on_before_optimizer_step(self, trainer, agent, optimizer):
        for group in optimizer.param_groups:
            self.gradients |= {p: array(p.grad) for p in group["params"]}


def of_weights(witness, *modules):
    parameters = [p for module in modules for p in module.parameters()]
    now, then = flat(map(array, parameters)), flat(witness.start[p] for p in parameters)
    return {
        "weight_magnitude": np.sqrt((now**2).mean()),
        "weight_difference": np.sqrt(((now - then) ** 2).mean()),
        "gradient_norm": np.linalg.norm(flat(witness.gradients[p] for p in parameters)),
    }
