"""Sparse Bayesian regression as a sum of single effects (SuSiE; Wang et al. 2020).

Each effect is one candidate of a dictionary times one contrast of the actions, or nothing. Its
posterior over all of them is exact, given the others' means. So a faint effect is spread over the
shapes that it might have, and shrunk by the chance that it is noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from pymoo_offpolicy.models.default.dictionary import Dictionary, contrasts

# Each effect exists with even odds. More than the first number are added while the last is sure.
EFFECTS, SURE, MOST_EFFECTS = 10, 0.9, 40
# An effect's prior deviation is at least so many standard errors: smaller ones cannot be found.
FAINTEST = 3.0
# Sweeps stop once they move the fit by less than this many squared standard errors.
SWEEPS, SETTLED = 8, 0.05
# The squared sizes, in standard errors, that slopes on all features may have, and their chances.
DENSE_SIZES = np.r_[0, np.logspace(-2, 4, 25)]
DENSE_PRIOR = np.r_[8, np.ones(25)] / 33
# A column that moves the fit by fewer standard errors is not worth serving.
NEGLIGIBLE = 0.04
# This bounds the memory of one block of columns.
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Posterior:
    weights: np.ndarray  # blocks×C, on the dictionary's columns
    evidence: float  # a lower bound on its logarithm, beside that of forecasting 0
    freedom: float  # how far the fit follows the noise, as a number of free coefficients
    dense: float  # how many of those are the slopes on all features


@dataclass(frozen=True)
class _Effect:
    """One summand's posterior, with G the Gram matrices."""

    mean: np.ndarray  # blocks×C
    pull: np.ndarray  # G·mean
    cost: float = 0.0  # its divergence from the prior, plus half of `freedom`
    freedom: float = 0.0
    chance: float = 0.0  # that it exists
    size: float = 0.0  # its prior variance for the next sweep


def sparse_regression(
    dictionary: Dictionary,
    targets: np.ndarray,
    precisions: np.ndarray,
    blocks: Sequence[slice],
    *,
    dense: bool,
) -> Posterior:
    """Regress n targets, whose noise has the given precisions, on a dictionary.

    Args:
        blocks: The rows of each action. With several, it is their differences that are fitted.
        dense: Whether to add small slopes on all features, of a size that the evidence decides.
    """
    moments = [_moments(dictionary.columns[:, r], targets[r], precisions[r]) for r in blocks]
    gram, cross, centres, totals, levels = (np.array(x, float) for x in zip(*moments, strict=True))
    effects = _Solver(dictionary, gram, totals).solve(cross, dense) if dictionary.prior.size else []
    weights = sum((effect.mean for effect in effects), 0 * cross)
    pull = sum(effect.pull for effect in effects)
    evidence = (weights * (cross - pull / 2)).sum() + totals @ levels**2 / 2
    weights *= np.sqrt((weights**2 * gram.diagonal(0, 1, 2)).sum(0)) > NEGLIGIBLE

    # Each block's mean, at the centre of all rows, is shrunk toward the mean of all blocks.
    centre = totals @ centres / totals.sum()
    levels -= ((centres - centre) * weights).sum(1)
    overall = totals @ levels / totals.sum()
    variance = np.mean((levels - overall) ** 2) + FAINTEST**2 / totals.sum()
    kept = variance / (variance + 1 / totals)
    weights[:, 0] = overall + kept * (levels - overall) - weights @ centre
    freedom = sum(effect.freedom for effect in effects) + kept.sum() - kept.mean()
    evidence -= sum(effect.cost for effect in effects)
    return Posterior(weights, evidence, freedom, effects[-1].freedom if effects else 0.0)


def precisions_of(
    errors: np.ndarray, relative: np.ndarray, weights: np.ndarray, stands_for: np.ndarray
) -> np.ndarray:
    """The product of the last three, scaled so that the errors' weighted sum has its variance.

    Unlike a weight, standing for several rows makes a row no surer.
    """
    relative = relative * stands_for
    dispersion = weights @ np.square(errors * relative) / (weights @ relative)
    return weights * relative / max(dispersion, 1e-8)


