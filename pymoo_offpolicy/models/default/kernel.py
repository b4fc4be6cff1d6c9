"""Fitting the features of a context or an action: linear ones, and smooth curved ones."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.serving.features import Basis
from pymoo_offpolicy.stats.scaling import location_and_scale

# Enough for the principal components of about a hundred kernel features.
FITTED_ROWS = 4096
# More rows would hardly move a mean or a deviation.
SCALED_ROWS = 2**16


def linear_basis(values: np.ndarray) -> Basis:
    """A constant and the standardised rows×d values."""
    location, scale = map(torch.from_numpy, location_and_scale(values[:SCALED_ROWS]))
    d = len(scale)
    return Basis(location, scale, scale.new_zeros(0, d), scale.new_zeros(1 + d, 0))


def with_kernel(basis: Basis, scores: Tensor, rank: int, rng: np.random.Generator) -> Basis:
    """A linear basis with up to `rank` curved features more, fitted to its rows×d scores.

    They are the leading principal components of a Gaussian kernel's Nyström features, less their
    linear part, and have a total variance of 1. The kernel's centres are random blends of all rows,
    so no row can be read from them.
    """
    scores = scores[:FITTED_ROWS]
    n, d = scores.shape
    if rank == 0 or d == 0:
        return basis
    centres = torch.from_numpy(rng.standard_normal((2 * rank, n))) @ scores / n**0.5
    basis = replace(basis, centres=centres)
    variances, axes = torch.linalg.eigh(basis.kernel(centres))
    solid = variances > 1e-8 * variances[-1]
    whiten = axes[:, solid] / variances[solid].sqrt()
    curved, straight = basis.kernel(scores) @ whiten, basis.affine(scores)
    fit = torch.linalg.pinv(straight.T @ straight, rtol=1e-9, hermitian=True)
    linear_part = fit @ (straight.T @ curved)
    curved -= straight @ linear_part
    variances, axes = torch.linalg.eigh(curved.T @ curved / n)
    leading = variances.argsort(descending=True)[: min(rank, int((variances > 1e-9).sum()))]
    axes = axes[:, leading] / variances[leading].sum().sqrt()
    return replace(basis, projection=torch.cat([-linear_part, whiten]) @ axes)
