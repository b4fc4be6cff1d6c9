"""Faint effects of the actions, by a sparse R-learner (Nie and Wager 2021).

The squared error of an outcome is almost all due to the baseline. So the effects are fitted to the
baseline's residuals, with weights that balance the actions in every context, and are stacked by a
loss on the differences between the actions alone.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.models.default.baseline import links_of
from pymoo_offpolicy.models.default.splines import (
    MAX_GRAM_CELLS,
    MOST_FEATURES,
    Spline,
    SplineBasis,
    joined,
    prescreened,
)
from pymoo_offpolicy.models.default.stack import Stack, Stage
from pymoo_offpolicy.models.default.susie import SparseFit, precisions_of, sparse_regression
from pymoo_offpolicy.models.default.weights import balancing_weights
from pymoo_offpolicy.serving.effects import Effects

# More actions than this have more effects between them than the sparse regression can hold.
MOST_ACTIONS = 50
# Effects are strong if their variance is this many times that of a linear regression's estimates.
STRONG = 200
# The prior probabilities that an effect depends on the baseline itself, and that it adds to the
# mean of a logistic outcome rather than to its log odds. A scale below the last is not served.
OF_THE_BASELINE, ADDITIVE, UNLIKELY = 0.1, 0.3, 0.02
# This share of the mean variance is added to each row's, so that no row gets a large weight because
# its baseline is wrongly near 0.
VARIANCE_FLOOR = 0.2
# The slope of the log prior of the effects' share. Held-out rows can hardly tell two faint effects
# apart. The sparse ones are usually better, unless the regression has an advantage.
PREFERENCE, PREFERENCE_AGAINST = 3.0, -10.0
# A linear fit with this share of its degrees of freedom in slopes on all features merely repeats
# the regression, with weights that cost precision.
DENSE = 0.8
# The relative error of a sparse regression's degrees of freedom.
DOUBT = 0.5


class SparseEffects(Stage):
    """Fits each action's effect on the baseline, and stacks it by a loss on the effect alone."""

    name = "effects"

    def __call__(self, stack: Stack) -> None:
        baseline, d = stack.baseline, stack.scores.shape[1]
        if baseline is None or stack.rows.n_actions > MOST_ACTIONS or _strong_and_smooth(stack):
            return
        first = slice(MAX_GRAM_CELLS // min(d, MOST_FEATURES))
        rows, inverse_chances = stack.validated[first], stack.inverse_chances[first]
        values, actions = stack.by_feature(rows), stack.rows.actions[rows]
        weights = (stack.weights * balancing_weights(stack.rows, _overlap(stack)))[rows]
        links = links_of(baseline, values.T)
        means, level = baseline.means(links), stack.fit.level[first].T
        values = np.concatenate([values, *links], dtype=np.float32)
        fitted, splines = np.stack([means] * 3, axis=2), {}
        repeats = np.full(len(level), True)
        for j, outcome in enumerate(stack.outcomes):
            for p, factor in enumerate(outcome.factors):
                used = weights * factor.known[rows]
                if len(np.unique(actions[used > 0])) < 2:
                    continue
                # What the other terms have added to the baseline is subtracted with it.
                known = means[p, j] + (len(outcome.factors) == 1) * level[j] / outcome.span
                slopes = means[p, j] * (1 - means[p, j]) if factor.logistic else None
                chances = np.zeros(len(values))
                chances[:d] = (1 - OF_THE_BASELINE) / d
                chances[d + p * len(level) + j] = OF_THE_BASELINE
                left = _Residuals(
                    actions, factor.values[rows] - known, slopes, used, inverse_chances
                )
                splines[p, j], changes, dense = left.effects(values, chances, stack.frequencies)
                repeats[j] &= dense and not factor.logistic
                fitted[p, j, :2] += changes

        if splines:
            own, held_out, plain = baseline.gains(fitted).swapaxes(0, 1)
            preferences = np.where(repeats | stack.is_described, PREFERENCE_AGAINST, PREFERENCE)
            columns, weights = joined(splines, means.shape[:2])
            served = Effects(columns, np.moveaxis(weights, 2, 0), None, stack.frequencies[None])
            effects = _HeldOutEffects(served, held_out - plain, own - held_out, preferences)
            stack.effects, stack.is_smooth = (
                effects,
                stack.looks_like_noise(effects.blend(stack)[1]),
            )


@dataclass(frozen=True)
class _HeldOutEffects:
    """Fitted effects, whose share is chosen last, when the stack's terms are all known.

    Attributes:
        held_out: m×rows. The logged action's effect in the first validation rows.
        corrections: m×rows. The leave-one-out corrections that `held_out` includes.
        preferences: m slopes of the log prior of the shares.
    """

    served: Effects
    held_out: np.ndarray
    corrections: np.ndarray
    preferences: np.ndarray

    def __call__(self, stack: Stack) -> Effects | None:
        shares, _ = self.blend(stack)
        weights = self.served.weights * (shares > 0)[:, None, None]
        return replace(self.served, weights=weights, shares=shares) if shares.any() else None

    def blend(self, stack: Stack) -> tuple[np.ndarray, np.ndarray]:
        """Give the m shares beside the stack's present terms, and the blend's rows×m errors."""
        first = slice(self.held_out.shape[1])
        rows, terms = stack.validated[first], stack.fit.held_out[first].T
        changes, errors = (
            self.held_out + stack.fit.level[first].T - terms,
            stack.targets[rows].T - terms,
        )
        weights = stack.balance[rows] * stack.inverse_chances[first]
        given = zip(changes, self.corrections, errors, self.preferences, strict=True)
        shares = np.array([_share(*each, weights) for each in given])
        return shares, errors.T - shares * changes.T


def _strong_and_smooth(stack: Stack) -> bool:
    """Tell whether the effects are so strong and smooth that the regression has found them."""
    (n, d), A, fit = stack.scores.shape, stack.rows.n_actions, stack.fit
    effects = pd.DataFrame(fit.held_out - fit.level)
    effects -= effects.groupby(stack.rows.actions[stack.validated]).transform("mean")
    noise = (stack.targets[stack.validated] - fit.held_out).var(0)
    return all(n * effects.var() > STRONG * A * d * noise) and stack.is_smooth


def _overlap(stack: Stack) -> np.ndarray:
    """Give the tilting function of the balancing weights (n), which is 0 without overlap.

    For two actions, it gives the overlap weights of Li et al. (2018).
    """
    chosen = stack.rows.propensities
    return chosen * (1 - chosen) if stack.rows.n_actions == 2 else 1.0 * (chosen < 1)


@dataclass(frozen=True)
class _Residuals:
    """The baseline's residuals for one factor of an outcome, in n rows."""

    actions: np.ndarray
    errors: np.ndarray
    slopes: np.ndarray | None  # of a logistic factor's mean in its link
    weights: np.ndarray  # 0 for rows that are left out
    inverse_chances: np.ndarray

    def effects(
        self, values: np.ndarray, chances: np.ndarray, frequencies: np.ndarray
    ) -> tuple[Spline, np.ndarray, bool]:
        """Fit the effects on the log odds and on the mean, and average the two by their ELBOs.

        Returns:
            The spline, with 2×A×C weights. The logged actions' effects (2×n), as fitted and with
            an approximate leave-one-out correction. Whether the fit is mostly dense.
        """
        rows = np.flatnonzero(self.weights)
        rows = rows[np.argsort(self.actions[rows], kind="stable")]
        taken, counts = np.unique(self.actions[rows], return_counts=True)
        blocks = [slice(*ends) for ends in pairwise(np.r_[0, counts.cumsum()])]
        errors, scales = self.errors[rows], {1: np.ones(len(rows))}
        variances = scales[1]
        if self.slopes is not None:
            scales = {0: self.slopes[rows] + 1e-12} | scales
            variances = scales[0] + VARIANCE_FLOOR * scales[0].mean()
        precisions = precisions_of(
            errors, 1 / variances, self.weights[rows], self.inverse_chances[rows]
        )
        own = values.take(rows, axis=1)
        kept = prescreened(own, chances, errors, precisions, blocks)
        basis, dense = SplineBasis(own, kept), np.array_equal(kept, chances)

        def fitted(scale: np.ndarray) -> SparseFit:
            targets, weighed = errors / scale, precisions * scale**2
            return sparse_regression(basis, targets, weighed, blocks, dense=dense)

        # The search for products is repeated, because large effects hide smaller ones.
        scale = next(iter(scales.values()))
        basis.add_pairs(targets := errors / scale, weighed := precisions * scale**2, blocks)
        basis.add_pairs(targets - basis.sums(fitted(scale).weights, blocks), weighed, blocks)
        fits = dict(zip(scales, mapped(fitted, [*scales.values()]), strict=True))

        odds = [fit.elbo + np.log(ADDITIVE if k else 1 - ADDITIVE) for k, fit in fits.items()]
        result = np.zeros((2, len(frequencies), len(basis.table)))
        changes, leverage = np.zeros((2, len(rows)))
        for (k, fit), chance in zip(fits.items(), softmax(odds), strict=True):
            centred = fit.weights - np.average(fit.weights, axis=0, weights=frequencies[taken])
            result[k, taken] = chance * centred * (chance > UNLIKELY)
            changes += scales[k] * basis.sums(result[k, taken], blocks)
            weighed = precisions * scales[k] ** 2
            leverage += chance * fit.freedom * weighed / weighed.sum()
        leverage, each = np.minimum(leverage, 0.5), np.zeros((2, len(self.errors)))
        each[:, rows] = changes, changes - (errors - changes) * leverage / (1 - leverage)
        for action in taken:
            others = (self.actions == action) & (self.weights == 0)
            on_odds, on_mean = basis.sums_at(result[:, action], values[:, others])
            slopes = 0 if self.slopes is None else self.slopes[others]
            each[:, others] = on_mean + slopes * on_odds
        return (basis.table, result), each, fits[1].dense > DENSE * fits[1].freedom


def _share(
    changes: np.ndarray,
    corrections: np.ndarray,
    errors: np.ndarray,
    preference: float,
    weights: np.ndarray,
) -> float:
    """Give the posterior mean of the share of the n held-out `changes` that explains the `errors`.

    The leave-one-out `corrections` within the changes are estimates, which adds to the variance.
    """
    length = weights @ changes**2
    if length < 1e-12:
        return 0.0
    best = weights @ (changes * errors) / length
    variance = np.square(weights * changes * (errors - best * changes)).sum() / length**2
    variance += (DOUBT * (weights @ (corrections * errors)) / length) ** 2
    shares = np.linspace(0, 1, 11)
    chances = softmax(preference * shares - (shares - best) ** 2 / (2 * variance + 1e-12))
    share = chances @ shares
    return float(share) if share > shares[1] else 0.0
