"""`plasticine.report`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from plasticine.analysis.comparison import compare
from plasticine.analysis.correlations import correlate
from plasticine.analysis.summary import Summary, ranked, summarize
from plasticine.reporting import tables, terminal
from plasticine.reporting.destination import Destination
from plasticine.reporting.figures import draw
from plasticine.reporting.page import render_page


@dataclass(frozen=True)
class Report:
    """What was written.

    Attributes:
        page: The path of `index.html`.
        summary, scores: The contents of `summary.csv` and `scores.csv`.
        notes: What was left out, and what to beware of.
    """

    page: Path
    summary: pd.DataFrame
    scores: pd.DataFrame
    notes: list[str]
    benchmarks: list[list[Summary]] = field(repr=False)


def report(
    *paths: str | os.PathLike[str],
    out: str | os.PathLike[str],
    score: str | None = None,
    returns: str | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    shared_tasks: bool = False,
) -> Report:
    """Do what `plasticine report` does.

    Args:
        paths: Run folders, folders that hold them, studies, and score files.
        out: The folder to write.
        score: `final` or `auc`; by default the study's, or else `final`.
        returns: `training` or `evaluation`; by default the latter if every run has it.
        ranges: For a task, the returns that count as 0 and 1.
        shared_tasks: Whether to leave out the tasks that not every method has.
    """
    inputs = [Path(path).expanduser() for path in paths]
    destination = Destination(Path(out).expanduser(), inputs)
    given = {"score": score, "returns": returns, "ranges": ranges}
    comparison = compare(
        inputs, {key: value for key, value in given.items() if value}, shared_tasks
    )
    scoring, benchmarks = comparison.scoring, comparison.benchmarks
    summaries = [summarize(benchmark, scoring) for benchmark in benchmarks]
    correlations = [correlate(benchmark.methods, scoring.returns) for benchmark in benchmarks]
    parts = zip(benchmarks, summaries, correlations, strict=True)
    pictures = [
        draw(own, found, scoring, benchmark.is_raw(scoring), f"{number}-" * (len(benchmarks) > 1))
        for number, (benchmark, own, found) in enumerate(parts, 1)
    ]
    notes = comparison.notes + [
        f"{summary.method.name}: {note}"
        for own in summaries
        for summary in own
        for note in summary.notes
    ]
    summary = tables.summary_frame(summaries, f"{scoring.score} {scoring.returns}")
    scores = tables.scores_frame(summaries)
    files = {
        f"{picture.path}.{kind}": content
        for own in pictures
        for picture in own
        for kind, content in (("png", picture.png), ("pdf", picture.pdf))
    }
    files["summary.csv"] = tables.as_csv(summary, "%.10g")
    files["scores.csv"] = tables.as_csv(scores)
    if len(final_metrics := tables.final_metrics_frame(summaries)):
        files["final_metrics.csv"] = tables.as_csv(final_metrics, "%.6g")
    if any(correlations):
        files["correlations.csv"] = tables.as_csv(tables.correlations_frame(correlations), "%.4f")
    if any(study.trials for study in comparison.studies):
        files["tuning.csv"] = tables.as_csv(tables.tuning_frame(comparison.studies), "%.10g")
    files["summary.tex"] = tables.as_latex(summaries).encode()
    files["index.html"] = render_page(comparison, summaries, pictures, notes).encode()
    destination.write(files)
    return Report(destination.folder / "index.html", summary, scores, notes, summaries)


def show(written: Report) -> None:
    """Its headline figures, from the best method down, and its notes."""
    screen = terminal.console()
    for summaries in written.benchmarks:
        shown = tables.cells(ranked(summaries, "iqm"), ("iqm", "improvement"))
        screen.print(terminal.table(*shown), "")
    for line in (*written.notes, f"Report: {written.page}"):
        screen.print(line, soft_wrap=True)
