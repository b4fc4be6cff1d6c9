"""What a report measures, and how far its values may reach."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pymoo_offpolicy.logs import Logs

TAIL_VALUES = 10
"""The fewest values from which a tail's weight is read; its index is then known to a third."""
KEPT_VALUES = 1024
"""Of each tail of a block: more than the root of its rows."""


@dataclass(frozen=True)
class Objective:
    """A quantity whose mean is reported, in the user's units and signs.

    The intervals allow for an unseen value as far out as `low` and `high`. An end that was not
    `declared` is extrapolated from the log, and is infinite where the log cannot bound it.
    A `known` objective is a cost that is computed for each action, and not estimated. The actions
    `by_row` are those whose cost is a column.
    """

    name: str
    maximize: bool
    low: float
    high: float
    declared: tuple[bool, bool] = (True, True)
    known: bool = False
    by_row: frozenset[int] = frozenset()

    @classmethod
    def observed(
        cls, name: str, maximize: bool, seen: np.ndarray, bounds: tuple[float, float] | None
    ) -> "Objective":
        """The objective within `bounds` where they are finite, or else the `extremes` `seen`."""
        ends = np.array(bounds or (-np.inf, np.inf))
        declared = np.isfinite(ends)
        low, high = np.where(declared, ends, seen).tolist()
        return cls(name, maximize, low, high, tuple(declared.tolist()))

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


Measures = dict[Objective, Callable[[np.ndarray], np.ndarray]]
"""Each objective, with the function that gives its values (n) from a log's rewards (n×m)."""


class Tails(NamedTuple):
    """Of some values: their `median`, the `counts` below and above it, and the `outermost`."""

    median: float
    counts: tuple[int, int]
    outermost: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Tails":
        ordered = np.sort(values)
        median = ordered[len(ordered) // 2]
        counts = int((ordered < median).sum()), int((ordered > median).sum())
        return cls(median, counts, np.delete(ordered, slice(KEPT_VALUES, -KEPT_VALUES)))


def measures_of(logs: Logs, *others: Logs) -> Measures:
    """The objectives of `logs`, in their order. The `others` are further parts of the same log."""
    return measures_from(logs, [b for each in (logs, *others) for b in each.map_blocks(tails_of)])


def tails_of(block: Logs) -> list[Tails]:
    """Each objective's; for a known one, those of every action's least and largest cost."""
    known = {name: np.array([each.min(), each.max()]) for name, each in block.costs.items()}
    columns = zip(block.names, block.rewards.T, strict=True)
    return [Tails.of(known.get(name, values)) for name, values in columns]


def measures_from(logs: Logs, blocks: Sequence[list[Tails]]) -> Measures:
    """The objectives of `logs`, from the `tails_of` all its `blocks`."""
    measures: Measures = {}
    for j, (name, maximize) in enumerate(zip(logs.names, logs.maximize, strict=True)):
        tails = [block[j] for block in blocks]
        if name in logs.cost_terms:
            costs = np.concatenate([each.outermost for each in tails]).tolist()
            by_row = frozenset(np.flatnonzero(logs.cost_terms[name].slopes.any(1)).tolist())
            objective = Objective(name, maximize, min(costs), max(costs), known=True, by_row=by_row)
        else:
            objective = Objective.observed(name, maximize, extremes(*tails), logs.bounds.get(name))
        measures[objective] = partial(_column, j)
    return measures


def _column(index: int, rewards: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rewards[:, index])


def extremes(*blocks: Tails) -> np.ndarray:
    """The mean of a value below all those of some `blocks`, and of one above them all.

    Each tail is taken as Pareto's, with Hill's estimate of its index. A side is infinite if its
    tail has too few values, or is so heavy that it has no mean. A side on which nothing passes the
    median, as with the zeros of a rare reward, ends there, unless nothing varies at all.

    >>> block = Tails.of(np.repeat([0.0, 200.0], [990, 6]))
    >>> extremes(block), extremes(block, block)
    (array([ 0., inf]), array([  0., 200.]))
    """
    median = sorted(each.median for each in blocks)[len(blocks) // 2]
    values = np.concatenate([each.outermost for each in blocks])
    lower, higher = np.sum([each.counts for each in blocks], axis=0)
    below, above = median - values[values < median], values[values > median] - median
    if not len(below) + len(above):
        return np.array([-np.inf, np.inf])
    return np.array([median - _beyond(below, lower), median + _beyond(above, higher)])


def _beyond(excesses: np.ndarray, among: int) -> float:
    """From the largest `excesses` `among` so many."""
    if len(excesses) <= TAIL_VALUES:
        return np.inf if len(excesses) else 0.0
    count = min(max(TAIL_VALUES, math.isqrt(among)), len(excesses) - 1)
    tail = np.partition(excesses, -count - 1)[-count - 1 :]
    heaviness = np.log(tail[1:] / tail[0]).mean()
    return tail.max() / (1 - heaviness) if heaviness < 1 else np.inf
