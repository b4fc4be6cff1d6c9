"""Outliers that are errors or sentinel values, such as 9999 for "unknown", and not a heavy tail.

A value is judged by its gap: its distance from the median, divided by that of the farthest ordinary
value. In a Pareto tail with extreme-value index ξ, the logarithm of the gap below the k largest
values is exponential with mean ξ/k (Rényi's representation). That gives a test of a gap, with
Hill's estimate of ξ from the ordinary values.
"""

import math

import numpy as np

from pymoo_offpolicy.stats.tails import TAIL_VALUES, hill_index

LEVEL = 1e-3
"""The chance that a Pareto tail has a gap which fails the test."""
FEW, GAP = 10, 10.0
"""Up to this many arbitrary values are outliers beyond this gap."""
WIDE_GAP = 1e4
"""More of them, up to 1% of the rows, need this gap, because they are more often a real jackpot."""

_NINES = 10.0 ** np.arange(2, 16) - 1
_MAGNITUDES = np.r_[_NINES, _NINES - 1, _NINES * 8 / 9, (_NINES + 0.9).round(1)]
SENTINELS = np.r_[_MAGNITUDES[_MAGNITUDES > 900], -_MAGNITUDES]
"""Conventional codes such as 999, 9998, 8888, 999.9 and −99. Smaller ones are too often prices."""


def outliers(values: np.ndarray) -> np.ndarray:
    """Tell which of n `values` are outliers (n booleans). Equal values get the same verdict.

    >>> np.flatnonzero(outliers(np.array([0, 1, 1, -99, 0] * 2 + [0, 1] * 50)))
    array([3, 8])
    >>> bool(outliers(np.random.default_rng(0).pareto(1.2, 10_000)).any())
    False
    """
    found = _beyond_a_gap(values)
    if not found.any():
        found = _sentinels(values)
    if found.any():
        found[~found] = outliers(values[~found])  # The farthest outliers can mask nearer ones.
    return found


def _unexplained(count: int, gap: float, ordinary: np.ndarray) -> bool:
    """Test a `gap` below `count` values against a Pareto tail fitted to `ordinary` distances."""
    return count * math.log(gap) > hill_index(ordinary, len(ordinary)) * math.log(count**2 / LEVEL)


def _beyond_a_gap(values: np.ndarray) -> np.ndarray:
    """Find values beyond a gap that fails the test, if they also hold most of the variance."""
    distances, n = np.abs(values - np.median(values)), len(values)
    sizes = distances[distances > 0]
    most = min(max(FEW, n // 100), n // 10, len(sizes) - TAIL_VALUES - 1)
    if most >= 1:
        top = np.sort(np.partition(sizes, -most - 1)[-most - 1 :])[::-1]
        for count in np.flatnonzero(top[:-1] / GAP >= top[1:])[::-1] + 1:
            nearest, ordinary = float(top[count - 1]), sizes[sizes <= top[count]]
            gap = nearest / float(top[count])
            wide = count <= FEW or gap >= WIDE_GAP
            dominant = count > np.square(ordinary / nearest).sum()
            if wide and dominant and _unexplained(count, gap, ordinary):
                return distances >= nearest
    return np.zeros(n, bool)


def _sentinels(values: np.ndarray) -> np.ndarray:
    """Find the `SENTINELS` that stand apart from the other values, however often they occur.

    Only the values on a code's own side of the median count. It stands apart if it is the only
    negative value, or lies beyond a gap of `GAP`, or lies beyond a gap of 2 that fails the test on
    a tail of many distinct values. A cap at 999 has no gap below it, and so it stays.
    """
    coded = np.isin(values, SENTINELS)
    others, found = values[~coded], np.zeros(len(values), bool)
    if not coded.any() or not len(others) or not np.ptp(others):
        return found
    median = np.median(others)
    for code in np.unique(values[coded]):
        distances = np.sign(code - median) * (others - median)
        distances, own = distances[distances > 0], values == code
        gap = abs(code - median) / distances.max() if len(distances) else np.inf
        apart = gap >= GAP or code < 0 <= others.min()
        if not apart and gap >= 2 and len(np.unique(distances)) > TAIL_VALUES:
            apart = _unexplained(int(own.sum()), gap, distances)
        if apart and code != median and not _is_price(code, values):
            found |= own
    return found


def _is_price(code: float, values: np.ndarray) -> bool:
    """Tell whether a code belongs to a price list: all end in 9, or it refunds the largest."""
    prices = np.unique(np.abs(values[values != 0]))
    if len(prices) > TAIL_VALUES or abs(code) > 1e4:
        return False
    return code == -values.max() or all(f"{price:g}".endswith("9") for price in prices)
