"""Covariate balance: the actions must follow their propensities throughout a column's range.

That holds for any column that was fixed before the decision, whether or not the logger used it.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtr, bdtrc

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.logs.audit.decisions import LEVEL, ROUNDING, Decisions
from pymoo_offpolicy.stats.betting import Bets

QUANTILES = 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
"""The edges of a column's cells. The outer cells are small, so that rare events show."""
MODEL_ERROR = 1.1
"""An estimated propensity may be off by this factor over a whole stretch of time."""


class Covariate(NamedTuple):
    """A column's `values` in `Decisions.rows`: numbers if `ordered`, or else category codes."""

    name: Hashable
    values: np.ndarray
    ordered: bool = True


def unbalanced(decisions: Decisions, covariates: Sequence[Covariate]) -> list[Hashable]:
    """Name the covariates that contradict the propensities, with the smallest p-value first."""
    if not covariates:
        return []
    test, threshold = _BalanceTest(decisions), math.log(LEVEL / len(covariates))
    found = sorted(
        zip(mapped(test, covariates, len(decisions.rows)), covariates, strict=True),
        key=lambda pair: pair[0],
    )
    return list(dict.fromkeys(each.name for log_p, each in found if log_p < threshold))


class _BalanceTest:
    """Compares each action's count with its propensities, in every run of a column's cells.

    If the whole distribution is known, the test is a binomial tail, which is conservative for
    unequal probabilities (Hoeffding 1956). Otherwise it bets on the action's importance weights,
    and sees only an excess of the action, because a deficit may be a gap in support. It also bets
    if the sampling weights are uneven, with each row's stake in proportion to its weight.
    """

    def __init__(self, decisions: Decisions) -> None:
        claimed, rows = decisions.propensities, decisions.rows
        self.actions, self.n_actions = decisions.actions[rows], len(decisions.action_names)
        self.counts = decisions.counts[rows] / decisions.counts[rows].max()
        self.distribution = None if np.ptp(self.counts) else claimed.implied(decisions.actions)
        if self.distribution is None:
            weights = 1 / claimed.logged[rows] / (MODEL_ERROR if claimed.estimated else ROUNDING)
            self.stakes = Bets(len(rows), None, confidence=1 - LEVEL, log_claims=0).stakes
            # A row's factor is `base` for each action that it did not take.
            base = 1 + np.outer(1 - self.counts, self.stakes)
            self.log_wealth = np.log1p(np.outer(self.counts * weights, self.stakes) / base)
            self.log_base = np.log(base) if np.ptp(self.counts) else None
        elif len(self.distribution) > 1:
            self.distribution = self.distribution[rows]

    def __call__(self, covariate: Covariate) -> float:
        """Give the logarithm of the least p-value, with Bonferroni's correction."""
        cells = _cells(covariate.values, covariate.ordered)
        B, A = cells.max() + 1, self.n_actions
        parts = _runs if covariate.ordered else _cells_and_complements
        sizes, pairs = parts(np.bincount(cells))[:, None], cells * A + self.actions
        if self.distribution is None:
            log_wealth = parts(_totals(pairs, B * A, self.log_wealth).reshape(B, A, -1))
            if self.log_base is not None:
                log_wealth += parts(_totals(cells, B, self.log_base))[:, None]
            log_p = sizes[..., None] * np.log1p(self.stakes) - log_wealth
        else:
            counts = parts(np.bincount(pairs, minlength=B * A).reshape(B, A))
            chances = self.distribution
            if len(chances) > 1:
                chances = parts(_totals(cells, B, chances)) / sizes.clip(min=1)
            high, low = (chances * ROUNDING).clip(1e-9, 1), (chances / ROUNDING).clip(0, 1)
            # The exact tails are slow, and none within two standard deviations could be small.
            tails, far = np.ones((2, *counts.shape)), 2 * np.sqrt(sizes * high * (1 - low))
            bdtrc(counts - 1, sizes, high, out=tails[0], where=counts > sizes * high + far)
            bdtr(counts, sizes, low, out=tails[1], where=counts < sizes * low - far)
            log_p = np.log(tails.clip(min=1e-300))
        return float(log_p.min() + np.log(log_p.size))


def _cells(values: np.ndarray, ordered: bool) -> np.ndarray:
    """Number each value's cell from 0. A value that equals an edge has a cell to itself."""
    if ordered:
        # Edges from a subsample, and comparisons with each, take a fifth of the time of a search.
        column = np.ascontiguousarray(values)
        edges = np.unique(np.quantile(column[:: 1 + len(column) // 2**13], QUANTILES))
        values = (column >= np.r_[edges, np.nextafter(edges, np.inf)][:, None]).sum(0, np.uint8)
    return (np.cumsum(np.bincount(values) > 0) - 1).take(values)


def _totals(cells: np.ndarray, count: int, table: np.ndarray) -> np.ndarray:
    """Sum the rows of an n×k `table` within each of `count` cells."""
    rows = np.arange(len(cells))
    return csr_array((np.ones(len(cells)), (cells, rows)), (count, len(cells))) @ table


def _runs(totals: np.ndarray) -> np.ndarray:
    """Add up the cells' `totals` over every run of neighbouring cells."""
    so_far = np.insert(totals.cumsum(axis=0), 0, 0, axis=0)
    start, stop = np.triu_indices(len(so_far), 1)
    return so_far[stop] - so_far[start]


def _cells_and_complements(totals: np.ndarray) -> np.ndarray:
    """Give the `totals` of each cell, and then those of all the cells but that one."""
    return np.concatenate([totals, totals.sum(axis=0) - totals])
