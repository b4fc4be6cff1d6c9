"""The weights of rows in a fit: for sampling, for clustering, for balance and for subsampling."""

import numpy as np

from pymoo_offpolicy.models.default.screening import standardised
from pymoo_offpolicy.models.observations import Observations


def row_weights(rows: Observations, targets: np.ndarray) -> np.ndarray:
    """Give the number of independent rows that each of the n rows is worth (Kish 1965).

    Sampling weights are divided by their design effect on a mean, the largest among the n×m centred
    targets. If they are unrelated to the targets, they then add up to Kish's effective sample size.
    If they undo a thinning of the non-events, they add up to far more.

    The k rows in which one cluster took one action are divided by their design effect 1 + (k − 1)ρ,
    where ρ is the largest intraclass correlation among the targets.
    """
    weights = np.ones(len(targets))
    if rows.weights is not None:
        weights, squares = rows.weights / rows.weights.max(), np.square(targets) + 1e-12
        weights = weights * (weights @ squares / (weights**2 @ squares)).min()
    if np.bincount(rows.units).max() == 1:
        return weights
    cells = rows.units * rows.n_actions + rows.actions
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    columns = [standardised(target, rows.actions) for target in targets.T]
    products = max((np.bincount(cell, y) ** 2).sum() - y @ y for y in columns)
    correlation = np.clip(products / max(1, sizes @ (sizes - 1)), 0, 1)
    return weights / (1 + (sizes[cell] - 1) * correlation)


def balancing_weights(rows: Observations, tilt: np.ndarray | float = 1.0) -> np.ndarray:
    """Give n weights in proportion to `tilt`/π₀, which add up to each action's effective rows."""
    inverse = tilt / rows.propensities.clip(min=1 / len(rows.actions))
    sums, squares = (np.bincount(rows.actions, inverse**k)[rows.actions] for k in (1, 2))
    return inverse * sums / squares.clip(min=1e-300)


def subsample(
    targets: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw at most about `size` rows, and give the inverse of each one's inclusion probability.

    That probability grows with the norm of the n×m standardised targets, as in case-control
    sampling. So a rare outcome keeps its events, which hold nearly all of the information.
    """
    if len(targets) <= size:
        return np.arange(len(targets)), np.ones(len(targets))
    sizes = np.linalg.norm(targets, axis=1)
    sizes = sizes.clip(min=sizes.mean() or 1)
    chances = (size * sizes / sizes.sum()).clip(max=1)
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, 1 / chances[rows]
