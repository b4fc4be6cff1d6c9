"""A value's mean in each of many categories, shrunk as far as their rows are few.

This is target encoding, with the shrinkage of a one-way random-effects model.
"""

import numpy as np

from pymoo_offpolicy.stats.clusters import Clusters

# With more folds, a row's mean is nearer to the one that is served.
FOLDS = 10


def shrunken_means(codes: np.ndarray, size: int, values: np.ndarray, units: Clusters) -> np.ndarray:
    """Give the mean of the n `values` for each of `size` codes; the overall one for the unseen."""
    mean, counts = values.mean(), np.bincount(codes, minlength=size)
    totals = np.bincount(codes, values - mean, size)
    return mean + totals / (counts + _prior_rows(codes, values - mean, units))


def cross_fitted_means(
    codes: np.ndarray, size: int, values: np.ndarray, units: Clusters
) -> np.ndarray:
    """Give each row its category's shrunken mean, from rows of other units only."""
    cells = codes * FOLDS + units.folds(FOLDS, np.random.default_rng(0))
    centred = values - values.mean()
    counts, totals = (
        np.bincount(cells, weights, size * FOLDS).reshape(size, FOLDS)
        for weights in (None, centred)
    )
    counts, totals = (each.sum(axis=1, keepdims=True) - each for each in (counts, totals))
    return values.mean() + (totals / (counts + _prior_rows(codes, centred, units))).flat[cells]


def noise_within(
    cells: np.ndarray, products: np.ndarray, sizes: np.ndarray, units: Clusters
) -> float:
    """Give the variance that one row's worth adds to a cell's total, or infinity if none shows.

    A cell's estimate is its total of the n `products` over its total of the n `sizes`. Rows of one
    unit in one cell are added up first, so that what they share counts as noise.
    """
    if units.groups is not None:
        pairs, index = np.unique(cells * len(units) + units.groups, return_inverse=True)
        cells = pairs // len(units)
        products, sizes = np.bincount(index, products), np.bincount(index, sizes)
    totals = np.bincount(cells, sizes).clip(min=1e-300)[cells]
    errors = products - sizes * (np.bincount(cells, products)[cells] / totals)
    spare = sizes @ (1 - sizes / totals)
    return float(errors @ errors / spare) if spare > 1e-6 * sizes.sum() else np.inf


def _prior_rows(codes: np.ndarray, centred: np.ndarray, units: Clusters) -> float:
    """Give the number of rows that the overall mean is worth, by the analysis of variance."""
    noise = noise_within(codes, centred, np.ones(len(codes)), units)
    counts, totals = np.bincount(codes), np.bincount(codes, centred)
    counts, totals = counts[counts > 0], totals[counts > 0]
    if len(counts) < 2 or (excess := totals @ (totals / counts) - (len(counts) - 1) * noise) <= 0:
        return np.inf
    return max(noise * (len(codes) - counts @ counts / len(codes)) / excess, 1e-9)
