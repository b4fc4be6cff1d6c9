"""The objectives that a report measures, and the range of values that each can take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.tails import Tails, extremes


@dataclass(frozen=True)
class Objective:
    """A quantity whose mean is reported, in the user's units and signs.

    Attributes:
        low, high: the range of a single value, which the intervals allow for.
        declared: whether each end is a known bound. Any other is extrapolated from the log's tail,
            and is infinite where that is impossible.
        known: whether it is a cost that is computed for every action, and so not estimated.
        by_row: the indices of the actions whose known cost depends on a column.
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
        """Take each end from the `bounds` if it is finite there, else from the extremes `seen`."""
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


def measures_of(logs: Logs, *others: Logs) -> Measures:
    """Give the objectives of `logs` in their order. The `others` are parts of the same log."""
    return measures_from(logs, [b for each in (logs, *others) for b in each.map_blocks(tails_of)])


def tails_of(block: Logs) -> list[Tails]:
    """Give each objective's tails; for a known cost, its least and largest over all actions."""
    known = {name: np.array([each.min(), each.max()]) for name, each in block.costs.items()}
    columns = zip(block.names, block.rewards.T, strict=True)
    return [Tails.of(known.get(name, values)) for name, values in columns]


def measures_from(logs: Logs, blocks: Sequence[list[Tails]]) -> Measures:
    """Give the objectives of `logs`, from the `tails_of` each of its `blocks`."""
    measures: Measures = {}
    for j, (name, maximize) in enumerate(zip(logs.names, logs.maximize, strict=True)):
        tails = [block[j] for block in blocks]
        if name in logs.cost_terms:
            costs = np.concatenate([each.outermost for each in tails]).tolist()
            by_row = frozenset(np.flatnonzero(logs.cost_terms[name].slopes.any(1)).tolist())
            objective = Objective(name, maximize, min(costs), max(costs), known=True, by_row=by_row)
        else:
            objective = Objective.observed(name, maximize, extremes(*tails), logs.bounds.get(name))
        if logs.n_slots:  # A slot that a policy leaves empty has the outcome 0, and no cost.
            objective = replace(objective, low=min(objective.low, 0), high=max(objective.high, 0))
        measures[objective] = partial(_column, j)
    return measures


def _column(index: int, rewards: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rewards[:, index])
