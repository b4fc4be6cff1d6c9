"""Scores: one number for each row of a sample, whose mean estimates a quantity.

Scores on the same rows can be added, subtracted and scaled. The arithmetic is done row by row, so
the variance of a difference accounts for the correlation of its terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymoo_offpolicy.stats.clusters import Clusters


@dataclass(frozen=True, eq=False)
class Scores:
    """A point estimate, and the rows' scores from which its confidence bounds are computed.

    Attributes:
        value: the point estimate.
        lower, upper: scores (n) whose expectations are at most and at least the true value. They
            are the same array, unless the quantity is only partially identified.
        support: the lowest and the highest deviation from the mean (2) that the score of a row
            outside the sample could have.
        limits: the lowest and the highest (2) that the true value can be.
        weight: the weight of each of these rows in an average with other samples. It is 0 if the
            sample says nothing about the quantity.
    """

    value: float
    lower: np.ndarray
    upper: np.ndarray
    support: np.ndarray
    limits: np.ndarray
    weight: float = 1.0

    @classmethod
    def exact(cls, value: float, rows: int, weight: float = 1.0) -> "Scores":
        """Give the scores of a quantity that is known without error."""
        scores = np.broadcast_to(float(value), rows)
        return cls(value, scores, scores, np.zeros(2), np.full(2, value), weight)

    def __add__(self, other: "Scores") -> "Scores":
        lower = upper = self.lower + other.lower
        if self.lower is not self.upper or other.lower is not other.upper:
            upper = self.upper + other.upper
        support, limits = self.support + other.support, self.limits + other.limits
        weight = min(self.weight, other.weight)
        return Scores(self.value + other.value, lower, upper, support, limits, weight)

    def __mul__(self, factor: float) -> "Scores":
        """Scale by a `factor` other than 0. A negative one swaps the lower and the upper side."""
        if factor == 1:
            return self
        step = 1 if factor > 0 else -1
        first, second = (self.lower, self.upper)[::step]
        lower = factor * first
        upper = lower if first is second else factor * second
        support, limits = factor * self.support[::step], factor * self.limits[::step]
        return Scores(factor * self.value, lower, upper, support, limits, self.weight)

    def __sub__(self, other: "Scores") -> "Scores":
        return self + other * -1

    def adjusted(self, control: np.ndarray, clusters: Clusters) -> "Scores":
        """Add a `control` variate (n), whose expectation is 0 or cancels with another stratum's."""
        lower = self.lower + control
        upper = lower if self.upper is self.lower else self.upper + control
        return replace(self, value=self.value + clusters.mean(control), lower=lower, upper=upper)


def hull(*ranges: np.ndarray) -> np.ndarray:
    """Give the smallest range (2) that holds 0 and all the `ranges`."""
    return np.array([np.min(ranges, initial=0), np.max(ranges, initial=0)])


def stratified_sum(
    strata: Sequence[tuple[np.ndarray | slice, Clusters, Scores]], clusters: Clusters
) -> Scores:
    """Express the sum of the strata's means as the mean of scores on the whole sample.

    The sizes of the strata are taken as fixed, so each row deviates from its own stratum's mean. A
    stratum of one cluster has no such deviations, and is centred on its share of the sum instead.
    Rows outside the strata have no deviation. Every term must have the limits of the whole sum,
    or be exactly 0.

    Args:
        strata: for each, its rows in the whole sample, its own clusters, and its scores.
        clusters: those of the whole sample. A cluster may have rows in several strata.
    """
    n, terms = clusters.rows, [scores for *_, scores in strata]
    limits = np.sort([end for each in terms for end in each.limits])[[0, -1]]
    if limits[0] == limits[1]:
        return Scores.exact(limits[0], n)
    if strata[0][1].rows == n:
        return terms[0]
    used = sum(own.total_weight for _, own, _ in strata)

    def embedded(columns: list[np.ndarray]) -> np.ndarray:
        means = [own.mean(each) for (_, own, _), each in zip(strata, columns, strict=True)]
        whole = np.full(n, sum(means))
        for (rows, own, _), column, mean in zip(strata, columns, means, strict=True):
            centre = mean if len(own) > 1 else sum(means) * own.total_weight / used
            bessel = np.sqrt(len(own) / max(len(own) - 1, 1))
            whole[rows] += (column - centre) * (bessel * clusters.total_weight / own.total_weight)
        return whole

    lower = upper = embedded([each.lower for each in terms])
    if any(each.lower is not each.upper for each in terms):
        upper = embedded([each.upper for each in terms])
    # A cluster outside the sample has the size that its own stratum allows for.
    supports = [
        each.support * (n / own.rows * own.unseen_size / clusters.unseen_size)
        for _, own, each in strata
    ]
    return Scores(sum(each.value for each in terms), lower, upper, hull(*supports), limits)
