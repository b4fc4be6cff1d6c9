"""Policy classes, which turn a row of X into action probabilities."""

from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.policies.choices import Choices
from pymoo_offpolicy.policies.custom import ModuleSoftmax

__all__ = ["Choices", "ModuleSoftmax", "PolicyClass"]
