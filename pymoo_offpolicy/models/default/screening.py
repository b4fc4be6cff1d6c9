"""Feature screening by χ² tests on quantile bins, for single features and for pairs."""

import numpy as np
from scipy.special import chdtrc

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.models.default.basis import PROBED_ROWS

# Five bins follow most shapes, and leave enough rows in the cells of a pair.
BINS = 5
# The significance level, at which usually none of 100 irrelevant features passes.
LEVEL = 0.002
# The level for all features together, in a test of whether any of them is relevant.
OVERALL_LEVEL = 0.05
# Pairs are tested on as many rows as this many multiplications allow, unless those are too few.
MAX_PAIR_WORK, LEAST_PAIR_ROWS = 2**33, 1000


def relevant_features(
    scores: np.ndarray, actions: np.ndarray, targets: np.ndarray, level: float = LEVEL
) -> np.ndarray:
    """List the columns of n×d scores on which the mean of any of n×m targets depends.

    Each feature and each pair is tested both over all actions and for each action. Features that
    pass alone come first, by their p-values, and then those that pass in a pair.
    """
    _, actions = np.unique(actions, return_inverse=True)
    bins = (
        np.array(mapped(_quantile_bins, scores.T, len(scores)), np.uint8)
        .reshape(scores.shape[::-1])
        .T
    )
    columns = np.array([standardised(target, actions) for target in targets.T])
    alone = np.array([_test_feature(feature, actions, columns) for feature in bins.T])
    pairs = np.transpose(np.triu_indices(len(alone), 1))
    together = _test_pairs(bins, actions, columns)[*pairs.T] * len(alone)
    found = [*_significant(alone, level), *pairs[_significant(together, level)].flat]
    return np.array(list(dict.fromkeys(found)), dtype=int)


def standardised(target: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Give n values a mean of 0 and a variance of 1 within each action."""
    counts = np.bincount(actions).clip(min=1)
    target = target - (np.bincount(actions, target) / counts)[actions]
    deviations = np.sqrt(np.bincount(actions, target**2) / counts)
    return target / np.where(deviations > 1e-9, deviations, np.inf)[actions]


def _quantile_bins(values: np.ndarray) -> np.ndarray:
    """Give the bin of each of n values in random order. Ties go to the bin of their middle rank."""
    values, bins = values.astype(np.float32), np.zeros(len(values), np.uint8)
    n = len(ordered := np.sort(values[:PROBED_ROWS]))
    for k in range(1, BINS):
        edge = ordered[k * n // BINS]
        middle = (ordered.searchsorted(edge) + ordered.searchsorted(edge, "right")) / 2
        bins += values >= edge if BINS * middle >= k * n else values > edge
    return bins


def _significant(p_values: np.ndarray, level: float) -> np.ndarray:
    return np.argsort(p_values, kind="stable")[: np.count_nonzero(p_values < level)]


def _test_feature(bins: np.ndarray, actions: np.ndarray, columns: np.ndarray) -> float:
    """Give the p-value of one feature's n bin numbers, for m×n standardised targets."""
    A, cells = actions.max() + 1, actions * BINS + bins
    sizes = np.bincount(cells, minlength=A * BINS)
    sums = np.array([np.bincount(cells, column, A * BINS) for column in columns])
    statistics = (sums**2 / sizes.clip(min=1)).reshape(-1, A, BINS).sum(2)
    pooled = chdtrc(max(1, np.count_nonzero(sizes) - A), statistics.sum(1).max())
    return min(pooled, A * chdtrc(BINS - 1, statistics.max()))


def _test_pairs(bins: np.ndarray, actions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Give the d×d p-values of the interactions of n×d bin numbers."""
    d, m = bins.shape[1], len(columns)
    rows = MAX_PAIR_WORK // (m * (BINS * max(d, 1)) ** 2)
    if d < 2 or rows < max(LEAST_PAIR_ROWS, BINS**2 * (actions.max() + 1)):
        return np.ones((d, d))
    actions, columns = actions[:rows], columns[:, :rows].astype(np.float32)
    indicators = bins[:rows, None, :] == np.arange(BINS)[:, None]
    tested = np.flatnonzero(np.bincount(actions) >= BINS**2)

    def statistics(action: int) -> np.ndarray:
        own = actions == action
        contrasts = indicators[own].reshape(-1, BINS * d).astype(np.float32)
        contrasts -= (shares := contrasts.mean(0))
        # The floor keeps a single row in two rare bins from looking like an effect.
        contrasts /= np.sqrt(shares.clip(min=0.5 / BINS))
        sums = (contrasts.T * columns[:, None, own]) @ contrasts
        return np.square(sums).reshape(m, BINS, d, BINS, d).sum((1, 3)) / len(contrasts)

    each = np.reshape(mapped(statistics, tested, len(actions)), (-1, m, d, d))
    total, largest = each.sum(0), each.max((0, 1), initial=0)
    freedom, tests = (BINS - 1) ** 2, max(len(tested), 1)
    return np.minimum(chdtrc(freedom * tests, total.max(0)), tests * chdtrc(freedom, largest))
