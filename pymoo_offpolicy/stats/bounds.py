"""Gaffke's confidence bound on a mean, and a mergeable summary from which to compute it.

Gaffke's bound (Gaffke 2005; Learned-Miller and Thomas 2019) is a quantile of the mean under uniform
Dirichlet weights on the sample and on one extra value, the lower end of the support. For outcomes
of 0 and 1 it is the Clopper-Pearson bound, and for large, well-behaved samples it tends to the
normal one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

DIGITS = 3
"""Values that agree in this many binary digits are pooled, which loses under 0.2% of a variance."""
BUCKETS, FEWEST_BUCKETS = 2048, 64
"""The length of a whole sample's sketch, which gives correlations to within 0.02, and the least
length of the sketch of one block."""


@dataclass(frozen=True)
class OneSidedStatistic:
    """A small summary of a sample of independent clusters, enough for a lower bound on its mean.

    An upper bound is minus the lower bound of the negated statistic.

    Attributes:
        mean: the sample mean.
        deviations, counts: a histogram of the clusters' deviations from the mean.
        support_bound: the lowest deviation that a cluster outside the sample could have. It is at
            most 0, and −inf makes the lower bound −inf.
        sketch: a count sketch of the deviations, that is, their sums in buckets under fixed random
            signs. The covariance of two means over the same clusters is estimated by the inner
            product of their sketches.
        coupling: the covariance of the mean with the relative error of the mean sampling weight.
    """

    mean: float
    deviations: np.ndarray
    counts: np.ndarray
    support_bound: float
    sketch: np.ndarray
    coupling: float = 0.0

    @classmethod
    def of(cls, mean: float, deviations: np.ndarray, share: float = 1.0) -> Self:
        """Summarise the `deviations` (N) of a block's clusters, with a support bound of 0.

        The block is this `share` of the whole sample, and gets that share of the sketch's length.
        """
        signed = _signs(len(deviations)) * deviations
        length = min(len(signed), max(FEWEST_BUCKETS, round(BUCKETS * share)))
        rest = len(signed) % length
        sketch = signed[rest:].reshape(-1, length).sum(axis=0)
        sketch[:rest] += signed[:rest]
        return cls(mean, *_histogram(deviations), 0.0, sketch / len(signed))

    @classmethod
    def merged(cls, parts: Sequence[Self], weights: np.ndarray) -> Self:
        """Average statistics that have no cluster in common, under `weights` that sum to 1."""
        used = [(part, weight) for part, weight in zip(parts, weights, strict=True) if weight]
        first = used[0][0].mean
        mean = first + sum(weight * (part.mean - first) for part, weight in used)
        counts = np.concatenate([part.counts for part, _ in used])
        deviations, lowest, clusters = [], [], counts.sum()
        for part, weight in used:
            scale = weight * clusters / part.counts.sum()
            deviations.append(scale * (part.deviations + (part.mean - mean)))
            lowest.append(scale * part.support_bound)
        sketches = [
            weight * np.append(part.sketch, (part.mean - mean) / np.sqrt(part.counts.sum()))
            for part, weight in zip(parts, weights, strict=True)
        ]
        coupling = sum(weight**2 * part.coupling for part, weight in used)
        return cls(
            mean,
            np.concatenate(deviations),
            counts,
            min(lowest),
            np.concatenate(sketches),
            coupling,
        )

    def __neg__(self) -> Self:
        """Give the statistic of the negated values, whose support bound is not yet set."""
        return type(self)(
            -self.mean, -self.deviations, self.counts, 0.0, -self.sketch, -self.coupling
        )

    def with_support_bound(self, deviation: float) -> Self:
        """Set the support bound to `deviation`, or lower if the sample itself has a heavy tail.

        The minimum of N normal values lies about √(2 log N) standard deviations below their mean.
        The support bound is at least as far below 0 as the sample's minimum is below that point.
        """
        clusters = self.counts.sum()
        normal = np.sqrt(2 * np.log(clusters) * (self.counts @ self.deviations**2) / clusters)
        return replace(self, support_bound=float(min(deviation, self.deviations.min() + normal, 0)))

    def resized(self, factor: float) -> Self:
        """Give the statistic of a similar sample with `factor` times as many clusters."""
        sketch, coupling = self.sketch / np.sqrt(factor), self.coupling / factor
        return replace(self, counts=factor * self.counts, sketch=sketch, coupling=coupling)

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.sketch))

    @property
    def influence(self) -> float:
        """How far one more cluster, at the support bound, would lower the mean."""
        return -self.support_bound / float(self.counts.sum())

    def lower_bound(self, alpha: float) -> float:
        """Give Gaffke's bound, which lies above the true mean with probability `alpha`.

        A weighted mean is a ratio, whose variance depends on its true value. As in Fieller's
        interval, the margin is for the variance at the bound, here to first order.
        """
        margin = gaffke_bound(self.deviations, self.support_bound, alpha, self.counts)
        growth = -ndtri(alpha) * self.coupling / (self.standard_error or np.inf)
        return self.mean + margin * (1 + max(float(growth), 0))


def sketches_of(statistics: Sequence[OneSidedStatistic]) -> np.ndarray:
    """Stack the sketches of K statistics as a K×L array, with shorter ones padded with zeros.

    A statistic that covers more blocks than the others must have those blocks last.
    """
    table = np.zeros((len(statistics), max((len(each.sketch) for each in statistics), default=0)))
    for row, each in zip(table, statistics, strict=True):
        row[: len(each.sketch)] = each.sketch
    return table


def gaffke_bound(
    values: np.ndarray, worst: float, alpha: float, counts: np.ndarray | None = None
) -> float:
    """Bound from below the mean of independent `values` (n), with the extra value `worst`.

    The bound is too high with probability `alpha`, below one half. Nothing is drawn: with
    exponential weights E, the bound b solves P(Σ Eᵢ(xᵢ − b) ≤ 0) = alpha, and the saddlepoint of
    that sum is a function of one shift s, for which b is the harmonic mean of x + s, less s.
    Each value occurs `counts` (n) times.

    >>> round(gaffke_bound(np.repeat([0.0, 1.0], [990, 10]), 0.0, 0.025), 4)  # Clopper-Pearson
    0.0048
    """
    points = np.append(values, worst)
    least, span = float(points.min()), float(np.ptp(points))
    if span in (0, np.inf):
        return least
    points = (points - least) / span
    times = np.append(np.ones(len(values)) if counts is None else counts, 1.0)

    def tilt(log_shift: float) -> tuple[float, np.ndarray]:
        shift = np.exp(log_shift)
        weights = times / (points + shift)
        bound = weights @ points / weights.sum()
        return bound, (points - bound) / (bound + shift)

    def excess(log_shift: float) -> float:
        """Give Barndorff-Nielsen's r*, the tail probability as a normal score, less its target."""
        stakes = tilt(log_shift)[1]
        returns = stakes / (1 + stakes)
        # The returns sum to zero; taking them off keeps the small terms from cancelling.
        root = np.sqrt(2 * times @ (np.log1p(stakes) - returns))
        return root + np.log(np.sqrt(times @ returns**2) / root) / root + ndtri(alpha)

    near, far = -25.0, 10.0
    if excess(near) < 0:
        return least
    log_shift = far if excess(far) > 0 else brentq(excess, near, far, xtol=1e-6)
    return least + span * float(tilt(log_shift)[0])


def _histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give bin means and counts, with bins of equal relative width. A short sample is unchanged."""
    if len(values) <= 2 ** (DIGITS + 5):
        return values, np.ones(len(values))
    # A double has its sign and exponent first, and then 52 digits.
    bits = (values * (1 / (np.linalg.norm(values) or 1))).view(np.uint64)
    cells = np.right_shift(bits, 52 - DIGITS, out=bits).view(np.int64)
    counts, totals = np.bincount(cells), np.bincount(cells, values)
    (used,) = counts.nonzero()
    return totals[used] / counts[used], counts[used].astype(float)


@lru_cache(maxsize=4)
def _signs(count: int) -> np.ndarray:
    """Give a random sign for each cluster, which depends on its position alone."""
    # With a common seed, the signs could repeat the draws that chose a simulated log's actions.
    return np.sign(np.random.default_rng(list(b"signs")).random(count) - 0.5)
