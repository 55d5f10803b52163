"""Times each method beside the plain run and the method's own products, and each metric."""

import argparse
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks import work
from benchmarks.timing import Timing, ours, parse_options, print_table
from plasticine import callbacks
from plasticine.config import catalog
from plasticine.core import Intervention, Metric

CLASSES = {
    entry.fragment: getattr(callbacks, entry.name)
    for folder in catalog.FOLDERS.values()
    for entry in catalog.entries(folder)
    if entry.fragment
}
METRICS = [name for name, kind in CLASSES.items() if issubclass(kind, Metric)]
METHODS = [name for name in CLASSES if name not in METRICS]
PLAIN = {
    "PPO": work.PPO.but(model__rollout_steps=512).lasting(512, 512),
    "TD3": work.TD3.lasting(work.FILLED + 10, 40),
}
ON_ROLLOUTS_ONLY = ("adam_rel", "pfo")
PLAIN_EVERY = 6


class Cost(NamedTuple):
    """`expected` is the plain run's rate, had it the method's products to do at the best rate."""

    fragment: str
    algorithm: str
    own: Timing
    plain: Timing

    @property
    def expected(self) -> float:
        return 1 / (1 / self.plain.rate + max(0, self.own.arithmetic - self.plain.arithmetic))

    @property
    def share(self) -> float:
        return self.own.rate / self.expected


def costs(fragments: Sequence[str], laps: int) -> Iterator[Cost]:
    """A periodic method does not fire within these laps, and a metric measures in each."""
    for algorithm, job in PLAIN.items():
        suited = [x for x in fragments if algorithm == "PPO" or x not in ON_ROLLOUTS_ONLY]
        for index, fragment in enumerate(suited):
            if index % PLAIN_EVERY == 0:
                plain = ours(job, laps, floor=True)
            own = ours(_with(fragment, job), laps, floor=fragment in METHODS)
            yield Cost(fragment, algorithm, own, plain)


def _with(fragment: str, job: work.Work) -> work.Work:
    kind = CLASSES[fragment]
    if issubclass(kind, Intervention):
        return job.but(fragment, data__rounds=3)
    if not issubclass(kind, Metric):
        return job.but(fragment)
    needed = ("rational",) if kind is callbacks.RationalMetrics else ()
    once = {"PlasticityProbe.repeats": 1} if kind is callbacks.PlasticityProbe else {}
    return job.but(*needed, fragment, **{f"{kind.__name__}.every": job.lap}, **once)


def cells(cost: Cost) -> list[str]:
    if cost.fragment in METRICS:
        return [f"`{cost.fragment}`", cost.algorithm, "", "", f"{cost.own.measuring:.2g}"]
    ratios = (cost.plain.rate / cost.own.rate, 1 / cost.share)
    return [f"`{cost.fragment}`", cost.algorithm, *(f"{ratio:.2f}" for ratio in ratios), ""]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.methods", description=__doc__)
    options = parse_options(parser, CLASSES)
    heads = ["Fragment", "Algorithm", "× plain time", "× that and its products", "Measurement s"]
    print_table(heads, map(cells, costs(options.names, options.repeats)))


if __name__ == "__main__":
    main()
