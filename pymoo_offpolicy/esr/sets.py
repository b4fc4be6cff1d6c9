"""Which of several return distributions to keep while the utility is unknown.

The sets nest: coverage set ⊆ undominated set ⊆ ESR set.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.esr.atoms import at_least
from pymoo_offpolicy.esr.distribution import ReturnDistribution
from pymoo_offpolicy.esr.dominance import TOLERANCE, check_comparable, check_order, dominates

MAX_OUTCOMES = 5_000
# HiGHS takes entries under 1e-9 for 0 and errors under 1e-7 for none, so masses are scaled up.
_SCALE = 1e3
_INFEASIBLE = 2


@strict_keywords
def esr_set(distributions: Iterable[ReturnDistribution], order: str = "monotone") -> list[int]:
    """Sorted indices of the distributions that no other dominates. Equal ones are all kept.

    >>> a, b, c = map(ReturnDistribution, [[[1, 4], [4, 1]], [[1, 5]], [[5, 1]]])
    >>> esr_set([a, b, c]), undominated_set([a, b, c])
    ([0, 1, 2], [1, 2])
    """
    check_order(order)
    given = list(distributions)
    check_comparable({f"distributions[{i}]": X for i, X in enumerate(given)})
    return [i for i, Y in enumerate(given) if not any(dominates(X, Y, order) for X in given)]


@strict_keywords
def undominated_set(distributions: Iterable[ReturnDistribution]) -> list[int]:
    """Sorted indices of the distributions that are best for some strictly increasing utility.

    Ties count as best. By duality these are the ones that no mixture of the others dominates.
    """
    mixtures = _Mixtures(list(distributions))
    return [i for i in mixtures.members if mixtures.lead(i, mixtures.unlike(i)) <= TOLERANCE]


@strict_keywords
def coverage_set(distributions: Iterable[ReturnDistribution]) -> list[int]:
    """Sorted indices of a smallest set that holds a best distribution for every monotone utility.

    Of equal distributions, the first is kept.
    """
    mixtures = _Mixtures(list(distributions))
    kept = mixtures.members
    for i in reversed(mixtures.members):
        others = [j for j in kept if j != i]
        if mixtures.lead(i, others) > -np.inf:
            kept = others
    return kept


class _Mixtures:
    """Linear programs over mixtures of the ESR set's members, on the outcomes of all of them."""

    def __init__(self, distributions: list[ReturnDistribution]) -> None:
        self.members = esr_set(distributions)
        if not self.members:
            return
        gains = [distributions[i].outcomes * distributions[i].signs for i in self.members]
        atoms, homes = np.unique(np.vstack(gains), axis=0, return_inverse=True)
        if len(atoms) > MAX_OUTCOMES:
            raise ValueError(
                f"distributions has {len(atoms):,} distinct outcomes in its ESR set, and the "
                f"limit is {MAX_OUTCOMES:,}: round the outcomes, or stop at esr_set"
            )
        parts = np.split(homes.ravel(), np.cumsum([len(part) for part in gains[:-1]], dtype=int))
        self.masses = {
            i: np.bincount(part, distributions[i].probabilities, len(atoms))
            for i, part in zip(self.members, parts, strict=True)
        }
        self.moves = _downward_moves(atoms)

    def unlike(self, i: int) -> list[int]:
        """The members whose distribution is not member i's."""
        distance = {j: np.abs(self.masses[j] - self.masses[i]).sum() / 2 for j in self.members}
        return [j for j in self.members if distance[j] > TOLERANCE]

    def lead(self, i: int, rivals: list[int]) -> float:
        """The most mass that can move downwards in turning a mixture of `rivals` into member i.

        Positive where a mixture dominates it, 0 where one only equals it, and otherwise −inf.
        """
        if not rivals:
            return -np.inf
        mixed = sparse.csr_array(np.transpose([self.masses[j] for j in rivals]))
        # Masses sum to 1 and moves to 0, so these equations also make the shares sum to 1.
        result = linprog(
            np.concatenate([np.zeros(len(rivals)), -np.ones(self.moves.shape[1])]),
            A_eq=sparse.hstack([mixed * _SCALE, self.moves]),
            b_eq=self.masses[i] * _SCALE,
        )
        if result.status == _INFEASIBLE:
            return -np.inf
        if not result.success:
            raise RuntimeError(f"SciPy could not compare distributions[{i}]: {result.message}")
        return -result.fun / _SCALE


def _downward_moves(atoms: np.ndarray) -> sparse.csr_array:
    """atoms×moves: −1 where a move starts, +1 at an atom below it with none between the two."""
    above = at_least(atoms, atoms)
    np.fill_diagonal(above, False)
    steps = above.astype(np.float32)
    starts, ends = np.nonzero(above & (steps @ steps == 0))
    nodes = sparse.eye_array(len(atoms), format="csc")
    return (nodes[:, ends] - nodes[:, starts]).tocsr()
