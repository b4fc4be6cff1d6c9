"""The distributions of a report's policies, in the user's units."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymoo_offpolicy.esr import ReturnDistribution
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.reports.labels import for_plot
from pymoo_offpolicy.reports.plots import axis_label, canvas, styles, tidy
from pymoo_offpolicy.returns.result import ESRResult
from pymoo_offpolicy.returns.scaling import bulk

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


STEPS, BINS = 200, 12
TAIL = 0.02
"""As in `bulk`: what a plot leaves off each end, so that a heavy tail does not squash the rest."""


def alone(distribution: ReturnDistribution, j: int, levels: np.ndarray) -> np.ndarray:
    """k×m points for `attainment` that ask for objective j's `levels` (k), and for nothing else."""
    return np.where(
        np.arange(len(distribution.signs)) == j, levels[:, None], -np.inf * distribution.signs
    )


def draw_marginals(report: ESRResult, figure: Figure | None) -> Figure:
    """A panel for each objective: curves with bands, or bars where it has only two values."""
    figure, looks, m = canvas(figure), styles(report), len(report.objectives)
    columns = min(m, 2 if m == 4 else 3)
    rows = -(-m // columns)
    figure.set_size_inches(3 + 2.7 * columns, max(0.8 + 3 * rows, 0.25 * len(looks)))
    for j in range(m):
        axes = figure.add_subplot(rows, columns, j + 1)
        tidy(axes)
        draw = _draw_curves if len(np.unique(report.logged.outcomes[:, j])) > 2 else _draw_bars
        draw(report, axes, j)
        axes.set_ylabel("" if j % columns else "chance of this or better")
    keys = [axes.plot([], [], color=look["color"], lw=2)[0] for look in looks.values()]
    figure.legend(keys, map(for_plot, looks), loc="outside right center", frameon=False)
    figure.suptitle(
        f"Distributions, with {'joint ' * report.joint}{100 * report.confidence:g}% bounds"
    )
    return figure


def _draw_curves(report: ESRResult, axes: Axes, j: int) -> None:
    objective, looks = report.objectives[j], styles(report)
    # The worst value is certain to be reached, and would hide the chances of rare events.
    levels = np.linspace(*bulk(report.logged.outcomes[:, j], TAIL), STEPS)[:: objective.sign][1:]
    points = alone(report.logged, j, levels)
    # Curves often coincide, so each is thinner than the one beneath it.
    widths = np.linspace(3, 1.2, len(report.returns))
    for (name, returns), width in zip(report.returns.items(), widths, strict=True):
        chance, lower, upper = returns.attainment(points)
        axes.fill_between(levels, lower, upper, color=looks[name]["color"], alpha=0.12, lw=0)
        axes.plot(levels, chance, color=looks[name]["color"], lw=width)
    axes.plot(levels, report.logged.attainment(points), color="black", lw=0.8)
    axes.set_xlabel(axis_label(objective))


def _draw_bars(report: ESRResult, axes: Axes, j: int) -> None:
    objective, looks = report.objectives[j], styles(report)
    better = np.unique(report.logged.outcomes[:, j])[:: objective.sign][-1:]
    (point,) = alone(report.logged, j, better)
    for place, (name, returns) in enumerate(report.returns.items()):
        chance, lower, upper = returns.attainment(point)
        axes.errorbar(place, chance, [[chance - lower], [upper - chance]], **looks[name])
    axes.axhline(float(report.logged.attainment(point)), color="black", lw=0.8)
    axes.set_xlabel(f"{for_plot(objective.name, 28)} = {better[0]:.4g}")
    axes.set(xticks=[], xlim=(-0.7, len(report.returns) - 0.3))


def draw_joint(report: ESRResult, figure: Figure | None, pair: list[int]) -> Figure:
    """A panel for each policy, with a disc for each cell of a grid, at the cell's mean outcome."""
    figure, looks = canvas(figure), styles(report)
    distributions = {name: each.distribution for name, each in report.returns.items()}
    distributions[LOGGING] = report.logged
    low, high = np.transpose([bulk(report.logged.outcomes[:, j], TAIL) for j in pair])
    span = np.where(high > low, high - low, 1)
    rows = -(-len(distributions) // 4)
    columns = -(-len(distributions) // rows)
    figure.set_size_inches(max(6.5, 1 + 2.4 * columns), 1.1 + 2 * rows)
    for index, (name, distribution) in enumerate(distributions.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        outcomes, masses = (
            distribution.outcomes[:, pair].clip(low, high),
            distribution.probabilities,
        )
        cells = ((outcomes - low) / span * BINS).round()
        moments = pd.DataFrame(np.column_stack([masses, masses[:, None] * outcomes]))
        mass, up, across = moments.groupby(list(cells.T)).sum().to_numpy().T
        axes.scatter(across / mass, up / mass, 900 * mass, looks[name]["color"], alpha=0.7, lw=0)
        ylim, xlim = np.transpose([low - 0.15 * span, high + 0.15 * span])
        axes.set(title=for_plot(name, 24), xlim=xlim, ylim=ylim)
        axes.tick_params(labelleft=index % columns == 0)
        tidy(axes)
    figure.supylabel(axis_label(report.objectives[pair[0]]), fontsize="medium")
    figure.supxlabel(axis_label(report.objectives[pair[1]]), fontsize="medium")
    figure.suptitle("Estimated outcomes of one decision; a disc's area is its chance")
    return figure
