"""Confidence intervals for the means of scores, from small summaries that merge across blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pymoo_offpolicy.stats.bounds import OneSidedStatistic
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.joint import max_t_level
from pymoo_offpolicy.stats.scaling import ROUNDING
from pymoo_offpolicy.stats.scores import Scores


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class MeanSummary:
    """All that a confidence interval needs of some `Scores`. Its size does not grow with the rows.

    Attributes:
        value, limits: as for `Scores`.
        below: statistics for the lower bound, which is the lowest of their bounds. There is one,
            except in the results of `minimum` and `spanning`.
        above: the same for the negated scores, which give the upper bound.
        weight: its weight in an average with other blocks, in the units of the rows' weights.
        tries: the number of estimates of which the value is the lowest. The upper bound has a
            Bonferroni correction for that selection.
    """

    value: float
    below: tuple[OneSidedStatistic, ...]
    above: tuple[OneSidedStatistic, ...]
    limits: np.ndarray
    weight: float
    tries: int = 1

    @classmethod
    def of(cls, scores: Scores, clusters: Clusters, share: float = 1.0) -> "MeanSummary":
        """Summarise the `scores` of a block, which is this `share` of the whole sample."""
        limits, size = scores.limits, clusters.rows / len(clusters)
        value = float(np.clip(scores.value, *limits))
        down, up = clusters.unseen_totals(scores.support, scores.lower) / size

        def statistic(rows: np.ndarray) -> OneSidedStatistic:
            mean = value if limits[0] == limits[1] else clusters.mean(rows)
            deviations = clusters.totals(rows - mean) / size
            found = OneSidedStatistic.of(mean, deviations, share)
            if clusters.weights is None:
                return found
            return replace(found, coupling=deviations @ clusters.excess_weights / len(clusters))

        below = statistic(scores.lower)
        above = -(below if scores.upper is scores.lower else statistic(scores.upper))
        below, above = below.with_support_bound(down), above.with_support_bound(-up)
        return cls(value, (below,), (above,), limits, scores.weight * clusters.total_weight)

    @classmethod
    def merged(cls, *blocks: "MeanSummary") -> "MeanSummary":
        """Average, by their weights, the summaries of `blocks` that have no cluster in common."""
        weights = np.array([each.weight for each in blocks])
        if len(blocks) == 1 or not (total := weights.sum()):
            return blocks[0]
        weights = weights / total
        limits = np.array([each.limits for each in blocks if each.weight])
        limits = np.array([limits.min(), limits.max()])
        value = float(np.clip(weights @ [each.value for each in blocks], *limits))
        sides = zip(*(each.sides for each in blocks), strict=True)
        below, above = (OneSidedStatistic.merged(each, weights) for each in sides)
        return cls(value, (below,), (above,), limits, total)

    @classmethod
    def minimum(cls, summaries: Sequence["MeanSummary"], tries: int) -> "MeanSummary":
        """Summarise the minimum of several quantities, which were picked from so many `tries`.

        The lower bound is the lowest of theirs. By the intersection-union principle it needs no
        correction, since it fails only if the bound on the one true minimum does.
        """
        ordered = sorted(dict.fromkeys(summaries), key=lambda each: each.value)
        below = tuple(side for each in ordered for side in each.below)
        limits = np.min([each.limits for each in ordered], axis=0)
        return replace(ordered[0], below=below, limits=limits, tries=tries)

    def spanning(self, other: "MeanSummary") -> "MeanSummary":
        """Give a summary with the `other`'s value, whose interval contains both intervals."""
        below, above = self.below + other.below, self.above + other.above
        limits = np.sort([*self.limits, *other.limits])[[0, -1]]
        return replace(self, value=other.value, below=below, above=above, limits=limits)

    @property
    def sides(self) -> list[OneSidedStatistic]:
        """The first statistic for the lower bound, and the first for the upper one."""
        return [self.below[0], self.above[0]]

    def lower(self, alpha: float) -> float:
        """Give a bound that lies above the true value with probability `alpha`."""
        return min(side.lower_bound(alpha) for side in self.below)

    def interval(self, alpha: float) -> Interval:
        """Give the value and two bounds, each of which fails with probability `alpha`."""
        if self.limits[0] == self.limits[1]:
            return Interval(*[self.value + 0.0] * 3)
        lower = self.lower(alpha)
        upper = -min(side.lower_bound(alpha / self.tries) for side in self.above)
        if lower > upper:
            lower, upper = self.limits
        ends = [self.value, min(lower, self.value), max(upper, self.value)]
        # Adding 0 turns −0 into 0.
        return Interval(*(np.clip(ends, *self.limits) + 0.0).tolist())


def joint_level(summaries: Iterable[MeanSummary], error: float) -> float:
    """Give the `alpha` of each bound at which any of the intervals fails with chance `error`.

    A quantity that varies only by rounding cannot fail, and is not counted.
    """
    sides = [
        side
        for each in summaries
        for side in each.sides
        if side.standard_error > ROUNDING * np.abs(each.limits[np.isfinite(each.limits)]).sum()
    ]
    return min(max_t_level(sides, error), error / 2)
