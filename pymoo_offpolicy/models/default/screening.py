"""Which features matter, alone or in pairs, in any shape."""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

# More rows find few more features. Fifths follow most shapes, and leave rows in a pair's cells.
SCREENED_ROWS, BINS = 2**15, 5
# The p-value to pass: of 100 irrelevant features, usually none does.
LEVEL = 0.002
# These bound the features that pairs may add, and the multiplications spent on testing them.
MOST_PAIRS, MAX_PAIR_WORK = 8, 2**33


def relevant_features(scores: np.ndarray, actions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The features between whose fifths some target's mean differs, the clearest first.

    χ² tests take each feature and then each pair, both over all actions and for each one.
    """
    scores, targets = scores[:SCREENED_ROWS], targets[:SCREENED_ROWS]
    _, actions = np.unique(actions[:SCREENED_ROWS], return_inverse=True)
    fifths = ((rankdata(scores, axis=0) - 0.5) * (BINS / len(scores))).astype(int)
    columns = np.array([standardised(target, actions) for target in targets.T])
    alone = np.array([_alone(feature, actions, columns) for feature in fifths.T])
    pairs = np.transpose(np.triu_indices(len(alone), 1))
    together = _together(fifths, actions, columns)[*pairs.T] * len(alone)
    found = [*_clearest(alone), *pairs[_clearest(together)[:MOST_PAIRS]].flat]
    return np.array(list(dict.fromkeys(found)), dtype=int)


def _clearest(p_values: np.ndarray) -> np.ndarray:
    return np.argsort(p_values, kind="stable")[: np.count_nonzero(p_values < LEVEL)]


def standardised(target: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """With mean 0 and variance 1 for each action."""
    counts = np.bincount(actions).clip(min=1)
    target = target - (np.bincount(actions, target) / counts)[actions]
    deviations = np.sqrt(np.bincount(actions, target**2) / counts)
    return target / np.where(deviations > 1e-9, deviations, np.inf)[actions]


def _alone(fifths: np.ndarray, actions: np.ndarray, columns: np.ndarray) -> float:
    """One feature's p-value."""
    A, cells = actions.max() + 1, actions * BINS + fifths
    sizes = np.bincount(cells, minlength=A * BINS)
    sums = np.array([np.bincount(cells, column, A * BINS) for column in columns])
    statistics = (sums**2 / sizes.clip(min=1)).reshape(-1, A, BINS).sum(2)
    pooled = chdtrc(max(1, np.count_nonzero(sizes) - A), statistics.sum(1).max())
    return min(pooled, A * chdtrc(BINS - 1, statistics.max()))


def _together(fifths: np.ndarray, actions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """d×d p-values of an interaction, on as many rows as time allows."""
    d, m = fifths.shape[1], len(columns)
    rows = MAX_PAIR_WORK // (m * (BINS * max(d, 1)) ** 2)
    if d < 2 or rows < BINS**2 * (actions.max() + 1):
        return np.ones((d, d))
    actions, columns = actions[:rows], columns[:, :rows].astype(np.float32)
    indicators = fifths[:rows, :, None] == np.arange(BINS)
    total, largest = np.zeros((m, d, d)), np.zeros((d, d))
    tested = np.flatnonzero(np.bincount(actions) >= BINS**2)
    for action in tested:
        own = actions == action
        shares = indicators[own].mean(0)
        # The floor keeps one row in two rare fifths from looking like an effect.
        contrasts = (indicators[own] - shares) / np.sqrt(shares.clip(min=0.5 / BINS))
        contrasts = contrasts.reshape(-1, d * BINS).astype(np.float32)
        sums = (contrasts.T * columns[:, None, own]) @ contrasts
        statistics = np.square(sums).reshape(m, d, BINS, d, BINS).sum((2, 4)) / len(contrasts)
        total, largest = total + statistics, np.maximum(largest, statistics.max(0))
    freedom, tests = (BINS - 1) ** 2, max(len(tested), 1)
    return np.minimum(chdtrc(freedom * tests, total.max(0)), tests * chdtrc(freedom, largest))
