"""What a log says about the whole distribution of a policy's rewards."""

from pymoo_offpolicy.returns.comparison import shortfall_bounds
from pymoo_offpolicy.returns.distribution import Band, ReturnEstimate, estimate_returns
from pymoo_offpolicy.returns.pruning import Pruning, prune
from pymoo_offpolicy.returns.scaling import default_utilities

__all__ = [
    "Band",
    "Pruning",
    "ReturnEstimate",
    "default_utilities",
    "estimate_returns",
    "prune",
    "shortfall_bounds",
]
