"""Each action's effect on the baseline, for effects that are faint.

The squared error of an outcome is almost all baseline. So the effects are fitted and judged on what
the baseline leaves, with weights that balance the actions in every context (Nie and Wager 2021).
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax

from pymoo_offpolicy.models.default.baseline import links_of
from pymoo_offpolicy.models.default.dictionary import (
    MOST_FEATURES,
    Dictionary,
    Sum,
    clearest,
    joined,
)
from pymoo_offpolicy.models.default.stack import Stack, Stage, balanced
from pymoo_offpolicy.models.default.susie import Posterior, precisions_of, sparse_regression
from pymoo_offpolicy.serving.effects import Effects

# This bounds the rows times the features, and so the time and the memory.
MAX_CELLS = 2**22
# More actions than this have more effects between them than a sparse regression holds.
MOST_ACTIONS = 50
# An effect is strong if its variance is so many times that of a linear regression's errors.
STRONG = 200
# A second search for pairs finds those that the first ones hid.
SEARCHES = 2
# The prior chances that an effect depends on the baseline itself, and that it adds to the mean of
# a logistic outcome and not to its odds. A scale with less than the last chance is not served.
OF_THE_BASELINE, ADDITIVE, UNLIKELY = 0.1, 0.3, 0.02
# A row's variance is taken to be this share of the mean one larger than the baseline says, so that
# no row weighs much because its baseline is wrongly near 0.
VARIANCE_FLOOR = 0.2
# The shares that the effects may take, and the slope of their log prior. The rows can hardly tell
# two faint effects apart. Sparse ones are usually better, but do not use the actions' features.
SHARES, LEANING, LEANING_AWAY = np.linspace(0, 1, 11), 3.0, -10.0
# A linear fit with this share of its freedom in slopes on all features is the regression again,
# but for weights that cost precision.
DENSE = 0.8
# The relative error of a sparse regression's degrees of freedom.
DOUBT = 0.5


class SparseEffects(Stage):
    """Fits each action's effect on the baseline, and stacks it by a loss on the effect alone."""

    name = "effects"

    def __call__(self, stack: Stack) -> None:
        baseline, d = stack.baseline, stack.scores.shape[1]
        if baseline is None or stack.rows.n_actions > MOST_ACTIONS or _well_known(stack):
            return
        first = slice(MAX_CELLS // min(d, MOST_FEATURES))
        rows, stands_for = stack.judged[first], stack.stands_for[first]
        scores, actions = stack.scores.numpy()[rows], stack.rows.actions[rows]
        weights = (stack.importance.numpy() * balanced(stack.rows, _overlap(stack)))[rows]
        links = links_of(baseline, scores)
        means, level = baseline.means(links), stack.fit.level.numpy()[first].T
        values = np.concatenate([scores.T, *links], dtype=np.float32)
        fitted, sums = np.stack([means] * 3, axis=2), {}
        repeats = np.full(len(level), True)
        for j, outcome in enumerate(stack.outcomes):
            for p, factor in enumerate(outcome.factors):
                used = weights * factor.known[rows]
                if len(np.unique(actions[used > 0])) < 2:
                    continue
                # What the terms have added to the baseline is noise to the effects no longer.
                known = means[p, j] + (len(outcome.factors) == 1) * level[j] / outcome.span
                slopes = means[p, j] * (1 - means[p, j]) if factor.logistic else None
                chances = np.zeros(len(values))
                chances[:d] = (1 - OF_THE_BASELINE) / d
                chances[d + p * len(level) + j] = OF_THE_BASELINE
                left = _Residuals(actions, factor.values[rows] - known, slopes, used, stands_for)
                sums[p, j], changes, dense = left.effects(values, chances, stack.frequencies)
                repeats[j] &= dense and not factor.logistic
                fitted[p, j, :2] += changes

        own, held_out, plain = baseline.gains(fitted).swapaxes(0, 1)
        theirs = stack.fit.held_out.numpy()[first].T
        errors, weights = stack.targets.numpy()[rows].T - theirs, stack.balance[rows] * stands_for
        leanings = np.where(repeats | stack.described, LEANING_AWAY, LEANING)
        given = zip(held_out - plain + level - theirs, own - held_out, errors, strict=True)
        shares = np.array([_share(*each, weights, leanings[j]) for j, each in enumerate(given)])
        if sums and shares.any():
            columns, weights = joined(sums, means.shape[:2])
            weights = np.moveaxis(weights, 2, 0) * (shares > 0)[:, None, None]
            stack.effects = Effects(columns, weights, shares, stack.frequencies[None])


def _well_known(stack: Stack) -> bool:
    """Whether the effects of the context are so strong and smooth that the regression has them."""
    (n, d), A, fit = stack.scores.shape, stack.rows.n_actions, stack.fit
    effects = pd.DataFrame((fit.held_out - fit.level).numpy())
    effects -= effects.groupby(stack.rows.actions[stack.judged]).transform("mean")
    noise = (stack.targets[stack.judged] - fit.held_out).numpy().var(0)
    return all(n * effects.var() > STRONG * A * d * noise) and stack.is_smooth()


def _overlap(stack: Stack) -> np.ndarray:
    """How much each row can say: one that had no choice compares nothing.

    Of two actions that holds by degrees, as in the overlap weights of Li et al. (2018).
    """
    chosen = stack.rows.propensities
    return chosen * (1 - chosen) if stack.rows.n_actions == 2 else 1.0 * (chosen < 1)


@dataclass(frozen=True)
class _Residuals:
    """What the baseline leaves of one factor, in n rows."""

    actions: np.ndarray
    errors: np.ndarray
    slopes: np.ndarray | None  # of a logistic factor's mean in its link
    weights: np.ndarray  # 0 for rows that are left out
    stands_for: np.ndarray

    def effects(
        self, values: np.ndarray, chances: np.ndarray, frequencies: np.ndarray
    ) -> tuple[Sum, np.ndarray, bool]:
        """2×A×C weights on odds and mean, 2×n effects (fitted, held out), and if they are dense."""
        rows = np.flatnonzero(self.weights)
        rows = rows[np.argsort(self.actions[rows], kind="stable")]
        taken, counts = np.unique(self.actions[rows], return_counts=True)
        blocks = [slice(*ends) for ends in pairwise(np.r_[0, counts.cumsum()])]
        errors, scales = self.errors[rows], {1: np.ones(len(rows))}
        variances = scales[1]
        if self.slopes is not None:
            scales = {0: self.slopes[rows] + 1e-12} | scales
            variances = scales[0] + VARIANCE_FLOOR * scales[0].mean()
        precisions = precisions_of(errors, 1 / variances, self.weights[rows], self.stands_for[rows])
        own = values[:, rows]
        kept = clearest(own, chances, errors * precisions, blocks)
        dictionary, dense = Dictionary(own, kept), np.array_equal(kept, chances)

        fits: dict[int, Posterior] = {}
        for k, scale in scales.items():
            targets, weighed = errors / scale, precisions * scale**2
            left = targets
            for _ in range(1 if fits else SEARCHES):
                if k == min(scales):
                    dictionary.add_pairs(left, weighed, blocks)
                fits[k] = sparse_regression(dictionary, targets, weighed, blocks, dense=dense)
                left = targets - dictionary.sums(fits[k].weights, blocks)

        odds = [fit.evidence + np.log(ADDITIVE if k else 1 - ADDITIVE) for k, fit in fits.items()]
        result = np.zeros((2, len(frequencies), len(dictionary.table)))
        changes, leverage = np.zeros((2, len(rows)))
        for (k, fit), chance in zip(fits.items(), softmax(odds), strict=True):
            centred = fit.weights - np.average(fit.weights, axis=0, weights=frequencies[taken])
            result[k, taken] = chance * centred * (chance > UNLIKELY)
            changes += scales[k] * dictionary.sums(result[k, taken], blocks)
            weighed = precisions * scales[k] ** 2
            leverage += chance * fit.freedom * weighed / weighed.sum()
        leverage, each = np.minimum(leverage, 0.5), np.zeros((2, len(self.errors)))
        each[:, rows] = changes, changes - (errors - changes) * leverage / (1 - leverage)
        for action in taken:
            others = (self.actions == action) & (self.weights == 0)
            on_odds, on_mean = dictionary.sums_at(result[:, action], values[:, others])
            slopes = 0 if self.slopes is None else self.slopes[others]
            each[:, others] = on_mean + slopes * on_odds
        return (dictionary.table, result), each, fits[1].dense > DENSE * fits[1].freedom


def _share(
    changes: np.ndarray,
    corrections: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    leaning: float,
) -> float:
    """The posterior mean of the share of the held-out `changes` that best explains the `errors`.

    The `corrections`, which made them as if held out, are themselves an estimate.
    """
    length = weights @ changes**2
    if length < 1e-12:
        return 0.0
    best = weights @ (changes * errors) / length
    variance = np.square(weights * changes * (errors - best * changes)).sum() / length**2
    variance += (DOUBT * (weights @ (corrections * errors)) / length) ** 2
    chances = softmax(leaning * SHARES - (SHARES - best) ** 2 / (2 * variance + 1e-12))
    share = chances @ SHARES
    return float(share) if share > SHARES[1] else 0.0
