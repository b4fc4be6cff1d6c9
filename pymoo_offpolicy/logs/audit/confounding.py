"""Finding a column of many small categories that confounds too strongly for estimated propensities.

A category with few rows shows neither its propensities nor its mean outcome well, so both estimates
are shrunk towards the overall mean. A doubly robust estimate is biased by the covariance of the two
errors, and more categories do not reduce that bias: this is the incidental-parameter problem.

Confounding is tested by Mundlak's (1978) regression of each outcome on the contexts, the row's
action, and the action's share in the row's category. Without confounding, the share adds nothing.
With sampling weights, both the regression and the shares are weighted.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import ndtri

from pymoo_offpolicy.logs.behaviour import frequent_actions
from pymoo_offpolicy.stats.categories import cross_fitted_means, prior_rows
from pymoo_offpolicy.stats.clusters import FOLDS, Clusters
from pymoo_offpolicy.stats.scaling import location_and_scale

LEVEL = 0.005
"""The chance that Mundlak's test finds confounding in a column that has none."""
TOLERATED_BIAS = 0.4
"""In standard errors. With this bias, a normal 95% interval covers in 93% of logs."""


def confounded_features(
    contexts: np.ndarray,
    coded: Mapping[int, int],
    actions: np.ndarray,
    outcomes: np.ndarray,
    clusters: Clusters,
) -> Iterator[int]:
    """Yield each `coded` feature that is shown to confound, and leaves more than a tolerated bias.

    The `contexts` are n×d, the `actions` n and the `outcomes` n×m. Columns with fewer categories
    come first and are then controlled for, so that shops are not blamed for their cities.
    """
    if not coded:
        return
    taken, others = frequent_actions(actions), np.delete(contexts, list(coded), axis=1)
    location, scale = location_and_scale(others)
    controls = np.column_stack([np.ones(len(actions)), (others - location) / scale])
    threshold = -ndtri(LEVEL / (2 * max(taken.shape[1] - 1, 1) * outcomes.shape[1]))
    weights = clusters.weighted(np.ones(len(actions)))
    for feature in sorted(coded, key=coded.__getitem__):
        codes = contexts[:, feature].astype(np.int64)
        treatments, regressors = _residuals(taken, controls, weights), np.hstack([controls, taken])
        totals = np.transpose([_totals(codes, each, weights) for each in treatments.T])
        shares = totals / _totals(codes, 1.0, weights)[:, None]
        between = _residuals(shares, regressors, weights).round(9)
        for y in _residuals(outcomes, regressors, weights).T:
            noise = y - cross_fitted_means(codes, coded[feature], y, clusters)
            for treatment, share, z in zip(treatments.T, shares.T, between.T, strict=True):
                products = np.bincount(codes, weights * z * y)
                if abs(products.sum()) <= threshold * np.linalg.norm(products):
                    continue
                # The slope of y on the share gives the covariance between the categories' means.
                left = _shrinkage(codes, treatment, clusters) * _shrinkage(codes, y, clusters)
                bias = abs(products.sum()) / (weights @ z**2) * (weights @ (left * share**2))
                if bias > TOLERATED_BIAS * np.linalg.norm(clusters.totals(treatment * noise)):
                    yield feature
        controls = np.hstack([controls, shares])


def _totals(codes: np.ndarray, values: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
    """Give each row (n) the weighted total of the `values` in its category.

    The row itself counts once, because its own weight may depend on its outcome.
    """
    return np.bincount(codes, weights * values)[codes] + (1 - weights) * values


def _residuals(targets: np.ndarray, regressors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give what weighted least squares on the n×d `regressors` leaves of the n×k `targets`."""
    roots = np.sqrt(weights)[:, None]
    return targets - regressors @ np.linalg.lstsq(roots * regressors, roots * targets)[0]


def _shrinkage(codes: np.ndarray, centred: np.ndarray, clusters: Clusters) -> np.ndarray:
    """Give the share (n) of its category's effect that a row's cross-fitted mean misses."""
    weights = clusters.weighted(np.ones(len(codes)))
    seen = (np.bincount(codes, weights)[codes] - weights) * (1 - 1 / FOLDS)
    return 1 / (1 + seen / prior_rows(codes, weights * centred, weights, clusters))
