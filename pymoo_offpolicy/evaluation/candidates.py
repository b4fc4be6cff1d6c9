"""The names of the policies under evaluation, and of what they are compared with."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.tables.labels import Labels, listed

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


def constant_names(actions: Sequence[Any], taken: Collection[Any]) -> list[tuple[Any, str]]:
    """Each of the `actions`, with a name for always taking it that is not among the `taken`."""
    names = [f"always {action}" for action in actions]
    while any(name in taken for name in names):
        names = [f"{name} (constant)" for name in names]
    return list(zip(actions, names, strict=True))


def baseline_of(baseline: Any, policies: Mapping[Any, Any], logs: Logs) -> tuple[Any, Any]:
    """A name for the `baseline`, and a policy, a constant action's 1×A, or None for the logger."""
    if hasattr(baseline, "predict_proba"):
        names = (name for name, policy in policies.items() if policy is baseline)
        return next(names, "the baseline"), baseline
    if (action := check_baseline(baseline, policies, logs)) is not None:
        name = constant_names(logs.action_names, policies)[action][1]
        return name, np.eye(1, logs.n_actions, action)
    return baseline, policies.get(baseline)


def check_baseline(baseline: Any, names: Collection[Any], logs: Logs) -> int | None:
    """Refuse what is no policy, nor one of their `names`, nor an action. Give an action's index.

    A name that is both a policy's and an action's means the policy.
    """
    if hasattr(baseline, "predict_proba"):
        return None
    if isinstance(baseline, str | Real | np.generic):
        if baseline == LOGGING or baseline in names:
            return None
        if (action := Labels(logs.action_names).find(baseline)) is not None:
            return action
    raise ValueError(
        f"baseline must be {LOGGING!r}, one of the actions {listed(logs.action_names)}, one of the "
        f"policies {listed(list(names))}, or an object with predict_proba, not {baseline!r}"
    )
