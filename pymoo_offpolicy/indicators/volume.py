"""The hypervolume of a set of points, differentiable and batched. Larger values are better."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.torch_modes import standard_modes

# An exact formula may have this many terms, and an estimate averages over this many directions.
MAX_EXACT_TERMS, N_DIRECTIONS = 2**20, 4096


@strict_keywords
def hypervolume(
    values: Tensor | ArrayLike, ref_point: Tensor | ArrayLike, *, method: str = "auto"
) -> Tensor:
    """Compute the volume above `ref_point` that the rows of `values` dominate.

    Args:
        values: K×m, or a batch …×K×m. A point that is not above `ref_point` in every objective
            adds nothing. NaN and an infinite volume are refused.
        ref_point: m.
        method: The first three are the formulas of Alizadeh et al. (2024), appendix E.

            - "sweep" is exact and costs K^(m−1): formula E.2, extended to any m.
            - "inclusion-exclusion" is exact and costs 2^K: formula E.1.
            - "scalarisation" is an estimate and costs 4096·K·m: formula E.3.
            - "box-scalarisation" is that estimate with its directions spread over the points'
              bounding box, and not over a sphere. It is more precise in many objectives.
            - "auto" is the cheaper exact formula if that has at most 2^20 terms, and otherwise
              "box-scalarisation".

    >>> hypervolume(torch.tensor([[1.0, 3.0], [2.0, 1.0]]), torch.zeros(2))
    tensor(4.)
    """
    sides = box_sides(values, ref_point)
    K, m = sides.shape[-2:]
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}")
    method = _exact_within(MAX_EXACT_TERMS, K, m) if method == "auto" else method
    if (terms := _terms(K, m).get(method, 0)) > MAX_EXACT_TERMS:
        raise ValueError(
            f"method {method!r} needs more than the limit of {MAX_EXACT_TERMS:,} terms for "
            f"{K} points in {m} objectives; use 'auto'"
        )
    if sides.numel() == 0:
        return sides.sum((-2, -1))
    formula = _FORMULAS[method]
    if sides.ndim == 2:
        return formula(sides)
    sets_at_once = max(1, 4 * MAX_EXACT_TERMS // (terms or N_DIRECTIONS * max(K, m)))
    volumes = [formula(part) for part in sides.reshape(-1, K, m).split(sets_at_once)]
    return torch.cat(volumes).view(sides.shape[:-2])


def fastest_method(K: int, m: int) -> str:
    """Name the `method` for a search, which is exact only where that is about as fast.

    A term of an exact formula takes as long as some 16 of the estimate's 4096·K·m.

    >>> fastest_method(10, 10), fastest_method(500, 3), fastest_method(20, 5)
    ('inclusion-exclusion', 'sweep', 'box-scalarisation')
    """
    return _exact_within(min(MAX_EXACT_TERMS, N_DIRECTIONS * K * m // 16), K, m)


def box_sides(values: Tensor | ArrayLike, ref_point: Tensor | ArrayLike) -> Tensor:
    """Give the …×K×m side lengths of the box between each point and the reference."""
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


def ray_volumes(sides: Tensor) -> Tensor:
    """Give an N×4096 table from N×m box sides, for estimating the hypervolume of any subset.

    The estimate is the mean over the columns of the subset's largest entry. It is that of
    "box-scalarisation" in the bounding box of all N points.
    """
    scaled, extent = _in_unit_box(sides)
    m = sides.shape[-1]
    return _ray_lengths(scaled, _directions(m, spherical=False)).T.to(sides).pow(m) * extent.prod()


def as_tensor(array: Tensor | ArrayLike) -> Tensor:
    """Return a tensor of floats as it is, and convert anything else to double precision."""
    if isinstance(array, Tensor):
        return array if array.is_floating_point() else array.double()
    return torch.from_numpy(np.array(array, dtype=float))


def _terms(K: int, m: int) -> dict[str, int]:
    return {"sweep": K ** (m - 1), "inclusion-exclusion": 2**K * m}


def _exact_within(most_terms: int, K: int, m: int) -> str:
    """Name the cheaper exact formula if it has at most so many terms, or else the estimate."""
    name, terms = min(_terms(K, m).items(), key=lambda item: item[1])
    return name if terms <= most_terms else "box-scalarisation"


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


def _scalarisation(sides: Tensor, *, spherical: bool) -> Tensor:
    """Average the m-th power of the set's length along fixed rays (Zhang and Golovin 2020).

    Each objective is first scaled to [0, 1], so that the error does not depend on its units. Only
    the furthest point on each ray has a gradient, so that point is found without autograd.
    """
    m = sides.shape[-1]
    (scaled, extent), directions = _in_unit_box(sides), _directions(m, spherical=spherical)
    parts = directions.split(max(1, MAX_EXACT_TERMS // scaled.numel()))
    furthest = torch.cat([_ray_lengths(scaled, part).max(-1).indices for part in parts], dim=-1)
    lengths = (scaled.take_along_dim(furthest[..., None], dim=-2) / directions.to(sides)).amin(-1)
    # The directions end on the surface of this volume: the unit ball's orthant, or the unit box.
    unit = (math.pi / 4) ** (m / 2) / math.gamma(m / 2 + 1) if spherical else 1.0
    return unit * (lengths**m).mean(-1) * extent.prod(-1)[..., 0]


def _in_unit_box(sides: Tensor) -> tuple[Tensor, Tensor]:
    """Divide …×K×m sides by their largest in each objective, and give that …×1×m extent too."""
    # A flat box has no volume, so it must not stretch the scale.
    sides = sides * (sides > 0).all(-1, keepdim=True)
    extent = sides.amax(-2, keepdim=True)
    return sides / torch.where(extent > 0, extent, 1.0), extent


def _ray_lengths(scaled: Tensor, directions: Tensor) -> Tensor:
    """Give the …×D×K multiples of D×m directions at which they leave each of …×K×m boxes."""
    columns = scaled.detach().float().movedim(-1, 0)[..., None, :].contiguous()
    inverses = directions.reciprocal().to(columns).T[..., None]
    lengths = columns[0] * inverses[0]
    for column, inverse in zip(columns[1:], inverses[1:], strict=True):
        torch.minimum(lengths, column * inverse, out=lengths)
    return lengths


@cache
@standard_modes()
def _directions(m: int, *, spherical: bool) -> Tensor:
    """Give D×m positive directions, spread evenly over the unit sphere or the unit box's faces."""
    uniform = torch.quasirandom.SobolEngine(m, scramble=True, seed=0).draw(N_DIRECTIONS)
    uniform = uniform.double().clamp(1e-9, 1 - 1e-9)
    points = torch.special.ndtri(0.5 + uniform / 2) if spherical else uniform
    return torch.nn.functional.normalize(points, p=2 if spherical else math.inf)


_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "sweep": _sweep,
    "inclusion-exclusion": _inclusion_exclusion,
    "scalarisation": partial(_scalarisation, spherical=True),
    "box-scalarisation": partial(_scalarisation, spherical=False),
}
METHODS = ("auto", *_FORMULAS)
