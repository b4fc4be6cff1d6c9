"""Arithmetic on importance weights."""

import numpy as np


def effective_rows(total: float, squares: float) -> float:
    """Give Kish's effective sample size, from the sum of the weights and that of their squares.

    >>> effective_rows(6.0, 18.0)  # The weights are 3, 3, 0 and 0.
    2.0
    """
    return float(total**2 / squares) if squares else 0.0


def truncated(weights: np.ndarray, total: float) -> np.ndarray:
    """Truncate the `weights` (n) at the largest level at which they sum to at most `total`.

    >>> truncated(np.array([1.0, 2, 5, 9]), 11).tolist()
    [1.0, 2.0, 4.0, 4.0]
    """
    if weights.sum() <= total:
        return weights
    ordered = np.sort(weights[weights > 0])
    levels = (total - (ordered.cumsum() - ordered)) / np.arange(len(ordered), 0, -1)
    return np.minimum(weights, levels.max())
