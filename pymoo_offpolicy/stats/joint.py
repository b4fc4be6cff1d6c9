"""Sharing one chance of error among bounds, by how closely their estimates move together."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from pymoo_offpolicy.stats.bounds import Side, sketches_of

DRAWS = 2000
"""With so many, the chance of error is right to about 2% of itself, at any confidence."""
MOST_BOUNDS = 600
"""More come only of many constant actions, which are nearly independent. Bonferroni then does."""
NEGLIGIBLE = 0.01
"""A standard error that is this share of the unseen unit's pull is too small to break a bound."""


def error_of_each(sides: Sequence[Side], error: float) -> float:
    """The chance of failure for each of the `sides` at which any fails with the chance `error`.

    A side that is exact or open cannot fail.
    """
    return error_among(
        sketches_of([s for s in sides if s.standard_error > NEGLIGIBLE * s.pull]), error
    )


def error_among(sketches: np.ndarray, error: float) -> float:
    """The same for normal variables that have these `sketches`, one in each row.

    This is the maximum-t correction: `error` over the effective number of bounds, where Bonferroni
    would count them all. That number is found by importance sampling: let one bound fail, at
    random, and count how many fail with it.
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
