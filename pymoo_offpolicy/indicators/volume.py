"""The hypervolume of a set of points, differentiable and batched. Larger values are better."""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import ndtri
from torch import Tensor

from pymoo_offpolicy._util.arguments import strict_keywords

# An exact formula with more terms is slower than the estimate from this many directions.
MAX_EXACT_TERMS, N_DIRECTIONS = 2**20, 4096
METHODS = ("auto", "sweep", "inclusion-exclusion", "scalarisation")


@strict_keywords
def hypervolume(
    values: Tensor | ArrayLike, ref_point: Tensor | ArrayLike, *, method: str = "auto"
) -> Tensor:
    """The volume above `ref_point` that the rows of `values` dominate.

    Args:
        values: K×m, or a batch …×K×m. A point that is not above `ref_point` in every objective
            adds nothing. NaN and an infinite volume are refused.
        ref_point: m.
        method: A formula of Alizadeh et al. (2024), appendix E.

            - "sweep" is exact and costs K^(m−1): formula E.2, extended to any m.
            - "inclusion-exclusion" is exact and costs 2^K: formula E.1.
            - "scalarisation" is an estimate and costs 4096·K·m: formula E.3.
            - "auto" is the cheaper exact one if that needs at most 2^20 terms, else the estimate.

    >>> hypervolume(torch.tensor([[1.0, 3.0], [2.0, 1.0]]), torch.zeros(2))
    tensor(4.)
    """
    sides = _sides(values, ref_point)
    K, m = sides.shape[-2:]
    formulas = {
        "sweep": (_sweep, K ** (m - 1)),
        "inclusion-exclusion": (_inclusion_exclusion, 2**K * m),
        "scalarisation": (_scalarisation, 0),
    }
    affordable = [name for name, (_, terms) in formulas.items() if terms <= MAX_EXACT_TERMS]
    if method == "auto":
        method = min(affordable[:-1] or affordable, key=lambda name: formulas[name][1])
    if method not in formulas:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    if method not in affordable:
        raise ValueError(
            f"method {method!r} needs more than the limit of {MAX_EXACT_TERMS:,} terms for "
            f"{K} points in {m} objectives; use one of {affordable}"
        )
    formula, terms = formulas[method]
    if sides.numel() == 0:
        return sides.sum((-2, -1))
    if sides.ndim == 2:
        return formula(sides)
    sets_at_once = max(1, 4 * MAX_EXACT_TERMS // (terms or N_DIRECTIONS * K * m))
    volumes = [formula(part) for part in sides.reshape(-1, K, m).split(sets_at_once)]
    return torch.cat(volumes).view(sides.shape[:-2])


def _sides(values: Tensor | ArrayLike, ref_point: Tensor | ArrayLike) -> Tensor:
    """The side lengths, …×K×m, of the box between each point and the reference."""
    points = as_tensor(values)
    reference = as_tensor(ref_point).to(points)
    if points.ndim < 2 or reference.shape != points.shape[-1:] or len(reference) == 0:
        raise ValueError(
            f"values must be K×m and ref_point m, not {tuple(points.shape)} "
            f"and {tuple(reference.shape)}"
        )
    sides = (points - reference).relu()
    if not sides.isfinite().all():
        raise ValueError("values or ref_point holds NaN, or a value is infinitely far above it")
    return sides


def as_tensor(array: Tensor | ArrayLike) -> Tensor:
    """A tensor of floats as it is, and anything else in double precision."""
    if isinstance(array, Tensor):
        return array if array.is_floating_point() else array.double()
    return torch.from_numpy(np.array(array, dtype=float))


def _sweep(sides: Tensor) -> Tensor:
    """Cut all objectives but the last at the points, and sum each cell's base times its height."""
    *batch, K, m = sides.shape
    if m == 1:
        return sides.amax((-2, -1))
    edges, order = sides[..., :-1].sort(dim=-2, descending=True, stable=True)
    widths = edges - torch.nn.functional.pad(edges[..., 1:, :], (0, 0, 0, 1))
    strides = K ** torch.arange(m - 1, device=sides.device)
    cells = (order.argsort(dim=-2) * strides).sum(-1)
    heights = sides.new_zeros(*batch, K ** (m - 1)).scatter(-1, cells, sides[..., -1])
    heights = heights.view(*batch, *[K] * (m - 1))
    for axis in range(1, m):
        heights = heights.cummax(-axis).values
    for axis in range(m - 1):
        heights = heights.reshape(*batch, -1, K) @ widths[..., axis, None]
    return heights.view(batch)


def _inclusion_exclusion(sides: Tensor) -> Tensor:
    """Add and subtract the intersection of every subset of the boxes."""
    corners, signs = sides[..., :1, :], sides.new_ones(1)
    for k in range(1, sides.shape[-2]):
        box = sides[..., k : k + 1, :]
        corners = torch.cat([corners, box, torch.minimum(corners, box)], dim=-2)
        signs = torch.cat([signs, signs[:1], -signs])
    # The terms nearly cancel, so they are summed in double precision.
    return (corners.double().prod(-1) @ signs.double()).to(sides.dtype)


def _scalarisation(sides: Tensor) -> Tensor:
    """Average the m-th power of the set's reach along fixed directions (Zhang and Golovin 2020).

    Each objective is first scaled to [0, 1], so that the error does not depend on its units.
    """
    m = sides.shape[-1]
    # A flat box has no volume, so it must not stretch the scale.
    sides = sides * (sides > 0).all(-1, keepdim=True)
    extent = sides.amax(-2, keepdim=True)
    scaled = sides / torch.where(extent > 0, extent, 1.0)
    directions = torch.from_numpy(_directions(m)).to(sides)
    parts = directions.split(max(1, MAX_EXACT_TERMS // sides.numel()), dim=1)
    reach = torch.cat([(scaled[..., None] / part).amin(-2).amax(-2) for part in parts], dim=-1)
    orthant_of_ball = math.exp(m / 2 * math.log(math.pi / 4) - math.lgamma(m / 2 + 1))
    return orthant_of_ball * (reach**m).mean(-1) * extent.prod(-1)[..., 0]


@cache
def _directions(m: int) -> np.ndarray:
    """m×N unit vectors, evenly spread over the positive orthant."""
    uniform = torch.quasirandom.SobolEngine(m, scramble=True, seed=0).draw(N_DIRECTIONS)
    normal = ndtri(0.5 + uniform.double().numpy().clip(1e-9, 1 - 1e-9).T / 2)
    return normal / np.linalg.norm(normal, axis=0)
