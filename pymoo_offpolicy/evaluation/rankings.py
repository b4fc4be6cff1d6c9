"""Ranking policies on logs of requests, under the item-position model (Li et al. 2018).

A decision is one shown slot, and its outcome is taken to depend on the request, the candidate and
the slot, but not on what the other slots show. A policy then counts only through each candidate's
chance in each slot. Those chances form its table, in the `Layout` of the log.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import THREADED_ROWS
from pymoo_offpolicy.evaluation.probabilities import in_row_order
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.logs.costs import cost_columns
from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.ranking import RankingPolicy, slot_chances
from pymoo_offpolicy.serving.rules import WeightedForecasts
from pymoo_offpolicy.tables.frames import in_library
from pymoo_offpolicy.tables.labels import folded


def ranking_table(policy: Any, logs: Logs, name: str, *, reassigned: bool = False) -> np.ndarray:
    """Give a policy's table, or the one that it has if the candidates are `reassigned`."""
    assert logs.candidates is not None
    if isinstance(policy, Policy) and (policy.n_slots or 0) < logs.n_actions:
        has = f"fills {policy.n_slots}" if policy.n_slots else "chooses among fixed actions"
        raise ValueError(
            f"{name} {has}, but the requests in these logs have {logs.n_actions} slots"
        )
    own = logs.candidates.compact()
    if isinstance(policy, RankingPolicy):
        own = own if policy.encoding == logs.encoding else own.under(policy.encoding)
        if reassigned:
            own = own.cached(_reassigned, partial(_reassigned, own, logs, policy))
        scores = ranking_scores(policy, own)
        return table_of(slot_chances(own.requests, scores, logs.n_actions), logs)
    frame = _reassigned_frame(own, logs) if reassigned else own.as_given()
    frame = in_library(frame, logs._schema.declared.library)
    given = in_row_order(name, policy.predict_proba(frame), pd.RangeIndex(len(own.rows)))
    return table_of(_checked(name, given, own, logs.n_actions), logs)


def table_of(by_slot: np.ndarray, logs: Logs) -> np.ndarray:
    """Pick each decision's slot from R×slots values for the log's compact candidates."""
    assert logs.candidates is not None
    own = logs.candidates.compact()
    return by_slot[own.entries, logs.actions.repeat(own.sizes), None]


def ranking_scores(policy: RankingPolicy, own: Candidates) -> np.ndarray:
    """Give `policy.scores`, from forecasts that all policies with the same model share."""
    requests, rule = own.requests, policy.rule
    if isinstance(rule, WeightedForecasts):

        def forecasts() -> np.ndarray:
            def lower(rows: np.ndarray) -> np.ndarray:
                return rule.model.lower(requests.inputs(rows))[:, 0]

            return in_chunks(lower, np.arange(len(own.rows)), 4 * THREADED_ROWS)

        scores = rule.weights @ (own.cached(rule.model, forecasts) - rule.centre[:, None])
        if rule.slopes is not None:
            for feature in np.flatnonzero(rule.slopes[0]).tolist():
                scores += rule.slopes[0, feature] * own.column(feature)
    else:
        scores = replace(policy, allowed=None).scores(requests)
    allowed = None if policy.allowed is None else policy.labels[policy.allowed].tolist()
    return np.where(own.showable(allowed), scores, -np.inf)


def _donors(own: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """Draw the request whose context each request gets, and the row whose features each row gets.

    That row has the same item. So whatever describes the item stays as it is, and whatever
    describes the user no longer does.
    """
    rng, items = np.random.default_rng(0), pd.factorize(own.items)[0]
    users, alike = rng.permutation(len(own.requests)), np.empty(len(items), int)
    alike[items.argsort(kind="stable")] = (items + rng.random(len(items))).argsort()
    return users, alike


def _reassigned(own: Candidates, logs: Logs, policy: RankingPolicy) -> Candidates:
    """Give the candidates, which are encoded for the `policy`, all but the costs of `_donors`."""
    priced, encodings = _priced(logs), (policy.encoding.context, policy.encoding.features)
    tables, changed = (own.requests.contexts, own.requests.features), []
    for table, donors, encoding in zip(tables, _donors(own), encodings, strict=True):
        changed.append(table.take(donors, axis=0))
        for features in (at for column, at in encoding.layout if folded(column.name) in priced):
            changed[-1][:, features] = table[:, features]
    return replace(own, requests=replace(own.requests, contexts=changed[0], features=changed[1]))


def _reassigned_frame(own: Candidates, logs: Logs) -> pd.DataFrame:
    """Do the same for a policy that reads the candidates as they were given."""
    frame, (users, alike) = own.as_given(), own.cached(_donors, lambda: _donors(own))
    users = own.requests.offsets[users].repeat(own.requests.sizes)
    for j, name in enumerate(logs.encoding.columns[:-1], start=1):
        if folded(name) not in _priced(logs):
            donors = users if name in logs.encoding.context.columns else alike
            frame.isetitem(j, frame.iloc[:, j].array.take(donors))
    return frame


def _priced(logs: Logs) -> set[str]:
    return set(map(folded, cost_columns(logs._schema.declared.actions.costs)))


def _checked(name: str, given: Any, own: Candidates, n_slots: int) -> np.ndarray:
    """Require R×slots chances, by which each slot of a request is either filled or left empty."""
    chances, rows = np.asarray(given, dtype=float), len(own.rows)
    chances = chances[:, None] if chances.ndim == 1 else chances
    if chances.ndim != 2 or len(chances) != rows or chances.shape[1] < n_slots:
        raise ValueError(
            f"{name} gave the shape {chances.shape}, for {rows} candidates and {n_slots} slots"
        )
    starts = own.requests.offsets[:-1]
    totals = np.add.reduceat(chances, starts)
    valid = (np.minimum(abs(totals), abs(totals - 1)) < 1e-3).all(axis=1)
    valid &= np.logical_and.reduceat((chances.min(1) >= 0) & (chances.sum(1) < 1 + 1e-3), starts)
    if not valid.all():
        request = own.table.iloc[own.rows[starts[valid.argmin()]], 0]
        raise ValueError(
            f"{name}, request {request}: the chances must be at least 0, sum to 1 in each slot "
            "that is not left empty, and sum to at most 1 for each candidate"
        )
    return chances
