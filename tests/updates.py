"""Records each update of a real run, so that a test can work it out again."""

from types import SimpleNamespace

import torch
from helpers import small, toy, train
from lightning.pytorch import Callback
from torch.testing import assert_close

ALGORITHMS = ["TD3", "PPO"]


def snapshot(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


class Updates(Callback):
    """Each has the agent's state `before` and `after`, and the `gradients` before clipping."""

    def __init__(self):
        self.all = []

    def setup(self, trainer, agent, stage):
        update = agent.update

        def recording(learner, loss, *sizes, **named):
            own = set(learner.parameters)
            entry = SimpleNamespace(
                learner=learner,
                loss=loss,
                steps=agent.clock.steps,
                noise=torch.get_rng_state(),
                parameters={name: p for name, p in agent.named_parameters() if p in own},
                before=snapshot(agent),
            )
            self.all.append(entry)
            update(learner, loss, *sizes, **named)
            entry.after = snapshot(agent)

        agent.update = recording

    def on_before_optimizer_step(self, trainer, agent, optimizer):
        entry = self.all[-1]
        entry.gradients = {name: p.grad.clone() for name, p in entry.parameters.items()}


def record(algorithm, *methods, task=None, steps=None, data=None, trainer=None, **settings):
    """The agent and its updates: two rollouts of PPO, or ten critic updates of TD3."""
    updates, agent = Updates(), small(algorithm, **settings)
    steps = steps or {"PPO": 64, "TD3": 30}[algorithm]
    train(agent, task or "gym/Pendulum-v1", steps, [*methods, updates], trainer, **(data or {}))
    return agent, updates.all


def record_one_state(algorithm, *methods, **settings):
    """On a task whose observation is always [1], so that any second batch is known."""
    raw = {"normalize_observations": False, "normalize_advantages": False}
    return record(
        algorithm, *methods, task=toy("Terminal"), **(raw if algorithm == "PPO" else {}), **settings
    )


def gradients_at(agent, update, extra=lambda: 0, state=None):
    """Of the algorithm's loss plus `extra`, with the update's batch and noise."""
    agent.load_state_dict(state or update.before)
    torch.set_rng_state(update.noise)
    for network in update.learner.networks:
        network.train()
    loss = update.loss()
    agent.eval()
    found = torch.autograd.grad(loss + extra(), list(update.parameters.values()))
    return dict(zip(update.parameters, found, strict=True))


def assert_term(agent, update, term, tolerance=1e-5):
    """The update's gradient is that of the loss plus this term, and not of the loss alone."""
    assert_close(update.gradients, gradients_at(agent, update, term), atol=tolerance, rtol=1e-4)
    plain = gradients_at(agent, update)
    assert max((plain[k] - g).abs().max() for k, g in update.gradients.items()) > 10 * tolerance


def assert_steps(updates, make_optimizer, names, tolerance=1e-6):
    """Given the same gradients, this optimizer moves the named parameters as the run did."""
    copies = {name: updates[0].before[name].clone() for name in names}
    assert copies
    optimizer = make_optimizer(list(copies.values()))
    for update in updates:
        for name, copy in copies.items():
            copy.copy_(update.before[name])
            copy.grad = update.gradients[name].clone()
        optimizer.step()
        assert_close(copies, {name: update.after[name] for name in names}, atol=tolerance, rtol=0)
