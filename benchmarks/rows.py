"""The rows of the main table. Each measures its work and yields a line for each target."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from benchmarks import methods, sweep, trac_step, work
from benchmarks.timing import Timing, in_turns, ours, peer, python
from benchmarks.work import Work

SB3, SBX, SB3_TRAC = "Stable-Baselines3", "SBX", "Stable-Baselines3 with TRAC"
DEFAULT_INTERVAL = 10_000


class Line(NamedTuple):
    """Our rate is to be `target` times the other's."""

    own: Timing
    against: str
    other: Timing
    target: float


def against_peers(
    job: Work, names: tuple[str, ...], target: float, floor: float | None, repeats: int
) -> Iterator[Line]:
    contestants = {name: partial(peer, name, job) for name in names}
    found = in_turns({"ours": partial(ours, job, floor=True), **contestants}, repeats)
    own = found.pop("ours")
    fastest = max(found, key=lambda name: found[name].rate)
    yield Line(own, fastest, found[fastest], target)
    if floor:
        yield Line(own, "the floor", Timing(own.floor), floor)


def against_floor(job: Work, repeats: int) -> Iterator[Line]:
    own = ours(job, laps=repeats, floor=True)
    yield Line(own, "the floor", Timing(own.floor), 0.75)


def one_trac_step(repeats: int) -> Iterator[Line]:
    contestants = {name: partial(trac_step.time_steps, name) for name in trac_step.OPTIMIZERS}
    found = in_turns(contestants, repeats)
    yield Line(found["Plasticine"], "trac-optimizer", found["trac-optimizer"], 15)


def ten_metrics(repeats: int) -> Iterator[Line]:
    """Their time is taken within the run, as it is less than the noise between two runs."""
    own = ours(work.PPO.but("metrics"), laps=repeats)
    plain = 1 / own.rate - own.measuring / work.PPO.lap
    measured = plain + own.measuring / DEFAULT_INTERVAL
    yield Line(Timing(1 / measured), "plain PPO", Timing(1 / plain), 1 / 1.03)


def each_method(repeats: int) -> Iterator[Line]:
    """The slowest. `python -m benchmarks.methods` shows them all."""
    cost = min(methods.costs(methods.METHODS, repeats), key=lambda cost: cost.share)
    against = f"{cost.algorithm} and the products of `{cost.fragment}`"
    yield Line(cost.own, against, Timing(cost.expected), 1 / 1.1)


def two_workers(repeats: int) -> Iterator[Line]:
    """Runs an hour, whatever `--cores` says."""
    found = in_turns({"sweep": sweep.swept, "alone": sweep.alone}, repeats)
    yield Line(found["sweep"], "one run alone", found["alone"], 1.8)


def start_up(arguments: str, target: float, repeats: int) -> Iterator[Line]:
    """Starts a second."""

    def rate(*command: str) -> Timing:
        with tempfile.TemporaryDirectory() as folder:
            return Timing(1 / python(*(each.replace("DIR", folder) for each in command)).seconds)

    imports = "import lightning, torchrl"
    own = partial(rate, "-m", "plasticine", *arguments.split())
    found = in_turns({"ours": own, "imports": partial(rate, "-c", imports)}, repeats)
    yield Line(found["ours"], f"`{imports}`", found["imports"], target)


def _measured(job: Work) -> Work:
    return job.but("trac", "metrics")


ROWS: dict[str, Callable[[int], Iterator[Line]]] = {
    "ppo": partial(against_peers, work.PPO, (SBX, SB3), 2, None),
    "ppo-trac": partial(against_peers, _measured(work.PPO), (SB3_TRAC,), 4, None),
    "td3-trac-walker": partial(against_peers, _measured(work.TD3), (SB3_TRAC,), 2, None),
    "td3-trac-dog": partial(against_peers, _measured(work.TD3_DOG), (SB3_TRAC,), 2, None),
    "td3": partial(against_peers, work.TD3, (SBX,), 1.2, 0.7),
    "sac": partial(against_peers, work.SAC, (SBX,), 1.2, 0.7),
    "sac-10": partial(against_peers, work.SAC_10, (SBX,), 1.2, 0.7),
    "pqn-atari": partial(against_floor, work.PQN),
    "ppo-procgen": partial(against_floor, work.PROCGEN),
    "spr": partial(against_floor, work.SPR),
    "ppo-craftax": partial(against_floor, work.CRAFTAX),
    "trac-step": one_trac_step,
    "metrics": ten_metrics,
    "methods": each_method,
    "sweep": two_workers,
    "help": partial(start_up, "--help", 5),
    "list": partial(start_up, "list", 5),
    "first-step": partial(
        start_up, "fit -c experiments/quickstart.yaml --stop_after 1 --run_dir DIR", 1 / 1.5
    ),
}
