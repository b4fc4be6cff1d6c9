"""The policies under evaluation: their names, and the rows on which each may be judged."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pymoo_offpolicy.evaluation.probabilities import action_probabilities
from pymoo_offpolicy.evaluation.rankings import ranking_table
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.tables.labels import Labels, listed

LOGGING = "logging"
"""The name, in every table, of the policy that wrote the log; of several loggers, the current."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A policy under evaluation.

    Attributes:
        name: text or a number, unique in a report.
        policy: an object with `predict_proba`, a 1×A table, or None for the current logger.
        learned: the loggers on whose rows it was fitted. Their outcomes are not used for it.
    """

    name: Any
    policy: Any
    learned: frozenset[str] = frozenset()

    @property
    def unfitted(self) -> bool:
        """Whether it cannot have been fitted on anything, so that training rows may judge it."""
        return not hasattr(self.policy, "predict_proba")

    def table(self, logs: Logs) -> np.ndarray | None:
        """Give its probabilities in the rows of `logs`, or None for the logger."""
        if self.unfitted:
            return self.policy
        if logs.n_slots:
            return ranking_table(self.policy, logs, f"policy {self.name!r}")
        return action_probabilities(self.policy, logs, name=f"policy {self.name!r}", fresh=True)

    def reassigned(self, logs: Logs) -> np.ndarray | None:
        """Give its table for requests in which each candidate has the data of another user."""
        return ranking_table(self.policy, logs, f"policy {self.name!r}", reassigned=True)


def numbered(count: int) -> list[str]:
    """Give names for so many policies, which are safe as file names and sort in their order.

    >>> numbered(10)[-2:]
    ['policy-09', 'policy-10']
    """
    return [f"policy-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def named(policies: Any) -> dict[str, Any]:
    """Make a dict of name to policy, from such a dict, a list, one policy or a pymoo result."""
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


def constant_policies(actions: Sequence[Any], taken: Collection[Any]) -> list[Candidate]:
    """For each of the `actions`, give the policy that always takes it, under a name not `taken`."""
    names = [f"always {action}" for action in actions]
    while any(name in taken for name in names):
        names = [f"{name} (constant)" for name in names]
    return [Candidate(name, np.eye(1, len(names), a)) for a, name in enumerate(names)]


def baseline_of(baseline: Any, policies: Mapping[Any, Any], logs: Logs) -> tuple[Any, Any]:
    """Give the name of the `baseline`, and its policy in the form that a `Candidate` holds."""
    if hasattr(baseline, "predict_proba"):
        names = (name for name, policy in policies.items() if policy is baseline)
        return next(names, "the baseline"), baseline
    if (action := check_baseline(baseline, policies, logs)) is not None:
        constant = constant_policies(logs.action_names, policies)[action]
        return constant.name, constant.policy
    return baseline, policies.get(baseline)


def check_baseline(baseline: Any, names: Collection[Any], logs: Logs) -> int | None:
    """Check that `baseline` is a policy, one of the policies' `names`, or an action's label.

    Give the index of the action, or None for a policy. A name that is both means the policy.
    """
    if hasattr(baseline, "predict_proba"):
        return None
    if isinstance(baseline, str | Real | np.generic):
        if baseline == LOGGING or baseline in names:
            return None
        if not logs.n_slots and (action := Labels(logs.action_names).find(baseline)) is not None:
            return action
    actions = f"one of the actions {listed(logs.action_names)}, " * (not logs.n_slots)
    raise ValueError(
        f"baseline must be {LOGGING!r}, {actions}one of the "
        f"policies {listed(list(names))}, or an object with predict_proba, not {baseline!r}"
    )
