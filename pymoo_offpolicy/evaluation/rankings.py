"""Ranking policies on logs of requests, under the item-position model (Li et al. 2018).

A decision is one shown slot, and its outcome is taken to depend on the request, the candidate and
the slot, but not on what the other slots show. A policy then counts only through each candidate's
chance in each slot. Those chances form its table, in the `Layout` of the log.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import THREADED_ROWS
from pymoo_offpolicy.evaluation.probabilities import in_row_order
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.ranking import RankingPolicy, slot_chances
from pymoo_offpolicy.serving.rules import WeightedForecasts


def ranking_table(policy: Any, logs: Logs, name: str, *, reassigned: bool = False) -> np.ndarray:
    """Give a policy's table, or the one that it has if the candidates are `reassigned`."""
    assert logs.candidates is not None
    if isinstance(policy, Policy) and (policy.n_slots or 0) < logs.n_actions:
        has = f"fills {policy.n_slots}" if policy.n_slots else "chooses among fixed actions"
        raise ValueError(
            f"{name} {has}, but the requests in these logs have {logs.n_actions} slots"
        )
    own = logs.candidates.compact()
    if reassigned:
        own = own.cached(_reassigned, lambda: _reassigned(own, logs))
    if isinstance(policy, RankingPolicy):
        if reassigned or policy.encoding != logs.encoding:
            own = own.under(policy.encoding)
        return table_of(
            slot_chances(own.requests, ranking_scores(policy, own), logs.n_actions), logs
        )
    frame = own.as_given(logs._schema.declared.library)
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


def _reassigned(own: Candidates, logs: Logs) -> Candidates:
    """Give each request the context of another, and each candidate the features of another row.

    That row has the same item. So whatever describes the item stays as it is, and whatever
    describes the user no longer does. Costs stay too.
    """
    frame, rng = own.as_given(), np.random.default_rng(0)
    requests, items = own.requests, pd.factorize(frame.iloc[:, -1])[0]
    users = rng.permutation(requests.offsets[:-1]).repeat(requests.sizes)
    alike = np.empty(len(items), int)
    alike[items.argsort(kind="stable")] = (items + rng.random(len(items))).argsort()
    priced = np.any([cost.slopes[0] for cost in logs.cost_terms.values()], axis=0) * np.ones(
        logs.encoding.width
    )
    for j, (_, features) in enumerate(logs.encoding.layout[:-1], start=1):
        if not priced[features].any():
            donors = users if features.start < logs.encoding.context.width else alike
            frame.isetitem(j, frame.iloc[:, j].array.take(donors))
    return replace(own, table=frame, rows=np.arange(len(frame)))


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
