"""Target encoding: a value's mean in each category, shrunk by a one-way random-effects model.

In every function, `codes` holds each row's category (n integers below `size`), and `weights` holds
optional weights (n), whose scale does not matter. They multiply those of the `clusters`.
"""

import numpy as np
import pandas as pd

from pymoo_offpolicy.stats.clusters import Clusters


def shrunken_means(
    codes: np.ndarray,
    size: int,
    values: np.ndarray,
    clusters: Clusters,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Give each category's shrunken mean of the `values` (n). An empty one has the overall mean."""
    weights = _relative(weights, clusters)
    mean = np.average(values, weights=weights)
    products = weights * (values - mean)
    counts, totals = (np.bincount(codes, each, size) for each in (weights, products))
    return mean + totals / (counts + prior_rows(codes, products, weights, clusters))


def cross_fitted_means(
    codes: np.ndarray,
    size: int,
    values: np.ndarray,
    clusters: Clusters,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Give each row (n) its category's shrunken mean over the rows of the other folds."""
    weights = _relative(weights, clusters)
    mean = np.average(values, weights=weights)
    products = weights * (values - mean)
    cells = clusters.folds() * size + codes
    counts, totals = (
        np.bincount(codes, each, size)[codes] - np.bincount(cells, each)[cells]
        for each in (weights, products)
    )
    return mean + totals / (counts + prior_rows(codes, products, weights, clusters))


def _relative(weights: np.ndarray | None, clusters: Clusters) -> np.ndarray:
    weights = clusters.weighted(np.ones(clusters.rows) if weights is None else weights)
    return weights / weights.mean()


def noise_within(
    cells: np.ndarray, products: np.ndarray, sizes: np.ndarray, clusters: Clusters
) -> float:
    """Estimate the within-cell variance per unit of size, or give infinity if no cell shows it.

    A cell's estimate is its total of the `products` (n) over its total of the `sizes` (n). The rows
    of one cluster in one cell are added up first, so that what they share counts as noise.
    """
    if clusters.groups is not None:
        index, pairs = pd.factorize(cells * len(clusters) + clusters.groups)
        cells = pairs // len(clusters)
        products, sizes = np.bincount(index, products), np.bincount(index, sizes)
    totals = np.bincount(cells, sizes).clip(min=1e-300)[cells]
    errors = products - sizes * (np.bincount(cells, products)[cells] / totals)
    spare = sizes @ (1 - sizes / totals)
    return float(errors @ errors / spare) if spare > 1e-6 * sizes.sum() else np.inf


def prior_rows(
    codes: np.ndarray, products: np.ndarray, weights: np.ndarray, clusters: Clusters
) -> float:
    """Give the ratio of the variance within categories to that between them, by ANOVA.

    It is the number of rows that the overall mean is worth in a category's estimate. The `products`
    (n) are the centred values times their `weights` (n), which have a mean of 1.
    """
    noise = noise_within(codes, products, weights, clusters)
    counts, totals = np.bincount(codes, weights), np.bincount(codes, products)
    counts, totals = counts[counts > 0], totals[counts > 0]
    if len(counts) < 2 or (excess := totals @ (totals / counts) - (len(counts) - 1) * noise) <= 0:
        return np.inf
    return max(noise * (len(codes) - counts @ counts / len(codes)) / excess, 1e-9)
