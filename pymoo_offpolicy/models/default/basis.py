"""Fitting the smooth features of a context or of an action's description."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from pymoo_offpolicy.serving.features import AdditiveBasis, Basis
from pymoo_offpolicy.stats.scaling import location_and_scale

# Principal components and knots are fitted to this many rows.
PROBED_ROWS = 4096
# Each value gets up to this many additive functions, from twice as many radial ones.
ADDITIVE_RANK = 4


@dataclass(frozen=True)
class Expansion:
    """A basis of D features, and what the prior of a regression needs to know of them.

    Attributes:
        families: D names: "constant", "linear", "kernel" or "additive". The features of a family
            have a total variance of about 1.
        groups: D numbers. The additive functions of one value form a group, and every other
            feature is a group of its own.
    """

    basis: Basis
    families: np.ndarray
    groups: np.ndarray

    @classmethod
    def linear(cls, values: np.ndarray) -> Self:
        """Standardise rows×d values, and add a constant."""
        location, scale = location_and_scale(values)
        d = len(scale)
        basis = Basis(location, scale, np.zeros((0, d)), np.zeros((1 + d, 0)))
        return cls(basis, np.array(["constant"] + ["linear"] * d), np.arange(1 + d))

    def with_kernel(self, scores: np.ndarray, rank: int, rng: np.random.Generator) -> Self:
        """Add up to `rank` kernel principal components of the rows×d standardised values.

        They come from the Nyström features of a Gaussian kernel, less their linear part. The
        kernel's centres are random combinations of all rows, so that no row can be read from them.
        """
        scores = scores[:PROBED_ROWS].astype(float)
        n, d = scores.shape
        if rank <= 0 or d == 0:
            return self
        basis = replace(self.basis, centres=rng.standard_normal((2 * rank, n)) @ scores / n**0.5)
        whitening = _whitening(basis.kernel(basis.centres))
        nystroem, affine = basis.kernel(scores) @ whitening, basis.affine(scores)
        linear_part = np.linalg.pinv(affine.T @ affine, 1e-9, True) @ (affine.T @ nystroem)
        axes = _principal_axes(nystroem - affine @ linear_part, rank)
        basis = replace(basis, projection=np.vstack([-linear_part, whitening]) @ axes)
        return self._extended(basis, "kernel", np.arange(axes.shape[1]))

    def with_additive(self, scores: np.ndarray, inputs: np.ndarray) -> Self:
        """Add the leading eigenfunctions of a Gaussian kernel on each of the columns `inputs`."""
        scores, blocks = scores[:PROBED_ROWS].astype(float), []
        if not len(inputs):
            return self
        ends = np.quantile(scores[:, inputs], [0.01, 0.99], axis=0)
        centres = np.linspace(ends[0], ends[1], 2 * ADDITIVE_RANK, axis=1)
        for column, own in zip(scores.T[inputs], centres, strict=True):
            whitening = _whitening(np.exp(-0.5 * (own[:, None] - own) ** 2))
            nystroem = np.exp(-0.5 * (column[:, None] - own) ** 2) @ whitening
            blocks.append(whitening @ _principal_axes(nystroem - nystroem.mean(0), ADDITIVE_RANK))
        projection = block_diag(*blocks) / len(inputs) ** 0.5
        additive = AdditiveBasis(inputs.repeat(centres.shape[1]), centres.ravel(), projection, 0.0)
        additive = replace(additive, means=additive(scores).mean(0))
        groups = np.arange(len(inputs)).repeat([block.shape[1] for block in blocks])
        return self._extended(replace(self.basis, additive=additive), "additive", groups)

    def _extended(self, basis: Basis, family: str, groups: np.ndarray) -> Self:
        families = np.append(self.families, np.full(len(groups), family))
        return type(self)(basis, families, np.append(self.groups, len(self.groups) + groups))


def _whitening(kernel: np.ndarray) -> np.ndarray:
    """Give the matrix that turns a kernel's values at its M centres into Nyström features."""
    variances, axes = np.linalg.eigh(kernel)
    kept = variances > 1e-8 * variances[-1]
    return axes[:, kept] / np.sqrt(variances[kept])


def _principal_axes(centred: np.ndarray, rank: int) -> np.ndarray:
    """Give up to `rank` principal axes of rows×M features, scaled to a total variance of 1."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    leading = np.flatnonzero(variances > 1e-9)[::-1][:rank]
    return axes[:, leading] / np.sqrt(variances[leading].sum())
