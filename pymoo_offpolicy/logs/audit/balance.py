"""Testing that the actions follow their propensities in every part of a column's range.

That holds for any column that was fixed before the decision, whether or not the logger used it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtr, bdtrc

from pymoo_offpolicy.logs.audit.decisions import ROUNDING, Decisions, significant

# Every run of neighbouring cells is tested. The outer ones are small, for events that are rare.
QUANTILES = 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
BETS = 2.0 ** -np.arange(1, 12, 2)
MODEL_ERROR = 1.1  # An estimated propensity may be off by this factor over a whole stretch of time.


class Covariate(NamedTuple):
    """A column's numbers in the sampled rows: codes of categories, unless they are `ordered`."""

    name: Any
    values: np.ndarray
    ordered: bool = True


def unbalanced(decisions: Decisions, covariates: Iterable[Covariate], count: int) -> list[Any]:
    """Name those of `count` covariates that contradict the propensities, the clearest first."""
    test = _Test(decisions)
    found = [(test.evidence(covariate), covariate.name) for covariate in covariates]
    found.sort(key=lambda pair: -pair[0])
    return list(dict.fromkeys(name for against, name in found if significant(against, count)))


class _Test:
    """Binomial tails where the whole distribution is known (Hoeffding 1956), and otherwise bets.

    Bets see only an excess of an action, since a lack of it may be a gap in support.
    """

    def __init__(self, decisions: Decisions) -> None:
        self.A, claimed = len(decisions.action_names), decisions.propensities
        rows = decisions.rows
        self.actions = decisions.actions[rows]
        self.distribution = claimed.implied(decisions.actions)
        if self.distribution is not None and len(self.distribution) > 1:
            self.distribution = self.distribution[rows]
        weights = 1 / claimed.logged[rows] / (MODEL_ERROR if claimed.estimated else ROUNDING)
        self.winnings = np.log1p(np.outer(weights, BETS / (1 - BETS)))

    def evidence(self, covariate: Covariate) -> float:
        """Give the log evidence against the propensities in the worst part of the column."""
        cells = _cells(covariate.values, covariate.ordered)
        B, A = cells.max() + 1, self.A
        parts = _runs if covariate.ordered else _each
        sizes = parts(np.bincount(cells))[:, None]
        if self.distribution is None:
            won = parts(_totals(cells * A + self.actions, B * A, self.winnings).reshape(B, A, -1))
            against = won + sizes[..., None] * np.log1p(-BETS)
        else:
            counts = parts(np.bincount(cells * A + self.actions, minlength=B * A).reshape(B, A))
            chances = self.distribution
            if len(chances) > 1:
                chances = parts(_totals(cells, B, chances)) / sizes.clip(min=1)
            high, low = (chances * ROUNDING).clip(1e-9, 1), (chances / ROUNDING).clip(0, 1)
            tails = np.stack([bdtrc(counts - 1, sizes, high), bdtr(counts, sizes, low)])
            against = -np.log(tails.clip(min=1e-300))
        return float(against.max() - np.log(against.size))


def _cells(values: np.ndarray, ordered: bool) -> np.ndarray:
    """Number the cells from 0. A value that is a quantile has a cell to itself."""
    if ordered:
        edges = np.unique(np.quantile(values, QUANTILES))
        values = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
    return (np.cumsum(np.bincount(values) > 0) - 1)[values]


def _totals(cells: np.ndarray, count: int, table: np.ndarray) -> np.ndarray:
    rows = np.arange(len(cells))
    return csr_array((np.ones(len(cells)), (cells, rows)), (count, len(cells))) @ table


def _runs(totals: np.ndarray) -> np.ndarray:
    """Add up the totals of cells over every run of neighbours."""
    so_far = np.insert(totals.cumsum(axis=0), 0, 0, axis=0)
    start, stop = np.triu_indices(len(so_far), 1)
    return so_far[stop] - so_far[start]


def _each(totals: np.ndarray) -> np.ndarray:
    """Give the totals of each cell, and of all cells but it."""
    return np.concatenate([totals, totals.sum(axis=0) - totals])
