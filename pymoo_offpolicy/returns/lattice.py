"""Minimum cuts over the upper sets of outcomes, computed as maximum flows on a bounded grid."""

import math

import numpy as np

from pymoo_offpolicy.esr.flow import matched_mass

MAX_OBJECTIVES = 14
MAX_CELLS = 2**MAX_OBJECTIVES


class Lattice:
    """A grid over n×m `gains`, of which larger is better.

    An objective with few distinct values keeps them all as levels. The others share the remaining
    cells, with levels at their quantiles. A flow matches mass at one outcome with mass at one
    that is no better. The better outcome is rounded down and the worse one up, so every match on
    the grid is also a match of the exact outcomes.
    """

    def __init__(self, gains: np.ndarray) -> None:
        marginals = [np.unique(column, return_counts=True) for column in gains.T]
        below, above, shape = [], [], list[int]()
        for i in sorted(range(len(marginals)), key=lambda i: len(marginals[i][0])):
            share = (MAX_CELLS / math.prod(shape)) ** (1 / (len(marginals) - len(shape)))
            levels = _levels(*marginals[i], max(2, int(share + 1e-9)))
            below.append(levels.searchsorted(gains[:, i], "right") - 1)
            above.append(levels.searchsorted(gains[:, i], "left"))
            shape.append(len(levels))
        if math.prod(shape) > MAX_CELLS:
            raise ValueError(f"logs has {len(shape)} objectives, and their grid is too large")
        self._below = np.ravel_multi_index(below, shape)
        self._above = np.ravel_multi_index(above, shape)
        self._shape, self._cells = shape, math.prod(shape)
        nodes = np.arange(self._cells).reshape(shape)
        self._tails = np.concatenate([np.delete(nodes, 0, i).ravel() for i in range(nodes.ndim)])
        self._heads = np.concatenate([np.delete(nodes, -1, i).ravel() for i in range(nodes.ndim)])

    def median(self, masses: np.ndarray) -> tuple[int, np.ndarray]:
        """Give the cell of the marginal medians under `masses` (n), and the rows (n) not at it."""
        grid = np.bincount(self._below, masses, self._cells).reshape(self._shape)
        marginals = [
            np.moveaxis(grid, i, 0).reshape(k, -1).sum(1) for i, k in enumerate(grid.shape)
        ]
        middle = [(part.cumsum() >= part.sum() / 2).argmax() for part in marginals]
        cell = int(np.ravel_multi_index(middle, self._shape))
        return cell, (self._below != cell) | (self._above != cell)

    def matched(
        self,
        better: np.ndarray,
        worse: np.ndarray,
        *,
        source: int | None = None,
        sink: int | None = None,
    ) -> float:
        """Give the maximum flow from the masses `better` (n) down to the masses `worse` (n).

        By the max-flow min-cut theorem, it is the minimum over upper sets of `better` inside the
        set plus `worse` outside. The sets must exclude the cell `source` and include the cell
        `sink`, where these are given.
        """
        supply = np.bincount(self._below, better, self._cells)
        demand = np.bincount(self._above, worse, self._cells)
        if source is not None:
            supply[source] += demand.sum()
        if sink is not None:
            demand[sink] += supply.sum()
        in_place = float(np.minimum(supply, demand).sum())
        return in_place + matched_mass(supply - demand, self._tails, self._heads)


def _levels(values: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    """Choose at most `size` of the sorted `values`, including both ends and any very common one."""
    if len(values) <= size:
        return values
    # Levels much closer together than the log's own noise would only cost time.
    size = min(size, 16 + math.isqrt(counts.sum()) // 2)
    # A row that is rounded to an extreme level can hardly be matched, so levels are denser there.
    shares = np.sin(np.linspace(0, np.pi / 2, size)) ** 2
    # The counts are capped, because the zeros of a rare reward would otherwise take every quantile.
    ranks = np.minimum(counts, counts.sum() * np.diff(shares).max()).cumsum()
    return np.unique(values[ranks.searchsorted(shares * ranks[-1])])
