"""Each category's level, as a random intercept of a generalised linear mixed model.

The fit is by penalised quasi-likelihood (Breslow and Clayton 1993). A level is what the other
features leave unexplained, so an unseen category, whose level is the mean, goes by those features.
"""

import numpy as np
from scipy.special import expit, logit

from pymoo_offpolicy.models.default.baseline import LEAST_SLOPE
from pymoo_offpolicy.models.default.links import Factor
from pymoo_offpolicy.models.default.stack import VALIDATED_ROWS
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.stats.categories import cross_fitted_means, shrunken_means
from pymoo_offpolicy.stats.ridge import ridge

# The number of Newton steps under the logit link, and how far one may move a row's log odds.
STEPS, LONGEST_STEP = 3, 2.0


def random_intercepts(
    rows: Observations, column: int, features: np.ndarray, factor: Factor
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the levels of a coded `column` in one factor of an outcome, beside n×d `features`.

    Returns:
        The C categories' levels, and each row's level from the rows of the other folds (n).
    """
    codes, size, clusters = (
        rows.contexts[:, column].astype(np.int64),
        rows.coded[column],
        rows.clusters,
    )
    weights = factor.known * (1.0 if rows.weights is None else rows.weights)
    mean, first = (
        np.average(factor.values, weights=weights),
        np.flatnonzero(weights)[:VALIDATED_ROWS],
    )
    links = np.full(len(codes), logit(mean) if factor.logistic else mean)
    levels, targets, precisions = np.zeros(size), factor.values, weights
    for _ in range(STEPS if factor.logistic else 1):
        if factor.logistic:
            means = expit(links)
            slopes = means * (1 - means) + LEAST_SLOPE * mean * (1 - mean)
            targets, precisions = links + (factor.values - means) / slopes, weights * slopes
        fixed = ridge(features[first], targets[first] - levels[codes[first]], precisions[first])
        errors = targets - (explained := fixed[0] + features @ fixed[1:])
        levels = shrunken_means(codes, size, errors, clusters, precisions)
        links += (explained + levels[codes] - links).clip(-LONGEST_STEP, LONGEST_STEP)
    return levels, cross_fitted_means(codes, size, errors, clusters, precisions)
