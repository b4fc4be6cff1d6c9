"""Standardising columns, whatever their outliers."""

import numpy as np

# Enough rows to place the fences; finding the distinct values of more would only cost time.
FENCED_ROWS = 4096


def location_and_scale(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, or half its range if it takes two values.

    That keeps a rare category from looking like an outlier. A constant column has the scale 1.
    A far outlier, or a code such as 999999, counts as if it lay just beyond the other values.
    """
    fences = np.reshape([_fences(column[:FENCED_ROWS]) for column in columns.T], (-1, 2))
    columns = columns.clip(*fences.T)
    low, high = columns.min(0), columns.max(0)
    two_valued = ((columns == low) | (columns == high)).all(0)
    scale = np.where(two_valued, (high - low) / 2, columns.std(0))
    return np.where(high > low, columns.mean(0), low), np.where(high > low, scale, 1.0)


def _fences(column: np.ndarray) -> tuple[float, float]:
    """Twice the range of the middle 90% of the distinct values, beyond each end of it."""
    values = np.unique(column)
    if len(values) < 4:
        return -np.inf, np.inf
    cut = -(-len(values) // 20)
    low, high = values[cut], values[-1 - cut]
    return low - 2 * (high - low), high + 2 * (high - low)
