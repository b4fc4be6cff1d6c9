"""Comparing a policy with rivals that ignore the context, which a report calls *blind*.

There are two such rivals. The *marginal policy* takes each action as often as the policy does, but
at random. The *best mixture* is the best random mixture of some context-free policies, by default
the constant actions, whose known costs are no higher than the policy's.

The best mixture is a vertex of a linear program whose objective is estimated, so it is uncertain
which vertex it is. The gain over it is the minimum of the gains over all vertices. Two of those are
bounded: the vertex with the best estimate, and the one that is likeliest to give a lower bound.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.estimator import DifferenceEstimator, PolicyEstimator
from pymoo_offpolicy.evaluation.first_pass import choices_of
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.outcomes import KnownCost, OutcomeData
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.bounds import sketches_of
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.mixtures import contenders, vertices
from pymoo_offpolicy.stats.scores import Scores

MOST_MIXED = 12
"""The most context-free policies whose mixtures are enumerated."""
MARGIN = 3.5
"""About how many standard errors a joint bound lies from its estimate. It only ranks vertices."""


def situations_of(block: Logs) -> list[np.ndarray]:
    """List the codes (n each) of what a marginal policy may depend on, which is no context.

    That is the actions on offer, and the logger. Shares that were taken over all loggers would turn
    a constant effect into a gain, wherever the loggers' contexts differ.
    """
    choices, sizes = choices_of(block), list(map(len, block.loggers.values()))
    varying = choices.any(axis=0) & ~choices.all(axis=0)
    loggers = [np.repeat(np.arange(len(sizes)), sizes)] if len(sizes) > 1 else []
    return [*np.packbits(choices[:, varying], axis=1).T, *loggers]


def marginal_policy(
    table: np.ndarray, patterns: list[np.ndarray], clusters: Clusters
) -> np.ndarray:
    """Average a policy's `table` over the rows that agree in all the `patterns` (n codes each).

    >>> marginal_policy(np.eye(2)[[0, 0, 0, 1]], [], Clusters(4))
    array([[0.75, 0.25]])
    """
    if len(table) == 1 or not patterns:
        return clusters.means(table)[None]
    weighted = pd.DataFrame(clusters.weighted(table.T).T, copy=False)
    totals = weighted.groupby(patterns).transform("sum").to_numpy()
    return totals / totals.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ContextUse:
    """How a policy's `table` depends on the context, beyond the rows' `situations_of`.

    For requests, the marginal policy is the table that it has for `reassigned` users.
    """

    table: np.ndarray
    situations: list[np.ndarray]
    clusters: Clusters
    layout: Layout = field(default_factory=Layout)
    reassigned: np.ndarray | None = None

    def means(self, table: np.ndarray) -> np.ndarray:
        """Average each column's total in a `table` over the decisions."""
        return self.clusters.means(self.layout.summed(table))

    @cached_property
    def marginal(self) -> np.ndarray:
        if self.reassigned is not None:
            return self.reassigned
        return marginal_policy(self.table, self.situations, self.clusters)

    @cached_property
    def share(self) -> float:
        """The share of decisions that context changes: the mean total variation from `marginal`."""
        pairs = zip(self.table.T, self.marginal.T, strict=True)
        share = sum(self.means(np.abs(ours - theirs)) for ours, theirs in pairs) / 2
        return float(share) if share > 1e-9 else 0.0


@dataclass(frozen=True)
class Rivals:
    """R context-free policies, which have been evaluated on the whole log.

    Attributes:
        tables: R×1×A, their probabilities, or R×n×A if those depend on what a row offers.
        values: for each estimated objective, the R summaries of their values.
    """

    tables: np.ndarray
    values: Mapping[Objective, Sequence[MeanSummary]]

    def expected(self, table: np.ndarray, use: ContextUse) -> np.ndarray:
        """Give each rival's expectation (R) of the entries of a `table`, averaged over the rows."""
        if self.tables.shape[1] == 1:
            table = use.means(table)[None]
        return np.array([use.means(each * table).sum() for each in self.tables])


