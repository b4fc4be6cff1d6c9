"""The front of a report, with its intervals, in the user's units."""

from __future__ import annotations

from itertools import combinations, cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.labels import for_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Looks = dict[str, dict[str, Any]]
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b52ab"
CONSTANT: dict[str, Any] = {"color": "0.45", "ecolor": "0.7", "mfc": "white", "elinewidth": 0.8}
CONSTANT_MARKERS = "s^v<>ph8"


def draw_front(report: EvaluationResult, figure: Figure | None) -> Figure:
    """Draw a panel for each pair of two to four objectives, or else one for each objective."""
    figure, constants = canvas(figure), leading_constants(report)
    looks = styles(report) | {
        name: {"fmt": marker, "ms": 8, "zorder": 2.5, **CONSTANT}
        for name, marker in zip(constants.policy.unique(), CONSTANT_MARKERS, strict=False)
    }
    table = pd.concat([report.table, constants]).set_index(["objective", "policy"])
    draw = _draw_pairs if 2 <= len(report.objectives) <= 4 else _draw_singles
    draw(report, figure, table, looks)
    title = f"Estimates with {'joint ' * report.joint}{100 * report.confidence:g}% intervals"
    figure.suptitle(title + (", some approximate" if report.approximate else ""))
    return figure


def leading_constants(report: EvaluationResult) -> pd.DataFrame:
    """Give the rows of `constant_table` for the few actions with the best bounds on any outcome."""
    table = report.constant_table
    maximize = table.objective.isin([each.name for each in report.objectives if each.maximize])
    estimated = table.objective.isin([each.name for each in report.objectives if not each.known])
    ranks = table.lower.where(maximize, -table.upper).groupby(table.objective).rank(ascending=False)
    kept = ranks[estimated].groupby(table.policy).min().nsmallest(len(CONSTANT_MARKERS)).index
    return table[table.policy.isin(kept)].drop(columns="action")


def context_free_front(report: EvaluationResult, across: Objective, up: Objective) -> np.ndarray:
    """Give the corners (corners × 2) of the best mixtures of constant actions on two objectives.

    The line continues level to the worst estimate `across`, since spending more buys nothing more.
    """
    if report.constants.empty:
        return np.empty((0, 2))
    signs = [across.sign, up.sign]
    front = convex_front(report.constants[[across.name, up.name]].to_numpy() * signs)
    estimates = report.table.estimate[report.table.objective == across.name]
    worst = min((across.sign * estimates).min(), front[-1, 0])
    return np.vstack([front, [worst, front[-1, 1]]]) * signs


def convex_front(gains: np.ndarray) -> np.ndarray:
    """Give the undominated corners of the convex hull of A×2 `gains`, the best on the first first.

    >>> convex_front(np.array([[0, 4], [1, 1], [3, 3], [4, 0], [3.4, 1]])).tolist()
    [[4.0, 0.0], [3.0, 3.0], [0.0, 4.0]]
    """
    corners = [gains[np.lexsort(gains.T[::-1])[-1]]]
    while len(beyond := gains[gains[:, 1] > corners[-1][1]]):
        steps = beyond - corners[-1]
        corners.append(beyond[(steps[:, 0] / steps[:, 1]).argmax()])
    return np.array(corners)


def _draw_pairs(
    report: EvaluationResult, figure: Figure, table: pd.DataFrame, looks: Looks
) -> None:
    pairs = list(combinations(report.objectives, 2))
    rows, columns, size = {1: (1, 1, (8.5, 5)), 3: (2, 2, (9, 7.5)), 6: (2, 3, (13, 7))}[len(pairs)]
    figure.set_size_inches(size)
    for index, (up, across) in enumerate(pairs, start=1):
        axes = figure.add_subplot(rows, columns, index)
        legend: list[tuple[Any, str]] = []
        for name, look in looks.items():
            x, y = (_interval(table, each, name) for each in (across, up))
            legend.append((mark(axes, x, y, look), for_plot(name)))
        if len(front := context_free_front(report, across, up)):
            (line,) = axes.plot(*front.T, color="0.45", lw=1.2, linestyle="--")
            legend.append((line, f"best {report.rival}"))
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


def _draw_singles(
    report: EvaluationResult, figure: Figure, table: pd.DataFrame, looks: Looks
) -> None:
    columns = min(len(report.objectives), 3)
    rows = -(-len(report.objectives) // columns)
    figure.set_size_inches(5 + 2.5 * columns, 0.4 + rows * (0.9 + 0.28 * len(looks)))
    for index, objective in enumerate(report.objectives):
        axes = figure.add_subplot(rows, columns, index + 1)
        for height, (name, look) in enumerate(looks.items()):
            mark(axes, _interval(table, objective, name), np.full(3, height), look | {"capsize": 0})
        axes.axvline(table.estimate[objective.name, LOGGING], color="black", lw=0.6, linestyle=":")
        if len(report.constants) and not objective.known:
            best = objective.sign * (objective.sign * report.constants[objective.name]).max()
            axes.axvline(best, color="0.45", lw=1.2, linestyle="--")
        axes.set_yticks(range(len(looks)), [for_plot(label) for label in looks])
        axes.tick_params(labelleft=index % columns == 0)
        axes.set(xlabel=axis_label(objective), ylim=(len(looks) - 0.5, -0.5))
        tidy(axes)


def _interval(table: pd.DataFrame, objective: Objective, name: Any) -> np.ndarray:
    return table.xs(objective.name).loc[name, ["estimate", "lower", "upper"]].to_numpy(float)


def mark(axes: Axes, x: np.ndarray, y: np.ndarray, look: dict[str, Any]) -> Any:
    """Draw a point with its two intervals. An open side becomes an arrow to the edge."""
    reaches = np.abs([x[1:] - x[0], y[1:] - y[0]])
    for axis, edge in np.argwhere(np.isinf(reaches)):
        tip, frame = [x[0], y[0]], ["data", "data"]
        tip[axis], frame[axis] = edge, "axes fraction"
        arrow = {"arrowstyle": "->", "color": look["color"], "lw": look["elinewidth"]}
        axes.annotate("", tuple(tip), (x[0], y[0]), tuple(frame), "data", arrow)  # type: ignore[arg-type]
    across, up = np.nan_to_num(reaches, posinf=0)[..., None]
    return axes.errorbar(x[0], y[0], up, across, **look)


def canvas(figure: Figure | None) -> Figure:
    """Give the `figure` to draw on, or a new one of pyplot's."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained")
    return figure


def styles(report: EvaluationResult) -> Looks:
    """Give each policy's marker and colour, which it keeps in every plot."""
    looks = cycle((marker, colour) for marker in "oX*P" for colour in COLOURS)
    chosen = dict(zip(report.policies, looks, strict=False)) | {LOGGING: ("D", "black")}
    return {
        name: {"fmt": marker, "color": colour, "elinewidth": 1.2, "capsize": 2.5, "zorder": 3}
        for name, (marker, colour) in chosen.items()
    }


def axis_label(objective: Objective) -> str:
    return f"{for_plot(objective.name, 28)} ({objective.direction})"


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.locator_params(axis="x", nbins=5)
