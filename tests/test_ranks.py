"""What two ranks compute, under `torchrun`."""

import os
import subprocess
import sys
from functools import partial

import pytest
import torch
from helpers import ROOT, same_weights, train
from on_ranks import JOINED, SELECTIONS, agent_of
from roster import SETUPS, STEPS
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map

from plasticine import callbacks
from plasticine.core import Intervention

pytestmark = pytest.mark.xdist_group("torchrun")

OWN_DATA = {"CChain"}
"""Its state holds the losses of each rank's own batches, which it pools when it uses them."""


def on_two_ranks(folder, which):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    script = ["--local-addr=127.0.0.1", ROOT / "tests/on_ranks.py", which]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run([*launcher, *script], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return [torch.load(folder / f"rank-{rank}.pt") for rank in (0, 1)]


@pytest.fixture(scope="module")
def some(tmp_path_factory):
    return on_two_ranks(tmp_path_factory.mktemp("ranks"), "some")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return on_two_ranks(tmp_path_factory.mktemp("ranks"), "everything")


def identical(first, second):
    leaves = zip(tree_leaves(first), tree_leaves(second), strict=True)
    return all(torch.equal(a, b) if torch.is_tensor(a) else a == b for a, b in leaves)


def assert_together(saved, name, label):
    first, second = (each[name, label] for each in saved)
    assert first["observations"] != second["observations"]
    assert first["weights"] == second["weights"]
    assert len(set(first["weights"])) > 2
    assert same_weights(first["final"], second["final"])
    assert identical(first["optimizers"], second["optimizers"])
    assert name in OWN_DATA or identical(first["state"], second["state"])
    for stores in (first["stores"], second["stores"]):
        stores.get("normalizers", {}).pop("running_return", None)
    assert identical(first["stores"], second["stores"])
    cls = getattr(callbacks, name)
    assert not issubclass(cls, Intervention) or cls.log_name in first["events"]


@pytest.mark.parametrize(("name", "label"), SELECTIONS["some"])
def test_a_method_leaves_the_ranks_identical(name, label, some):
    assert_together(some, name, label)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "label"), SELECTIONS["everything"])
def test_it_does_with_every_algorithm(name, label, everything):
    assert_together(everything, name, label)


@pytest.mark.parametrize("label", JOINED)
def test_an_update_is_that_of_one_process_on_the_joined_batch(label, some):
    agent = train(agent_of(label), SETUPS[label][2], STEPS)
    assert set(some[0][label]) == {learner.name for learner in agent.learners}
    for learner in agent.learners:
        first, second = (each[label][learner.name] for each in some)
        assert not identical(first["arguments"], second["arguments"])
        agent.load_state_dict(first["before"])
        if temperature := first["stores"].get("optimizer/temperature"):
            agent.temperature.load_state_dict(temperature)
        learner.reset_optimizer()
        learner.scale_learning_rates(1)
        joined = tree_map(lambda *both: torch.cat(both), first["arguments"], second["arguments"])
        agent.update(learner, partial(getattr(agent, first["loss"]), *joined))
        assert_close([p.grad for p in learner.parameters], first["gradients"], atol=1e-6, rtol=1e-4)
        # Adam's first step is ±1e-2 on any gradient, which magnifies rounding in the smallest.
        assert_close(agent.state_dict(), first["after"], atol=1e-4, rtol=0)
