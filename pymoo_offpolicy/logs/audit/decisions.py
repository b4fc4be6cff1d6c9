"""The logged decisions that the audit tests, and the betting test that most of its checks use.

If p is the logged action's true probability, then for any policy π the importance weight
π(a | x) / p has a mean of at most 1. A lower confidence bound above 1 therefore refutes the
propensities. The betting bound is used because it holds however heavy the weights' tail is.

With sampling weights this holds for weighted means. A log that was thinned by outcome has too many
rows of an action that works, and only its weights restore the logger's shares.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_offpolicy.logs.blocks import BLOCK_CELLS
from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.stats.betting import Bets
from pymoo_offpolicy.stats.clusters import Clusters

LEVEL = 2e-5
"""The chance that one family of the audit's tests refuses an honest log."""
ROUNDING = 1.011
"""A propensity may be off by this factor, as when 0.33 stands for 1/3."""
MAX_ROWS = 200_000
"""The columns are tested on a sample of at most this many rows, and no more cells than a block."""


@dataclass(frozen=True)
class Decisions:
    """The n logged `actions`, the `propensities` claimed for them, and other fields of `Rows`."""

    actions: np.ndarray
    action_names: Sequence[Hashable]
    propensities: Propensities
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    weights: np.ndarray | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        """How much each row counts (n): its sampling weight, on a scale where the mean is 1."""
        return Clusters(len(self.actions), None, self.weights).weighted(np.ones(len(self.actions)))

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(len(self.actions), self.groups)

    @property
    def supported(self) -> np.ndarray:
        """The actions that the logger could take in each row (n×A booleans)."""
        shape = len(self.actions), len(self.action_names)
        return np.broadcast_to(self.propensities.supported, shape)

    @cached_property
    def rows(self) -> np.ndarray:
        """The sorted indices of a sample of rows whose actions were drawn independently.

        If the rows of a group share their action more often than by chance, only one is taken.
        """
        rows = np.random.default_rng(0).permutation(len(self.actions))
        if self.groups is not None:
            before, after = pairs_within(self.groups)
            copied = (self.actions[before] == self.actions[after]) / self.propensities.logged[after]
            if mean_exceeds(copied, 1, None, self.counts[after], level=0.5):
                rows = rows[np.sort(np.unique(self.groups[rows], return_index=True)[1])]
        return np.sort(rows[: min(MAX_ROWS, BLOCK_CELLS // len(self.action_names))])


def mean_exceeds(
    values: np.ndarray,
    limit: float,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    *,
    tests: int = 1,
    level: float = LEVEL,
) -> bool:
    """Test whether n non-negative `values` have a mean above `limit`, as one of several `tests`."""
    values = towards(limit, values, weights)
    if values.sum() <= limit * len(values):
        return False
    bets = Bets(len(values), groups, confidence=1 - level, log_claims=math.log(tests))
    return bets.lower_bound(values) > limit


def towards(limit: float, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Scale each of n values' distance from `limit` by its share of the largest sampling weight.

    The results are not negative, and their mean exceeds the limit just if the weighted mean does.
    """
    if weights is None or not len(weights):
        return values
    return limit + weights / weights.max() * (values - limit)


def pairs_within(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the indices of consecutive rows that share a code (n, −1 for none), in random order."""
    repeated = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    order = np.random.default_rng(0).permutation(np.flatnonzero(repeated))
    order = order[np.argsort(codes[order], kind="stable")]
    same = codes[order[:-1]] == codes[order[1:]]
    return order[:-1][same], order[1:][same]
