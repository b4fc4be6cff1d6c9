"""A policy's value, and its differences from other policies, in a stratified sample.

A difference draws on the rows of every logger, by `bridging`. A value is the value under today's
conditions: the mean outcome of the current logger, plus the policy's difference from that logger.
A known cost needs no outcomes, and is computed on the current logger's contexts alone.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation import bridging
from pymoo_offpolicy.evaluation.doubly_robust import Contrast
from pymoo_offpolicy.evaluation.outcomes import OutcomeData
from pymoo_offpolicy.evaluation.strata import Scorers, StratifiedSample, Stratum, Terms
from pymoo_offpolicy.evaluation.subgroups import Subgroup
from pymoo_offpolicy.evaluation.weights import ImportanceWeights
from pymoo_offpolicy.stats.scores import Scores


@dataclass(frozen=True, eq=False)
class DifferenceEstimator:
    """Gives the scores of one difference between policies, on any outcome of a `sample`.

    Attributes:
        direct: the contrast in the current logger's rows alone, which serves for a known cost.
        terms: the strata's terms for an estimated outcome.
        shares, variance: the earlier strata's shares in them, and their predicted variance.
    """

    sample: StratifiedSample
    direct: Terms
    terms: Terms
    shares: bridging.Shares
    variance: float | None = None

    def __call__(self, outcome: OutcomeData) -> Scores:
        if outcome.objective.known:
            return self.sample.total(self.direct, outcome)
        return self.sample.total(self.terms, outcome, self.variance)


class PolicyEstimator:
    """Estimates for the policy with this `table` of probabilities; None is the current logger.

    The outcomes of the `excluded` loggers, from which the policy was learned, are not used for it.
    """

    def __init__(
        self, table: np.ndarray | None, sample: StratifiedSample, excluded: Collection[str] = ()
    ) -> None:
        self.table, self.sample, self._excluded = table, sample, excluded
        self._parts: dict[Subgroup | None, PolicyEstimator] = {}
        self.strata = [each for each in sample.strata if each.logger not in excluded]
        self._direct = sample.logging
        if table is not None:
            self._direct = [(stratum, stratum.scorer(table)) for stratum, _ in sample.logging]

    def within(self, subgroup: Subgroup | None) -> "PolicyEstimator":
        """Give the same policy's estimator in a `subgroup` of the sample. None is all of it."""
        if subgroup is not None and subgroup not in self._parts:
            sample = self.sample.subgroup(subgroup)
            self._parts[subgroup] = PolicyEstimator(self.table, sample, self._excluded)
        return self._parts.get(subgroup, self)

    def value(self, outcome: OutcomeData) -> Scores:
        """Score the policy's mean outcome under today's conditions.

        If no earlier logger contributes, the sum is just the policy's own score in today's rows.
        """
        if outcome.objective.known or self.change.terms is self.change.direct:
            return self.sample.total(self._direct, outcome)
        total = self.sample.total(self.sample.logging, outcome) + self.change(outcome)
        return replace(total, limits=outcome.objective.ends)

    @cached_property
    def change(self) -> DifferenceEstimator:
        """Its difference from the current logger. Without that logger's rows, it has no terms."""
        sample, direct = self.sample, _contrasts(self._direct, self.sample.logging)
        if sample.current is None or not self.strata:
            return DifferenceEstimator(sample, direct, [], {})
        if self.table is None or not sample.several or self._is_the_current_logger:
            return DifferenceEstimator(sample, direct, direct, {})
        shares, variance = bridging.shares_against_logger(sample, self.strata, self.table)
        terms = bridging.bridged_terms(self.table, None, shares, sample.current)
        return DifferenceEstimator(
            sample, direct, terms if len(terms) > 1 else direct, shares, variance
        )

    def versus(self, other: "PolicyEstimator") -> DifferenceEstimator:
        """Estimate its difference from an `other` policy, in the strata that may judge both."""
        assert self.table is not None
        assert other.table is not None
        sample, direct = self.sample, _contrasts(self._direct, other._direct)
        strata = [each for each in self.strata if each in other.strata]
        if not (strata and sample.several):
            return DifferenceEstimator(sample, direct, direct if strata else [], {})
        shares, variance = bridging.shares_between_policies(
            sample, strata, self.table - other.table
        )
        terms = bridging.bridged_terms(self.table, other.table, shares, sample.strata[-1])
        return DifferenceEstimator(sample, direct, terms, shares, variance)

    @property
    def current_weights(self) -> dict[Stratum, ImportanceWeights]:
        """Its importance weights in the current logger's stratum, if the sample has that."""
        return {stratum: scorer.weights for stratum, scorer in self._direct}

    @property
    def weights(self) -> dict[Stratum, ImportanceWeights]:
        """The importance weights of the share of the policy that each stratum estimates."""
        if self.table is None or not (shares := dict(self.change.shares)):
            return self.current_weights if self.change.terms else {}
        shares[self.sample.strata[-1]] = (1 - sum(shares.values(), np.zeros(1))).clip(0)
        return {stratum: stratum.scorer(self.table * s).weights for stratum, s in shares.items()}

    @property
    def _is_the_current_logger(self) -> bool:
        (_, ours), (_, theirs) = *self._direct, *self.sample.logging
        return ours.weights.agrees_with(theirs.weights)


def _contrasts(first: Scorers, second: Scorers) -> Terms:
    return [
        (s, Contrast(ours, theirs)) for (s, ours), (_, theirs) in zip(first, second, strict=True)
    ]
