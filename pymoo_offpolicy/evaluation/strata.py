"""The rows of a block as a stratified sample, with one stratum for each logger."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pymoo_offpolicy.evaluation.design import Design, rows_of
from pymoo_offpolicy.evaluation.doubly_robust import PolicyScorer
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome, OutcomeData
from pymoo_offpolicy.evaluation.subgroups import Subgroup
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.scores import Scores, stratified_sum

NOISIER = 3
"""By how many standard errors two strata must differ, in noise or contexts, for that to count."""


@dataclass(frozen=True, eq=False)
class Stratum:
    """The `rows` of a block that one `logger` wrote, and how it assigned their actions.

    `imitation` is a model of that logger's probabilities, as a table for the whole block. The
    current logger needs none. `entries` are the rows of such a table that belong to the `rows`.
    """

    logger: str
    rows: np.ndarray | slice
    design: Design
    imitation: np.ndarray | None
    entries: np.ndarray | slice

    def __len__(self) -> int:
        return len(self.design.actions)

    def within(self, keep: np.ndarray) -> "Stratum":
        """Keep only the rows where the block's n booleans are true."""
        if (own := keep[self.rows]).all():
            return self
        rows = np.arange(len(keep))[self.rows][own]
        entries = np.r_[self.entries][self.design.layout.spread(own)]
        return replace(self, rows=rows, entries=entries, design=self.design.within(own))

    def mass(self, table: np.ndarray) -> float:
        """Give the mean total probability, in these rows, of a `table` for the block."""
        return float(self.design.means(rows_of(table, self.entries)).sum())

    def scorer(self, table: np.ndarray | None) -> PolicyScorer:
        """Score, in these rows, the policy with this `table` for the block; None is the logger."""
        return PolicyScorer(None if table is None else rows_of(table, self.entries), self.design)

    @cached_property
    def actions(self) -> np.ndarray:
        """Whether the logger could take each action (A) in at least one row."""
        return np.any(self.design.supported, axis=0)


