"""Every figure of a report, drawn and saved as PNG and PDF."""

import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import NamedTuple

from plasticine.analysis.correlations import Correlation
from plasticine.analysis.scoring import Scoring
from plasticine.analysis.summary import Summary
from plasticine.reporting import curves, intervals, snapshots
from plasticine.reporting.style import Plot, paper_style

MAX_PIXELS = 8000


class Picture(NamedTuple):
    """`path` is within the report's folder, and has no suffix."""

    path: str
    section: str
    caption: str
    png: bytes
    pdf: bytes


def draw(
    summaries: Sequence[Summary],
    correlations: Sequence[Correlation],
    scoring: Scoring,
    is_raw: bool,
    prefix: str,
) -> list[Picture]:
    pictures: dict[str, Picture] = {}
    score_label = "Return" if is_raw else "Normalised score"
    with paper_style():
        for plot in _plots(summaries, correlations, scoring, score_label):
            # A user's metric may have any name.
            path = "figures/" + re.sub(r"[^a-z0-9_-]", "_", prefix + plot.name.lower())[:100]
            while path in pictures:
                path += "_"
            pictures[path] = _saved(plot, path)
    return list(pictures.values())


def _plots(
    summaries: Sequence[Summary],
    correlations: Sequence[Correlation],
    scoring: Scoring,
    score_label: str,
) -> Iterator[Plot]:
    yield from curves.aggregate_curves(summaries, scoring)
    yield from curves.learning_curves(summaries, scoring)
    yield from curves.task_scores(summaries, score_label)
    yield from intervals.aggregates(summaries, score_label)
    yield from intervals.performance_profiles(summaries, score_label)
    yield from intervals.improvements(summaries)
    yield from intervals.continual_scores(summaries)
    yield from snapshots.evaluation_matrices(summaries, score_label)
    yield from intervals.correlations(correlations)
    yield from curves.metric_curves(summaries)
    yield from snapshots.profiles(summaries)


def _saved(plot: Plot, path: str) -> Picture:
    figure, png, pdf = plot.figure, BytesIO(), BytesIO()
    # Laid out once. With an engine, each save would draw the figure twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png, format="png", dpi=min(200, MAX_PIXELS / figure.get_figheight()))
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(path, plot.section, plot.caption, png.getvalue(), pdf.getvalue())
