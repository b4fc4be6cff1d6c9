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
    program = _MixtureProgram(list(distributions))
    return [i for i in program.members if program.surplus(i, program.distinct_from(i)) <= TOLERANCE]


@strict_keywords
def coverage_set(distributions: Iterable[ReturnDistribution]) -> list[int]:
    """Sorted indices of a smallest set that holds a best distribution for every monotone utility.

    Of equal distributions, the first is kept.
    """
    program = _MixtureProgram(list(distributions))
    kept = program.members
    for i in reversed(program.members):
        others = [j for j in kept if j != i]
        if program.surplus(i, others) > -np.inf:
            kept = others
    return kept


class _MixtureProgram:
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

    def distinct_from(self, i: int) -> list[int]:
        """List the members whose distribution differs from that of member i."""
        distance = {j: np.abs(self.masses[j] - self.masses[i]).sum() / 2 for j in self.members}
        return [j for j in self.members if distance[j] > TOLERANCE]

    def surplus(self, i: int, others: list[int]) -> float:
        """Maximise the mass moved to worse outcomes to turn a mixture of `others` into member i.

        The result is positive if a mixture dominates it, 0 if one only equals it, and else −inf.
        """
        if not others:
            return -np.inf
        mixed = sparse.csr_array(np.transpose([self.masses[j] for j in others]))
        # Masses sum to 1 and moves to 0, so these equations also make the shares sum to 1.
        result = linprog(
            np.concatenate([np.zeros(len(others)), -np.ones(self.moves.shape[1])]),
            A_eq=sparse.hstack([mixed * _SCALE, self.moves]),
            b_eq=self.masses[i] * _SCALE,
        )
        if result.status == _INFEASIBLE:
            return -np.inf
        if not result.success:
            raise RuntimeError(f"SciPy could not compare distributions[{i}]: {result.message}")
        return -result.fun / _SCALE


def _downward_moves(atoms: np.ndarray) -> sparse.csr_array:
    """Give the incidence matrix of the Hasse diagram: −1 at the better end, +1 at the worse."""
    above = at_least(atoms, atoms)
    np.fill_diagonal(above, False)
    steps = above.astype(np.float32)
    starts, ends = np.nonzero(above & (steps @ steps == 0))
    nodes = sparse.eye_array(len(atoms), format="csc")
    return (nodes[:, ends] - nodes[:, starts]).tocsr()
