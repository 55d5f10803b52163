"""Figures of estimates and their intervals: aggregates, profiles, improvements, correlations."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plasticine.analysis.aggregates import AGGREGATES
from plasticine.analysis.bootstrap import Estimate
from plasticine.analysis.correlations import Correlation
from plasticine.analysis.summary import TITLES, Summary, ranked
from plasticine.reporting import style
from plasticine.reporting.panels import MOST_LINES, MOST_METHODS_AS_LINES, Curve, Panel, plot_panels
from plasticine.reporting.style import Plot

CONTINUAL = ("average_performance", "forgetting", "forward_transfer")
NEUTRAL = {"improvement": 0.5, "forgetting": 0, "forward_transfer": 0}
THRESHOLDS = 101
MOST_IN_PAIRS = 30
BARS = "Bars are 95% bootstrap intervals."


def aggregates(summaries: Sequence[Summary], score_label: str) -> Iterator[Plot]:
    caption = (
        "Aggregates over all tasks and finished runs. A lower optimality gap is better. The dotted "
        f"line is {summaries[0].label}. {BARS}"
    )
    yield from _interval_plot("aggregates", "Scores", caption, summaries, AGGREGATES, score_label)


def continual_scores(summaries: Sequence[Summary]) -> Iterator[Plot]:
    caption = (
        "Average performance is on all tasks at the end of the stream, and forgetting its fall "
        "since each was trained. Forward transfer compares the area under each task's curve with "
        f"that of a new agent: below 0, the stream has made learning harder. {BARS}"
    )
    yield from _interval_plot("continual", "Task by task", caption, summaries, CONTINUAL, "")


def improvements(summaries: Sequence[Summary]) -> Iterator[Plot]:
    caption = (
        f"The chance that a run scores above one of {summaries[0].label} on the same task, with "
        f"ties as half. {BARS}"
    )
    x_label = style.wrapped(f"Against {summaries[0].label}", 60)
    yield from _interval_plot("improvement", "Scores", caption, summaries, ["improvement"], x_label)
    samples = {each.label: each.sample for each in summaries if each.sample}
    if not 2 < len(samples) <= MOST_IN_PAIRS:
        return
    matrix = np.array(
        [[x.improvement_on(y, False).value for y in samples.values()] for x in samples.values()]
    )
    names = [f"{label} ({number})" for number, label in enumerate(samples, 1)]
    figure, [axes] = style.grid(1, style.rows_height(names) + 0.6)
    image = axes.imshow(matrix, cmap="PuOr", vmin=0, vmax=1, aspect="auto", interpolation="none")
    style.name_rows(axes, names)
    axes.set_xticks(range(len(names)), map(str, range(1, len(names) + 1)), size=6)
    axes.set_xlabel("Method improved on")
    for (row, column), value in np.ndenumerate(matrix) if len(names) <= 12 else ():
        colour = "white" if abs(value - 0.5) > 0.3 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", size=6.5, color=colour)
    figure.colorbar(image, label="Probability")
    caption = "The probability that each row's method improves on each column's."
    yield Plot("improvement_pairs", "Scores", caption, figure)


def performance_profiles(summaries: Sequence[Summary], score_label: str) -> Iterator[Plot]:
    samples = {each.label: each.sample for each in summaries if each.sample}
    if not samples:
        return
    # One outlier, as on Atari, would squeeze all else into a corner.
    scores = np.concatenate([sample.scores for sample in samples.values()])
    low, high = np.quantile(scores, [0.02, 0.98], method="nearest")
    margin = 0.03 * (high - low) or 0.5
    thresholds = np.linspace(low - margin, high + margin, THRESHOLDS)
    panel = Panel("", f"{score_label}, τ", "Share of scores above τ")
    for label, sample in samples.items():
        panel.curves[label] = Curve(
            thresholds, sample.profile(thresholds, len(samples) <= MOST_METHODS_AS_LINES)
        )
    caption = "Performance profiles over all tasks and finished runs, with 95% bootstrap bands."
    labels = [summary.label for summary in summaries]
    yield from plot_panels(
        "performance_profiles", "Scores", caption, [panel], labels, prefer_lines=True
    )


def correlations(found: Sequence[Correlation]) -> Iterator[Plot]:
    caption = (
        "Spearman's correlation, across runs, of each metric half-way through with the score in "
        "the second half. On the right is what remains of it among runs that had scored alike so "
        "far. Runs of methods that fire at a switch are left out, because they change the network "
        f"that was measured. {BARS} They hold for these methods, and others may differ."
    )
    columns = {
        "With the later score": [each.plain for each in found],
        "Given the score so far": [each.partial for each in found],
    }
    if found:
        labels = [style.in_words(each.metric.replace("/", ": ")) for each in found]
        figure = _bars(labels, [style.COLOURS[2]] * len(found), columns, "Rank correlation")
        for axes in figure.axes:
            axes.set_xlim(-1, 1)
            _mark(axes, 0)
        yield Plot("correlations", "Plasticity metrics", caption, figure)


def _interval_plot(
    name: str,
    section: str,
    caption: str,
    summaries: Sequence[Summary],
    keys: Sequence[str],
    x_label: str,
) -> Iterator[Plot]:
    """Too many methods for a colour each are ranked by the first key, the reference in black."""
    keys = [key for key in keys if any(key in each.estimates for each in summaries)]
    rows = [each for each in summaries if any(key in each.estimates for key in keys)]
    if not rows:
        return
    if len(summaries) <= MOST_LINES:
        colours = [style.COLOURS[summaries.index(each)] for each in rows]
    else:
        rows = ranked(rows, keys[0])
        colours = [style.COLOURS[0 if each is summaries[0] else 2] for each in rows]
    columns = {TITLES[k]: [each.estimates.get(k, Estimate()) for each in rows] for k in keys}
    figure = _bars([each.label for each in rows], colours, columns, x_label)
    for axes, key in zip(figure.axes, keys, strict=True):
        if key in NEUTRAL:
            _mark(axes, NEUTRAL[key])
        elif key in summaries[0].estimates:
            _mark(axes, summaries[0].estimates[key].value)
        if key == "improvement":
            axes.set_xlim(-0.02, 1.02)
    yield Plot(name, section, caption, figure)


def _bars(
    labels: Sequence[str],
    colours: Sequence[str],
    columns: Mapping[str, Sequence[Estimate]],
    x_label: str,
) -> Figure:
    places = np.arange(len(labels))
    figure, all_axes = style.grid(len(columns), style.rows_height(labels) + 0.2, columns=4)
    for axes, (title, estimates) in zip(all_axes, columns.items(), strict=True):
        value, low, high = np.array(estimates).T
        axes.hlines(places, low, high, colors=colours, linewidth=5, alpha=0.45)
        axes.scatter(value, places, c=colours, s=14, linewidths=0, zorder=3)
        axes.set(title=title, yticks=[], ylim=(len(labels) - 0.5, -0.5), axisbelow=True)
        axes.xaxis.set_major_locator(style.round_ticks(4 if len(columns) > 2 else 6))
        axes.grid(axis="x", color=style.GREY, linewidth=0.3)
    style.name_rows(all_axes[0], labels)
    figure.supxlabel(x_label, size=8)
    return figure


def _mark(axes: Axes, x: float) -> None:
    axes.axvline(x, color="black", linewidth=0.6, linestyle=":")
