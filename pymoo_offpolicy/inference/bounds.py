"""Confidence bounds on a mean that allow for a row worse than any seen.

Gaffke's bound is a quantile of the mean under uniform Dirichlet weights on the sample and on one
extra value, the worst possible. For outcomes of 0 and 1 it is the Clopper-Pearson bound, and for
large, well-behaved samples it tends to the normal one.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

GRID = 8
"""Steps for each √n values, at which a grid adds under 0.4% of one outlier's variance."""
BUCKETS = 2048
"""The length of a sketch, which then gives correlations to within 0.02."""


@dataclass(frozen=True)
class Side:
    """All that a lower bound on a `mean` needs, in a size that does not grow with the log.

    An upper bound is minus the lower one of the negated scores.

    Attributes:
        points, counts: how far the independent units lie from the mean, and how many lie there.
        unseen: the same for the worst unit that the log may lack; −inf leaves the side open.
        sketch: sums of the units' deviations under fixed random signs. The product of two sketches
            is the covariance of their means.
    """

    mean: float
    points: np.ndarray
    counts: np.ndarray
    unseen: float
    sketch: np.ndarray

    @classmethod
    def of(cls, mean: float, deviations: np.ndarray) -> "Side":
        """From each unit's deviation (N), and as yet with no unseen one that is worse."""
        buckets, signs = _hashes(len(deviations))
        sketch = np.bincount(buckets, signs * deviations, BUCKETS) / len(deviations)
        return cls(mean, *_compress(deviations), 0.0, sketch)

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
    """Points and their counts. A long sample is shared out over a grid, which keeps its mean."""
    steps = GRID * math.isqrt(len(values))
    if len(values) <= steps:
        return values, np.ones(len(values))
    low, high = values.min(), values.max()
    position = (values - low) * (steps / (high - low) if high > low else 0.0)
    cell = position.astype(np.intp)
    above = np.bincount(cell, weights=position - cell, minlength=steps + 1)
    counts = np.bincount(cell, minlength=steps + 1) - above
    counts[1:] += above[:-1]
    return np.linspace(low, high, steps + 1)[counts > 0], counts[counts > 0]


@lru_cache(maxsize=2)
def _hashes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A bucket and a sign for each unit, which depend on its position alone."""
    return np.arange(count) % BUCKETS, np.sign(np.random.default_rng(0).random(count) - 0.5)
