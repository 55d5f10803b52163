"""Each suite's section of `data`. None of them needs the suite's simulator to be installed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from plasticine.errors import require, require_below_one, require_non_negative, require_positive

METAWORLD_STEPS = 500
PROCGEN_LEVELS = 2**31 - 1


@dataclass(frozen=True)
class Atari:
    """The agent sees the latest four grey frames of 84 × 84. Logged returns are raw whole games.

    Args:
        frame_skip: Frames for each step. The agent sees the brighter of the last two.
        sticky_actions: The chance, at each frame, that the console repeats its previous action.
        life_loss_ends_episode: Whether the learner takes a lost life for a true end.
        clip_rewards: Whether the learner's rewards are clipped to ±1.
        max_noops: A game starts after a random number of frames, below this, without an action.
        fire_on_start: Whether FIRE is pressed as a game starts, where it has that action.
        max_frames: The time limit of a game.
        all_actions: Whether to offer all 18 actions, so that any games can share a network.
    """

    frame_skip: int = 4
    sticky_actions: float = 0.0
    life_loss_ends_episode: bool = True
    clip_rewards: bool = True
    max_noops: int = 30
    fire_on_start: bool = True
    max_frames: int = 108_000
    all_actions: bool = False

    def __post_init__(self) -> None:
        require_positive("data.ale", frame_skip=self.frame_skip)
        require(
            self.max_noops == 0 or self.max_noops > 1,
            f"data.ale.max_noops must be 0, or 2 or more, not {self.max_noops}",
        )
        require_below_one("data.ale", sticky_actions=self.sticky_actions)
        require(
            self.max_noops + self.frame_skip < self.max_frames < 2**31,
            "data.ale.max_frames must be more than max_noops + frame_skip, and less than 2³¹",
        )


@dataclass(frozen=True)
class Procgen:
    """Each episode plays a level drawn from a range.

    Args:
        mode: The difficulty.
        levels: How many levels the range holds; null for all.
        start_level: The first of them.
    """

    mode: Literal["easy", "hard"] = "easy"
    levels: int | None = None
    start_level: int = 0

    def __post_init__(self) -> None:
        require_positive("data.procgen", levels=self.levels)
        require_non_negative("data.procgen", start_level=self.start_level)
        require(
            self.levels or not self.start_level,
            "data.procgen.start_level has no effect unless data.procgen.levels is set",
        )
        require(
            self.start_level + (self.levels or 0) <= PROCGEN_LEVELS,
            f"data.procgen: levels are numbered below {PROCGEN_LEVELS:,}",
        )


@dataclass(frozen=True)
class MetaWorld:
    """The goal is observed, and drawn again for each episode.

    Args:
        episode_steps: The time limit, in steps of the simulator.
    """

    episode_steps: int = 200

    def __post_init__(self) -> None:
        require(
            0 < self.episode_steps <= METAWORLD_STEPS,
            f"data.metaworld.episode_steps must be from 1 to {METAWORLD_STEPS}",
        )


@dataclass(frozen=True)
class Dataset:
    """Labelled samples.

    Args:
        folder: Where the files of a published data set are; null to download them into a cache.
        samples: How many training samples to use, the same for every seed; null for all.
    """

    folder: str | None = None
    samples: int | None = None

    def __post_init__(self) -> None:
        require_positive("data.dataset", samples=self.samples)


SETTINGS = {"ale": Atari, "procgen": Procgen, "metaworld": MetaWorld, "dataset": Dataset}


def unused_suites(tasks: Sequence[str]) -> list[str]:
    used = {task.partition("/")[0] for task in tasks}
    return [suite for suite in SETTINGS if suite not in used]
