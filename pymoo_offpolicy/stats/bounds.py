"""Confidence bounds on a mean that allow for a row worse than any seen.

Gaffke's bound is a quantile of the mean under uniform Dirichlet weights on the sample and on one
extra value, the worst possible. For outcomes of 0 and 1 it is the Clopper-Pearson bound, and for
large, well-behaved samples it tends to the normal one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

DIGITS = 3
"""Values that agree in so many binary digits are pooled, which loses under 0.2% of a variance."""
BUCKETS, FEWEST_BUCKETS = 2048, 64
"""The length of a log's sketch, which gives correlations to within 0.02, and of a block's part."""


@dataclass(frozen=True)
class Side:
    """All that a lower bound on a `mean` needs, in a small size for each block of a log.

    An upper bound is minus the lower one of the negated scores.

    Attributes:
        points, counts: how far the independent units lie from the mean, and how many lie there.
        unseen: the same for the worst unit that the log may lack; −inf leaves the side open.
        sketch: sums of the units' deviations under fixed random signs. The covariances of
            means are the products of their sketches.
    """

    mean: float
    points: np.ndarray
    counts: np.ndarray
    unseen: float
    sketch: np.ndarray

    @classmethod
    def of(cls, mean: float, deviations: np.ndarray, share: float = 1.0) -> "Side":
        """From each unit's deviation (N) in a `share` of a log, as yet with no unseen unit."""
        signed = _signs(len(deviations)) * deviations
        length = min(len(signed), max(FEWEST_BUCKETS, round(BUCKETS * share)))
        rest = len(signed) % length
        sketch = signed[rest:].reshape(-1, length).sum(axis=0)
        sketch[:rest] += signed[:rest]
        return cls(mean, *_compress(deviations), 0.0, sketch / len(signed))

    @classmethod
    def merged(cls, sides: Sequence["Side"], weights: np.ndarray) -> "Side":
        """The mean of `sides` that share no unit, under `weights` that sum to 1."""
        used = [(side, weight) for side, weight in zip(sides, weights, strict=True) if weight]
        first = used[0][0].mean
        mean = first + sum(weight * (side.mean - first) for side, weight in used)
        counts = np.concatenate([side.counts for side, _ in used])
        points, unseen, units = [], [], counts.sum()
        for side, weight in used:
            scale = weight * units / side.counts.sum()
            points.append(scale * (side.points + (side.mean - mean)))
            unseen.append(scale * side.unseen)
        sketches = [
            weight * np.append(side.sketch, (side.mean - mean) / np.sqrt(side.counts.sum()))
            for side, weight in zip(sides, weights, strict=True)
        ]
        return cls(mean, np.concatenate(points), counts, min(unseen), np.concatenate(sketches))

    def __neg__(self) -> "Side":
        return Side(-self.mean, -self.points, self.counts, 0.0, -self.sketch)

    def reaching(self, unseen: float) -> "Side":
        """With this unseen unit, or as far out as the worst seen one lies beyond a normal tail."""
        units = self.counts.sum()
        normal = np.sqrt(2 * np.log(units) * (self.counts @ self.points**2) / units)
        return replace(self, unseen=float(min(unseen, self.points.min() + normal, 0.0)))

    def resized(self, factor: float) -> "Side":
        """The side of a like log with `factor` times as many units."""
        return replace(self, counts=factor * self.counts, sketch=self.sketch / np.sqrt(factor))

    @property
    def standard_error(self) -> float:
        return float(np.linalg.norm(self.sketch))

    @property
    def pull(self) -> float:
        """How far the unseen unit would lower the mean."""
        return -self.unseen / float(self.counts.sum())

    def bound(self, alpha: float) -> float:
        """A value that lies above the true mean with probability `alpha`."""
        return self.mean + gaffke_bound(self.points, self.unseen, alpha, self.counts)


def sketches_of(sides: Sequence[Side]) -> np.ndarray:
    """A row for each of the `sides`. One that rests on further rows has those at its end."""
    table = np.zeros((len(sides), max((len(side.sketch) for side in sides), default=0)))
    for row, side in zip(table, sides, strict=True):
        row[: len(side.sketch)] = side.sketch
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
        """Barndorff-Nielsen's r*, a normal score of the tail's probability, less the wanted one."""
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


def _compress(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and their counts: in a long sample, the means of the values that nearly agree."""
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
    """A sign for each unit, which depends on its position alone."""
    return np.sign(np.random.default_rng(0).random(count) - 0.5)
