"""Four stochastic orders on return distributions, which coincide for a single objective.

Each order is defined by a family of good events, and X is at least as good as Y when it makes none
of them less likely. That depends on the signed measure X − Y alone: `atoms` (k×m, signed so that
larger is better) with `masses` (k, positive where X has more).
"""

import math
from collections.abc import Mapping

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.esr.atoms import at_least, merge, orthant_mass
from pymoo_offpolicy.esr.distribution import ReturnDistribution
from pymoo_offpolicy.esr.flow import matched_mass

TOLERANCE = 1e-9
"""Differences in probability up to this count as none. Outcomes are compared exactly."""

# A comparison is refused if it would hold a table of more cells than this, or update more in all.
MAX_CELLS = 25_000_000
MAX_UPDATES = 20_000_000_000


@strict_keywords
def dominates(
    X: ReturnDistribution, Y: ReturnDistribution, order: str = "monotone", *, strict: bool = True
) -> bool:
    """Whether X is at least as good as Y under `order`, and (if `strict`) Y is not as good as X.

    "monotone": E u(X) ≥ E u(Y) for every monotone utility u. The others are weaker, and can
    discard some utility's best policy. With larger values better, they ask, at every point v:
    "cdf": P(X ≤ v) ≤ P(Y ≤ v); "survival": P(X > v) ≥ P(Y > v); "pareto", Hayes et al.'s:
    P(X Pareto-dominates v) ≥ P(Y Pareto-dominates v).

    >>> X, Y = ReturnDistribution([[1, 1], [2, 2]]), ReturnDistribution([[0, 2], [2, 0]])
    >>> dominates(X, Y), dominates(X, Y, "pareto")
    (False, True)
    """
    check_order(order)
    atoms, masses = _difference(X, Y)
    # Comparing the marginal distributions decides most pairs, without computing a flow.
    if order == "monotone" and _marginal_gap(atoms, masses) > TOLERANCE:
        return False
    if _gap(order, atoms, masses) > TOLERANCE:
        return False
    if not strict:
        return True
    return _marginal_gap(atoms, -masses) > TOLERANCE or _gap(order, atoms, -masses) > TOLERANCE


@strict_keywords
def shortfall(X: ReturnDistribution, Y: ReturnDistribution, order: str = "monotone") -> float:
    """Give the maximum of P(Y ∈ E) − P(X ∈ E) over the good events E of the `order`.

    Under "monotone", it is also the maximum of E u(Y) − E u(X) over all monotone utilities u with
    values in [0, 1].

    >>> shortfall(ReturnDistribution([[1, 1], [2, 2]]), ReturnDistribution([[0, 2], [2, 0]]))
    0.5
    """
    check_order(order)
    return round(_gap(order, *_difference(X, Y)), 12)


def check_comparable(distributions: Mapping[str, ReturnDistribution]) -> None:
    """Refuse distributions that differ in their objectives. The keys name them in the message."""
    first = next(iter(distributions), "")
    for name, distribution in distributions.items():
        if not isinstance(distribution, ReturnDistribution):
            raise ValueError(f"{name} must be a ReturnDistribution, not {type(distribution)}")
        ours, theirs = distribution.maximize, distributions[first].maximize
        if len(ours) != len(theirs):
            raise ValueError(f"{name} has {len(ours)} objectives, but {first} has {len(theirs)}")
        if ours != theirs:
            raise ValueError(f"{name} has maximize={ours}, but {first} has maximize={theirs}")


def check_order(order: str) -> None:
    if order not in ORDERS:
        raise ValueError(f"order must be one of {', '.join(ORDERS)}, not {order!r}")


def _gap(order: str, atoms: np.ndarray, masses: np.ndarray) -> float:
    if atoms.shape[1] == 1 or not (masses > 0).any() or not (masses < 0).any():
        return _marginal_gap(atoms, masses)
    return _GAPS[order](atoms, masses)


def _difference(X: ReturnDistribution, Y: ReturnDistribution) -> tuple[np.ndarray, np.ndarray]:
    check_comparable({"X": X, "Y": Y})
    atoms, masses = merge(
        np.vstack([X.outcomes, Y.outcomes]) * X.signs,
        np.concatenate([X.probabilities, -Y.probabilities]),
    )
    return atoms[masses != 0], masses[masses != 0]


def _marginal_gap(atoms: np.ndarray, masses: np.ndarray) -> float:
    """Give the shortfall over the events about a single objective, which every order includes."""
    marginals = (merge(column[:, None], masses)[1] for column in atoms.T)
    return float(max(marginal.cumsum().max(initial=0) for marginal in marginals))


def _monotone_gap(atoms: np.ndarray, masses: np.ndarray) -> float:
    """Give the shortfall over upper sets: the mass of Y left over by a maximum flow along x ≥ y."""
    ours, theirs = np.flatnonzero(masses > 0), np.flatnonzero(masses < 0)
    if len(ours) * len(theirs) > MAX_CELLS:
        raise ValueError(
            f"matching {len(ours):,} outcomes with {len(theirs):,} is too large a task (the limit "
            f"is {MAX_CELLS:,} pairs): round the outcomes to fewer distinct values"
        )
    rows, columns = np.nonzero(at_least(atoms[ours], atoms[theirs]))
    return max(0.0, float(masses[ours].sum()) - matched_mass(masses, ours[rows], theirs[columns]))


def _cdf_gap(atoms: np.ndarray, masses: np.ndarray) -> float:
    """Give the maximum of P(X ≤ v) − P(Y ≤ v), which lies on the grid of X's coordinates.

    The grid is swept along its longest axis, so only one slice of it is ever held.
    """
    axes = [np.unique(column) for column in atoms[masses > 0].T]
    shape = np.array([len(axis) for axis in axes])
    along, *across = np.argsort(-shape)
    size = math.prod(shape[across].tolist())
    if size > MAX_CELLS or size * len(atoms) > MAX_UPDATES:
        raise ValueError(
            f"the grid of {' × '.join(map(str, shape))} distinct values is too large: "
            "round the outcomes, or use order='monotone', which needs no grid"
        )
    cells = np.transpose([axis.searchsorted(x) for axis, x in zip(axes, atoms.T, strict=True)])
    on_grid = (cells < shape).all(axis=1)
    cells, masses = cells[on_grid], masses[on_grid]
    difference, peak = np.zeros(shape[across]), 0.0
    # Within a slice Y's atoms are added first, so that no partial sum exceeds the final one.
    for i in np.lexsort((masses, cells[:, along])):
        above = difference[tuple(slice(start, None) for start in cells[i, across])]
        above += masses[i]
        if masses[i] > 0:
            peak = max(peak, float(above.max()))
    return peak


def _survival_gap(atoms: np.ndarray, masses: np.ndarray) -> float:
    """Give the maximum of P(Y > v) − P(X > v), which is the gap between the CDFs of −Y and −X."""
    return _cdf_gap(-atoms, -masses)


def _pareto_gap(atoms: np.ndarray, masses: np.ndarray) -> float:
    """Give the maximum of P(Y dominates v) − P(X dominates v).

    An outcome dominates v if it is at least v and is not v. So the maximum is the survival gap,
    unless it is higher at an atom of X.
    """
    elsewhere = _survival_gap(atoms, masses)
    ours = masses > 0
    at_atoms = masses[ours] - orthant_mass(atoms, masses, atoms[ours], signs=1)
    return max(elsewhere, float(at_atoms.max()))


_GAPS = {
    "monotone": _monotone_gap,
    "cdf": _cdf_gap,
    "survival": _survival_gap,
    "pareto": _pareto_gap,
}
ORDERS = tuple(_GAPS)
