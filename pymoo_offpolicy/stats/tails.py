"""Hill's estimate of a Pareto tail, and the range of a variable that it extrapolates."""

import math
from typing import NamedTuple, Self

import numpy as np

TAIL_VALUES = 10
"""The fewest values from which a tail's index is estimated. Its relative error is then a third."""
KEPT_VALUES = 1024
"""How many values of each tail a block keeps, which is more than the square root of its rows."""


def hill_index(excesses: np.ndarray, among: int) -> float:
    """Estimate the extreme-value index ξ of a tail in which P(X > x) falls as x^(−1/ξ).

    This is Hill's (1975) estimator on the largest √`among` values. The mean is finite if ξ < 1.

    Args:
        excesses: positive values in any order, at least two, among them the largest of the sample.
        among: the number of positive values in the whole sample.

    >>> pareto = 1 + np.random.default_rng(0).pareto(2.0, 100_000)
    >>> round(hill_index(pareto, len(pareto)), 1)
    0.5
    """
    count = min(max(TAIL_VALUES, math.isqrt(among)), len(excesses) - 1)
    logarithms = np.log(np.partition(excesses, -count - 1)[-count - 1 :])
    return float(logarithms[1:].mean() - logarithms[0])


class Tails(NamedTuple):
    """A block's `median`, the `counts` of its values below and above that, and its `outermost`."""

    median: float
    counts: tuple[int, int]
    outermost: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        ordered = np.sort(values)
        median = ordered[len(ordered) // 2]
        counts = int((ordered < median).sum()), int((ordered > median).sum())
        return cls(median, counts, np.delete(ordered, slice(KEPT_VALUES, -KEPT_VALUES)))


def tail_indices(tails: Tails) -> np.ndarray:
    """Give Hill's index of a block's lower and upper tail, or 0 where it has too few values."""
    sides = tails.median - tails.outermost, tails.outermost - tails.median
    pairs = ((side[side > 0], among) for side, among in zip(sides, tails.counts, strict=True))
    return np.array([hill_index(*each) if len(each[0]) > TAIL_VALUES else 0.0 for each in pairs])


def extremes(*blocks: Tails) -> np.ndarray:
    """Give the expected value of a new minimum, and that of a new maximum, of a sample in `blocks`.

    Each tail is taken as Pareto's, with Hill's estimate of its index. An end is infinite if its
    tail has too few values, or is so heavy that it has no mean. If no value lies on one side of the
    median, as with the zeros of a rare reward, that end is the median, unless nothing varies.

    >>> block = Tails.of(np.repeat([0.0, 200.0], [990, 6]))
    >>> extremes(block), extremes(block, block)
    (array([ 0., inf]), array([  0., 200.]))
    """
    median = sorted(each.median for each in blocks)[len(blocks) // 2]
    values = np.concatenate([each.outermost for each in blocks])
    lower, higher = np.sum([each.counts for each in blocks], axis=0)
    below, above = median - values[values < median], values[values > median] - median
    if not len(below) + len(above):
        return np.array([-np.inf, np.inf])
    return np.array([median - _next_record(below, lower), median + _next_record(above, higher)])


def _next_record(excesses: np.ndarray, among: int) -> float:
    """Give the mean of a value that exceeds all the `excesses`, which are as for `hill_index`."""
    if len(excesses) <= TAIL_VALUES:
        return np.inf if len(excesses) else 0.0
    index = hill_index(excesses, among)
    return excesses.max() / (1 - index) if index < 1 else np.inf
