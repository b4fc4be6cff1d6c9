"""Sums over discrete measures. An atom's mass may be negative, or a vector of J masses."""

import math

import numpy as np
from numpy.typing import ArrayLike


def merge(atoms: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort k×m `atoms` and add up the `masses` (k, or k×J) of those that are equal."""
    order = np.lexsort(atoms.T[::-1])
    atoms = atoms[order]
    is_new = np.ones(len(atoms), dtype=bool)
    is_new[1:] = (atoms[1:] != atoms[:-1]).any(axis=1)
    return atoms[is_new], np.add.reduceat(masses[order], np.flatnonzero(is_new))


def at_least(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Tell (k×l) whether each of k×m points is at least each of l×m, in every coordinate."""
    result = np.ones((len(upper), len(lower)), dtype=bool)
    for ours, theirs in zip(upper.T, lower.T, strict=True):
        result &= ours[:, None] >= theirs
    return result


def orthant_mass(
    atoms: np.ndarray,
    masses: np.ndarray,
    corners: ArrayLike,
    *,
    signs: np.ndarray | float,
    strict: bool = False,
) -> np.ndarray:
    """Sum the `masses` (k, or k×J) of the k×m `atoms` in the orthant at each of …×m `corners`.

    An orthant extends upwards from its corner where `signs` is +1, and downwards where it is −1. It
    includes its boundary unless `strict`. The result has the shape … or …×J.
    """
    corners = np.asarray(corners, dtype=float)
    m = atoms.shape[1]
    if corners.shape[-1:] != (m,):
        raise ValueError(
            f"points has shape {corners.shape}, but its last axis must hold the {m} objectives"
        )
    flat = corners.reshape(-1, m)
    if np.isnan(flat).any():
        raise ValueError(f"points has a NaN in row {np.isnan(flat).any(axis=1).argmax()}")
    columns = np.atleast_2d(masses.T)
    totals = _mass_below(-signs * atoms, columns, -signs * flat, strict)
    return totals.T.reshape(corners.shape[:-1] + masses.shape[1:])


def _mass_below(
    atoms: np.ndarray, masses: np.ndarray, corners: np.ndarray, strict: bool
) -> np.ndarray:
    """Sum J×k masses below each of c corners (J×c), by a cumulative histogram on their grid.

    Corners that span too large a grid are split in two, and each half keeps only the atoms that
    lie below its componentwise maximum.
    """
    axes = [np.unique(column) for column in corners.T]
    shape = [len(axis) for axis in axes]
    top = corners.max(axis=0, initial=-np.inf)
    counts = (atoms < top if strict else atoms <= top).all(axis=1)
    atoms, masses = atoms[counts], masses[:, counts]
    if not len(atoms):
        return np.zeros((len(masses), len(corners)))
    if math.prod(shape) > max(len(atoms), len(corners), 2**14):
        halves = np.array_split(corners, 2)
        return np.hstack([_mass_below(atoms, masses, half, strict) for half in halves])

    def cells(points: np.ndarray, past: bool) -> np.ndarray:
        index = [
            axis.searchsorted(column, "right" if past else "left")
            for axis, column in zip(axes, points.T, strict=True)
        ]
        return np.ravel_multi_index(index, shape)

    homes = cells(atoms, strict)
    grid = np.stack([np.bincount(homes, row, math.prod(shape)) for row in masses])
    grid = grid.reshape(-1, *shape)
    for axis in range(1, grid.ndim):
        grid.cumsum(axis, out=grid)
    return grid.reshape(len(masses), -1)[:, cells(corners, False)]
