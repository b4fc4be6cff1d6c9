"""Doubly robust scores: a number for each logged row, whose mean is a policy's value.

With the forecast q and the weight w, a row's score is Σₐ π(a | x) q(x, a) + w (y − q(x, logged)).
Its expectation is the policy's value whatever q is, so a poor forecast only adds variance.
A difference between policies is scored row by row, so that what they share cancels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.outcomes import Outcome
from pymoo_offpolicy.evaluation.weights import Weighting


@dataclass(frozen=True)
class Scores:
    """An estimated `value`, and the rows' scores behind its bounds.

    Attributes:
        below, above: n scores whose expectations lie at or below the true value, and at or above
            it. They are one array unless some weight is in doubt.
        reach: how far below and above their mean (2) the score of an unseen row may lie.
        ends: the lowest and the highest (2) that the true value can be.
        weight: what one of these rows is worth among those of other blocks.
    """

    value: float
    below: np.ndarray
    above: np.ndarray
    reach: np.ndarray
    ends: np.ndarray
    weight: float = 1.0

    @classmethod
    def exact(cls, value: float, rows: int, weight: float = 1.0) -> "Scores":
        scores = np.broadcast_to(float(value), rows)
        return cls(value, scores, scores, np.zeros(2), np.full(2, value), weight)

    def __add__(self, other: "Scores") -> "Scores":
        below = above = self.below + other.below
        if self.below is not self.above or other.below is not other.above:
            above = self.above + other.above
        reach, ends = self.reach + other.reach, self.ends + other.ends
        weight = min(self.weight, other.weight)
        return Scores(self.value + other.value, below, above, reach, ends, weight)

    def __mul__(self, factor: float) -> "Scores":
        """`factor` is not 0."""
        if factor == 1:
            return self
        step = 1 if factor > 0 else -1
        first, second = (self.below, self.above)[::step]
        below = factor * first
        above = below if first is second else factor * second
        reach, ends = factor * self.reach[::step], factor * self.ends[::step]
        return Scores(factor * self.value, below, above, reach, ends, self.weight)

    def __sub__(self, other: "Scores") -> "Scores":
        below = above = self.below - other.above
        if self.below is not self.above or other.below is not other.above:
            above = self.above - other.below
        reach, ends = self.reach - other.reach[::-1], self.ends - other.ends[::-1]
        weight = min(self.weight, other.weight)
        return Scores(self.value - other.value, below, above, reach, ends, weight)

    def shifted(self, rows: np.ndarray) -> "Scores":
        """With these `rows` (n) added, whose mean is 0 here or over all parts of a log."""
        below = self.below + rows
        above = below if self.above is self.below else self.above + rows
        return replace(self, value=self.value + float(rows.mean()), below=below, above=above)


class Scorer:
    """The scores of one policy, on any outcome. It takes what a `Weighting` does."""

    def __init__(self, table: np.ndarray | None, design: Design) -> None:
        self.weighting = Weighting(table, design)
        self._scores: dict[Outcome, Scores] = {}

    def __call__(self, outcome: Outcome) -> Scores:
        if outcome not in self._scores:
            score = estimated_scores if outcome.costs is None else _computed_scores
            self._scores[outcome] = score(self.weighting, outcome)
        return self._scores[outcome]


def _computed_scores(policy: Weighting, outcome: Outcome) -> Scores:
    """A known cost is exact if neither the policy nor its prices depend on the context."""
    assert outcome.costs is not None
    rows = outcome.values if policy.table is None else policy.expected(outcome.costs)
    blind = policy.table is not None and len(policy.table) == 1
    if len(rows) == 1 or (blind and outcome.objective.by_row.isdisjoint(policy.used)):
        return Scores.exact(float(rows[0]), len(outcome.values))
    ends = outcome.objective.ends
    value = float(rows.mean().clip(*ends))
    return Scores(value, rows, rows, ends - value, ends)


def estimated_scores(policy: Weighting, outcome: Outcome) -> Scores:
    """Where the logger could not follow the policy, the value gains nothing on the logger's.

    Of the decisions in doubt, each bound counts what the weights show, and gives the rest of their
    mass its own extreme.
    """
    y, ends, doubt = outcome.values, outcome.objective.ends, policy.doubt
    residual, overall = outcome.reach(policy.ess)
    if policy.is_logger:
        return Scores(float(y.mean()), y, y, overall, ends)
    if doubt is None:
        below = above = central = _doubly_robust(policy, outcome, policy.mass, policy.weights)
        most = 0.0
    else:
        safe = _doubly_robust(policy, outcome, policy.mass - doubt.mass, policy.safe, doubt.table)
        below, above = (safe + doubt.mass * end + doubt.weights * (y - end) for end in outcome.band)
        assert policy.table is not None
        mass, weights = policy.mass - policy.unsupported, policy.safe + doubt.weights
        central = policy.unsupported * y + _doubly_robust(
            policy, outcome, mass, weights, policy.table * policy.design.supported
        )
        most = doubt.mass.max()
    span = ends - y.mean()
    reach = farthest(
        _times(policy.ratios.max(), residual),
        _times(policy.mass.max(), overall),
        _times(most, span),
    )
    value = central.mean().clip(*_times(policy.mass.mean(), ends))
    return Scores(float(value), below, above, reach, ends)


def _doubly_robust(
    policy: Weighting,
    outcome: Outcome,
    mass: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray | None = None,
) -> np.ndarray:
    """n scores of the policy, or of the part that has this `table`, `mass` and `weights`."""
    level, effects = outcome.forecast
    if policy.reliance == 1:
        return mass * level + policy.expected(effects, table) + weights * outcome.residuals
    direct = mass * level + policy.reliance * policy.expected(effects, table)
    return direct + weights * (outcome.surprises - policy.reliance * outcome.logged_effects)


@dataclass(frozen=True, eq=False)
class Contrast:
    """The scores of the `first` policy less the `second`. Two that agree differ by exactly 0."""

    first: Scorer
    second: Scorer

    def __call__(self, outcome: Outcome) -> Scores:
        rows = len(outcome.values)
        if self._agree:
            return Scores.exact(0.0, rows)
        whole = self.first(outcome) - self.second(outcome)
        if outcome.costs is not None:
            rounding = 1e-12 * np.abs(outcome.objective.ends).max()
            return whole if np.abs(whole.below).max() > rounding else Scores.exact(0.0, rows)
        first, second = self._parts
        paired = whole if first is self.first else first(outcome) - second(outcome)
        ours, theirs = first.weighting, second.weighting
        residual = outcome.reach(min(ours.ess, theirs.ess))[0]
        least, largest = ours.ratios - theirs.ratios[::-1]
        most = max(0.0 if each.doubt is None else each.doubt.mass.max() for each in (ours, theirs))
        floor, ceiling = outcome.band
        span = (ceiling - floor).max() if np.isfinite(outcome.objective.ends).all() else np.inf
        reach = farthest(
            _times(least.min(), residual),
            _times(largest.max(), residual),
            _times(most, np.array([-span, span])),
        )
        return replace(paired, value=whole.value, reach=reach, ends=whole.ends)

    @cached_property
    def _agree(self) -> bool:
        return self.first.weighting.agrees_with(self.second.weighting)

    @cached_property
    def _parts(self) -> tuple[Scorer, Scorer]:
        """What each does that the other does not, so that no doubt is paid for twice."""
        ours, theirs = self.first.weighting, self.second.weighting
        if ours.is_logger or theirs.is_logger or not (ours.doubt or theirs.doubt):
            return self.first, self.second
        assert ours.table is not None
        assert theirs.table is not None
        excess = np.asfortranarray(ours.table - theirs.table)
        return Scorer(excess.clip(0), ours.design), Scorer((-excess).clip(0), ours.design)


def _times(factor: float, reach: np.ndarray) -> np.ndarray:
    """The product, in which no weight at all leaves nothing of an open side."""
    return factor * reach if factor else np.zeros(2)


def farthest(*reaches: np.ndarray) -> np.ndarray:
    return np.array([np.min(reaches, initial=0), np.max(reaches, initial=0)])
