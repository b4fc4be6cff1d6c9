"""The baseline: the mean reward in a context over all actions, as a sparse generalised model."""

import numpy as np
from scipy.special import expit, logit

from pymoo_offpolicy.models.default.links import OutcomeLink
from pymoo_offpolicy.models.default.splines import (
    CONSTANT,
    Spline,
    SplineBasis,
    joined,
    prescreened,
)
from pymoo_offpolicy.models.default.stack import FITTED_ROWS, LEAST_ROWS, Stack, Stage
from pymoo_offpolicy.models.default.susie import precisions_of, sparse_regression
from pymoo_offpolicy.models.default.weights import subsample
from pymoo_offpolicy.serving.arrays import converted, in_chunks
from pymoo_offpolicy.serving.effects import Baseline
from pymoo_offpolicy.serving.model import ROWS_AT_ONCE

# Actions with features need this many rows each. With fewer, the smooth regression does better.
LEAST_ROWS_IF_DESCRIBED = 500
# The number of Newton steps. All but the first and the last search for products of two features.
ROUNDS = 4
# This share of the mean outcome's slope is added to each row's, which limits the size of a step.
LEAST_SLOPE = 0.02


class SparseBaseline(Stage):
    """Subtracts from the targets what the context explains, whichever action is taken."""

    name = "baseline"

    def __call__(self, stack: Stack) -> None:
        (n, d), targets = stack.scores.shape, stack.targets
        least = LEAST_ROWS_IF_DESCRIBED if stack.is_described else LEAST_ROWS
        if d == 0 or n < least * stack.rows.n_actions:
            return
        rows, inverse_chances = subsample(targets, FITTED_ROWS, stack.rng)
        # A single action leaves nothing to balance, and weights would only cost precision.
        balance = stack.balance if stack.rows.n_actions > 1 else stack.weights
        values = stack.by_feature(rows)
        outcomes = stack.outcomes = [OutcomeLink.of(column) for column in targets.T]
        logistic, sums = np.zeros((max(len(o.factors) for o in outcomes), len(outcomes)), bool), {}
        for j, outcome in enumerate(outcomes):
            for p, factor in enumerate(outcome.factors):
                known, logistic[p, j] = factor.known[rows], factor.logistic
                given = (
                    factor.values[rows][known],
                    balance[rows][known],
                    inverse_chances[known],
                )
                sums[p, j] = _link(values.compress(known, axis=1), *given, factor.logistic)
        columns, weights = joined(sums, logistic.shape)
        for j, outcome in enumerate(outcomes):
            weights[len(outcome.factors) :, j, 0] = 1
        ranges = np.transpose([(outcome.floor, outcome.span) for outcome in outcomes])
        part = stack.baseline = Baseline(columns, weights, logistic[..., None], *ranges)
        means = part.means(links_of(part, stack.scores))[:, :, None]
        stack.targets = stack.targets - part.gains(means)[:, 0].T


def links_of(baseline: Baseline, scores: np.ndarray) -> np.ndarray:
    """Give the P×m×rows linear predictors in single precision, which is enough for fitting."""
    single = converted(baseline, lambda x: np.float32(x) if x.dtype == float else x)
    return in_chunks(single.links, scores, ROWS_AT_ONCE).astype(float)


def _link(
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    inverse_chances: np.ndarray,
    logistic: bool,
) -> Spline:
    """Fit a factor's linear predictor on d×n values, by iteratively reweighted regressions."""
    everything, counts = [slice(None)], weights * inverse_chances
    mean = np.average(targets, weights=counts) if len(targets) else 0.0
    start = logit(np.clip(mean, 1e-9, 1 - 1e-9)) if logistic else mean
    if len(targets) < LEAST_ROWS or np.ptp(targets) == 0:
        return CONSTANT, np.array([start])
    chances = np.full(len(values), 1 / len(values))
    precisions = precisions_of(targets - mean, np.ones(len(targets)), weights, inverse_chances)
    chances = prescreened(values, chances, targets, precisions, everything)
    basis = SplineBasis(values, chances)
    links, fitted = np.full(len(targets), start), np.array([start])
    for step in range(ROUNDS if logistic else ROUNDS - 1):
        means, slopes = links, np.ones(len(links))
        if logistic:
            means = expit(links)
            slopes = means * (1 - means) + LEAST_SLOPE * mean * (1 - mean)
        errors = (targets - means) / slopes
        precisions = precisions_of(errors, slopes, weights, inverse_chances)
        if 0 < step < ROUNDS - 1:
            basis.add_pairs(errors, precisions, everything)
        (new,) = sparse_regression(
            basis, links + errors, precisions, everything, dense=bool(chances.all())
        ).weights
        change, rate = basis.sums_at(new, values) - links, 1.0
        if logistic:
            # A full step overshoots where a rare outcome is common in a few rows.
            rates = 0.5 ** np.arange(ROUNDS)
            tried = links + rates[:, None] * change
            rate = rates[((targets * tried - np.logaddexp(0, tried)) @ counts).argmax()]
        links = links + rate * change
        fitted = rate * new + (1 - rate) * np.pad(fitted, (0, len(new) - len(fitted)))
    return basis.table, fitted
