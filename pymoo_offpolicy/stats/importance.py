"""Arithmetic on importance weights."""

import numpy as np


def effective_rows(total: float, squares: float) -> float:
    """Give Kish's effective sample size, from the sum of the weights and that of their squares.

    >>> effective_rows(6.0, 18.0)  # The weights are 3, 3, 0 and 0.
    2.0
    """
    return float(total**2 / squares) if squares else 0.0


def truncated(weights: np.ndarray, total: float, counts: np.ndarray | None = None) -> np.ndarray:
    """Truncate the `weights` (n) at the largest level at which they sum to at most `total`.

    In that sum each occurs `counts` (n) times, by default once.

    >>> truncated(np.array([1.0, 2, 5, 9]), 11).tolist()
    [1.0, 2.0, 4.0, 4.0]
    """
    counts = np.ones(len(weights)) if counts is None else counts
    if (counts * weights).sum() <= total:
        return weights
    order = np.flatnonzero(weights)[weights[weights > 0].argsort()]
    terms = (counts * weights)[order]
    levels = (total - (terms.cumsum() - terms)) / counts[order][::-1].cumsum()[::-1]
    return np.minimum(weights, levels.max())


def resampled(rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Draw as many indices from `rows`, in proportion to their sampling `weights` (one for every
    row of the log), so that unweighted statistics of the result describe the population.

    The draw is systematic, which adds the least noise, and is then shuffled.

    >>> np.sort(resampled(np.arange(4), np.array([0.01, 2, 1, 1]))).tolist()
    [1, 1, 2, 3]
    """
    if weights is None or not np.ptp(weights[rows]):
        return rows
    edges, turns = weights[rows].cumsum(), np.random.default_rng(0).permutation(len(rows))
    return rows[edges.searchsorted((turns + 0.5) / len(rows) * edges[-1])]