def _moments(columns: np.ndarray, targets: np.ndarray, precisions: np.ndarray) -> tuple:
    """The centred Gram matrix and products with the targets, and what they were centred by."""
    total, roots = precisions.sum(), np.sqrt(precisions, dtype=np.float32)
    centre, level = columns @ np.float32(precisions / total), precisions @ targets / total
    gram, cross, pulls = 0.0, 0.0, roots * np.float32(targets - level)
    for start in range(0, len(targets), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        scaled = columns[:, rows] - centre[:, None]
        scaled *= roots[rows]
        gram, cross = gram + scaled @ scaled.T, cross + scaled @ pulls[rows]
    return gram, cross, centre, total, level


class _Solver:
    """Coordinate ascent on the blocks' Gram matrices, so that a sweep never visits the rows."""

    def __init__(self, dictionary: Dictionary, gram: np.ndarray, totals: np.ndarray) -> None:
        shapes = dictionary.shapes
        self.gram, self.contrasts = gram, contrasts(totals)
        squares = np.array([shapes.multiply(shapes @ block).sum(1) for block in gram]).clip(0)
        # A shape that hardly varies in these rows gets no scale, and so explains nothing.
        variances = squares.sum(0) / totals.sum()
        scales = np.where(variances > 1e-10, variances, np.inf) ** -0.5
        self.shapes = shapes.multiply(scales[:, None]).tocsr()
        self.transposed = self.shapes.T.tocsr()
        self.precisions = self.contrasts**2 @ (squares * scales**2) + 1e-9
        self.log_prior = np.log(dictionary.prior / len(self.contrasts))
        self.least_size = FAINTEST**2 / np.median(self.contrasts**2 @ totals)
        lines = self.shapes[dictionary.lines].toarray()
        spectrum, axes = np.linalg.eigh(lines @ gram @ lines.T)
        self.spectrum, self.axes = spectrum.clip(0), axes.mT @ lines
        self.dense_sizes = DENSE_SIZES[:, None, None] / totals.mean()

    def solve(self, cross: np.ndarray, dense: bool) -> list[_Effect]:
        nothing = _Effect(0 * cross, 0 * cross)
        effects, slopes, left = [nothing] * EFFECTS, nothing, cross.copy()
        for _ in range(SWEEPS):
            moved = 0.0
            for k, old in enumerate(effects):
                effects[k] = new = self._single(left + old.pull, old.size)
                left += old.pull - new.pull
                moved += ((new.mean - old.mean) * (new.pull - old.pull)).sum()
                if k + 1 == len(effects) < MOST_EFFECTS and new.chance > SURE:
                    effects.append(nothing)
            if dense:
                left += slopes.pull
                slopes = self._dense(left)
                left -= slopes.pull
            if moved < SETTLED:
                break
        return [*effects, slopes]

    def _single(self, left: np.ndarray, size: float) -> _Effect:
        """From the products of the columns with what all other effects leave."""
        scores, precisions = (self.shapes @ (self.contrasts @ left).T).T, self.precisions
        # A new effect starts at the size of the clearest candidate, less what chance would give.
        size = max(self.least_size, size or ((scores**2 / precisions - 20) / precisions).max())
        variances = 1 / (precisions + 1 / size)
        means = scores * variances
        odds = self.log_prior + (np.log(variances / size) + scores * means) / 2
        peak = odds.max()
        given = np.exp((odds - peak).clip(-50))
        total = peak + np.log(given.sum())
        given /= given.sum()
        chance, squares = np.exp(-np.logaddexp(0, -total)), given * (means**2 + variances)
        mean = chance * self.contrasts.T @ (self.transposed @ (given * means).T).T
        evidence, spread = np.logaddexp(0, total), chance * (squares * precisions).sum()
        return self._effect(mean, left, evidence, spread, chance, squares.sum())

    def _dense(self, left: np.ndarray) -> _Effect:
        """A ridge regression on the lines, averaged over its penalty."""
        scores, sizes = np.matvec(self.axes, left), self.dense_sizes
        variances = sizes / (1 + sizes * self.spectrum)
        each = (scores**2 * variances - np.log1p(sizes * self.spectrum)).sum((1, 2)) / 2
        odds = each + np.log(DENSE_PRIOR)
        chances = softmax(odds)
        mean = np.vecmat(scores * np.tensordot(chances, variances, 1), self.axes)
        spread = chances @ (((scores * variances) ** 2 + variances) * self.spectrum).sum((1, 2))
        return self._effect(mean, left, logsumexp(odds), spread)

    def _effect(
        self, mean: np.ndarray, left: np.ndarray, evidence: float, spread: float, *rest: float
    ) -> _Effect:
        """`spread` is the posterior's expectation of the effect's squared length under G."""
        pull = np.matvec(self.gram, mean)
        length = (mean * pull).sum()
        cost = (mean * left).sum() - length / 2 - evidence
        return _Effect(mean, pull, cost, spread - length, *rest)