@dataclass(frozen=True, eq=False)
class ContextFreeComparison:
    """Gives the scores of a `policy`'s gains over its marginal policy and over the best mixture."""

    policy: PolicyEstimator
    use: ContextUse
    rivals: Rivals
    _differences: dict[OutcomeData, Scores] = field(default_factory=dict)
    _gains: dict[OutcomeData, list[Scores]] = field(default_factory=dict)

    def difference_from_marginal(self, outcome: OutcomeData) -> Scores:
        """Score the policy less its marginal policy, in the outcome's own sign."""
        if outcome not in self._differences:
            self._differences[outcome] = self._versus_marginal(outcome)
        return self._differences[outcome]

    def gains(self, outcome: OutcomeData) -> list[Scores]:
        """Score three gains, for which larger is better: over the two vertices and the marginal.

        The first vertex stands in for the second if no other matters, and the marginal policy
        stands in for both if no mixture is as cheap as the policy.
        """
        if outcome not in self._gains:
            marginal = self.difference_from_marginal(outcome) * outcome.objective.sign
            gains = [self._gain(outcome, *each) for each in self._vertices(outcome)] or [marginal]
            self._gains[outcome] = [gains[0], gains[-1], marginal]
        return self._gains[outcome]

    @cached_property
    def _versus_marginal(self) -> DifferenceEstimator:
        return self.policy.versus(PolicyEstimator(self.use.marginal, self.policy.sample))

    @cached_property
    def _known(self) -> list[KnownCost]:
        return [each for each in self.policy.sample.outcomes if isinstance(each, KnownCost)]

    @cached_property
    def _budget(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rivals' k×R known costs and the policy's k, both divided by the costs' k ranges."""
        ranges = np.array([np.ptp(each.objective.ends) or 1.0 for each in self._known])
        use = self.use
        rivals = [self.rivals.expected(each.costs, use) for each in self._known]
        budget = np.array([use.means(use.table * each.costs).sum() for each in self._known])
        costs = np.reshape(rivals, (len(ranges), len(self.rivals.tables)))
        return costs / ranges[:, None], budget / ranges, ranges

    def _vertices(self, outcome: OutcomeData) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pick at most two mixtures (R), each with the shadow prices (k) of the known costs."""
        if not len(self.rivals.tables):
            return []
        objective, sample = outcome.objective, self.policy.sample
        summaries = self.rivals.values[objective]
        values = objective.sign * np.array([each.value for each in summaries])
        # These statistics bound the rivals' values on the side on which they are better.
        optimistic = [each.sides[objective.maximize] for each in summaries]
        influences = np.array([min(each.influence, 1e100) for each in optimistic])
        sketches = sketches_of(optimistic)
        margins = MARGIN * (influences + np.linalg.norm(sketches, axis=1))
        costs, budget, ranges = self._budget
        kept = contenders(values, margins, costs, budget, MOST_MIXED)
        corners, prices = vertices(values[kept], costs[:, kept], budget)
        if not len(corners):
            return []
        mixtures = corners @ np.eye(len(values))[kept]
        chosen = [best := (mixtures @ values).argmax()]

        # The gain over a mixture is the gain over the marginal policy, less the mixture's own gain
        # over that. The two are uncorrelated, which gives each mixture's standard error.
        own = sample.summary(self.difference_from_marginal(outcome)).sides[objective.sign < 0]
        moves = mixtures - self.rivals.expected(self.use.marginal, self.use)
        variances = (moves @ (sketches @ sketches.T) * moves).sum(axis=1).clip(0)
        errors = np.sqrt(variances + sample.share * own.standard_error**2)
        upper = -mixtures @ [each.mean for each in optimistic]
        upper += MARGIN * (errors + moves.clip(0) @ influences)
        upper[np.abs(mixtures - mixtures[best]).max(axis=1) < 1e-9] = -np.inf
        if upper.max() > mixtures[best] @ values - MARGIN * min(
            sample.share * own.influence, 1e100
        ):
            chosen.append(upper.argmax())
        return [(mixtures[vertex], prices[vertex] / ranges) for vertex in chosen]

    def _gain(self, outcome: OutcomeData, mixture: np.ndarray, prices: np.ndarray) -> Scores:
        sample, table = self.policy.sample, np.tensordot(mixture, self.rivals.tables, axes=1)
        if np.abs(self.use.marginal - table).max() > 1e-9:
            versus = self.policy.versus(PolicyEstimator(table, sample))
            difference = versus(outcome)
        else:
            versus, difference = self._versus_marginal, self.difference_from_marginal(outcome)
        gain = difference * outcome.objective.sign
        # The mixture has the policy's costs on average over the block. What the policy spends
        # beyond it in the rows and strata that estimate the gain is charged at the shadow prices.
        for cost, price in zip(self._known, prices, strict=True):
            if price:
                excess = sample.total(versus.terms, cost).lower
                gain = gain.adjusted(-price * excess, sample.clusters)
        return gain
