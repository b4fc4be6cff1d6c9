"""Sparse Bayesian regression as a sum of single effects (SuSiE; Wang et al. 2020).

Each effect is one candidate of a spline basis times one contrast of the actions, or is absent. The
fit is coordinate ascent on the evidence lower bound (ELBO): given the other effects' means, one
effect's posterior over all candidates is exact. So a faint effect is averaged over the shapes that
it might have, and is shrunk by the probability that it is absent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.models.default.splines import CHUNK, SplineBasis, contrasts

# The number of effects at the start. More are added while the last exists with this probability.
EFFECTS, SURE, MOST_EFFECTS = 10, 0.9, 40
# An effect's prior standard deviation is at least this many standard errors.
SMALLEST = 3.0
# Sweeps stop once they move the fit by less than this many squared standard errors.
SWEEPS, SETTLED = 8, 0.05
# The prior variances, in squared standard errors, of slopes on all features, and their weights.
DENSE_SIZES = np.r_[0, np.logspace(-2, 4, 25)]
DENSE_PRIOR = np.r_[8, np.ones(25)] / 33
# A column that moves the fit by fewer standard errors than this is dropped.
NEGLIGIBLE = 0.04


@dataclass(frozen=True)
class SparseFit:
    weights: np.ndarray  # blocks×C, on the basis's columns
    elbo: float  # relative to the log likelihood of forecasting 0
    freedom: float  # the effective degrees of freedom
    dense: float  # those of them that belong to the slopes on all features


@dataclass(frozen=True)
class _Effect:
    """One effect's posterior. G stands for the blocks' Gram matrices."""

    mean: np.ndarray  # blocks×C
    product: np.ndarray  # G·mean
    cost: float = 0.0  # its KL divergence from the prior, plus half of `freedom`
    freedom: float = 0.0
    chance: float = 0.0  # that it exists
    size: float = 0.0  # its prior variance for the next sweep


def sparse_regression(
    basis: SplineBasis,
    targets: np.ndarray,
    precisions: np.ndarray,
    blocks: Sequence[slice],
    *,
    dense: bool,
) -> SparseFit:
    """Regress n targets, whose noise has the given precisions, on a spline basis.

    Args:
        blocks: The rows of each action. With several, it is their differences that are fitted.
        dense: Whether to add small slopes on all features, of a size that the evidence decides.
    """
    moments = mapped(partial(_block_moments, basis, targets, precisions), blocks)
    gram, cross, centres, totals, levels = map(np.array, zip(*moments, strict=True))
    effects = _Solver(basis, gram, totals).solve(cross, dense) if basis.prior.size else []
    weights = sum((effect.mean for effect in effects), 0 * cross)
    product = sum(effect.product for effect in effects)
    elbo = (weights * (cross - product / 2)).sum() + totals @ levels**2 / 2
    weights *= np.sqrt((weights**2 * gram.diagonal(0, 1, 2)).sum(0)) > NEGLIGIBLE

    # Each block's mean, at the centre of all rows, is shrunk toward the mean of all blocks.
    centre = totals @ centres / totals.sum()
    levels -= ((centres - centre) * weights).sum(1)
    overall = totals @ levels / totals.sum()
    variance = np.mean((levels - overall) ** 2) + SMALLEST**2 / totals.sum()
    kept = variance / (variance + 1 / totals)
    weights[:, 0] = overall + kept * (levels - overall) - weights @ centre
    freedom = sum(effect.freedom for effect in effects) + kept.sum() - kept.mean()
    elbo -= sum(effect.cost for effect in effects)
    return SparseFit(weights, elbo, freedom, effects[-1].freedom if effects else 0.0)


def precisions_of(
    errors: np.ndarray, relative: np.ndarray, weights: np.ndarray, inverse_chances: np.ndarray
) -> np.ndarray:
    """Multiply the last three arguments (n each), and divide by the errors' robust dispersion.

    A weighted sum of the errors then has the variance that a regression assumes, as with a sandwich
    estimator. A row that stands for several after subsampling is thus no more precise than one.
    """
    relative = relative * inverse_chances
    dispersion = weights @ np.square(errors * relative) / (weights @ relative)
    return weights * relative / max(dispersion, 1e-8)


def _block_moments(
    basis: SplineBasis, targets: np.ndarray, precisions: np.ndarray, rows: slice
) -> tuple:
    """Give the centred Gram matrix and cross products, the centres, the weight and the mean."""

    def of_chunk(start: int) -> tuple:
        part = slice(start, min(start + CHUNK, stop))
        own, columns = precisions[part], basis.columns(part)
        total, roots = max(own.sum(), 1e-300), np.sqrt(own, dtype=np.float32)
        centre, level = columns @ np.float32(own / total), own @ targets[part] / total
        columns -= centre[:, None]
        columns *= roots
        cross = columns @ (roots * np.float32(targets[part] - level))
        return columns @ columns.T, cross, centre, total, level

    start, stop, _ = rows.indices(len(targets))
    grams, *others = zip(*mapped(of_chunk, range(start, stop, CHUNK)), strict=True)
    crosses, centres, totals, levels = (np.array(each, float) for each in others)
    centre, level = (totals @ each / totals.sum() for each in (centres, levels))
    between = (centres - centre).T * totals
    gram = sum(grams, np.float32(between @ (centres - centre)))
    return gram, crosses.sum(0) + between @ (levels - level), centre, totals.sum(), level


class _Solver:
    """Coordinate ascent on the blocks' Gram matrices, so that a sweep never visits the rows."""

    def __init__(self, basis: SplineBasis, gram: np.ndarray, totals: np.ndarray) -> None:
        shapes = basis.shapes
        self.gram, self.contrasts = gram, contrasts(totals)
        squares = np.array([shapes.multiply(shapes @ block).sum(1) for block in gram]).clip(0)
        # A shape that hardly varies in these rows gets no scale, and so explains nothing.
        variances = squares.sum(0) / totals.sum()
        scales = np.where(variances > 1e-10, variances, np.inf) ** -0.5
        self.shapes = shapes.multiply(scales[:, None]).tocsr()
        self.transposed = self.shapes.T.tocsr()
        self.precisions = self.contrasts**2 @ (squares * scales**2) + 1e-9
        self.log_prior = np.log(basis.prior / len(self.contrasts))
        self.least_size = SMALLEST**2 / np.median(self.contrasts**2 @ totals)
        lines = self.shapes[basis.lines].toarray()
        spectrum, axes = np.linalg.eigh([lines @ block @ lines.T for block in gram])
        self.spectrum, self.axes = spectrum.clip(0), axes.mT @ lines
        self.dense_sizes = DENSE_SIZES[:, None, None] / totals.mean()

    def solve(self, cross: np.ndarray, dense: bool) -> list[_Effect]:
        nothing = _Effect(0 * cross, 0 * cross)
        effects, slopes, left = [nothing] * EFFECTS, nothing, cross.copy()
        for _ in range(SWEEPS):
            moved = 0.0
            for k, old in enumerate(effects):
                effects[k] = new = self._single(left + old.product, old.size)
                left += old.product - new.product
                moved += ((new.mean - old.mean) * (new.product - old.product)).sum()
                if k + 1 == len(effects) < MOST_EFFECTS and new.chance > SURE:
                    effects.append(nothing)
            if dense:
                left += slopes.product
                slopes = self._dense(left)
                left -= slopes.product
            if moved < SETTLED:
                break
        return [*effects, slopes]

    def _single(self, left: np.ndarray, size: float) -> _Effect:
        """Update one effect, from the columns' products with the residuals of all the others."""
        scores, precisions = (self.shapes @ (self.contrasts @ left).T).T, self.precisions
        # A new effect starts at the size of the best candidate, less what noise would give it.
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
        """Update the slopes on all features: a ridge regression, averaged over its penalty."""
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
        # In single precision the matrices stay in cache. Tiny weights would be slow denormals.
        mean = np.where(abs(mean) > 1e-20, mean, 0)
        product = (self.gram @ np.float32(mean[..., None]))[..., 0].astype(float)
        length = (mean * product).sum()
        cost = (mean * left).sum() - length / 2 - evidence
        return _Effect(mean, product, cost, spread - length, *rest)
