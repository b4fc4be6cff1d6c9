"""The max-t correction, which gives the level at which correlated bounds hold simultaneously."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from pymoo_offpolicy.stats.bounds import OneSidedStatistic, sketches_of

DRAWS = 2000
"""With this many draws, the family-wise error is right to about 2% of itself, at any level."""
MOST_BOUNDS = 600
"""Beyond this many bounds, Bonferroni's correction is used, because max-t costs cubic time."""
NEGLIGIBLE = 0.01
"""A bound cannot fail if its standard error is below this share of its `influence`."""


def max_t_level(statistics: Sequence[OneSidedStatistic], error: float) -> float:
    """Give the level of each lower bound at which the family-wise error rate is `error`.

    A statistic that has no variance, or an infinite support bound, cannot fail and is not counted.
    """
    fallible = [each for each in statistics if each.standard_error > NEGLIGIBLE * each.influence]
    return max_t_level_of_sketches(sketches_of(fallible), error)


def max_t_level_of_sketches(sketches: np.ndarray, error: float) -> float:
    """Give that level for K normal variables whose covariance is `sketches @ sketches.T` (K×L).

    The level is `error` over the effective number of bounds, where Bonferroni would count them all.
    That number is found by importance sampling for a union of events: condition on the failure of
    one bound, chosen at random, and count how many fail with it.
    """
    count = len(sketches)
    if not 1 < count <= MOST_BOUNDS:
        return min(error / max(count, 1), 0.49)
    sketches = sketches / np.linalg.norm(sketches, axis=1, keepdims=True)
    correlation = sketches @ sketches.T
    # A symmetric root does not depend on how the solver picks among equal eigenvalues.
    variances, axes = np.linalg.eigh(correlation)
    root = axes * np.sqrt(variances.clip(0)) @ axes.T
    rng, turns = np.random.default_rng(0), -(-DRAWS // count)
    failing = np.tile(np.arange(count), turns)
    draws = rng.standard_normal((len(failing), count)) @ root
    along = correlation[failing]
    draws -= along * draws[np.arange(len(failing)), failing, None]
    depth = (np.arange(len(failing)) + 0.5) / len(failing)
    alpha = error / count
    for _ in range(3):
        failures = (draws + along * ndtri(alpha * depth)[:, None] <= ndtri(alpha)).sum(axis=1)
        alpha = error / (count * np.mean(1 / failures.clip(1)))
    return min(float(alpha), 0.49)
