"""Figures of the agent at chosen moments: evaluation matrices, activations' shapes, spectra."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from plasticine.analysis.buckets import by
from plasticine.analysis.summary import Summary
from plasticine.reporting import style
from plasticine.reporting.curves import KEY, curve_of
from plasticine.reporting.panels import Panel, plot_panels
from plasticine.reporting.style import Plot

MOST_NUMBERED_CELLS = 6
MATRICES_IN_FIGURE = 9
EIGENVALUE_FLOOR = 1e-9
"""As a share of the largest. Below it, float32 leaves only noise."""

PROFILES = {
    "rational/shape": ("rational_shapes", "Rational activations", "Input", "Output"),
    "ntk_eigenvalue": ("ntk_spectra", "NTK spectra", "Index", "Eigenvalue"),
}


def profiles(summaries: Sequence[Summary]) -> Iterator[Plot]:
    for kind, (name, section, x_label, y_label) in PROFILES.items():
        is_spectrum, panels = kind == "ntk_eigenvalue", dict[str, Panel]()
        for summary in summaries:
            digests = summary.method.digests
            for key in dict.fromkeys(
                key for run in digests for key in run.profiles if key[0] == kind
            ):
                runs = [run for run in digests if key in run.profiles]
                x = max((run.profiles[key][0] for run in runs), key=len)
                points = (run.profiles[key] for run in runs)
                rows = [np.interp(x, own[0], own[1], right=np.nan) for own in points]
                if is_spectrum:
                    rows = [np.where(y > EIGENVALUE_FLOOR * y[0], y, np.nan) for y in rows]
                blank = Panel(key[1], x_label, y_label, may_be_log=is_spectrum)
                panels.setdefault(key[1], blank).curves[summary.label] = curve_of(x, runs, rows)
        own, labels = [panels[key] for key in sorted(panels)], [each.label for each in summaries]
        caption = f"{section} at each run's latest measurement. {KEY}"
        yield from plot_panels(name, section, caption, own, labels, prefer_lines=True)


def evaluation_matrices(summaries: Sequence[Summary], score_label: str) -> Iterator[Plot]:
    matrices = []
    for summary in summaries:
        evaluated = [run for run in summary.method.digests if run.matrix is not None]
        streams = by(evaluated, lambda run: run.course)
        for course, runs in streams.items():
            title = summary.label + f": {course.title}" * (len(streams) > 1)
            matrices.append((title, np.mean([np.asarray(run.matrix) for run in runs], axis=0)))
    if not matrices:
        return
    norm = Normalize(*(f([f(matrix) for _, matrix in matrices]) for f in (np.nanmin, np.nanmax)))
    caption = (
        "Evaluation on every task (columns, in the order first met) at the end of each task "
        "(rows), as a mean over finished runs. Below the diagonal is what was kept; above it, what "
        "carries over to tasks still to come."
    )
    for suffix, own in style.pages(matrices, MATRICES_IN_FIGURE):
        figure, all_axes = style.grid(len(own), 2.8 if len(own) in (1, 2, 4) else 2.1)
        for axes, (title, matrix) in zip(all_axes, own, strict=True):
            _draw_matrix(axes, matrix, norm)
            axes.set_title(style.wrapped(title, 28))
        figure.colorbar(all_axes[0].images[0], ax=all_axes, label=score_label, shrink=0.8)
        yield Plot(f"evaluation_matrix{suffix}", "Task by task", caption, figure)


def _draw_matrix(axes: Axes, matrix: np.ndarray, norm: Normalize) -> None:
    rows, columns = matrix.shape
    extent = 0.5, columns + 0.5, rows + 0.5, 0.5
    axes.imshow(matrix, norm=norm, aspect="auto", interpolation="none", extent=extent)
    axes.set(xlabel="Evaluated on task", ylabel="After task")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(style.round_ticks(8, whole=True))
    if columns <= MOST_NUMBERED_CELLS and rows <= 2 * MOST_NUMBERED_CELLS:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "black" if norm(value) > 0.55 else "white"
            text = f"{value:.2f}" if abs(value) < 10 else f"{value:.0f}"
            axes.text(column + 1, row + 1, text, ha="center", va="center", size=5.5, color=colour)
