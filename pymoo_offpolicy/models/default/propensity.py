"""The stages that use the propensities: as a feature, as weights, and for pessimism."""

import copy

import numpy as np
import torch
from scipy.special import ndtr

from pymoo_offpolicy.models.default.stack import Stack, Stage, stacking_weights
from pymoo_offpolicy.models.ridge import ridge
from pymoo_offpolicy.serving.features import PropensityModel
from pymoo_offpolicy.serving.model import Margin, Support

# The margin is so many standard errors of a mean over the rows that an action can be expected to
# have, plus a few for what the model borrows from other actions.
STANDARD_ERRORS, BORROWED_ROWS = 1.5, 10.0
# The margin steers toward the logger by half where that did so many standard errors below chance.
BENEFIT_OF_DOUBT = 1.5


class PropensityScores(Stage):
    """Regresses the propensity scores on the context, so that a policy needs no logger to act."""

    name = "propensity-scores"

    def __call__(self, stack: Stack) -> None:
        rows, (n, A) = stack.rows, stack.rows.blocked.shape
        known = rows.propensities if rows.distribution is None else rows.distribution
        scaled = (known - 1 / A) / (known + 1 / A)
        low, high = float(scaled.min()), float(scaled.max())
        if rows.distribution is None:
            # Weighted by 1/π₀, the logged action's excess is unbiased for every action's.
            excess = ((scaled - low) / known)[:n]
            scaled = low + excess[:, None] * (rows.actions[:n, None] == np.arange(A))
        weights = ridge(stack.first_features(), torch.from_numpy(scaled))
        stack.propensity = PropensityModel(weights, low, high)


class ImportanceWeights(Stage):
    """Runs the stages that learn again with rows weighted by 1/π₀, if the first then does better.

    That undoes the logger's choice of rows, even where it knew more than the context holds.
    """

    name = "importance-weights"

    def __call__(self, stack: Stack) -> None:
        importance = torch.from_numpy(stack.balance)
        if torch.allclose(importance, stack.importance):
            return
        first, *others = (stage for stage in stack.stages if stage.learns)
        weighted = copy.copy(stack)
        weighted.importance = importance
        first(weighted)
        fit = weighted.fit
        share = stacking_weights(fit.held_out, stack.fit.held_out, *weighted.judged_rows())
        if share.any():
            weighted.fit = stack.fit.blend(fit, share)
            for stage in others:
                stage(weighted)
            stack.fit = weighted.fit


class Pessimism(Stage):
    """Lowers each forecast by a margin that is widest where the log has the fewest rows.

    Args:
        benefit_of_doubt: In standard errors. At infinity, the margin follows even a bad logger.
    """

    name = "margin"

    def __init__(self, benefit_of_doubt: float = BENEFIT_OF_DOUBT) -> None:
        self.benefit_of_doubt = benefit_of_doubt

    def __call__(self, stack: Stack) -> None:
        errors = stack.targets[stack.judged] - stack.fit.held_out
        noise = np.average(errors.numpy() ** 2, axis=0, weights=stack.stands_for) ** 0.5
        z = _lead_over_chance(stack.targets.numpy(), stack.rows.propensities)
        n, local_weight = float(stack.importance.sum()), float(ndtr(z + self.benefit_of_doubt))
        stack.adjustments += (Margin(STANDARD_ERRORS * noise, n, BORROWED_ROWS, local_weight),)


class Overlap(Stage):
    """Regresses on the context which actions the logger could not take, and rules those out."""

    name = "support"

    def __call__(self, stack: Stack) -> None:
        if stack.rows.blocked.any():
            blocked = torch.from_numpy(stack.rows.blocked.astype(float))
            weights = ridge(stack.first_features(), blocked)
            worst = (stack.rows.gains.min(0) - stack.centre) / stack.scale
            stack.adjustments += (Support(weights, worst),)


def _lead_over_chance(targets: np.ndarray, propensities: np.ndarray) -> float:
    """By how many standard errors the logger did better than choosing at random would have."""
    inverse = 1 / propensities
    contrast, total = 1 / len(inverse) - inverse / inverse.sum(), targets.sum(1)
    error = np.linalg.norm(contrast) * total.std()
    return contrast @ total / error if error > 1e-12 else 0.0
