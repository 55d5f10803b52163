"""A report's numbers as data frames, as CSV, as LaTeX, and as cells to read."""

import math
from collections.abc import Collection, Sequence

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from plasticine.analysis.bootstrap import Estimate
from plasticine.analysis.correlations import Correlation
from plasticine.analysis.grouping import assignments
from plasticine.analysis.manifest import Manifest
from plasticine.analysis.summary import INCOMPLETE, TITLES, Summary
from plasticine.run.cells import as_cell

Benchmarks = Sequence[Sequence[Summary]]

LEFT_OUT = "Some runs have no score, and are not in these figures."


def summary_frame(benchmarks: Benchmarks, scored_by: str) -> pd.DataFrame:
    everyone = [summary for summaries in benchmarks for summary in summaries]
    rows = []
    for number, summaries in enumerate(benchmarks, 1):
        for summary in summaries:
            method = summary.method
            row: dict[str, object] = {"method": method.name}
            for key in dict.fromkeys(["iqm", *_keys(everyone)]):
                row |= _three_columns(key, summary.estimates.get(key, Estimate()))
            row |= {"tasks": len(method.tasks), "runs": len(method.scored)}
            row |= {"runs_expected": len(method.results), "complete": summary.is_complete}
            row |= {
                "benchmark": number,
                "scored_by": scored_by if method.settings else "score file",
            }
            rows.append(row | {"baseline": summary.baseline, "notes": "; ".join(summary.notes)})
    return pd.DataFrame(rows)


def scores_frame(benchmarks: Benchmarks) -> pd.DataFrame:
    """As a score file. A run without a score has its rows, with that cell empty."""
    rows = [
        (summary.method.name, task, result.seed, score, result.stream)
        for summaries in benchmarks
        for summary in summaries
        for result in summary.method.results
        for task, score in result.scores.items()
    ]
    return pd.DataFrame(rows, columns=["method", "task", "seed", "score", "stream"])


def final_metrics_frame(benchmarks: Benchmarks) -> pd.DataFrame:
    rows = [
        (summary.method.name, run.course.title, run.settings["seed"], metric, value)
        for summaries in benchmarks
        for summary in summaries
        for run in summary.method.digests
        if not run.absence
        for metric, value in run.latest.items()
    ]
    return pd.DataFrame(rows, columns=["method", "stream", "seed", "metric", "value"])


def correlations_frame(benchmarks: Sequence[Sequence[Correlation]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"metric": each.metric}
        | _three_columns("correlation", each.plain)
        | _three_columns("partial", each.partial)
        | {"runs": each.runs, "benchmark": number}
        for number, own in enumerate(benchmarks, 1)
        for each in own
    )


def tuning_frame(studies: Sequence[Manifest]) -> pd.DataFrame:
    rows = [
        (t.method, t.number, assignments(t.values), t.score, t.chosen, t.problem, study.name)
        for study in studies
        for t in study.trials
    ]
    columns = ["method", "trial", "values", "score", "chosen", "problem", "study"]
    return pd.DataFrame(rows, columns=columns).astype({"score": float})


def as_csv(frame: pd.DataFrame, float_format: str | None = None) -> bytes:
    text = frame.select_dtypes(exclude=["number", "bool"]).map(as_cell, na_action="ignore")
    safe = frame.assign(**{str(column): text[column] for column in text})
    return safe.to_csv(index=False, float_format=float_format, lineterminator="\n").encode()


def cells(
    summaries: Sequence[Summary], wanted: Collection[str] = TITLES
) -> tuple[list[str], list[list[str]]]:
    """A header and rows, with each estimate as `value [low, high]`."""
    keys = [key for key in _keys(summaries) if key in wanted]
    columns = [_column([each.estimates.get(key, Estimate()) for each in summaries]) for key in keys]
    rows = [
        [each.label, f"{len(each.method.scored)}/{len(each.method.results)}", *own]
        for each, *own in zip(summaries, *columns, strict=True)
    ]
    return ["Method", "Runs", *(TITLES[key] for key in keys)], rows


def as_latex(benchmarks: Benchmarks) -> str:
    """Tabulars narrow enough for a page, to go inside a table of the user's."""
    tables = []
    for summaries in benchmarks:
        for keys in (
            ("iqm", "mean", "improvement"),
            ("average_performance", "forgetting", "forward_transfer"),
        ):
            header, rows = cells(summaries, keys)
            if len(header) > 2 or "iqm" in keys:
                tables.append(_tabular(header, rows, all(each.is_complete for each in summaries)))
    return "% Needs \\usepackage{booktabs}. Brackets hold 95% intervals.\n" + "\n".join(tables)


def _three_columns(key: str, estimate: Estimate) -> dict[str, float]:
    return dict(zip((key, f"{key}_low", f"{key}_high"), map(float, estimate), strict=True))


def _tabular(header: list[str], rows: list[list[str]], is_complete: bool) -> str:
    # In braces, or a name that starts with [ or * would belong to the \\ before it.
    body = [[f"{{{_latex(name)}}}", runs, *map(_numbers, rest)] for name, runs, *rest in rows]
    lines = [
        rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in body),
        r"\bottomrule",
    ]
    if not is_complete:
        note = _latex(f"{INCOMPLETE} {LEFT_OUT}")
        lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{\footnotesize {note}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex(text: str) -> str:
    escaped = unicode_to_latex(text, unknown_char_warning=False)
    # In LaTeX's default encoding a bar prints as a dash, and two hyphens as one.
    escaped = escaped.replace("|", r"\textbar{}").replace("--", "-{}-")
    return escaped.replace(r"\textdagger", r"$\dagger$")


def _numbers(cell: str) -> str:
    value, _, interval = cell.replace("−", "-").partition(" ")
    return (
        "--" if cell == "–" else f"${value}$" + rf" {{\scriptsize ${interval}$}}" * bool(interval)
    )


def _keys(summaries: Sequence[Summary]) -> list[str]:
    return [key for key in TITLES if any(key in summary.estimates for summary in summaries)]


def _column(estimates: Sequence[Estimate]) -> list[str]:
    largest = max((abs(each.value) for each in estimates if math.isfinite(each.value)), default=0)
    form = f"z.{3 if largest < 10 else 1 if largest < 1000 else 0}f"
    texts = [
        f"{value:{form}}" + f" [{low:{form}}, {high:{form}}]" * math.isfinite(low)
        for value, low, high in estimates
    ]
    return ["–" if text == "nan" else text.replace("-", "−") for text in texts]
