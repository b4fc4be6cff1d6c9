"""Running the audit of the propensities on one logger's rows, and testing them for copies."""

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs import audit
from pymoo_offpolicy.logs.audit import headings
from pymoo_offpolicy.logs.audit.decisions import ROUNDING, mean_exceeds, pairs_within, towards
from pymoo_offpolicy.logs.audit.slots import check_slots
from pymoo_offpolicy.logs.recognition import context_hashes
from pymoo_offpolicy.logs.rows import Rows
from pymoo_offpolicy.logs.schema import Schema
from pymoo_offpolicy.tables.requests import RequestEncoding

ESTIMATION_ERROR = 1.3
"""Errors in estimated propensities may raise the mean importance weight by up to this factor."""


def check(schema: Schema, rows: Rows, suspects: list[pd.Series]) -> None:
    """Refuse encoded `rows` that contradict their propensities, or that copy each other.

    `suspects` are the table's columns that may be undeclared ids or times.
    """
    if isinstance(schema.encoding, RequestEncoding):
        return check_slots(rows, schema.encoding, schema.declared.innocent)
    labels, groups = schema.declared.actions.labels, rows.clusters().groups
    decisions = audit.Decisions(
        rows.actions, labels, rows.propensities, groups, rows.times, rows.weights
    )
    outcomes, innocent = schema.outcomes(rows), schema.declared.innocent
    contradiction = audit.contradiction(
        decisions, rows.contexts, schema.encoding, outcomes, suspects, innocent
    )
    if causes := [cause for cause in (contradiction, _copies(schema, rows)) if cause]:
        raise ValueError(". Also, ".join(causes))


def check_ids(rows: Rows, suspects: list[pd.Series]) -> None:
    """Refuse undeclared ids before the propensities are estimated.

    The estimate would learn each id's one action, and the logger would be called deterministic.
    """
    undeclared = rows.propensities.awaits_estimation and rows.groups is None
    if undeclared and (ids := audit.repeated_ids(suspects, rows.actions, None, rows.rewards)):
        raise ValueError(ids)


def is_row_number(cells: pd.Series, rows: Rows) -> bool:
    """Recognise a column of row numbers in a sample, where its gaps make it look like a time."""
    if cells.dtype.kind not in "iuf" or headings.says(cells.name, headings.TIME):
        return False
    steps = np.diff(cells.to_numpy(float, na_value=np.nan)) / np.diff(rows.positions)
    return set(steps[:100]) in ({1}, {-1})


def _copies(schema: Schema, rows: Rows) -> str | None:
    """Say so if rows with equal contexts share their action more often than chance allows.

    Two decisions in the same context are drawn independently, so the importance weight of "take
    the other row's action" has a mean of at most 1. For a copy it is 1/p. Each distinct context
    counts once, so that a few frequent ones, whose duplicates are real, do not hide the copies.
    """
    if rows.groups is not None:
        return None  # A copy has the group of its original, so they are one cluster already.
    hashes = context_hashes(schema.encoding, rows.contexts)
    if np.diff(np.sort(hashes)).all():
        return None
    contexts = pd.factorize(hashes)[0]
    before, after = pairs_within(contexts)
    same = rows.actions[before] == rows.actions[after]
    limit = ESTIMATION_ERROR if rows.propensities.estimated else ROUNDING
    counts = None if rows.weights is None else rows.weights[after]
    weights = towards(limit, same / rows.propensities.logged[after], counts)
    weights = pd.Series(weights).groupby(contexts[after]).mean().to_numpy()
    if not mean_exceeds(weights, limit):
        return None
    copied = np.flatnonzero(same & (rows.rewards[before] == rows.rewards[after]).all(axis=1))
    if 2 * len(copied) < same.sum():
        return None  # The outcomes differ, so the rows are no copies.
    example = copied[np.bincount(contexts)[contexts[after[copied]]].argmin()]
    first, second = sorted(rows.positions[[before[example], after[example]]])
    return (
        f"some rows are copies of others, such as rows {first} and {second}: equal contexts have "
        "equal actions more often than the propensities allow. Copies would fall on both sides of "
        "a split and show gains that are not there. Give the log as it was before any "
        "oversampling or join, with weight if some rows should count more, or give group if the "
        "rows belong to one customer"
    )
