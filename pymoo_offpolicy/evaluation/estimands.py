"""The quantities that a report estimates.

Write V(π) = E[Σₐ π(a | x) y(x, a)] for the value of a policy π on one objective y, under today's
conditions. The estimands are:

    Value           V(π)
    FromLogger      V(π) − V(μ), for the current logger μ
    FromReference   V(π) − V(ρ), for a baseline or another reference policy ρ
    FromMarginal    V(π) − V(π̄), where π̄(a) = E π(a | x) ignores the context
    GainOverRival   ±(V(π) − V(r)), for a context-free rival r, signed so that larger is better
    PooledGain      Σₖ uₖ GainOverRival(πₖ), where uₖ is the total variation between πₖ and π̄ₖ

An estimand object is the key of its quantity in every table of summaries, and its method `scores`
gives the row-level scores whose mean estimates it. To report a new quantity, add a class here.

The first three may condition on a subgroup. None names a period: `blocks` scores each one on all
the rows, and again on each subset that it is given. The objective y may be any function of the
rewards, so an expected utility is a `Value` too.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol

from pymoo_offpolicy.evaluation.context_free import ContextFreeComparison, ContextUse, Rivals
from pymoo_offpolicy.evaluation.estimator import DifferenceEstimator, PolicyEstimator
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.outcomes import OutcomeData
from pymoo_offpolicy.evaluation.subgroups import Subgroup
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.scores import Scores


@dataclass(frozen=True, eq=False)
class Comparisons:
    """The estimators that concern one policy in one sample, cached so that estimands share them.

    Attributes:
        policy, references: the estimator of the policy, and those of the reference policies.
        use: how the policy depends on the context; None for the logger.
        rivals: the context-free policies to compare with; None while those are being evaluated.
    """

    policy: PolicyEstimator
    references: Sequence[PolicyEstimator]
    use: ContextUse | None
    rivals: Rivals | None
    _versus: dict[tuple[int, Subgroup | None], DifferenceEstimator] = field(default_factory=dict)

    @cached_property
    def context_free(self) -> ContextFreeComparison:
        assert self.use is not None
        assert self.rivals is not None
        return ContextFreeComparison(self.policy, self.use, self.rivals)

    def versus(self, reference: int, subgroup: Subgroup | None) -> DifferenceEstimator:
        """Give the estimator of the policy's difference from the reference with this index."""
        if (key := (reference, subgroup)) not in self._versus:
            other = self.references[reference].within(subgroup)
            self._versus[key] = self.policy.within(subgroup).versus(other)
        return self._versus[key]


class Estimand(Hashable, Protocol):
    """A quantity on one `objective`, which is a sum of one term for each of its `policies`.

    Policies are scored one at a time, in the order that they have here, so that only one table of
    probabilities is in memory.
    """

    @property
    def objective(self) -> Objective: ...

    @property
    def policies(self) -> tuple[Hashable, ...]:
        """The names of the policies."""

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        """Score the term of the policy of these `comparisons`, on the objective's `outcome`."""


Summaries = dict[Estimand, MeanSummary]


@dataclass(frozen=True)
class PolicyEstimand:
    """The base of the estimands about a single `policy`. A report calls each by its `kind`."""

    policy: Hashable
    objective: Objective
    kind: ClassVar[str]

    @property
    def policies(self) -> tuple[Hashable, ...]:
        return (self.policy,)

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        raise NotImplementedError


@dataclass(frozen=True)
class SubgroupEstimand(PolicyEstimand):
    """The base of those that may be about one `subgroup`. None stands for the whole population."""

    subgroup: Subgroup | None = field(default=None, kw_only=True)


class Value(SubgroupEstimand):
    """The policy's mean outcome under today's conditions."""

    kind = "value"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.policy.within(self.subgroup).value(outcome)


class FromLogger(SubgroupEstimand):
    """The policy's value less that of the current logger."""

    kind = "change"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.policy.within(self.subgroup).change(outcome)


@dataclass(frozen=True)
class FromReference(SubgroupEstimand):
    """The policy's value less that of another policy, such as the user's baseline.

    `reference` is an index into `Comparisons.references`.
    """

    reference: int
    kind = "diff"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        if comparisons.policy.table is None:
            return comparisons.references[self.reference].within(self.subgroup).change(outcome) * -1
        return comparisons.versus(self.reference, self.subgroup)(outcome)


def subgroup_of(estimand: Estimand) -> Subgroup | None:
    """Give the subgroup that an estimand is about, or None if it is about the whole population."""
    return estimand.subgroup if isinstance(estimand, SubgroupEstimand) else None


class FromMarginal(PolicyEstimand):
    """The policy's value less that of taking its own shares of the actions at random."""

    kind = "context"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.context_free.difference_from_marginal(outcome)


@dataclass(frozen=True)
class GainOverRival(PolicyEstimand):
    """The policy's gain, for which larger is better, over one context-free rival.

    `rival` is 0 for the mixture of constant actions that has the best estimate at no more cost, 1
    for the mixture that is hardest to beat, and 2 for the policy's marginal. See `context_free`.
    """

    rival: int

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.context_free.gains(outcome)[self.rival]


@dataclass(frozen=True)
class PooledGain:
    """A weighted sum of the policies' `GainOverRival`, on which one test of heterogeneity rests.

    A policy's weight is the share of its decisions that context changes.
    """

    policies: tuple[Hashable, ...]
    objective: Objective
    rival: int

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        if not (share := comparisons.context_free.use.share):
            return Scores.exact(0.0, len(outcome.values))
        return comparisons.context_free.gains(outcome)[self.rival] * share
