"""From paths to the methods that a report compares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plasticine.analysis.buckets import by
from plasticine.analysis.course import listing
from plasticine.analysis.digest import Digest, digest_run
from plasticine.analysis.discovery import Found, discover
from plasticine.analysis.grouping import Group, differing, group_runs
from plasticine.analysis.manifest import Manifest
from plasticine.analysis.results import Method, Result
from plasticine.analysis.score_files import read_score_files
from plasticine.analysis.scoring import Scale, Scoring
from plasticine.analysis.scratch import is_scratch, stitched
from plasticine.errors import require

MAX_METHODS = 1000
HOW_AGENTS_RUN = ("data.keep_", "data.num_envs", "data.tasks")
"""Settings of a stream in which methods may differ and still face the same problem."""


@dataclass
class Benchmark:
    """Methods that share tasks. The first is the reference."""

    methods: list[Method]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for method in self.methods for task in method.tasks))

    def is_raw(self, scoring: Scoring) -> bool:
        own = (scoring.scales(method.settings) for method in self.methods if method.settings)
        return any(not scale.source for scales in own for scale in scales.values())


@dataclass
class Comparison:
    """`scales` are those of the runs' tasks; a score file's are normalised already."""

    benchmarks: list[Benchmark]
    scoring: Scoring
    scales: list[tuple[str, Scale]]
    studies: list[Manifest]
    score_files: list[Path]
    notes: list[str]


def compare(paths: Sequence[Path], options: Mapping[str, Any], shared_tasks: bool) -> Comparison:
    """`options` are settings of `Scoring`, which override any study's."""
    require(paths, "name at least one run folder, study or score file")
    found = discover(paths)
    runs = [entry.settings for entry in found.entries]
    require(runs or found.score_files, " ".join(found.notes))
    for option in options:
        require(runs, f"{option} has no effect on score files, which hold normalised scores")
    scoring = _scoring(found.studies.values(), options).suited_to(runs)
    groups = group_runs(found.entries)
    outside = read_score_files(list(found.score_files.values()))
    count = len(groups) + len(outside)
    require(count <= MAX_METHODS, f"{count:,} methods are more than the limit of {MAX_METHODS:,}")
    for group in groups:
        scoring.require_comparable(entry.settings for entry in group.entries)
    for method in outside:
        if any(method.name == group.name for group in groups):
            method.name += " (score file)"
    benchmarks = _benchmarks([*(_method(group, scoring, found) for group in groups), *outside])
    for benchmark in benchmarks:
        require(
            all(method.settings for method in benchmark.methods) or not benchmark.is_raw(scoring),
            f"{listing(benchmark.tasks, 3)}: there is no published range of returns, so runs "
            "cannot be compared with a score file. Give the file's, with `--range TASK LOW HIGH`; "
            "0 and 1 leave returns as they are.",
        )
    if shared_tasks:
        benchmarks = [_on_shared_tasks(benchmark, found) for benchmark in benchmarks]
    found.notes += _cautions(benchmarks, scoring)
    found.notes += [note for study in found.studies.values() for note in study.choices_at_ends()]
    scales = list(dict.fromkeys(pair for run in runs for pair in scoring.scales(run).items()))
    studies, files = list(found.studies.values()), list(found.score_files.values())
    return Comparison(benchmarks, scoring, scales, studies, files, found.notes)


def unlike_problems(methods: Sequence[Method]) -> list[str]:
    """The settings in which their streams differ. Tasks do if one comes in two streams."""
    keys = differing(method.settings for method in methods if method.settings)
    unlike = [k for k in keys if k.startswith("data.") and not k.startswith(HOW_AGENTS_RUN)]
    streams = {digest.course.tasks for method in methods for digest in method.digests}
    visits = [task for stream in streams for task in set(stream)]
    return unlike + ["data.tasks"] * (len(visits) > len(set(visits)))


def _scoring(studies: Iterable[Manifest], options: Mapping[str, Any]) -> Scoring:
    chosen: dict[str, Any] = {}
    ranges: dict[str, Any] = {}
    for study in studies:
        own = {key: value for key, value in study.report.items() if key != "ranges"}
        for into, settings, given in (
            (chosen, own, options),
            (ranges, study.report.get("ranges", {}), options.get("ranges", {})),
        ):
            for key, value in settings.items():
                require(
                    into.setdefault(key, value) == value or key in given,
                    f"the studies score differently: {key} is {into[key]} in one and {value} in "
                    f"{study.name}. Choose with an option.",
                )
    return Scoring(**{**chosen, **options, "ranges": {**ranges, **options.get("ranges", {})}})


