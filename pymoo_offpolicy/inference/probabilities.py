"""What a policy would have done in the logged contexts."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.tables.labels import Labels, listed, plain


def action_probabilities(policy: Any, logs: Logs, *, name: str = "policy") -> np.ndarray:
    """n×A in the order of `logs.action_names`, from `predict_proba` or from n×A or A numbers.

    Columns are matched by a policy's `action_names`, a classifier's `classes_`, or the labels of a
    frame, a series or a dict.
    """
    check_held_out(name, policy, logs)
    if isinstance(policy, Mapping):
        policy = pd.Series(policy)
    columns = action_columns(name, list(_labels(policy, logs.action_names)), logs)
    given, shapes = policy, [(len(logs), len(columns)), (len(columns),)]
    if hasattr(policy, "predict_proba"):
        options = {}
        if logs.available is not None and "available" in signature(policy.predict_proba).parameters:
            options["available"] = logs.available[:, columns]
        given, shapes = policy.predict_proba(logs.given_contexts, **options), shapes[:1]
    table = _checked(name, given, shapes)
    # Column by column in memory, so that sums over actions are vectorised.
    probabilities = np.zeros((len(logs), logs.n_actions), order="F")
    probabilities[:, columns] = table
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def check_held_out(name: str, policy: Any, logs: Logs) -> None:
    """Refuse logs that share rows with those that the policy was fitted on."""
    provenance = getattr(policy, "provenance", None)
    if provenance is not None and provenance.overlaps(logs.provenance):
        raise ValueError(
            f"{name} was fitted on rows of these logs, so its intervals would not hold; "
            "evaluate it on the held-out part of the split, or on newer logs"
        )


def action_columns(owner: str, labels: list[Any], logs: Logs) -> list[int]:
    """Where each of the `owner`'s action `labels` stands in `logs.action_names`."""
    known, columns = Labels(logs.action_names), []
    for label in labels:
        if (position := known.find(label)) is None:
            raise ValueError(
                f"{owner}: the action {plain(label)!r} is not among those of the logs to evaluate "
                f"on, {listed(logs.action_names)} (list any never logged in action_names)"
            )
        columns.append(position)
    if len(set(columns)) < len(columns):
        raise ValueError(f"{owner}: an action is named twice among {listed(labels)}")
    return columns


def weight_ceilings(masses: np.ndarray, logs: Logs) -> np.ndarray | None:
    """n: the largest importance weight that each row could have given to n×A `masses`.

    None if the logging distribution is unknown, or some mass is on unsupported actions.
    """
    if logs.distribution is None or masses.any(where=~logs.supported):
        return None
    return np.divide(masses, np.where(logs.supported, logs.distribution, 1), order="F").max(axis=1)


def _labels(policy: Any, otherwise: list[Any]) -> Any:
    if isinstance(policy, pd.Series | pd.DataFrame):
        return policy.axes[-1]
    return getattr(policy, "action_names", getattr(policy, "classes_", otherwise))


def _checked(name: str, given: Any, shapes: list[Any]) -> np.ndarray:
    try:
        table = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} needs predict_proba, or to be probabilities: {error}") from error
    if table.shape not in shapes:
        rows, actions = shapes[0]
        raise ValueError(
            f"{name} gave the shape {table.shape}, for {rows} rows and {actions} actions"
        )
    table = np.atleast_2d(table)
    valid = (table.min(axis=1) >= 0) & (np.abs(table.sum(axis=1) - 1) < 1e-3)
    if not valid.all():
        row = int(valid.argmin())
        raise ValueError(
            f"{name}, row {row}: probabilities must be at least 0 and sum to 1, not {table[row]}"
        )
    return table
