"""The front of a report, with its intervals, in the user's units."""

from __future__ import annotations

from itertools import combinations, cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from pymoo_offpolicy.inference.candidates import LOGGING
from pymoo_offpolicy.inference.findings import Findings
from pymoo_offpolicy.inference.objectives import Objective
from pymoo_offpolicy.reports.labels import for_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b52ab"
CONSTANT: dict[str, Any] = {"color": "0.45", "linestyle": "", "mfc": "none"}
CONSTANT_MARKERS = "s^v<>ph8"


def draw_front(report: Findings, figure: Figure | None) -> Figure:
    """A panel for each pair of two to four objectives, and otherwise one for each objective."""
    figure = canvas(figure)
    (_draw_pairs if 2 <= len(report.objectives) <= 4 else _draw_singles)(report, figure)
    title = f"Estimates with joint {100 * report.confidence:g}% intervals"
    figure.suptitle(title + (", some approximate" if report.approximate else ""))
    return figure


def _draw_pairs(report: Findings, figure: Figure) -> None:
    pairs = list(combinations(report.objectives, 2))
    rows, columns, size = {1: (1, 1, (8.5, 5)), 3: (2, 2, (9, 7.5)), 6: (2, 3, (13, 7))}[len(pairs)]
    figure.set_size_inches(size)
    for index, (up, across) in enumerate(pairs, start=1):
        axes = figure.add_subplot(rows, columns, index)
        legend: list[tuple[Any, str]] = []
        for name, style in styles(report).items():
            (x, x_reach), (y, y_reach) = _bar(report, name, across), _bar(report, name, up)
            legend.append((axes.errorbar(x, y, y_reach, x_reach, **style), for_plot(name)))
        constants = report.constants[[across.name, up.name]]
        if len(constants) <= len(CONSTANT_MARKERS):
            for (action, point), marker in zip(
                constants.iterrows(), CONSTANT_MARKERS, strict=False
            ):
                (mark,) = axes.plot(*point, marker=marker, ms=10, **CONSTANT)
                legend.append((mark, for_plot(f"always {action}")))
        else:
            (mark,) = axes.plot(*constants.to_numpy().T, marker="s", ms=5, **CONSTANT)
            legend.append((mark, "constant actions"))
        axes.set(xlabel=axis_label(across), ylabel=axis_label(up))
        tidy(axes)

    handles, labels = zip(*legend, strict=True)
    options: dict[str, Any] = {"frameon": False, "ncols": 1 + len(legend) // 20}
    if len(pairs) == 3:
        spare = figure.add_subplot(2, 2, 4)
        spare.set_axis_off()
        spare.legend(handles, labels, loc="center", **options)
    else:
        figure.legend(handles, labels, loc="outside right center", **options)


def _draw_singles(report: Findings, figure: Figure) -> None:
    looks, constants = styles(report), report.constants
    named = len(constants) <= len(CONSTANT_MARKERS)
    labels = [
        *looks,
        *([f"always {a}" for a in constants.index] if named else ["constant actions"]),
    ]
    heights = len(looks) + np.arange(len(constants)) * named

    columns = min(len(report.objectives), 3)
    rows = -(-len(report.objectives) // columns)
    figure.set_size_inches(5 + 2.5 * columns, 0.4 + rows * (0.9 + 0.28 * len(labels)))
    for index, objective in enumerate(report.objectives):
        axes = figure.add_subplot(rows, columns, index + 1)
        for height, (name, style) in enumerate(looks.items()):
            x, reach = _bar(report, name, objective)
            axes.errorbar(x, height, xerr=reach, **style)
        axes.axvline(_bar(report, LOGGING, objective)[0], color="black", lw=0.6, linestyle=":")
        axes.plot(constants[objective.name], heights, marker="s", ms=6, **CONSTANT)
        axes.set_yticks(range(len(labels)), [for_plot(label) for label in labels])
        axes.tick_params(labelleft=index % columns == 0)
        axes.set(xlabel=axis_label(objective), ylim=(len(labels) - 0.5, -0.5))
        tidy(axes)


def canvas(figure: Figure | None) -> Figure:
    """The `figure` to draw on, or a new one of pyplot's."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained")
    return figure


def styles(report: Findings) -> dict[str, dict[str, Any]]:
    """Each policy's marker and colour, which it keeps in every plot."""
    looks = cycle((marker, colour) for marker in "oX*P" for colour in COLOURS)
    chosen = dict(zip(report.policies, looks, strict=False)) | {LOGGING: ("D", "black")}
    return {
        name: {"fmt": marker, "color": colour, "elinewidth": 1.2, "capsize": 2.5, "zorder": 3}
        for name, (marker, colour) in chosen.items()
    }


def _bar(report: Findings, policy: str, objective: Objective) -> tuple[float, list[list[float]]]:
    """An estimate, and how far its interval reaches on each side."""
    table = report.table
    row = table[(table.policy == policy) & (table.objective == objective.name)].iloc[0]
    return row.estimate, [[row.estimate - row.lower], [row.upper - row.estimate]]


def axis_label(objective: Objective) -> str:
    return f"{for_plot(objective.name, 28)} ({objective.direction})"


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.locator_params(axis="x", nbins=5)
