"""pymoo's genetic algorithms as entry points, which are called with `K=`."""

from functools import cache
from typing import Any

import numpy as np
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3, ReferenceDirectionSurvival
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.problem import Problem
from pymoo.util.ref_dirs import get_reference_directions

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.stats.simplex import weight_lattice


def nsga2(K: int, *, pop_factor: int = 1) -> NSGA2:
    """pymoo's NSGA-II with a population of `pop_factor` × K."""
    return NSGA2(pop_size=whole("pop_factor", pop_factor) * K)


def smsemoa(K: int, *, pop_factor: int = 1) -> SMSEMOA:
    """pymoo's SMS-EMOA with a population of `pop_factor` × K."""
    return SMSEMOA(pop_size=whole("pop_factor", pop_factor) * K)


class SizedNSGA3(NSGA3):
    """pymoo's NSGA-III, with K directions that are laid out once the problem is known."""

    def __init__(self, K: int) -> None:
        super().__init__(np.ones((K, 1)))

    def _setup(self, problem: Problem, **options: Any) -> None:
        self.ref_dirs = _directions(problem.n_obj, self.pop_size)
        self.survival = ReferenceDirectionSurvival(self.ref_dirs)


class SizedMOEAD(MOEAD):
    """pymoo's MOEA/D, with K directions that are laid out once the problem is known."""

    def __init__(self, K: int) -> None:
        if K < 2:
            raise ValueError(f"MOEA/D mates two members, so K must be at least 2, not {K}")
        super().__init__(np.ones((K, 1)))

    def _setup(self, problem: Problem, **options: Any) -> None:
        if problem.has_constraints():
            raise ValueError("pymoo's MOEA/D takes no constraints, so no limits: use 'nsga3'")
        self.ref_dirs = _directions(problem.n_obj, self.pop_size)
        super()._setup(problem, **options)


@cache
def _directions(m: int, K: int) -> np.ndarray:
    """Give K×m reference directions: a lattice if one fits, and otherwise Riesz energy points."""
    lattice = weight_lattice(m, K)
    if len(lattice) >= K or m == 1:
        return np.resize(lattice, (K, m))
    return get_reference_directions("energy", m, K, seed=1)
