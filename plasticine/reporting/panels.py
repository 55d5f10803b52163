"""Figures of one curve for each method: as lines, or as a heat map's rows if there are many."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, NullLocator

from plasticine.analysis.bootstrap import Estimate
from plasticine.reporting import style
from plasticine.reporting.style import Plot

STEPS = "Environment steps"
MOST_LINES = len(style.COLOURS)
MOST_METHODS_AS_LINES = 1 + 5 * (MOST_LINES - 1)
PANELS_IN_FIGURE = 12
HEAT_COLUMNS = 120
LOG_SPAN = 300
FEW_POINTS = 12


class Stray(NamedTuple):
    """A run with no score, which is drawn on its own."""

    values: np.ndarray
    failed: bool


@dataclass
class Curve:
    """NaN where it has no point. `marks` are where its method intervened."""

    x: np.ndarray
    y: Estimate
    strays: list[Stray] = field(default_factory=list)
    marks: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass
class Panel:
    """`tasks` names the stretches between boundaries; a name may be empty."""

    title: str
    x_label: str
    y_label: str
    curves: dict[str, Curve] = field(default_factory=dict)
    tasks: Sequence[str] = ()
    may_be_log: bool = False


def plot_panels(
    name: str,
    section: str,
    caption: str,
    panels: Sequence[Panel],
    methods: Sequence[str],
    prefer_lines: bool = False,
) -> Iterator[Plot]:
    """With `prefer_lines`, many methods go into several figures, each with the first."""
    present = [method for method in methods if any(method in panel.curves for panel in panels)]
    if len(present) > (MOST_METHODS_AS_LINES if prefer_lines else MOST_LINES):
        for suffix, own in style.pages(panels, 3):
            note = " With so many methods, each is a row, without intervals."
            yield Plot(name + suffix, section, caption + note, _heat_maps(own, present))
        return
    # A method keeps its colour from figure to figure, also where others are absent.
    ordered = methods if len(methods) <= MOST_LINES or prefer_lines else present
    for group, others in style.pages(ordered[1:], MOST_LINES - 1) or [("", [])]:
        shown = [*ordered[:1], *others]
        for suffix, own in style.pages(panels, PANELS_IN_FIGURE):
            if any(method in panel.curves for panel in own for method in shown):
                yield Plot(name + group + suffix, section, caption, _line_plots(own, shown))


def _line_plots(panels: Sequence[Panel], methods: Sequence[str]) -> Figure:
    handles = {
        style.wrapped(method, 40) + " " * index: Line2D([], [], **style.line_style(index))
        for index, method in enumerate(methods)
        if any(method in panel.curves for panel in panels)
    }
    longest = max(len(line.rstrip()) for label in handles for line in label.split("\n"))
    columns = min(len(handles), 100 // (longest + 8))
    lines = -(-len(handles) // columns) * max(label.count("\n") + 1 for label in handles)
    height = 2.6 if len(panels) == 1 else 1.9
    figure, all_axes = style.grid(len(panels), height, extra=0.1 + 0.16 * lines)
    for axes, panel in zip(all_axes, panels, strict=True):
        curves = {i: panel.curves[name] for i, name in enumerate(methods) if name in panel.curves}
        for index, curve in curves.items():
            _draw_curve(axes, curve, index)
        if panel.may_be_log and _spans_decades(_values(list(curves.values()))):
            axes.set_yscale("log")
            _plain_numbers(axes.yaxis)
        _draw_marks(axes, curves)
        _label(axes, panel, len(panels))
        axes.set_ylabel(panel.y_label)
    labels = [label.rstrip() for label in handles]
    figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=columns)
    return figure


def _draw_curve(axes: Axes, curve: Curve, index: int) -> None:
    look = style.line_style(index)
    for values, failed in curve.strays:
        if (known := np.isfinite(values)).any():
            x, y = curve.x[known], values[known]
            end: dict[str, Any] = {"marker": "x" if failed else ".", "markevery": [-1], "ms": 4}
            axes.plot(x, y, color=look["color"], linewidth=0.5, alpha=0.7, **end)
    if (known := np.isfinite(curve.y.value)).any():
        x, (y, low, high) = curve.x[known], (part[known] for part in curve.y)
        axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)
        axes.plot(x, y, marker="o" if len(x) <= FEW_POINTS else "", markersize=2.5, **look)


def _draw_marks(axes: Axes, curves: dict[int, Curve]) -> None:
    """A row of ticks for each method that intervened, in room made for them under the curves."""
    marked = {index: curve.marks for index, curve in curves.items() if len(curve.marks)}
    if not marked:
        return
    scale = axes.yaxis.get_transform()
    low, high = scale.transform(np.array(axes.get_ylim()))
    axes.set_ylim(*scale.inverted().transform([low - 0.055 * len(marked) * (high - low), high]))
    for row, (index, marks) in enumerate(marked.items()):
        heights = np.full(len(marks), 0.03 + 0.05 * row)
        where = axes.get_xaxis_transform()
        axes.plot(marks, heights, "^", color=style.COLOURS[index], ms=4.5, mew=0, transform=where)


def _heat_maps(panels: Sequence[Panel], methods: Sequence[str]) -> Figure:
    figure, all_axes = style.grid(len(panels), style.rows_height(methods) + 0.6)
    for axes, panel in zip(all_axes, panels, strict=True):
        # A value over steps stands for those before it. Any other is in the middle of its cell.
        gaps = [np.diff(curve.x).min() for curve in panel.curves.values() if len(curve.x) > 1]
        half = 0 if panel.x_label == STEPS else min(gaps, default=1) / 2
        start, end = np.add(_extent(panel), (-half, half))
        columns = np.linspace(start, end, 2 * HEAT_COLUMNS + 1)[1::2] - half
        rows = np.array([_heat_row(panel.curves.get(method), columns) for method in methods])
        is_log = panel.may_be_log and _spans_decades(rows)
        extent = start, end, len(methods) - 0.5, -0.5
        norm = LogNorm() if is_log else Normalize()
        image = axes.imshow(rows, norm=norm, aspect="auto", interpolation="none", extent=extent)
        bar = figure.colorbar(
            image,
            ax=axes,
            location="top",
            label=": ".join(filter(None, [style.wrapped(panel.title, 30), panel.y_label])),
            pad=0.15 / figure.get_figheight(),
            fraction=0.1 / figure.get_figheight(),
            aspect=20,
        )
        if is_log:
            _plain_numbers(bar.ax.xaxis)
        _label(axes, panel, len(panels))
        axes.set(yticks=[], title="", xlim=(start, end))
    style.name_rows(all_axes[0], methods)
    return figure


def _heat_row(curve: Curve | None, columns: np.ndarray) -> np.ndarray:
    """Each point colours the stretch that it ends. With no finished run, the furthest is shown."""
    if curve is None:
        return columns * np.nan
    values = curve.y.value
    if not np.isfinite(values).any():
        values = max(
            [values, *(s.values for s in curve.strays)], key=lambda v: np.isfinite(v).sum()
        )
    known = np.isfinite(values)
    return np.append(values[known], np.nan)[curve.x[known].searchsorted(columns)]


def _label(axes: Axes, panel: Panel, neighbours: int) -> None:
    start, end = _extent(panel)
    margin = 0.01 * (end - start)
    axes.set(xlabel=panel.x_label, xlim=(start - margin, end + margin))
    whole = all((curve.x % 1 == 0).all() for curve in panel.curves.values())
    axes.xaxis.set_major_locator(style.round_ticks(8 if neighbours == 1 else 4, whole))
    if panel.x_label == STEPS:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    edges, where = np.linspace(start, end, len(panel.tasks) + 1), axes.get_xaxis_transform()
    if 1 < len(panel.tasks) <= 100:
        axes.vlines(edges[1:-1], 0, 1, transform=where, color=style.GREY, linewidth=0.5, zorder=0.5)
    room = 110 // min(neighbours, 3)
    named = any(panel.tasks) and max(map(len, panel.tasks)) * len(panel.tasks) <= 1.4 * room
    for task, middle in zip(
        panel.tasks if named else (), (edges[:-1] + edges[1:]) / 2, strict=False
    ):
        axes.text(middle, 1.01, task, transform=where, ha="center", va="bottom", size=5.5)
    axes.set_title(style.wrapped(panel.title, room - 6), pad=12 if named else 6)


def _extent(panel: Panel) -> tuple[float, float]:
    start = 0 if panel.x_label == STEPS else min(curve.x[0] for curve in panel.curves.values())
    return start, max(start + 1e-9, *(curve.x[-1] for curve in panel.curves.values()))


def _values(curves: Sequence[Curve]) -> np.ndarray:
    parts = [v for curve in curves for v in (curve.y.value, *(s.values for s in curve.strays))]
    return np.concatenate([[], *parts])


def _spans_decades(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return bool(len(known)) and known.min() > 0 and known.max() > LOG_SPAN * known.min()


def _plain_numbers(axis: Any) -> None:
    """Matplotlib's own labels for a logarithmic axis are formulas."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
