"""The family of monotone utilities, scaled to a log."""

from dataclasses import replace

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.esr import LinearUtility, MinimumUtility, monotone_utilities
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats import scaling

TAIL = 0.2
"""Of the values on each side of an objective's median, the share that lies outside its scale."""


@strict_keywords
def default_utilities(logs: Logs) -> list[LinearUtility | MinimumUtility]:
    """Give the `monotone_utilities`, with each objective scaled by its quantiles in `logs`.

    Pass the training rows. An objective that never varied gets no weight. If several utilities
    agree on every row, as weighted minima of zeros and ones do, the most evenly weighted is kept.
    """
    varies = scaling.varies(logs.rewards)
    if not varies.any():
        raise ValueError(f"no objective varies in logs, so all policies are alike: {logs.names}")
    ends = np.array([bulk(column, weights=logs.weights) for column in logs.rewards.T])
    ends[~varies] = 0, 1
    worst, best = np.where(logs.maximize, ends.T, ends.T[::-1])
    names = [name for name, kept in zip(logs.names, varies, strict=True) if kept]
    family = [
        replace(
            utility,
            weights=tuple((utility.weights @ np.eye(len(varies))[varies]).tolist()),
            worst=tuple(worst.tolist()),
            best=tuple(best.tolist()),
        )
        for utility in monotone_utilities(worst[varies], best[varies], names=names)
    ]
    distinct = {
        hash(utility(logs.rewards).round(9).tobytes()): utility
        for utility in sorted(family, key=lambda utility: -max(utility.weights))
    }
    return [utility for utility in family if utility in distinct.values()]


def bulk(
    values: np.ndarray, tail: float = TAIL, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """Give a low and a high quantile of the `values` (n), which differ unless all are equal.

    The low one is the `tail` quantile of the values below the median, and the high one likewise
    above. Ties with the median are left out, so a rare event sets the scale and a heavy tail does
    not. The `weights` (n) say how much each value counts.

    >>> bulk(np.array([0] * 994 + [10, 20, 30, 40, 50, 1e6]))
    (0.0, 50.0)
    """
    median = np.quantile(
        _resampled(values, weights, np.full(len(values), True)), 0.5, method="lower"
    )
    low, high = (
        np.quantile(_resampled(values, weights, side), level, method="nearest")
        if side.any()
        else median
        for side, level in [(values < median, tail), (values > median, 1 - tail)]
    )
    return float(low), float(high)


def _resampled(values: np.ndarray, weights: np.ndarray | None, kept: np.ndarray) -> np.ndarray:
    """Resample the `kept` values systematically, by weight. Equal weights give each one once."""
    if weights is None:
        return values[kept]
    order = np.flatnonzero(kept)[values[kept].argsort()]
    ends = np.cumsum(weights[order] / weights[order].mean())
    return values[order[ends.searchsorted(np.arange(len(order)) + 0.5)]]
