"""What a report measures, and how far its values may reach."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pymoo_offpolicy.logs import Logs

TAIL_VALUES = 10
"""The fewest values from which a tail's weight is read; its index is then known to a third."""


@dataclass(frozen=True)
class Objective:
    """A quantity whose mean is reported, in the user's units and signs.

    The intervals allow for an unseen value as far out as `low` and `high`. An end that was not
    `declared` is extrapolated from the log, and is infinite where the log cannot bound it.
    A `known` objective is a cost that is computed for each action, and not estimated.
    """

    name: str
    maximize: bool
    low: float
    high: float
    declared: tuple[bool, bool] = (True, True)
    known: bool = False

    @classmethod
    def observed(
        cls, name: str, maximize: bool, values: np.ndarray, bounds: tuple[float, float] | None
    ) -> "Objective":
        """The objective with these logged `values` (n), within `bounds` where they are finite."""
        ends = np.array(bounds or (-np.inf, np.inf))
        declared = np.isfinite(ends)
        if not declared.all():
            ends = np.where(declared, ends, extremes(values))
        return cls(name, maximize, *ends.tolist(), declared=tuple(declared.tolist()))

    @property
    def approximate(self) -> bool:
        return not all(self.declared)

    @property
    def ends(self) -> np.ndarray:
        return np.array([self.low, self.high])

    @property
    def sign(self) -> int:
        return 1 if self.maximize else -1

    @property
    def direction(self) -> str:
        return "higher is better" if self.maximize else "lower is better"


Measures = dict[Objective, Callable[[Logs], np.ndarray]]
"""Each objective, with the function that gives its value in every row (n) of a log."""


def measures_of(logs: Logs, *others: Logs) -> Measures:
    """The objectives of `logs`, in their order. The `others` are further parts of the same log."""
    measures: Measures = {}
    for name, maximize in zip(logs.names, logs.maximize, strict=True):
        values = partial(_column, name)
        if name in logs.costs:
            costs = [part.costs[name] for part in (logs, *others)]
            low, high = float(min(map(np.min, costs))), float(max(map(np.max, costs)))
            measures[Objective(name, maximize, low, high, known=True)] = values
        else:
            seen = np.concatenate([values(part) for part in (logs, *others)])
            measures[Objective.observed(name, maximize, seen, logs.bounds.get(name))] = values
    return measures


def _column(name: str, logs: Logs) -> np.ndarray:
    return np.ascontiguousarray(logs.rewards[:, logs.names.index(name)])


def extremes(values: np.ndarray) -> np.ndarray:
    """The mean of a value below all of these `values` (n), and of one above them all.

    Each tail is taken as Pareto's, with Hill's estimate of its index. A side is infinite if its
    tail has too few values, or is so heavy that it has no mean. A side on which nothing passes the
    median, as with the zeros of a rare reward, ends there, unless nothing varies at all.

    >>> extremes(np.repeat([0.0, 200.0], [990, 3])), extremes(np.repeat([0.0, 200.0], [990, 30]))
    (array([ 0., inf]), array([  0., 200.]))
    """
    median = np.partition(values, len(values) // 2)[len(values) // 2]
    below, above = median - values[values < median], values[values > median] - median
    if not len(below) + len(above):
        return np.array([-np.inf, np.inf])
    return np.array([median - _beyond(below), median + _beyond(above)])


def _beyond(excesses: np.ndarray) -> float:
    if len(excesses) <= TAIL_VALUES:
        return np.inf if len(excesses) else 0.0
    count = max(TAIL_VALUES, math.isqrt(len(excesses)))
    tail = np.partition(excesses, -count - 1)[-count - 1 :]
    heaviness = np.log(tail[1:] / tail[0]).mean()
    return tail.max() / (1 - heaviness) if heaviness < 1 else np.inf
