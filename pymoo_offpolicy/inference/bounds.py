"""Confidence bounds on a mean that allow for a row worse than any seen.

Gaffke's bound is a quantile of the mean under uniform Dirichlet weights on the sample and on one
extra value, the worst possible. For outcomes of 0 and 1 it is the Clopper-Pearson bound, and for
large, well-behaved samples it tends to the normal one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

GRID = 4096


def gaffke_bound(values: np.ndarray, worst: float, alpha: float) -> float:
    """Bound from below the mean of independent `values` (n) that cannot fall under `worst`.

    The bound is too high with probability `alpha`, below one half. Nothing is drawn: with
    exponential weights E, the bound b solves P(Σ Eᵢ(xᵢ − b) ≤ 0) = alpha, and the saddlepoint of
    that sum is a function of one shift s, for which b is the harmonic mean of x + s, less s.

    >>> round(gaffke_bound(np.repeat([0.0, 1.0], [990, 10]), 0.0, 0.025), 4)  # Clopper-Pearson
    0.0048
    """
    worst = min(worst, float(values.min()))
    span = float(values.max()) - worst
    if span == 0:
        return worst
    points, counts = _compress((values - worst) / span)
    points, counts = np.append(points, 0.0), np.append(counts, 1.0)

    def tilt(log_shift: float) -> tuple[float, np.ndarray]:
        shift = np.exp(log_shift)
        weights = counts / (points + shift)
        bound = weights @ points / weights.sum()
        return bound, (points - bound) / (bound + shift)

    def excess(log_shift: float) -> float:
        """Barndorff-Nielsen's r*, a normal score of the tail's probability, less the wanted one."""
        stakes = tilt(log_shift)[1]
        returns = stakes / (1 + stakes)
        # The returns sum to zero; taking them off keeps the small terms from cancelling.
        root = np.sqrt(2 * counts @ (np.log1p(stakes) - returns))
        return root + np.log(np.sqrt(counts @ returns**2) / root) / root + ndtri(alpha)

    near, far = -25.0, 10.0
    if excess(near) < 0:
        return worst
    log_shift = far if excess(far) > 0 else brentq(excess, near, far, xtol=1e-9)
    return worst + span * float(tilt(log_shift)[0])


def _compress(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and their counts. A long sample is shared out over a grid, which keeps its mean."""
    if len(values) <= GRID:
        return values, np.ones(len(values))
    low, high = values.min(), values.max()
    position = (values - low) * (GRID / (high - low) if high > low else 0.0)
    cell = position.astype(np.intp)
    above = np.bincount(cell, weights=position - cell, minlength=GRID + 1)
    counts = np.bincount(cell, minlength=GRID + 1) - above
    counts[1:] += above[:-1]
    return np.linspace(low, high, GRID + 1)[counts > 0], counts[counts > 0]


@dataclass(frozen=True)
class Units:
    """The independent units of a log: its `rows`, or their `groups` (n codes from 0)."""

    rows: int
    groups: np.ndarray | None = None

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.totals(np.ones(self.rows))

    @cached_property
    def largest(self) -> float:
        return float(self.sizes.max())

    def __len__(self) -> int:
        return len(self.sizes)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum a value for each row (n) within each unit."""
        return values if self.groups is None else np.bincount(self.groups, weights=values)

    def lower(self, values: np.ndarray, worst: float, alpha: float) -> float:
        """Bound the mean over rows from below; the unseen unit is as large as any, all `worst`."""
        mean, size = float(values.mean()), self.rows / len(self)
        deviations = self.totals(values - mean)
        return mean + gaffke_bound(deviations, self.largest * (worst - mean), alpha) / size

    def upper(self, values: np.ndarray, best: float, alpha: float) -> float:
        """Bound the mean over rows from above."""
        return -self.lower(-values, -best, alpha)
