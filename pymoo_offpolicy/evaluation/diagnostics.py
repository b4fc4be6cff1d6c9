"""Descriptions of a policy on which no interval rests: its weights and its actions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.evaluation.strata import StratifiedSample
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.importance import effective_rows
from pymoo_offpolicy.tables.requests import RequestEncoding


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
        features: for requests, 2×q sums of the features of what it shows, and of their squares.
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
    features: np.ndarray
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
        return cls._make([n, n * context_use, actions, judged, *sums, np.zeros(0), largest])

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> Self:
        *sums, largest = zip(*blocks, strict=True)
        return cls._make([*map(sum, sums), max(largest)])

    @property
    def ess(self) -> float:
        return effective_rows(self.weights, self.squares)


def with_items(
    totals: PolicyTotals, table: np.ndarray | None, block: Logs, sample: StratifiedSample
) -> PolicyTotals:
    """Add the items and features that a policy shows in the current logger's requests.

    Its `actions` become the known items, and then any other.
    """
    assert block.candidates is not None
    own, layout, current = block.candidates, sample.layout, np.zeros(len(block))
    if sample.current is not None:
        current[sample.current.rows] = 1
    masses = layout.spread(current if block.weights is None else current * block.weights)
    masses *= layout.shown if table is None else table[:, 0]
    requests, rows, masses = own.requests, own.entries[masses > 0], masses[masses > 0]
    items = np.bincount(
        requests.items[rows].clip(max=requests.n_known), masses, requests.n_known + 1
    )
    features = requests.features[rows]
    return totals._replace(
        actions=items, features=np.array([masses @ features, masses @ features**2])
    )


def favoured_features(
    logs: Logs, totals: Mapping[Hashable, PolicyTotals], names: Sequence[Hashable]
) -> pd.DataFrame:
    """Compare what each policy shows with what the logger does, in all features but the costs."""
    rows = []
    if isinstance(logs.encoding, RequestEncoding):
        start, costs = logs.encoding.context.width, logs.cost_terms.values()
        moments = {
            n: totals[n].features / (totals[n].actions.sum() or 1) for n in (*names, LOGGING)
        }
        today, squares = moments[LOGGING]
        spread = np.sqrt((squares - today**2).clip(0))
        for column, own in logs.encoding.features.layout:
            for j, feature in enumerate(column.features, own.start):
                priced = any(cost.slopes[0, start + j] for cost in costs)
                if spread[j] > 1e-6 * abs(today[j]) and not (
                    column.coded or column.length or priced
                ):
                    labels = column.name, feature.name, feature.equals is not None
                    means = ((name, moments[name][0, j]) for name in names)
                    rows += [
                        (n, *labels, m, today[j], (m - today[j]) / spread[j]) for n, m in means
                    ]
    columns = ["policy", "column", "feature", "indicator", "mean", LOGGING, "shift"]
    return pd.DataFrame(rows, columns=columns)
