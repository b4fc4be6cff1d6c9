"""Finding a column of many small categories that confounds too strongly for estimated propensities.

A category with few rows shows neither its propensities nor its mean outcome well, so both estimates
are shrunk towards the overall mean. A doubly robust estimate is biased by the covariance of the two
errors, and more categories do not reduce that bias: this is the incidental-parameter problem.

Confounding is tested by Mundlak's (1978) regression of each outcome on the contexts, the row's
action, and the action's share in the row's category. Without confounding, the share adds nothing.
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
    for feature in sorted(coded, key=coded.__getitem__):
        codes = contexts[:, feature].astype(np.int64)
        treatments, regressors = _residuals(taken, controls), np.hstack([controls, taken])
        totals = np.transpose([np.bincount(codes, each)[codes] for each in treatments.T])
        shares = totals / np.bincount(codes)[codes, None]
        between = _residuals(shares, regressors).round(9)
        for y in _residuals(outcomes, regressors).T:
            noise = y - cross_fitted_means(codes, coded[feature], y, clusters)
            for treatment, share, z in zip(treatments.T, shares.T, between.T, strict=True):
                if abs(z @ y) <= threshold * np.linalg.norm(np.bincount(codes, z * y)):
                    continue
                # The slope of y on the share gives the covariance between the categories' means.
                left = _shrinkage(codes, treatment, clusters) * _shrinkage(codes, y, clusters)
                bias = abs(z @ y) / (z @ z) * (left @ share**2)
                if bias > TOLERATED_BIAS * np.linalg.norm(clusters.totals(treatment * noise)):
                    yield feature
        controls = np.hstack([controls, shares])


def _residuals(targets: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Give what least squares on the n×d `regressors` leaves of the n×k `targets`."""
    return targets - regressors @ np.linalg.lstsq(regressors, targets)[0]


def _shrinkage(codes: np.ndarray, centred: np.ndarray, clusters: Clusters) -> np.ndarray:
    """Give the share (n) of its category's effect that a row's cross-fitted mean misses."""
    seen = (np.bincount(codes)[codes] - 1) * (1 - 1 / FOLDS)
    return 1 / (1 + seen / prior_rows(codes, centred, np.ones(len(codes)), clusters))
