"""Run by `torchrun` for test_ranks.py. Each rank saves what it saw of many small runs."""

import os
import sys
from copy import deepcopy

import torch
from helpers import train
from lightning.pytorch import Callback
from roster import METHODS, ROUNDS, SENSELESS, SETUPS, Tapered, method

from plasticine import algorithms
from plasticine.core import Recorder

STEPS = 128
TWO_RANKS = {"devices": 2, "strategy": "ddp"}
JOINED = [label for label in SETUPS if label != "SPR"]
"""SPR's BatchNorm has each rank's own statistics."""


def agent_of(label):
    algorithm, options, _ = SETUPS[label]
    return getattr(algorithms, algorithm)(**options)


def pairs(everything):
    """Each method with each algorithm that it suits, or with one of them in turn."""
    for row, name in enumerate(METHODS):
        suited = [label for label in SETUPS if (name, SETUPS[label][0]) not in SENSELESS]
        if name == "CustomNetwork":
            suited = ["TD3"]
        yield from ((name, x) for x in (suited if everything else [suited[row % len(suited)]]))


SELECTIONS = {"some": list(pairs(everything=False))[1::2], "everything": list(pairs(True))}


class Fingerprints(Recorder):
    """The weights as each batch begins, and so just after any intervention."""

    def __init__(self):
        self.weights, self.observations, self.events = [], [], set()

    def on_train_batch_start(self, trainer, agent, batch, index):
        flat = torch.cat([value.flatten().double() for value in agent.state_dict().values()])
        self.weights.append(hash(tuple(flat.tolist())))
        self.observations.append(hash(tuple(batch["observation"].flatten().tolist())))

    def on_event(self, step, event, detail):
        self.events.add(event)


class FirstUpdates(Callback):
    """Of each learner: the loss's name and arguments, the weights around it, and the gradient."""

    def __init__(self):
        self.all = {}

    def setup(self, trainer, agent, stage):
        update = agent.update

        def recording(learner, loss, *size, **named):
            if learner.name in self.all:
                return update(learner, loss, *size, **named)
            seen = {"loss": loss.func.__name__, "arguments": deepcopy(loss.args)}
            seen["before"] = deepcopy(agent.state_dict())
            seen["stores"] = deepcopy({n: s.state_dict() for n, s in agent.stores.items()})
            update(learner, loss, *size, **named)
            seen["gradients"] = [p.grad.clone() for p in learner.parameters]
            self.all[learner.name] = {**seen, "after": deepcopy(agent.state_dict())}
            return None

        agent.update = recording


def main(selection):
    saved = {}
    for name, label in SELECTIONS[selection]:
        agent, own, seen = agent_of(label), method(name), Fingerprints()
        if name == "CustomNetwork":
            agent.hidden, own = (), method(name, network=Tapered)
        train(agent, SETUPS[label][2], STEPS, [own, seen], TWO_RANKS, rounds=ROUNDS)
        shared = {
            n: s.state_dict() for n, s in agent.stores.items() if n.startswith(("norm", "opt"))
        }
        saved[name, label] = {
            **{key: getattr(seen, key) for key in ("weights", "observations", "events")},
            "final": agent.state_dict(),
            "optimizers": [learner.optimizer.state_dict() for learner in agent.learners],
            "state": own.state,
            "stores": shared,
        }
    for label in JOINED:
        first = FirstUpdates()
        train(agent_of(label), SETUPS[label][2], STEPS // 2, [first], TWO_RANKS)
        saved[label] = first.all
    torch.save(saved, f"rank-{os.environ['RANK']}.pt")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(sys.argv[1])
