"""Scales that are read off data, and that neither rounding nor a few absurd values can set."""

import numpy as np

# Sums and changes of unit leave errors of up to a few thousand times the precision of a double.
ROUNDING = 1e-12
# At each end, this share of the values, and at least so many, cannot stretch a scale.
STRAY_SHARE, LEAST_STRAYS = 1e-3, 2


def varies(columns: np.ndarray) -> np.ndarray:
    """Whether the values in each column differ by more than rounding.

    >>> varies(np.array([[0.3, 1e-20], [0.1 + 0.2, 2e-20]])).tolist()
    [False, True]
    """
    return np.ptp(columns, axis=0) > ROUNDING * np.abs(columns).max(0)


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation, winsorised unless the strays are all that varies.

    A constant has its own size for a spread, or 1 if it is 0.

    >>> centre_and_spread(np.array([0.0, 2.0] * 50 + [-1e9, 1e9]))
    (1.0, 1.0)
    """
    strays = min(max(LEAST_STRAYS, int(STRAY_SHARE * len(values))), len(values) // 10)
    ends = np.partition(values, [strays, -1 - strays])[[strays, -1 - strays]]
    bulk = values.clip(*ends) if varies(ends) else values
    if not varies(bulk):
        return float(values[0]), abs(float(values[0])) or 1.0
    return float(bulk.mean()), float(bulk.std())
