"""Doubly robust (AIPW) scores of a policy, and of a difference of two, in one logger's rows.

With a forecast q of the outcome and the importance weight w, the score of a row (x, a, y) is

    Σₐ′ π(a′ | x) q(x, a′) + w (y − q(x, a)).

Its expectation is the policy's value whatever q is, so a poor forecast only adds variance.

The part of a policy that has weak overlap (see `weights`) gets worst-case bounds in the manner of
Manski. For the lower bound its forecast is the lowest possible outcome, so its term w (y − q) is
never negative, and large weights that the log happens to lack can only make the bound too low.
The upper bound uses the highest possible outcome likewise.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome, KnownCost, OutcomeData
from pymoo_offpolicy.evaluation.weights import ImportanceWeights
from pymoo_offpolicy.stats.scores import Scores, hull

REACH = 2
"""The ratio of a new record to the largest value seen, in a Pareto tail with barely a variance."""


class PolicyScorer:
    """Gives one policy's scores on any outcome. The arguments are those of `ImportanceWeights`."""

    def __init__(self, table: np.ndarray | None, design: Design) -> None:
        self.weights = ImportanceWeights(table, design)
        self._scores: dict[OutcomeData, Scores] = {}

    def __call__(self, outcome: OutcomeData) -> Scores:
        if outcome not in self._scores:
            if isinstance(outcome, KnownCost):
                self._scores[outcome] = _cost_scores(self.weights, outcome)
            else:
                self._scores[outcome] = _outcome_scores(self.weights, outcome)
        return self._scores[outcome]


def _cost_scores(policy: ImportanceWeights, cost: KnownCost) -> Scores:
    """Score each row by its expected cost. That is exact if no context changes it.

    A new row may lie `REACH` times as far from the mean as any that was seen, so a policy is not
    charged a high price that it never pays. It may always lie one `step` away, because a policy
    that takes one action in all the rows could still take another in a rare context.
    """
    rows = cost.values if policy.table is None else policy.expected(cost.costs)
    context_free = policy.table is not None and len(policy.table) == 1
    if len(rows) == 1 or (context_free and cost.objective.by_row.isdisjoint(policy.used)):
        return Scores.exact(float(rows[0]), len(cost.values))
    ends = cost.objective.ends
    value = float(np.clip(policy.design.clusters.mean(rows), *ends))
    seen = np.array([rows.min(), rows.max()]) - value
    support = hull(REACH * seen, np.array([-cost.step, cost.step]))
    return Scores(value, rows, rows, support.clip(*ends - value), ends)


def _outcome_scores(policy: ImportanceWeights, outcome: EstimatedOutcome) -> Scores:
    """Score each row doubly robustly, or for the logger itself, by its outcome.

    The point estimate credits an action that the logger could not take with the logged outcome, so
    that it gains nothing on the logger.
    """
    y, ends, weak = outcome.values, outcome.objective.ends, policy.weak
    mean = outcome.clusters.mean
    value_support = outcome.supports[1]
    if policy.is_logger:
        return Scores(mean(y), y, y, value_support, ends)

    def aipw(table: np.ndarray | None, mass: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Score the policy, or the part of it that has this `table`, `mass` and `weights`."""
        effects, residuals = policy.expected(outcome.effects, table), outcome.residuals
        if policy.coefficient < 1:
            effects = policy.coefficient * effects
            residuals = residuals + (1 - policy.coefficient) * outcome.logged_effects
        return mass * outcome.level + effects + weights * residuals

    if weak is None:
        lower = upper = central = aipw(None, policy.mass, policy.weights)
    else:
        rest = aipw(weak.rest, policy.mass - weak.mass, policy.bounded)
        lower, upper = (rest + weak.mass * q + weak.weights * (y - q) for q in outcome.mean_range)
        assert policy.table is not None
        supported, mass = policy.table * policy.design.supported, policy.mass - policy.unsupported
        central = aipw(supported, mass, policy.bounded + weak.weights) + policy.unsupported * y
    spread = _spread(policy.weights - policy.mass, outcome)
    support = hull(
        _scaled(spread, outcome.weighted_support(policy.ranges.max())),
        _scaled(policy.mass.max(), value_support),
        _scaled(_weak_mass(policy), ends - mean(y)),
    )
    value = np.clip(mean(central), *_scaled(mean(policy.mass), ends))
    return Scores(float(value), lower, upper, support, ends)


@dataclass(frozen=True, eq=False)
class Contrast:
    """Gives the scores of the `first` policy less those of the `second`, row by row.

    Two policies that agree in every row differ by exactly 0.
    """

    first: PolicyScorer
    second: PolicyScorer

    def __call__(self, outcome: OutcomeData) -> Scores:
        zero = Scores.exact(0.0, len(outcome.values))
        if self._agree:
            return zero
        whole = self.first(outcome) - self.second(outcome)
        if isinstance(outcome, KnownCost):
            rounding = 1e-12 * np.abs(outcome.objective.ends).max()
            return whole if np.abs(whole.lower).max() > rounding else zero
        first, second = self._disjoint
        paired = whole if first is self.first else first(outcome) - second(outcome)
        ours, theirs = first.weights, second.weights
        # A new row's score is the difference of the two weights, times its residual.
        spread = _spread(ours.weights - theirs.weights, outcome)
        least, largest = ours.ranges - theirs.ranges[::-1]
        floor, ceiling = outcome.mean_range
        span = (ceiling - floor).max() if np.isfinite(outcome.objective.ends).all() else np.inf
        support = hull(
            _scaled(spread, outcome.weighted_support(least.min())),
            _scaled(spread, outcome.weighted_support(largest.max())),
            _scaled(max(_weak_mass(ours), _weak_mass(theirs)), np.array([-span, span])),
        )
        return replace(paired, value=whole.value, support=support, limits=whole.limits)

    @cached_property
    def _agree(self) -> bool:
        return self.first.weights.agrees_with(self.second.weights)

    @cached_property
    def _disjoint(self) -> tuple[PolicyScorer, PolicyScorer]:
        """The two policies without the probability that they share, if either has weak overlap.

        The shared part cancels in the difference, so it must not get a worst case on each side.
        """
        ours, theirs = self.first.weights, self.second.weights
        if ours.is_logger or theirs.is_logger or not (ours.weak or theirs.weak):
            return self.first, self.second
        assert ours.table is not None
        assert theirs.table is not None
        excess, design = np.asfortranarray(ours.table - theirs.table), ours.design
        return PolicyScorer(excess.clip(0), design), PolicyScorer((-excess).clip(0), design)


def _spread(weights: np.ndarray, outcome: EstimatedOutcome) -> float:
    """Give the factor by which a new cluster's mean weight varies less than a single row's.

    It is 1 if a cluster's rows share their action, and 1/√s if its s rows are randomised singly.
    """
    return np.sqrt(outcome.clusters.dependence(weights))


def _weak_mass(policy: ImportanceWeights) -> float:
    return 0.0 if policy.weak is None else policy.weak.mass.max()


def _scaled(factor: float, ends: np.ndarray) -> np.ndarray:
    """Multiply two `ends` by a `factor`, with 0 times infinity taken as 0."""
    return factor * ends if factor else np.zeros(2)
