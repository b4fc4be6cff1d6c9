"""Random effects of each action in each category, by restricted maximum likelihood (REML)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.stats.categories import noise_within, shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters

# The variances of the effects that are tried, relative to the variance of one row's noise.
VARIANCES = 10.0 ** np.arange(-5, 3.1, 0.25)
# Balancing weights are used if they move the cells' means by this many standard errors.
CONFOUNDED = 3.0
# A category's noise variance is at least this share of the average.
LEAST_NOISE = 0.01


@dataclass(frozen=True)
class Cells:
    """n weighted rows, divided by their action and by their category in one column.

    Attributes:
        index: n. Each row's cell, as a position in a flattened A×C table.
        shape: A and C.
    """

    index: np.ndarray
    shape: tuple[int, int]
    weights: np.ndarray
    clusters: Clusters

    @classmethod
    def of(cls, rows: Observations, column: int, values: np.ndarray) -> Self:
        """Divide the rows by a coded `column`, and weigh them for estimates of m×n `values`."""
        size = rows.coded[column]
        index = rows.actions * size + rows.contexts[:, column].astype(np.int64)
        weights = np.ones(len(index)) if rows.weights is None else rows.weights
        # Overlap weights (Li et al. 2018) are steadier than 1/π₀, but exist only for two actions.
        chances = rows.propensities.clip(least := 1 / len(index), 1 - least)
        balanced = weights * (1 - chances if rows.n_actions == 2 else 1 / chances)
        if _moves_the_means(index, balanced, values):
            weights = balanced
        # A cell's weights add up to its effective sample size.
        totals, squares = (np.bincount(index, weights**k)[index] for k in (1, 2))
        return cls(index, (rows.n_actions, size), weights * totals / squares, rows.clusters)

    def first(self, n: int) -> Self:
        """Give the cells of the first n rows."""
        kept = np.arange(len(self.index))[:n]
        return type(self)(self.index[:n], self.shape, self.weights[:n], self.clusters.take(kept))

    def effects(self, x: np.ndarray, y: np.ndarray, threshold: float) -> np.ndarray:
        """Give each action's slope of y on x in each category, less what its actions share (A×C).

        These are posterior means, under the variance that maximises the restricted likelihood. That
        variance is either the same in all categories or proportional to their noise, as it is for
        revenue. All effects are 0 unless the likelihood ratio statistic exceeds the `threshold`.
        """
        table, relative_noise = np.zeros(self.shape), self._relative_noise(y)
        weighted = self.weights * x / relative_noise[self.index % self.shape[1]]
        noise = noise_within(self.index, weighted * y, weighted * x, self.clusters)
        sizes, totals = (
            np.bincount(self.index, weighted * z, table.size).reshape(self.shape) for z in (x, y)
        )
        compared = (sizes > 0).sum(0) > 1
        if not (0 < noise < np.inf and compared.any()):
            return table
        slopes = np.divide(totals, sizes, out=np.zeros(self.shape), where=sizes > 0)
        given = sizes[:, compared], slopes[:, compared], noise
        null = _restricted_fit(*given, 0.0)[0]
        needed = null + threshold
        for scales in 1.0, relative_noise[compared]:
            best = null
            for variance in VARIANCES / np.mean(x * x):
                likelihood, means, own = _restricted_fit(*given, variance * scales)
                if likelihood < best - threshold:
                    break
                if likelihood > needed:
                    table[:], needed = means[:, None], likelihood
                    table[:, compared] += own
                best = max(best, likelihood)
        return table

    def _relative_noise(self, y: np.ndarray) -> np.ndarray:
        """Give each category's shrunken variance of y within its cells, over the average (C)."""
        index, size = self.index, self.shape[1]
        counts = np.bincount(index)[index]
        squares = np.square(y - np.bincount(index, y)[index] / counts)
        if not squares.any():
            return np.ones(size)
        squares *= counts / (counts - 1).clip(min=1)
        squares = np.where(counts > 1, squares / squares[counts > 1].mean(), 1)
        return shrunken_means(index % size, size, squares, self.clusters).clip(min=LEAST_NOISE)


def _moves_the_means(cells: np.ndarray, weights: np.ndarray, values: np.ndarray) -> bool:
    """Test whether n weights change the cells' means of any of m×n values (a Hausman test)."""

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cells, terms)

    counts = np.bincount(cells)[cells]
    tilts = (weights * counts / total(weights)[cells] - 1).round(6)
    for y in values:
        terms = tilts * (y - total(y)[cells] / counts)
        noise = total(terms**2 * counts / (counts - 1).clip(min=1))
        excess = (total(terms) ** 2 - noise) / total(tilts**2).clip(min=1)
        if excess.sum() > CONFOUNDED * np.linalg.norm(excess):
            return True
    return False


def _restricted_fit(
    sizes: np.ndarray, slopes: np.ndarray, noise: float, variances: np.ndarray | float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Fit A×C `slopes` by fixed effects of actions and of categories, and random interactions.

    Returns:
        Twice the restricted log likelihood, the A actions' means, and the A×C random effects.
    """
    weights = sizes / (1 + variances * sizes)
    shares = weights / weights.sum(0)
    # The actions' means come from generalised least squares, with the categories' absorbed.
    normal = np.diag(weights.sum(1)) - weights @ shares.T
    means = np.linalg.lstsq(normal, (weights * (slopes - (shares * slopes).sum(0))).sum(1))[0]
    errors = slopes - means[:, None]
    errors -= (shares * errors).sum(0)
    likelihood = -(
        (weights * errors**2).sum() / noise
        + np.log1p(variances * sizes).sum()
        + np.log(weights.sum(0)).sum()
    )
    return likelihood, means, variances * weights * errors
