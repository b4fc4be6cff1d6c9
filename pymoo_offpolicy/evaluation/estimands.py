"""The quantities that a report estimates.

An estimand is a small hashable object. It names a quantity in every table of summaries, and it says
how that quantity is scored. To report a new kind of quantity, add a class here.

An estimand does not say which rows it is estimated on: `blocks` scores each one on all the rows,
and on each subset that it is given. Nor does it depend on what its objective measures, so an
expected utility is the `Value` of an objective that is computed from the rewards.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Protocol

from pymoo_offpolicy.evaluation.context_free import ContextFreeComparison, ContextUse, Rivals
from pymoo_offpolicy.evaluation.estimator import DifferenceEstimator, PolicyEstimator
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.outcomes import OutcomeData
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.scores import Scores


@dataclass(frozen=True, eq=False)
class Comparisons:
    """The estimators of one `policy` in one sample. Each is made once, when an estimand asks."""

    policy: PolicyEstimator
    references: Sequence[PolicyEstimator]
    use: ContextUse | None
    rivals: Rivals | None
    _versus: dict[int, DifferenceEstimator] = field(default_factory=dict)

    @cached_property
    def context_free(self) -> ContextFreeComparison:
        assert self.use is not None
        assert self.rivals is not None
        return ContextFreeComparison(self.policy, self.use, self.rivals)

    def versus(self, reference: int) -> DifferenceEstimator:
        if reference not in self._versus:
            self._versus[reference] = self.policy.versus(self.references[reference])
        return self._versus[reference]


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


class Value(PolicyEstimand):
    """The policy's mean outcome under today's conditions."""

    kind = "value"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.policy.value(outcome)


class FromLogger(PolicyEstimand):
    """The policy's value less that of the current logger."""

    kind = "change"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.policy.change(outcome)


@dataclass(frozen=True)
class FromReference(PolicyEstimand):
    """The policy's value less that of another policy, such as the user's baseline.

    `reference` is an index into `Comparisons.references`.
    """

    reference: int
    kind = "diff"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        if comparisons.policy.table is None:
            return comparisons.references[self.reference].change(outcome) * -1
        return comparisons.versus(self.reference)(outcome)


class FromMarginal(PolicyEstimand):
    """The policy's value less that of taking its own shares of the actions at random."""

    kind = "context"

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.context_free.difference_from_marginal(outcome)


@dataclass(frozen=True)
class GainOverRival(PolicyEstimand):
    """The policy's gain, for which larger is better, over one context-free rival.

    `rival` is an index into `ContextFreeComparison.gains`.
    """

    rival: int

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        return comparisons.context_free.gains(outcome)[self.rival]


@dataclass(frozen=True)
class PooledGain:
    """The sum of `GainOverRival`, times each policy's share of decisions that context changes."""

    policies: tuple[Hashable, ...]
    objective: Objective
    rival: int

    def scores(self, comparisons: Comparisons, outcome: OutcomeData) -> Scores:
        if not (share := comparisons.context_free.use.share):
            return Scores.exact(0.0, len(outcome.values))
        return comparisons.context_free.gains(outcome)[self.rival] * share
