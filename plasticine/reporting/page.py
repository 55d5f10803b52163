"""`index.html`, which holds its own figures and loads nothing."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from plasticine.analysis.bootstrap import MIN_RUNS
from plasticine.analysis.buckets import by
from plasticine.analysis.comparison import Benchmark, Comparison
from plasticine.analysis.course import listing
from plasticine.analysis.grouping import assignments, differing
from plasticine.analysis.summary import INCOMPLETE, Summary
from plasticine.reporting import tables
from plasticine.reporting.figures import Picture


def render_page(
    comparison: Comparison,
    summaries: Sequence[Sequence[Summary]],
    pictures: Sequence[Sequence[Picture]],
    notes: Sequence[str],
) -> str:
    loader = PackageLoader(__package__, ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"base64": lambda data: b64encode(data).decode(), "values": assignments}
    parts = zip(comparison.benchmarks, summaries, pictures, strict=True)
    return templates.get_template("page.html").render(
        title=listing([study.name for study in comparison.studies]) or "Report",
        comparison=comparison,
        benchmarks=[_benchmark(*part) for part in parts],
        trials=[trial for study in comparison.studies for trial in study.trials],
        notes=notes,
        footnote=f"{INCOMPLETE} {tables.LEFT_OUT}",
        min_runs=MIN_RUNS,
        version=version("plasticine"),
    )


def _benchmark(
    benchmark: Benchmark, summaries: Sequence[Summary], pictures: Sequence[Picture]
) -> dict[str, Any]:
    header, rows = tables.cells(summaries)
    own = {method.name: method.settings for method in benchmark.methods if method.settings}
    keys = {key: values for key, values in differing(own.values()).items() if key != "data.tasks"}
    settings = {
        name: {key: values[index] for key, values in keys.items() if values[index] is not None}
        for index, name in enumerate(own)
    }
    streams = dict.fromkeys(result.stream for each in benchmark.methods for result in each.results)
    return {
        "title": listing(list(streams), 4),
        "task_count": len(benchmark.tasks),
        "header": header,
        "rows": rows,
        "is_complete": all(summary.is_complete for summary in summaries),
        "reference": summaries[0].label,
        "baselines": listing([name for name in by(summaries, lambda s: s.baseline) if name]),
        "sections": by(pictures, lambda picture: picture.section),
        "settings": settings if keys else {},
    }
