"""Methods and their scores, whether from run folders or from score files."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from plasticine.analysis.aggregates import Run, Sample
from plasticine.analysis.buckets import by
from plasticine.analysis.digest import Digest
from plasticine.run.identity import Settings


@dataclass
class Result:
    """One run. If it has an `absence`, its scores are NaN.

    Attributes:
        stream: The name of its task or tasks.
        areas: The area under each task's curve, if known.
        in_turn: The scores in the order in which their tasks came, if that is known.
    """

    stream: str
    seed: str
    scores: dict[str, float]
    absence: str | None = None
    areas: dict[str, float] = field(default_factory=dict)
    retention: dict[str, float] = field(default_factory=dict)
    in_turn: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, digest: Digest) -> "Result":
        course, seed = digest.course, str(digest.settings["seed"])
        if digest.absence:
            return cls.absent(course.title, seed, course.labels(course.order), digest.absence)
        scores, areas = (
            dict(zip(course.labels(digest.order), digest.by_task[name].tolist(), strict=True))
            for name in ("score", "area")
        )
        return cls(course.title, seed, scores, None, areas, digest.retention, list(scores.values()))

    @classmethod
    def absent(cls, stream: str, seed: str, tasks: Iterable[str], absence: str) -> "Result":
        return cls(stream, seed, dict.fromkeys(tasks, math.nan), absence)


@dataclass
class Method:
    """Runs that differ in seed and task alone. One from a score file has no `settings`."""

    name: str
    results: list[Result]
    digests: list[Digest] = field(default_factory=list)
    settings: Settings | None = None

    def __post_init__(self) -> None:
        self.results = [*self.results, *self._missing_seeds()]
        # Intervals must not depend on the order of files or rows.
        self.results.sort(key=lambda result: (result.stream, len(result.seed), result.seed))

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for result in self.results for task in result.scores))

    @property
    def scored(self) -> list[Result]:
        return [result for result in self.results if not result.absence]

    def sample(self, of: str = "scores") -> Sample:
        return Sample(self.strata(of))

    def strata(self, of: str) -> list[list[Run]]:
        return [[getattr(each, of) for each in own] for own in _by_stream(self.scored).values()]

    def absences(self) -> Iterator[str]:
        """Every run without a score, by seed."""
        streams = _by_stream(self.results)
        for stream, results in streams.items():
            where = f" on {stream}" * (len(streams) > 1)
            for absence, own in by(results, lambda result: result.absence).items():
                if absence:
                    seeds = ", ".join(result.seed for result in own)
                    yield f"seed{'s' * (len(own) > 1)} {seeds}{where}: {absence}"

    def _missing_seeds(self) -> Iterator[Result]:
        """Those of the task with the most seeds, on tasks that have no others."""
        streams = _by_stream(self.results)
        seeds = {stream: {each.seed for each in own} for stream, own in streams.items()}
        most = max(seeds.values(), key=len)
        for stream, own in seeds.items():
            for seed in most - own if own < most else ():
                yield Result.absent(stream, seed, streams[stream][0].scores, "missing")


def _by_stream(results: Iterable[Result]) -> dict[str, list[Result]]:
    return by(results, lambda result: result.stream)
