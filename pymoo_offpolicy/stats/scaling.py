"""Locations and scales that neither rounding errors nor a few extreme values can distort."""

import numpy as np

from pymoo_offpolicy._util.cores import mapped

ROUNDING = 1e-12
"""Sums and changes of unit leave relative errors of up to a few thousand times a double's."""
WINSORISED_SHARE, FEWEST_WINSORISED = 1e-3, 2
"""The share, and the least number, of an outcome's values that are winsorised at each end."""
FENCED_ROWS = 4096
"""The fences are placed from this many rows, because sorting more would only cost time."""


def varies(columns: np.ndarray) -> np.ndarray:
    """Tell whether the values in each of the n×d `columns` differ by more than rounding.

    >>> varies(np.array([[0.3, 1e-20], [0.1 + 0.2, 2e-20]])).tolist()
    [False, True]
    """
    return np.ptp(columns, axis=0) > ROUNDING * np.abs(columns).max(0)


def fences(values: np.ndarray) -> tuple[float, float]:
    """Give the limits at which to winsorise a feature's n `values`, which are in random order.

    These are Tukey's fences, made wider: they lie twice the range of the middle 90% of the
    distinct values beyond each end of that range. Counting distinct values keeps a rare event
    inside the fences, and a frequent code such as 999999 outside them.
    """
    distinct = np.unique(values[:FENCED_ROWS])
    if len(distinct) < 4:
        return -np.inf, np.inf
    cut = -(-len(distinct) // 20)
    low, high = distinct[cut], distinct[-1 - cut]
    return low - 2 * (high - low), high + 2 * (high - low)


def centre_and_spread(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Give the winsorised mean and standard deviation of an outcome's n `values`.

    They are not winsorised if that would leave a constant. The spread of a constant is its
    magnitude, or 1 if it is 0. The `weights` (n) are sampling weights.

    >>> centre_and_spread(np.array([0.0, 2.0] * 50 + [-1e9, 1e9]))
    (1.0, 1.0)
    """
    count = min(max(FEWEST_WINSORISED, int(WINSORISED_SHARE * len(values))), len(values) // 10)
    ends = np.partition(values, [count, -1 - count])[[count, -1 - count]]
    bulk = values.clip(*ends) if varies(ends) else values
    if not varies(bulk):
        return float(values[0]), abs(float(values[0])) or 1.0
    centre = np.average(bulk, weights=weights)
    return float(centre), float(np.average((bulk - centre) ** 2, weights=weights) ** 0.5)


def location_and_scale(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the winsorised mean and standard deviation (d each) that standardise n×d features.

    The scale of a feature with two values is half its range, so that a rare category does not look
    like an outlier. That of a constant feature is 1.
    """
    location, scale = np.reshape(
        mapped(_location_and_scale, columns.T, len(columns)), (-1, 2)
    ).T.copy()
    return location, scale


def _location_and_scale(values: np.ndarray) -> tuple[float, float]:
    values = values.clip(*fences(values))
    if (low := values.min()) == (high := values.max()):
        return low, 1.0
    two_valued = ((values == low) | (values == high)).all()
    return values.mean(), (high - low) / 2 if two_valued else values.std()
