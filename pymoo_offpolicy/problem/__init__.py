"""The pymoo problem, its estimates, and its scoring against a benchmark's truth."""

from pymoo_offpolicy.problem.problem import OffPolicyProblem
from pymoo_offpolicy.problem.scoring import recovered_hypervolume
from pymoo_offpolicy.problem.valuation import Valuation

__all__ = ["OffPolicyProblem", "Valuation", "recovered_hypervolume"]
