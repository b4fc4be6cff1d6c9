"""A policy's importance weights in one logger's rows, and the part of it that has weak overlap.

The importance weight of a row is w = π(a | x) / p(a | x), for the logged action a. A confidence
bound must allow for the largest weight that a new row could have. Where the logger's propensity p
is 0, unknown or tiny, no such limit is of use. That part of the policy is said to have *weak
overlap*, and `doubly_robust` bounds its value by a worst case.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.stats.bounds import OneSidedStatistic
from pymoo_offpolicy.stats.importance import truncated

GAP_LEVEL = 0.005
"""The level of the test for a mean weight that is too small, which reveals a gap in support."""
INFLUENCE = 1.5
"""The factor by which one cluster's weights must stay below the standard deviation of their sum."""
SLACK = 2
"""By how many standard errors a sum of weights may depart from its expectation through chance."""


@dataclass(frozen=True)
class WeakOverlap:
    """The part of a policy whose weights have no useful limit, or that the logger never takes.

    Attributes:
        mass: n, the probability that the policy gives to such actions in each row.
        weights: n, their importance weights, truncated so that they average to at most `mass`.
        rest: n×A, the policy's table without those actions.
    """

    mass: np.ndarray
    weights: np.ndarray
    rest: np.ndarray


class ImportanceWeights:
    """The weights of the policy with a `table` of probabilities, in rows that have this `design`.

    The table may be a part of a policy, whose rows do not sum to 1. None stands for the logger.

    Attributes:
        used: the indices of the actions to which the table gives any probability.
        mass: n or 1, the sum of each row of the table.
        unsupported: n or 1, the part of the mass on actions that the logger could not take.
        weights: n, the importance weights.
        weak: the part with weak overlap, or None if there is none.
        bounded: n, the weights of the other part.
        ranges: 2×A, the least and the largest weight that each action can have in that other part.
    """

    def __init__(self, table: np.ndarray | None, design: Design) -> None:
        self.design, self.is_logger, self.weak = design, table is None, None
        self.table = design.distribution if table is None else table
        self.mass, self.unsupported = np.ones(1), np.zeros(1)
        self.weights = self.bounded = np.ones(len(design.actions))
        self.ranges = np.ones((2, design.n_actions))
        self.used = np.arange(design.n_actions)
        if table is not None:
            self.used = np.flatnonzero(table.any(axis=0))
            self.mass = design.layout.summed(table.sum(axis=1))
            if not design.supported.all():
                self.unsupported = self.expected(~design.supported)
            self.weights = self.bounded = design.logged(table) / design.propensities
            self.weak = self._split_off_weak_overlap(table)

    def _split_off_weak_overlap(self, table: np.ndarray) -> WeakOverlap | None:
        """Find the rows and actions whose weight could pass a limit; set `ranges` and `bounded`.

        An action has weak overlap in a row if π(a | x) / floor(a | x) exceeds

            limit = 1 + sd(Σ w) / (INFLUENCE × s),

        where the sum runs over the whole log, and s is the number of rows of a new cluster that
        share one action. Above that weight, a single new cluster would outweigh the sampling
        error. For a part of a policy, its largest mass takes the place of the 1.
        """
        design, clusters = self.design, self.design.clusters
        noise = self.weights + self.unsupported - self.mass
        # Actions that are balanced within clusters would make the clusters' totals seem exact.
        deviation = max(map(np.linalg.norm, [clusters.totals(noise), clusters.weighted(noise)]))
        rows = clusters.unseen_size * clusters.dependence(noise)
        overall = deviation / np.sqrt(design.share)
        limit = self.mass.max() * (1 + 1e-9) + overall / (INFLUENCE * rows)
        if design.layout.sizes is not None and self._deficit:
            limit = 0.0  # The floors of candidates are an assumption, which these weights refute.
        rest, self.ranges = table, np.zeros_like(self.ranges)
        for action in self.used:
            column, floor = table[:, action], design.floors[:, action]
            if (weak := column > limit * floor).any():
                if rest is table:
                    rest = np.array(np.broadcast_arrays(table, design.floors)[0], order="F")
                column = rest[:, action] = np.where(weak, 0, column)
            ratios = column / np.where(floor > 0, floor, 1)
            self.ranges[:, action] = ratios.min(), ratios.max()
        if rest is table:
            return None
        self.bounded = design.logged(rest) / design.propensities
        mass = (self.mass - design.layout.summed(rest.sum(axis=1))).clip(0)
        mass = np.broadcast_to(mass, self.bounded.shape)
        weights = self.weights - self.bounded
        weights[design.irregular] = 0
        # Truncation keeps the lower bound below the upper. One block of many gets some slack.
        total = clusters.weighted((mass - self.unsupported).clip(0)).sum()
        total += SLACK * deviation * (1 - design.share)
        return WeakOverlap(mass, truncated(weights, total, clusters.relative_weights), rest)

    def expected(self, values: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
        """Give Σₐ π(a | x) values(x, a) for each row (n or 1), or that for another `table`."""
        table = self.table if table is None else table
        assert table is not None
        values = np.broadcast_to(values, (len(values), table.shape[1]))
        terms = (table[:, a] * values[:, a] for a in self.used)
        return self.design.layout.summed(sum(terms, np.zeros(1)))

    @cached_property
    def shares(self) -> np.ndarray:
        """How often the policy takes each action (A)."""
        return self.design.shares if self.table is None else self.design.means(self.table)

    @cached_property
    def hidden_gap(self) -> float:
        """The mass on actions that the logger seems never to take, though the log does not say so.

        With full support, E w = E Σₐ π(a | x) over the supported actions. This is the right side
        less the mean of w, if a one-sided Gaffke bound at `GAP_LEVEL` shows it to be positive.
        """
        return 0.0 if self.weak is None or self.design.distribution is not None else self._deficit

    @cached_property
    def _deficit(self) -> float:
        clusters, deficits = self.design.clusters, self.mass - self.unsupported - self.weights
        mean, size = clusters.mean(deficits), clusters.rows / len(clusters)
        lowest = clusters.unseen_size * (min(deficits.min(), 0) - mean) / size
        statistic = OneSidedStatistic.of(mean, clusters.totals(deficits - mean) / size)
        return mean if statistic.with_support_bound(lowest).lower_bound(GAP_LEVEL) > 1e-6 else 0.0

    @cached_property
    def coefficient(self) -> float:
        """The control-variate coefficient, from 0 to 1, on the forecast effects of the actions.

        It is λ = min(1, E (w − m)² / E m²) for the mass m, and the scores use the forecast
        level(x) + λ effect(x, a). Any λ is unbiased. The logger's own scores use no forecast, so a
        policy close to it is paired best with a small λ. It is 0 if there is a `hidden_gap`, where
        the forecast would earn credit that no residual corrects.
        """
        if self.hidden_gap or not self.mass.any():
            return 0.0
        mean = self.design.clusters.mean
        return min(mean((self.weights - self.mass) ** 2) / mean(self.mass**2), 1.0)

    def variances(self, worst_case: float) -> np.ndarray:
        """Give the variance that each action (A) adds to the mean, for residuals of variance 1.

        That is E[π(a | x)² / p(a | x)] / n, which is estimated from the logged weights if the
        logger's distribution p is unknown. Under weak overlap the residual is taken from an end of
        the outcome's range, so the variance of those weights counts `worst_case` times. So does the
        square of the interval's further width, which is the mass that they fail to account for.
        The result only sets the shares of the loggers in an estimate; no bound rests on it.
        """
        design, n, table = self.design, len(self.weights), self.table
        assert table is not None

        def moments(weights: np.ndarray) -> list[np.ndarray]:
            powers = map(design.clusters.weighted, [weights / n, (weights / n) ** 2])
            return [np.bincount(design.actions, each, design.n_actions) for each in powers]

        if (p := design.distribution) is not None:
            variances = design.clusters.means(table**2 / np.where(p > 0, p, np.inf)) / n
        else:
            means, squares = moments(self.weights)
            relative = np.divide(squares, means**2, out=np.ones_like(means), where=means > 1e-100)
            variances = self.shares**2 * relative
        if self.weak is None:
            return variances
        means, squares = moments(self.weights - self.bounded)
        error = np.sqrt(design.clusters.unseen_weight * squares)
        gap = self.shares - design.means(self.weak.rest) - means - SLACK * error
        spread = (squares - means * means.sum() / n).clip(0)
        return variances + (worst_case - 1) * spread + worst_case * (2 * gap.clip(0)) ** 2

    def agrees_with(self, other: "ImportanceWeights") -> bool:
        """Say whether both policies decide alike in every row, but for rounding."""
        if np.abs(self.weights[:64] - other.weights[:64]).max() > 1e-3:  # A quick way out.
            return False
        if self.table is None or other.table is None:
            return bool(np.abs(self.weights - other.weights).max() < 1e-9)
        return all(
            np.abs(self.table[:, a] - other.table[:, a]).max() < 1e-9
            for a in np.union1d(self.used, other.used)
        )
