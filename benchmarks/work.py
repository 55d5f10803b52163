"""What is timed: shipped experiments at their whole budgets, stopped early."""

from dataclasses import dataclass, field, replace
from typing import Any, Self


@dataclass(frozen=True)
class Work:
    """Steps up to `timed_from` cover warm-up and compilation. Laps of `lap` steps follow."""

    experiment: str
    timed_from: int
    lap: int
    settings: dict[str, Any] = field(default_factory=dict)
    fragments: tuple[str, ...] = ()

    def but(self, *fragments: str, **settings: Any) -> Self:
        """`model__hidden` stands for `model.hidden`."""
        dotted = {key.replace("__", "."): value for key, value in settings.items()}
        return replace(self, settings=self.settings | dotted, fragments=self.fragments + fragments)

    def lasting(self, timed_from: int, lap: int) -> Self:
        return replace(self, timed_from=timed_from, lap=lap)


def _plain(experiment: str, timed_from: int, lap: int, **settings: Any) -> Work:
    return Work(experiment, timed_from, lap).but(**settings)


FILLED = 1100
"""Steps of random actions, which leave the metrics enough inputs."""

WALKER = {"data__tasks": ["dmc/walker-walk"], "model__warmup_steps": FILLED}

PPO = _plain("continual_ppo_quadruped", 2048, 4096, data__tasks=["dmc/quadruped-walk"])
# The peers' TD3 reads raw observations.
_RAW_TD3 = _plain("standard_dmc", FILLED + 40, 300, model__normalize_observations=False)
TD3 = _RAW_TD3.but(**WALKER).lasting(FILLED + 40, 400)
TD3_DOG = _RAW_TD3.but(model__warmup_steps=FILLED)
SAC = _plain("sac_dmc", FILLED + 20, 250, model__updates_per_step=1, **WALKER)
SAC_10 = _plain("sac_dmc", FILLED + 4, 25, **WALKER)
PQN = _plain("standard_ale", 1024, 1024, data__tasks=["ale/Breakout"])
SPR = _plain("atari_100k", 202, 6, model__warmup_steps=200)
# One minibatch to a rollout. The arithmetic for each step is that of the whole rollout.
PROCGEN = _plain("standard_procgen", 2048, 2048, model__rollout_steps=32)
CRAFTAX = _plain("craftax", 8192, 8192, model__rollout_steps=8)
