"""A policy's probabilities in the logged contexts, checked and matched to the log's actions."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import NO_UTILITIES
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.rules import WeightedForecasts
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.frames import as_frame
from pymoo_offpolicy.tables.labels import Labels, listed, plain


class Predictor(Protocol):
    """Any policy that can be evaluated. It maps the contexts of n rows to n×A probabilities."""

    def predict_proba(self, contexts: Any, /) -> ArrayLike: ...


PolicyOrProbabilities = Predictor | ArrayLike | Mapping[Any, float]
"""A policy, or its probabilities: n×A, or A for all rows in order or by the actions' labels."""


def action_probabilities(
    policy: Any, logs: Logs, *, name: str = "policy", fresh: bool = False
) -> np.ndarray:
    """Give a policy's n×A probabilities, in the order of `logs.action_names`.

    The `policy` has `predict_proba`, or is itself n×A or A numbers. Its columns are matched by the
    labels of a frame, a series or a dict, or else by its `action_names` or `classes_`. A policy
    that was fitted on these logs is refused, unless the caller says that it will use only `fresh`
    rows.
    """
    if logs.n_slots:
        raise ValueError(NO_UTILITIES)
    if isinstance(policy, Policy) and policy.n_slots:
        raise ValueError(f"{name} ranks candidates, so give the logs a request and a slot")
    if not fresh:
        check_held_out(name, policy, logs)
    given = pd.Series(policy) if isinstance(policy, Mapping) else policy
    labels = getattr(policy, "action_names", getattr(policy, "classes_", None))
    columns = action_columns(name, logs.action_names if labels is None else list(labels), logs)
    if asks := hasattr(policy, "predict_proba"):
        encoded, options = False, {}
        if isinstance(policy, Policy) and policy.encoding == logs.encoding:
            # These rows were encoded with its training rows, so their units need no check.
            encoded = isinstance(policy.rule, WeightedForecasts) and not policy.availability.names
            encoding = _AlreadyEncoded(logs.encoding) if encoded else policy.encoding
            policy = replace(policy, summary=None, encoding=encoding)
        contexts = logs.contexts if encoded else logs.given_contexts
        if logs.available is not None and "available" in signature(policy.predict_proba).parameters:
            options["available"] = logs.available[:, columns]
        rows = contexts.index if isinstance(contexts, pd.DataFrame) else pd.RangeIndex(len(logs))
        given = in_row_order(name, policy.predict_proba(contexts, **options), rows)
    if isinstance(given := as_frame(given), pd.Series | pd.DataFrame):
        headings = list(given.axes[-1])
        if not asks or _names_actions(headings, logs, declared=labels is not None):
            columns = action_columns(name, headings, logs)
    shapes = [(len(logs), len(columns)), *[(len(columns),)] * (not asks)]
    table = _checked(name, given, shapes)
    # Column by column in memory, so that sums over actions are vectorised.
    probabilities = np.zeros((len(logs), logs.n_actions), order="F")
    probabilities[:, columns] = table
    totals = probabilities.sum(axis=1, keepdims=True)
    if not (valid := (probabilities.min(axis=1) >= 0) & (np.abs(totals[:, 0] - 1) < 1e-3)).all():
        row = int(valid.argmin())
        raise ValueError(
            f"{name}, row {row}: probabilities must be at least 0 and sum to 1, not {table[row]}"
        )
    probabilities /= totals
    return probabilities


class _AlreadyEncoded(Encoding):
    """An encoding that takes its own results, and neither checks nor copies them."""

    def __init__(self, encoding: Encoding) -> None:
        vars(self).update(vars(encoding))

    def transform(self, contexts: Any, unknown: Any = None) -> np.ndarray:
        return contexts


def current_rows(logs: Logs) -> Logs:
    """Give the rows of the current logger, which are the last of `logs`."""
    return list(logs.loggers.values())[-1]


def current_probabilities(policy: Any, logs: Logs, *, name: str = "policy") -> np.ndarray:
    """Give the `action_probabilities` in the `current_rows`, which alone need to be held out."""
    check_held_out(name, policy, current := current_rows(logs))
    return action_probabilities(policy, logs, name=name, fresh=True)[-len(current) :]


def check_held_out(name: str, policy: Any, logs: Logs) -> None:
    """Refuse logs that share rows with those that the policy was fitted on."""
    provenance = getattr(policy, "provenance", None)
    sketches = logs.sketches_like(policy.encoding) if isinstance(policy, Policy) else ()
    if provenance is not None and provenance.overlaps(logs.provenance, sketches):
        raise ValueError(
            f"{name} was fitted on rows of these logs, so its intervals would not hold; "
            "evaluate it on the held-out part of the split, or on newer logs"
        )


def action_columns(owner: str, labels: list[Any], logs: Logs) -> list[int]:
    """Find each of the `owner`'s action `labels` in `logs.action_names`."""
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
    """Give the largest importance weight (n) that each row could have had for n×A `masses`.

    It is None if the logging distribution is unknown, or some mass is on unsupported actions.
    """
    if logs.distribution is None or masses.any(where=~logs.supported):
        return None
    return np.divide(masses, np.where(logs.supported, logs.distribution, 1), order="F").max(axis=1)


def _names_actions(headings: list[Any], logs: Logs, *, declared: bool) -> bool:
    """Say whether a frame's columns must be matched by their `headings`, and not by position.

    Headings that name no action are ignored if they only number the columns, if the policy has
    `declared` its actions, or if the actions have no names.
    """
    numbering = [[*range(len(headings))], [f"column_{j}" for j in range(len(headings))]]
    unnamed = logs.action_names == list(range(logs.n_actions))
    known = Labels(logs.action_names)
    found = [known.find(heading) is not None for heading in headings]
    if headings in numbering:
        return all(found) and not declared
    return any(found) or not (declared or unnamed)


def in_row_order(name: str, given: Any, rows: pd.Index) -> Any:
    """Put a frame whose index holds the contexts' `rows` in their order."""
    if not isinstance(given, pd.DataFrame) or len(given) != len(rows) or given.index.equals(rows):
        return given
    reordered = rows.is_unique and given.index.is_unique and given.index.isin(rows).all()
    numbered = given.index.equals(pd.RangeIndex(len(rows)))
    if reordered == numbered:
        raise ValueError(
            f"{name} gave a frame whose index differs from the contexts', so its rows may not "
            "match: give it the contexts' index, or return an array in their order"
        )
    return given.loc[rows] if reordered else given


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
    return np.atleast_2d(table)
