"""Descriptions of a policy on which no interval rests: its weights, actions and features."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.evaluation.context_free import ContextUse
from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.importance import effective_rows

TREE_ROWS = 5000
"""The most rows on which a tree imitates a policy."""
LEAST_CONTEXT_USE = 0.005
"""The share of decisions that context must change before any feature is given an importance."""


class PolicyTotals(NamedTuple):
    """Sums for one policy, which add up across blocks.

    Attributes:
        rows: the number of rows in the blocks.
        context_use: the expected number of them in which context changes the decision.
        actions: A, how often it would take each action in the current logger's rows.
        judged: the number of rows whose outcomes may be used for it.
        weights, squares: the sum of its importance weights in those, and that of their squares.
        unsupported: its mass, summed over those rows, on actions that the logger does not take.
        weak: the same for the other actions with weak overlap.
        largest: its largest weight.
    """

    rows: float
    context_use: float
    actions: np.ndarray
    judged: float
    weights: float
    squares: float
    unsupported: float
    weak: float
    largest: float

    @classmethod
    def of(cls, policy: PolicyEstimator, context_use: float) -> Self:
        """Sum over a block, in which context changes the share `context_use` of the decisions."""
        n, by_stratum = policy.sample.clusters.rows, policy.weights
        judged = sum(len(each) for each in by_stratum if each in policy.strata)
        sums, largest = np.zeros(4), 0.0
        for stratum, own in by_stratum.items():
            weights, unsupported = own.weights * (judged / len(stratum)), own.unsupported.mean()
            weak = 0.0 if own.weak is None else own.weak.mass.mean() - unsupported
            masses = judged * np.array([unsupported + own.hidden_gap, weak])
            sums += [weights.sum(), weights @ weights, *masses]
            largest = max(largest, weights.max())
        actions = sum(len(s) * own.shares for s, own in policy.current_weights.items())
        return cls._make([n, n * context_use, actions, judged, *sums, largest])

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> Self:
        *sums, largest = zip(*blocks, strict=True)
        return cls._make([*map(sum, sums), max(largest)])

    @property
    def ess(self) -> float:
        return effective_rows(self.weights, self.squares)


class FeatureImportances:
    """Each feature's importance in a regression tree that imitates a policy's `table`.

    The tree is fitted when `shares` is first read. Until then the object keeps only the features'
    ranks in a sample of the rows. Pickling it fits the tree, and stores nothing but the shares.
    """

    def __init__(self, table: np.ndarray, logs: Logs) -> None:
        rows = slice(None, None, -(-len(logs) // TREE_ROWS))
        offered = np.ones_like(table[:1], bool) if logs.available is None else logs.available[rows]
        self._use = ContextUse(table[rows].copy(), offered.copy())
        self._names = list(logs.encoding.feature_names)
        # The tree works in single precision, in which ranks, unlike timestamps, stay distinct.
        self._ranks = pd.DataFrame(logs.contexts[rows]).rank().to_numpy(np.float32)

    @cached_property
    def shares(self) -> pd.Series:
        """The importances by name. What follows from the actions on offer counts for no feature."""
        if not self._names or self._use.share < LEAST_CONTEXT_USE:
            return pd.Series(0.0, self._names)
        tree = DecisionTreeRegressor(max_leaf_nodes=32, random_state=0)
        tree.fit(self._ranks, self._use.table - self._use.marginal)
        return pd.Series(tree.feature_importances_, self._names)

    def __getstate__(self) -> dict[str, pd.Series]:
        return {"shares": self.shares}
