"""The names of the policies under evaluation."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

LOGGING = "logging"
"""The name, in every table, of the policy that wrote the log."""


def numbered(count: int) -> list[str]:
    """Names that are safe for files, and that sort in their own order.

    >>> numbered(10)[-2:]
    ['policy-09', 'policy-10']
    """
    return [f"policy-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def named(policies: Any) -> dict[str, Any]:
    """A dict of name to policy, from such a dict, a list, one policy or a pymoo result."""
    if hasattr(policies, "predict_proba"):
        policies = [policies]
    elif hasattr(getattr(policies, "problem", None), "policies"):
        policies = policies.problem.policies(policies.X)
    if isinstance(policies, list | tuple):
        names: list[Any] = [getattr(policy, "name", None) for policy in policies]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            names = numbered(len(policies))
        policies = dict(zip(names, policies, strict=True))
    if not isinstance(policies, Mapping) or not policies:
        raise ValueError(
            "policies must be a dict of name to policy, a list of policies or a pymoo result of "
            "an OffPolicyProblem, and not empty"
        )
    for name, policy in policies.items():
        if not isinstance(name, str | Real):
            raise ValueError(f"policies: a name must be text or a number, not {name!r}")
        if name == LOGGING:
            raise ValueError(f"policies: the name {name!r} is kept for the policy of the log")
        if not hasattr(policy, "predict_proba"):
            raise ValueError(f"policy {name!r} has no method predict_proba")
    return dict(policies)
