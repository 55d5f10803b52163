"""Small studies, and sweeps as commands."""

import os
import subprocess
import sys
import time
from pathlib import Path

import yaml
from helpers import SMALL

from plasticine.core import Intervention, RunError
from plasticine.errors import DivergenceError

BASE = {
    "model": {"class_path": "PPO", "init_args": SMALL["PPO"]},
    "data": {"tasks": ["gym/CartPole-v1"], "steps_per_task": 128},
    "trainer": {"accelerator": "cpu"},
}


class Breaks(Intervention):
    """Fails on seed 1, for as long as a file named `broken` exists."""

    def __init__(self, how: str = "error"):
        super().__init__(every=64, unit="steps")
        self.how = how

    def intervene(self, agent):
        if agent.stream.seed == 1 and Path("broken").exists():
            if self.how == "crash":
                os.kill(os.getpid(), 9)
            kinds = {"error": RunError, "bug": KeyError, "divergence": DivergenceError}
            raise kinds[self.how]("the gears slipped")
        return ""


class Edits(Intervention):
    """Changes the study's base file, as its owner might while it runs."""

    def __init__(self):
        super().__init__(every=64, unit="steps")

    def intervene(self, agent):
        Path("base.yaml").write_text("not: [a config")
        return ""


class Waits(Intervention):
    """Says that its run is half-way, and crawls from there while a file named `hold` exists.

    Its file has a plus for each other method.
    """

    def __init__(self, after: int = 256):
        super().__init__(every=32, unit="steps")
        self.after = after

    def between_batches(self, agent):
        if agent.clock.steps >= self.after and Path("hold").exists():
            Path(f"waiting-{agent.stream.seed}" + "+" * (len(agent.methods) - 1)).touch()
            time.sleep(1)

    def intervene(self, agent):
        raise AssertionError


def write_study(name="study.yaml", **keys):
    Path("base.yaml").write_text(yaml.safe_dump(BASE))
    Path(name).write_text(
        yaml.safe_dump({"base": "base.yaml", "seeds": 1, **keys}, sort_keys=False)
    )
    return name


def breaking(how):
    return listing({"class_path": "studies.Breaks", "init_args": {"how": how}})


def listing(*callbacks):
    return {"overrides": {"trainer.callbacks+": list(callbacks)}}


def start_sweep(*arguments, **settings):
    command = [sys.executable, "-m", "plasticine", "sweep", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **settings)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