Terms = Sequence[tuple[Stratum, Callable[[OutcomeData], Scores]]]
"""Strata, each with the function that scores its own rows. The estimate is the sum of the means."""
Scorers = Sequence[tuple[Stratum, PolicyScorer]]
"""Terms that score one policy."""


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """All the rows of a block, or a subset of them, with the block's outcomes.

    Attributes:
        strata: those that have rows in the sample, in their loggers' order, the current one last.
        current_logger: the name of the logger that is in use now. It may have no rows here.
        clusters: those of the whole block. All scores have a number for each row of the block, so
            that estimates on different subsets can be compared.
        share: the share of the log's rows that are in the block.
        several: whether the log has several loggers. Blocks then differ in what they say about a
            policy, so they are averaged by their precision, and otherwise by their rows.
        layout: that of the block's tables.
        subgroups: for each column to report by, the codes (n) of the block's rows.
    """

    strata: list[Stratum]
    current_logger: str
    clusters: Clusters
    outcomes: list[OutcomeData]
    share: float = 1.0
    several: bool = False
    layout: Layout = field(default_factory=Layout, kw_only=True)
    subgroups: Mapping[Any, np.ndarray] = field(default_factory=dict)

    def within(self, keep: np.ndarray) -> "StratifiedSample":
        """Keep only the rows where the block's n booleans are true."""
        return replace(self, strata=[s.within(keep) for s in self.strata if keep[s.rows].any()])

    def subgroup(self, subgroup: Subgroup) -> "StratifiedSample":
        """Keep only the rows of a `subgroup`. All policies share the result."""
        if subgroup not in self._parts:
            self._parts[subgroup] = self.within(self.subgroups[subgroup.column] == subgroup.code)
        return self._parts[subgroup]

    @cached_property
    def current(self) -> Stratum | None:
        """The current logger's stratum."""
        return next((each for each in self.strata if each.logger == self.current_logger), None)

    @cached_property
    def logging(self) -> Scorers:
        """The estimator of the current logger's value, which is the mean of its own outcomes."""
        return [] if self.current is None else [(self.current, self.current.scorer(None))]

    def total(self, terms: Terms, outcome: OutcomeData, variance: float | None = None) -> Scores:
        """Add up the `terms` on one outcome. Their `variance` sets the block's weight, if given."""
        n = self.clusters.rows
        if not terms:
            return Scores.exact(0.0, n, weight=0.0)
        scores = [(s.rows, s.design.clusters, term(self._own[s][outcome])) for s, term in terms]
        rows = n * sum(own.total_weight for _, own, _ in scores) / self.clusters.total_weight
        worth = rows if variance is None else 1 / (variance + 1e-9 / rows)
        return replace(stratified_sum(scores, self.clusters), weight=worth / n)

    def summary(self, scores: Scores) -> MeanSummary:
        """Summarise `scores`, once however many estimands share them."""
        if scores not in self._summaries:
            self._summaries[scores] = MeanSummary.of(scores, self.clusters, self.share)
        return self._summaries[scores]

    def variances(self, stratum: Stratum, table: np.ndarray) -> np.ndarray:
        """Predict the variance that each action (A) of a `table` adds to a mean in one stratum.

        The unit is the residual variance of the least noisy stratum. The figures are rescaled to
        how often the table takes each action in the whole block, so that a stratum does not seem
        precise merely because its own contexts seldom call for an action.
        """
        variances = stratum.scorer(table).weights.variances(self.worst_case_variance)
        if len(table) > 1:
            own = stratum.design.means(np.square(rows_of(table, stratum.entries)))
            unused = 1 / (np.bincount(stratum.design.actions, minlength=len(own)) + 0.5)
            relative = np.divide(variances, own, out=unused, where=own > 0)
            variances = self.clusters.means(self.layout.summed(np.square(table))) * relative
        return self.inflation[stratum] * variances

    @cached_property
    def inflation(self) -> dict[Stratum, float]:
        """Each stratum's variance for a row, relative to an independent row of the least noisy one.

        It is the design effect of its clusters, times the ratio of the residual variances. That
        ratio is a lower confidence bound, and the least over the outcomes. A point estimate would
        favour the stratum that by chance had fewer rare events, and so bias the result.
        """
        ratios, effects = [], [np.ones(len(self.strata))]
        for outcome in self._estimated:
            largest, least, most = np.max(outcome.residuals**2), [], []
            residuals = [(s.design.clusters, outcome.residuals[s.rows]) for s in self.strata]
            for clusters, own in residuals:
                variance = clusters.mean(own**2)
                error = np.linalg.norm(clusters.totals(own**2 - variance)) / clusters.rows
                least.append(variance - NOISIER * error)
                most.append(variance + NOISIER * (error + largest / len(clusters)))
            ratios.append(np.divide(least, min(most) or 1).clip(1))
            effects.append(np.array([clusters.design_effect(own) for clusters, own in residuals]))
        inflation = np.min(ratios or [1], axis=0) * np.max(effects, axis=0)
        return dict(zip(self.strata, inflation, strict=True))

    @cached_property
    def worst_case_variance(self) -> float:
        """The largest `worst_case_variance` among the outcomes."""
        return max((each.worst_case_variance for each in self._estimated), default=1.0)

    @property
    def _estimated(self) -> list[EstimatedOutcome]:
        return [each for each in self.outcomes if isinstance(each, EstimatedOutcome)]

    @cached_property
    def _own(self) -> dict[Stratum, dict[OutcomeData, OutcomeData]]:
        """Each outcome in the rows of each stratum."""
        return {
            s: {
                each: each
                if len(s) == len(each.values)
                else each.within(s.rows, s.entries, s.design.clusters)
                for each in self.outcomes
            }
            for s in self.strata
        }

    @cached_property
    def _parts(self) -> dict[Subgroup, "StratifiedSample"]:
        return {}

    @cached_property
    def _summaries(self) -> WeakKeyDictionary[Scores, MeanSummary]:
        return WeakKeyDictionary()
