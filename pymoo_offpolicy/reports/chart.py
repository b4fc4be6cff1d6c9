"""The layout of the page's main chart: the goal against a cost or another outcome.

Positions are percentages of the plotting area, from its top left corner. The template draws them,
so the chart follows the page's width while its text keeps its size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.reports.plots import context_free_front, leading_constants
from pymoo_offpolicy.reports.recommendation import Decision
from pymoo_offpolicy.reports.rendering import Cell, Statement


class Card(NamedTuple):
    """What one policy does, and by objective its estimate and any difference from a `rival`."""

    behaviour: Statement
    rival: str
    table: list[tuple[str, list[Cell]]]


class Point(NamedTuple):
    """A policy. `x` and `y` hold the positions of its estimate, its lower and its upper bound."""

    name: str
    kind: str  # "recommended", "candidate", "logging" or "constant"
    x: np.ndarray
    y: np.ndarray
    card: Card


@dataclass(frozen=True)
class Axis:
    """A labelled axis whose `ends` are the values at the positions 0 and 100."""

    label: str
    ends: tuple[float, float]
    ticks: list[tuple[float, str]]

    @classmethod
    def spanning(cls, label: str, values: np.ndarray, *, upwards: bool = False) -> "Axis":
        """Make an axis with round ticks, and a little room around the finite `values`."""
        low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
        span = high - low or abs(high) or 1.0
        low, high = low - 0.07 * span, high + 0.07 * span
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(span / 5))
        step = steps[steps >= span / 5][0]
        decimals = max(0, -int(np.floor(np.log10(step))))
        ticks = step * np.arange(np.ceil(low / step), high / step)
        ends = (high, low) if upwards else (low, high)
        return cls(label, ends, [(tick, f"{tick:z,.{decimals}f}") for tick in ticks])

    def position(self, values: Any) -> Any:
        """Give the positions of some values. Those beyond the axis lie at its end."""
        start, stop = self.ends
        return np.clip(100 * (np.asarray(values) - start) / (stop - start), 0, 100).round(2)


class Region(NamedTuple):
    """What a limit rules out: the positions from `start` to `stop` on the axis "x" or "y"."""

    axis: str
    limit: float
    start: float
    stop: float


class Chart(NamedTuple):
    """The `front` holds the positions (corners × 2) of the best context-free policies."""

    x: Axis
    y: Axis
    points: list[Point]
    front: np.ndarray
    excluded: list[Region]
    constant: str  # what the legend calls a point of the kind "constant"


def chart_of(report: Decision, card: Callable[[Any], Card]) -> Callable[[], Chart]:
    """Give a function that lays out the chart, since a report in a terminal needs none."""
    return lambda: _layout(report, card)


def _layout(report: Decision, card: Callable[[Any], Card]) -> Chart:
    goal, chosen = report.goal, report.recommended_name
    kinds = dict.fromkeys(leading_constants(report).policy, "constant") | {LOGGING: "logging"}
    kinds |= dict.fromkeys(report.policies, "candidate")
    kinds |= {} if chosen is None else {chosen: "recommended"}
    figures = report.figures.set_index(["objective", "policy"])[["estimate", "lower", "upper"]]

    def axis(name: str, direction: str, *, upwards: bool) -> tuple[Axis, pd.DataFrame]:
        own = figures.xs(name).loc[list(kinds)]
        # A few very wide intervals run off the chart, so that they do not squash all the others.
        margin = 1.5 * np.nan_to_num((own.upper - own.lower).median() / 2, posinf=0)
        shown = own.clip(own.estimate - margin, own.estimate + margin, axis=0).to_numpy()
        limits = [each.value for each in report.limits if each.objective == name]
        label = f"{name} per decision ({direction})"
        return Axis.spanning(label, np.append(shown, limits), upwards=upwards), own

    y, up = axis(goal.name, goal.direction, upwards=True)
    limited = [each.objective for each in report.limits]
    others = [each for each in report.objectives if each != goal]
    if other := min(others, key=lambda e: (e.name not in limited, not e.known), default=None):
        x, across = axis(other.name, other.direction, upwards=False)
        front = context_free_front(report, other, goal)
    else:  # With a single objective, the policies stand side by side.
        x = Axis("policies", (-0.5, len(kinds) - 0.5), [])
        across = pd.DataFrame(np.arange(len(kinds)).repeat(3).reshape(-1, 3), list(kinds))
        best = goal.sign * (goal.sign * report.constants[goal.name]).max()
        front = np.array([[end, best] for end in x.ends if len(report.constants)]).reshape(-1, 2)

    excluded = []
    for letter, scale, objective in ("x", x, other), ("y", y, goal):
        for limit in report.limits:
            if objective and limit.objective == objective.name:
                edge, beyond = scale.position([limit.value, limit.side * np.inf])
                excluded.append(Region(letter, edge, min(edge, beyond), max(edge, beyond)))
    points = [
        Point(str(name), kind, x.position(across.loc[name]), y.position(up.loc[name]), card(name))
        for name, kind in kinds.items()
    ]
    corners = np.c_[x.position(front[:, 0]), y.position(front[:, 1])]
    return Chart(
        x, y, points, corners, excluded, report.rival if report.slots else "always one action"
    )