def _method(group: Group, scoring: Scoring, found: Found) -> Method:
    """A seed that is there twice, as in a copied folder, is not a second sample."""
    kept: dict[object, tuple[Path, Digest]] = {}
    for entry in group.entries:
        path = entry.folder.path
        digest = digest_run(entry.folder, entry.settings, scoring, entry.problem)
        key = digest.course, entry.settings["seed"], entry.settings["data"].get("only")
        if key in kept:
            (path, digest), (spare, _) = sorted(
                [kept[key], (path, digest)], key=lambda pair: bool(pair[1].absence)
            )
            found.notes.append(f"Left out {spare}, which has the settings and seed of {path}.")
        kept[key] = path, digest
    digests = [digest for _, digest in kept.values()]
    found.notes += _describe_warnings(group.name, digests)
    digests = stitched(digests) if is_scratch(group.settings) else digests
    return Method(group.name, list(map(Result.of, digests)), digests, group.settings)


def _describe_warnings(method_name: str, digests: list[Digest]) -> list[str]:
    pairs = (pair for digest in digests for pair in digest.warnings.items())
    return [
        f"{method_name}: {condition} in {len(matches)} of {len(digests)} runs "
        f"(for example, {matches[0][1]})."
        for condition, matches in by(pairs, lambda pair: pair[0]).items()
    ]


def _benchmarks(methods: list[Method]) -> list[Benchmark]:
    components: list[tuple[set[str], list[int]]] = []
    for index, method in enumerate(methods):
        tasks, members = set(method.tasks), [index]
        for touched in [each for each in components if not each[0].isdisjoint(method.tasks)]:
            components.remove(touched)
            tasks, members = tasks | touched[0], members + touched[1]
        components.append((tasks, members))
    ordered = sorted(sorted(members) for _, members in components)
    return [Benchmark([methods[index] for index in members]) for members in ordered]


def _on_shared_tasks(benchmark: Benchmark, found: Found) -> Benchmark:
    shared = set.intersection(*(set(method.tasks) for method in benchmark.methods))
    names = listing([method.name for method in benchmark.methods])
    require(shared, f"shared_tasks: there is no task that all of {names} have")
    if dropped := [task for task in benchmark.tasks if task not in shared]:
        found.notes.append(f"Left out, as not every method has them: {listing(dropped, 60)}.")

    def narrowed(result: Result) -> Result:
        scores, areas = (
            {task: value for task, value in values.items() if task in shared}
            for values in (result.scores, result.areas)
        )
        # Retention is a mean over the whole stream.
        retention = result.retention if scores.keys() == result.scores.keys() else {}
        return replace(result, scores=scores, areas=areas, retention=retention)

    methods = []
    for method in benchmark.methods:
        results = [result for result in map(narrowed, method.results) if result.scores]
        digests = [d for d in method.digests if d.course.title in {r.stream for r in results}]
        methods.append(replace(method, results=results, digests=digests))
    return Benchmark(methods)


def _cautions(benchmarks: list[Benchmark], scoring: Scoring) -> list[str]:
    notes = []
    if len(benchmarks) > 1:
        parts = "; ".join(listing(benchmark.tasks, 3) for benchmark in benchmarks[:10])
        notes.append(
            f"The methods fall into {len(benchmarks)} sets that share no task, and each set is "
            f"compared within itself: {parts}."
        )
    for benchmark in benchmarks:
        if unlike := unlike_problems(benchmark.methods):
            notes.append(
                f"The methods on {listing(benchmark.tasks, 3)} did not face the same problem. They "
                f"differ in {listing(unlike)}."
            )
        keys = differing(method.settings for method in benchmark.methods if method.settings)
        unlike = [
            key for key in keys if key.startswith("Evaluation.") and key != "Evaluation.tasks"
        ]
        if unlike and scoring.returns == "evaluation":
            notes.append(f"The methods were not evaluated alike. They differ in {listing(unlike)}.")
    return notes
