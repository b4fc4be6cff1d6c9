"""The stages that use the propensities: as a feature, as weights, and for pessimism."""

import copy

import numpy as np
from scipy.special import ndtr

from pymoo_offpolicy.models.default.stack import Stack, Stage, stacking_weights
from pymoo_offpolicy.serving.features import PropensityModel
from pymoo_offpolicy.serving.model import Margin, Support
from pymoo_offpolicy.stats.ridge import ridge

# The margin is this many standard errors of a mean. That mean is over the rows that an action is
# expected to have, plus a few rows for what the model borrows from other actions.
STANDARD_ERRORS, BORROWED_ROWS = 1.5, 10.0


class PropensityScores(Stage):
    """Regresses the propensity scores on the context, so that a policy can act without them."""

    name = "propensity-scores"

    def __call__(self, stack: Stack) -> None:
        rows, (n, A) = stack.rows, stack.rows.blocked.shape
        known = rows.propensities if rows.distribution is None else rows.distribution
        scaled = (known - 1 / A) / (known + 1 / A)
        low, high = float(scaled.min()), float(scaled.max())
        if low == high == 0:
            return
        if rows.distribution is None:
            # Weighted by 1/π₀, the logged action's excess is unbiased for every action's.
            excess = ((scaled - low) / known)[:n]
            scaled = low + excess[:, None] * (rows.actions[:n, None] == np.arange(A))
        stack.propensity = PropensityModel(_regressed(stack, scaled), low, high)


class ImportanceWeighting(Stage):
    """Refits the learning stages with rows weighted by 1/π₀, if the first of them then does better.

    The weights remove confounding, even where the logging policy knew more than the context holds.
    """

    name = "importance-weights"

    def __call__(self, stack: Stack) -> None:
        if np.allclose(stack.balance, stack.weights):
            return
        first, *others = (stage for stage in stack.stages if stage.learns)
        weighted = copy.copy(stack)
        weighted.weights = stack.balance
        first(weighted)
        fit = weighted.fit
        share = stacking_weights(fit.held_out, stack.fit.held_out, *weighted.validation())
        if share.any():
            weighted.fit = stack.fit.blend(fit, share)
            for stage in others:
                stage(weighted)
            stack.fit = weighted.fit


class Pessimism(Stage):
    """Lowers each forecast by a margin that is widest where the log has the fewest rows.

    Such a margin steers a policy towards the logging policy. So it gives way to an even margin as
    far as the logging policy is shown to be worse than choosing at random.
    """

    name = "margin"

    def __call__(self, stack: Stack) -> None:
        targets, weights = stack.validation()
        noise = np.average((targets - stack.fit.held_out) ** 2, axis=0, weights=weights) ** 0.5
        z = _lead_over_uniform(stack.targets.sum(1), stack.rows.propensities, stack.weights)
        n, local_weight = float(stack.weights.sum()), float(ndtr(z + STANDARD_ERRORS))
        stack.adjustments += (Margin(STANDARD_ERRORS * noise, n, BORROWED_ROWS, local_weight),)


class Overlap(Stage):
    """Regresses on the context which actions the logger could not take, and rules those out."""

    name = "support"

    def __call__(self, stack: Stack) -> None:
        if stack.rows.blocked.any():
            worst = (stack.rows.gains.min(0) - stack.centre) / stack.scale
            stack.adjustments += (Support(_regressed(stack, 1.0 * stack.rows.blocked), worst),)


def _regressed(stack: Stack, targets: np.ndarray) -> np.ndarray:
    """Fit A×D weights on the features of the first rows to those rows' rows×A targets."""
    weights = None if stack.rows.weights is None else stack.rows.weights[: len(targets)]
    features = stack.expansion.basis.features(stack.scores[: len(targets)])
    return ridge(features[:, 1:], targets, weights).T


def _lead_over_uniform(gains: np.ndarray, propensities: np.ndarray, weights: np.ndarray) -> float:
    """Give the z-score of the logging policy's mean gain less that of a uniform policy."""
    inverse = weights / propensities
    contrast = weights / weights.sum() - inverse / inverse.sum()
    error = np.linalg.norm(contrast) * gains.std()
    return contrast @ gains / error if error > 1e-12 else 0.0
