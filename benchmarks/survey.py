"""Times one experiment of each family, and small and large sizes, against the floor."""

import argparse
import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import work
from benchmarks.timing import ours, parse_options, print_table
from benchmarks.work import FILLED, Work

DATA_SETS = {"mnist": ((28, 28), 10), "cifar": ((32, 32, 3), 100)}
"""Stood in for by noise of their shapes, which takes as long and needs no download."""

width = {size: {"model__hidden": [size, size]} for size in (64, 1024)}
soon = partial(Work.but, model__warmup_steps=FILLED)

CASES = {
    "quickstart": Work("quickstart", 1024, 8192),
    "ppo-walker": Work("continual_walker", 2048, 2048),
    "ppo-dog": Work("continual_ppo_dog", 2048, 2048),
    "td3-friction": soon(Work("continual_dmc_friction", FILLED + 10, 100)),
    "sac-continual-world": soon(Work("continual_world", FILLED + 10, 50)),
    "sac-metaworld": soon(Work("sac_metaworld", FILLED + 2, 8)),
    "c51-atari": soon(Work("standard_ale_c51", FILLED + 20, 120)),
    "mnist-online": Work("mnist_permuted_pixels", 100, 2000),
    "mnist-labels": Work("mnist_random_labels", 2048, 40_960),
    "cifar-split": Work("split_cifar100", 1280, 7680),
    "ppo-width-64": work.PPO.but(**width[64]).lasting(2048, 2048),
    "ppo-width-1024": work.PPO.but(**width[1024], model__rollout_steps=512).lasting(512, 512),
    "ppo-64-envs": work.PPO.but(data__num_envs=64, model__rollout_steps=32).lasting(2048, 2048),
    "td3-width-64": work.TD3.but(**width[64]),
    "td3-width-1024": work.TD3.but(**width[1024]).lasting(FILLED + 4, 12),
    "td3-64-envs": work.TD3.but(data__num_envs=64).lasting(FILLED + 128, 128),
    "td3-full-buffer": work.TD3.but(
        data__tasks=["gym/Pendulum-v1"], data__num_envs=64, model__warmup_steps=1_000_000
    ).lasting(1_000_128, 128),
}


def cells(name: str, laps: int) -> list[str]:
    job = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        if data_set := DATA_SETS.get(name.partition("-")[0]):
            job = job.but(data__tasks=[f"dataset/{_write_noise(Path(folder), *data_set)}"])
        own = ours(job, laps, floor=True)
    shares = (f"{own.rate * seconds:.0%}" for seconds in (own.arithmetic, own.simulator))
    compiled = "yes" if own.compiling else "no"
    return [f"`{name}`", f"{own.rate:,.4g}", f"{own.rate / own.floor:.0%}", *shares, compiled]


def _write_noise(folder: Path, shape: tuple[int, ...], classes: int, count: int = 50_000) -> Path:
    path, images = folder / "noise.npz", np.random.default_rng(0).bytes(count * math.prod(shape))
    inputs = np.frombuffer(images, np.uint8).reshape(count, *shape)
    np.savez(path, x_train=inputs, y_train=np.arange(count) % classes)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    options = parse_options(parser, CASES)
    heads = ["Case", "Steps/s", "Of floor", "Products", "Simulator", "Compiled"]
    print_table(heads, (cells(name, options.repeats) for name in options.names))


if __name__ == "__main__":
    main()
