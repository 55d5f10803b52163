"""`python -m benchmarks.peer NAME WORK` trains with a peer, and prints its timing as JSON."""

import json
import os
import sys
import time
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import psutil
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from trac_optimizer import start_trac

from benchmarks.work import Work
from plasticine.config.files import as_options
from plasticine.config.idle import IdleCLI
from plasticine.envs import Aligned, Layout, make_env
from plasticine.run.arithmetic import arithmetic


class Stopwatch(BaseCallback):
    def __init__(self, timed_from: int) -> None:
        super().__init__()
        self.timed_from = timed_from

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps == self.timed_from:
            self.started = time.time()

    def _on_step(self) -> bool:
        return True


def make_model(name: str, work: Work) -> Any:
    """With our settings, simulator and adapter, so that only the trainers differ."""
    arguments = [f"--config=experiments/{work.experiment}.yaml", *as_options(work.settings)]
    cli = IdleCLI(arguments, alone=True)
    ours, [task] = cli.model, cli.settings["data"]["tasks"]
    simulator = make_env(task)
    layout = Layout({task: simulator})
    env = DummyVecEnv([lambda: Aligned(simulator, layout)])
    if name == "SBX":
        package, policy = "sbx", {"activation_fn": import_module("flax.linen").relu}
    else:
        adam = start_trac(os.devnull, torch.optim.Adam) if "TRAC" in name else torch.optim.Adam
        package, policy = "stable_baselines3", {"activation_fn": torch.nn.ReLU}
        policy |= {"optimizer_class": adam, "optimizer_kwargs": {"fused": True}}
    algorithm = type(ours).__name__
    make = partial(
        getattr(import_module(package), algorithm),
        "MlpPolicy",
        learning_rate=ours.learning_rate,
        batch_size=ours.batch_size,
        policy_kwargs={"net_arch": list(ours.hidden), **policy},
        seed=0,
        device="cpu",
    )
    if algorithm == "PPO":
        return make(VecNormalize(env), n_steps=ours.rollout_steps, n_epochs=ours.epochs)
    make = partial(make, env, learning_starts=ours.warmup_steps)
    if algorithm == "SAC":
        return make(gradient_steps=int(ours.updates_per_step))
    # Like ours, it collects and updates two steps at a time.
    zeros, steps = np.zeros(layout.spaces.action_size), ours.actor_delay
    noise = NormalActionNoise(zeros, zeros + ours.exploration_noise)
    return make(action_noise=noise, train_freq=steps, gradient_steps=steps)


def main(name: str, described: str) -> None:
    work = Work(**json.loads(described))
    watch = Stopwatch(work.timed_from)
    # The peers get our threads, flushed denormals and allocator too.
    with arithmetic(len(os.sched_getaffinity(0))):
        make_model(name, work).learn(work.timed_from + work.lap, callback=watch)
    rate = work.lap / (time.time() - watch.started)
    print(json.dumps({"rate": rate, "start_up": watch.started - psutil.Process().create_time()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
