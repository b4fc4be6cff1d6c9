"""Expected scalarised returns: distributions, their dominance orders and their solution sets.

After Hayes et al., "Dominance Criteria and Solution Sets for the Expected Scalarised Returns".
"""

from pymoo_offpolicy.esr.distribution import ReturnDistribution
from pymoo_offpolicy.esr.dominance import ORDERS, TOLERANCE, dominates, shortfall
from pymoo_offpolicy.esr.family import LinearUtility, MinimumUtility, monotone_utilities
from pymoo_offpolicy.esr.sets import coverage_set, esr_set, undominated_set

__all__ = [
    "ORDERS",
    "TOLERANCE",
    "LinearUtility",
    "MinimumUtility",
    "ReturnDistribution",
    "coverage_set",
    "dominates",
    "esr_set",
    "monotone_utilities",
    "shortfall",
    "undominated_set",
]
