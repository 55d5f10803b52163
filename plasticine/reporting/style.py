"""What all figures share. They are as wide as a two-column page, with text of 7 to 9 points."""

import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Item = TypeVar("Item")

WIDTH = 6.75
COLOURS = ("#000000", "#E69F00", "#0072B2", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#999999")
"""Okabe and Ito's, with grey for their yellow, which is faint on white."""

GREY = "#BBBBBB"
SETTINGS: Any = {
    # Or a name with two dollar signs would be read as a formula.
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "image.cmap": "cividis",
    # Publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
}


class Plot(NamedTuple):
    name: str
    section: str
    caption: str
    figure: Figure


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+")
        yield


def line_style(index: int) -> dict[str, Any]:
    """Hues that are close in grey differ in their dashes."""
    return {"color": COLOURS[index], "linestyle": "-" if index < 4 else (0, (4, 1))}


def grid(
    count: int, row_height: float, columns: int = 3, extra: float = 0, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    columns = 2 if (count, columns) == (4, 3) else min(count, columns)
    rows = -(-count // columns)
    figure = Figure((WIDTH, rows * row_height + extra), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def round_ticks(most: int, whole: bool = False) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], integer=whole, min_n_ticks=1)


def wrapped(text: str, width: int = 44) -> str:
    """Names can be long, but must leave room for the plot."""
    return textwrap.fill(text, width, max_lines=4, placeholder="…", break_on_hyphens=False)


def in_words(metric: str) -> str:
    words = metric.replace("_", " ").replace("/", " ").capitalize()
    return re.sub(r"\b[Nn]tk\b", "NTK", re.sub(r"\b[Gg]rama\b", "GraMa", words))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Top to bottom. As text, since hundreds of ticks would take seconds to lay out."""
    axes.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
    widest = sorted(names, key=len)[-5:]
    for row, name in enumerate(names):
        axes.text(-0.02, row, wrapped(name), size=7, in_layout=name in widest, **place)


def rows_height(names: Sequence[str]) -> float:
    lines = max(wrapped(name).count("\n") for name in names) + 1
    return 0.7 + len(names) * (0.04 + 0.12 * lines)


def pages(items: Sequence[Item], size: int) -> list[tuple[str, Sequence[Item]]]:
    """Parts of at most that size, each with a suffix for its figure's name."""
    parts = [items[start : start + size] for start in range(0, len(items), size)]
    return [(f"-{n}" * (len(parts) > 1), part) for n, part in enumerate(parts, 1)]
