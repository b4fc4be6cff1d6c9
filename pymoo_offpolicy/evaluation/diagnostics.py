"""Descriptions of a policy on which no interval rests: its weights and its actions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.evaluation.strata import StratifiedSample
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.importance import effective_rows


class PolicyTotals(NamedTuple):
    """Sums for one policy, which add up across blocks. A row counts as its sampling weight.

    Attributes:
        rows: the number of rows in the blocks.
        context_use: the expected number of them in which context changes the decision.
        actions: A, how often it would take each action in the current logger's rows.
        judged: the number of rows whose outcomes may be used for it.
        weights, squares: the sum of its importance weights in those, and that of their squares.
        unsupported: its mass, summed over those rows, on actions that the logger does not take.
        weak: the same for the other actions with weak overlap.
        largest: its largest importance weight.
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
        n, by_stratum = policy.sample.clusters.total_weight, policy.weights
        judged = sum(s.design.clusters.total_weight for s in by_stratum if s in policy.strata)
        sums, largest = np.zeros(4), 0.0
        for stratum, own in by_stratum.items():
            clusters = stratum.design.clusters
            weights = clusters.weighted(own.weights) * (judged / len(stratum))
            unsupported = clusters.mean(own.unsupported)
            weak = 0.0 if own.weak is None else clusters.mean(own.weak.mass) - unsupported
            masses = judged * np.array([unsupported + own.hidden_gap, weak])
            sums += [weights.sum(), weights @ weights, *masses]
            largest = max(largest, own.weights.max() * (judged / clusters.total_weight))
        current = policy.current_weights.values()
        actions = sum(own.design.clusters.total_weight * own.shares for own in current)
        return cls._make([n, n * context_use, actions, judged, *sums, largest])

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> Self:
        *sums, largest = zip(*blocks, strict=True)
        return cls._make([*map(sum, sums), max(largest)])

    @property
    def ess(self) -> float:
        return effective_rows(self.weights, self.squares)


def item_totals(table: np.ndarray | None, block: Logs, sample: StratifiedSample) -> np.ndarray:
    """Count how often a policy shows each known item, and then any other, in the current rows."""
    assert block.candidates is not None
    own, layout, current = block.candidates, sample.layout, np.zeros(len(block))
    if sample.current is not None:
        current[sample.current.rows] = 1
    masses = layout.spread(current if block.weights is None else current * block.weights)
    masses *= layout.shown if table is None else table[:, 0]
    n_known = own.requests.n_known
    return np.bincount(own.requests.items[own.entries].clip(max=n_known), masses, n_known + 1)
