"""The audit's tests in their order, and the message that gives each one's cause and remedy."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.audit import weights
from pymoo_offpolicy.logs.audit.balance import Covariate, unbalanced
from pymoo_offpolicy.logs.audit.confounding import confounded_features
from pymoo_offpolicy.logs.audit.decisions import Decisions
from pymoo_offpolicy.logs.audit.ids import repeated_ids
from pymoo_offpolicy.logs.audit.times import times
from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.tables.encoding import Column, Encoding
from pymoo_offpolicy.tables.labels import folded, listed

TRAITS = 10
"""This many features are enough to show whether the rows of an id belong to one customer."""


def contradiction(
    decisions: Decisions,
    contexts: np.ndarray,
    encoding: Encoding,
    outcomes: np.ndarray,
    columns: Sequence[pd.Series],
    innocent: Collection[Hashable],
) -> str | None:
    """Say what is wrong with a log's propensities, or give None if every test passes.

    Args:
        contexts: n×d, in this `encoding`.
        outcomes: n×m.
        columns: the table's columns that may hold ids or times, whether or not they are in use.
        innocent: the names of the columns to leave untested.
    """
    claimed = decisions.propensities
    if not claimed.estimated and claimed.logged.min() > 0.999:
        return (
            "propensities: all are 1, or nearly: the logger is deterministic, "
            "so the logs say nothing of what other actions would have done"
        )
    if len(decisions.clusters) < 2:
        return None  # No test has any power on a single row or group.
    rows, exempt = decisions.rows, set(map(folded, innocent))
    columns = [cells for cells in columns if folded(cells.name) not in exempt]
    p = None if claimed.estimated else claimed.logged[rows]
    sampled = (cells.iloc[rows] for cells in columns)
    traits = np.hstack([outcomes[rows], contexts[rows, :TRAITS]])
    if ids := repeated_ids(sampled, decisions.actions[rows], p, traits):
        return ids
    clocks = [c for c in columns if not (claimed.estimated and c.name in encoding.columns)]
    time = list(times(clocks, decisions, outcomes))
    if decisions.times is not None and not (contexts == decisions.times[:, None]).all(axis=0).any():
        time.append(Covariate("time", decisions.times[rows]))
    if claimed.estimated:
        drift = _prefixed(claimed, _drift(decisions, time))
        return drift or _confounding(decisions, contexts, encoding, outcomes, exempt)

    layout = [(c, features) for c, features in encoding.layout if folded(c.name) not in exempt]
    drawn = contexts if len(rows) == len(contexts) else contexts.take(rows, axis=0)
    tested = [each for c, features in layout for each in _covariates(c, drawn[:, features])]
    if len(layout) < len(encoding.layout):
        contexts = np.hstack([contexts[:, :0], *(contexts[:, features] for _, features in layout)])
    overall = [Covariate(None, np.zeros(len(rows)))]
    misread = cache(partial(_chance_of_treatment, decisions, overall + tested))
    imitated = partial(weights.against_imitation, decisions, contexts, misread)
    cause = weights.too_small(decisions)
    if not (cause or unbalanced(decisions, overall)):
        cause = _drift(decisions, time) or _leak(decisions, tested)
        cause = cause or imitated() or weights.miscalibrated(decisions)
    elif cause is None:
        cause = imitated() or "the actions' shares are not as they say"
    return _prefixed(claimed, cause and (misread() or cause))


def _covariates(column: Column, features: np.ndarray) -> list[Covariate]:
    if column.categories is None:
        return [Covariate(column.name, values) for values in features.T]
    return [Covariate(column.name, column.positions(features), ordered=False)]


def _prefixed(claimed: Propensities, cause: str | None) -> str | None:
    where = "" if claimed.column is None else f" in the column {claimed.column!r}"
    return cause and f"the propensities{where} contradict the logged actions: {cause}"


def _drift(decisions: Decisions, time: list[Covariate]) -> str | None:
    if not (names := unbalanced(decisions, time)):
        return None
    return (
        f"the actions' shares change with the time in {listed(names[:3])}. Give each row's "
        'own propensity, or "estimate" them with the time as a number among the contexts; or list '
        "the column in innocent if it is not the time of the decision"
    )


def _leak(decisions: Decisions, tested: list[Covariate]) -> str | None:
    if not (names := unbalanced(decisions, tested)):
        return None
    return (
        f"the context predicts the action better than they allow, through {listed(names[:3])}. "
        "Leave out a column that was recorded after the decision. If the logger used it, or it "
        "is a time, give each row's own propensity; if customers repeat, give group; if rows "
        "were oversampled, remove the copies; and if it is none of these, list it in innocent"
    )


def _confounding(
    decisions: Decisions,
    contexts: np.ndarray,
    encoding: Encoding,
    outcomes: np.ndarray,
    exempt: Collection[Hashable],
) -> str | None:
    names = {features.start: column.name for column, features in encoding.layout}
    actions, clusters = decisions.actions, replace(decisions.clusters, weights=decisions.weights)
    for feature in confounded_features(contexts, encoding.coded, actions, outcomes, clusters):
        if folded(name := names[feature]) not in exempt:
            return (
                f'propensity: "estimate" cannot remove the confounding by the column {name!r}. Its '
                "categories differ both in their actions and in their outcomes, and have too few "
                "rows each to adjust for that, so the estimates would be biased and their "
                "intervals would miss. Give each row's own propensity, add the contexts by which "
                "the logger told these categories apart, or keep only the larger categories"
            )
    return None


def _chance_of_treatment(decisions: Decisions, tested: list[Covariate]) -> str | None:
    """Say so if the log passes when the propensities are read as the chance of treatment."""
    claimed, names, rows = decisions.propensities, decisions.action_names, decisions.rows
    e, actions = claimed.logged[rows], decisions.actions[rows]
    if claimed.distribution is not None or (len(names) > 2 and weights.are_uniform(e)):
        return None
    table = np.column_stack([1 - e, e])
    misfit = [np.mean(np.square((actions != a) - e)) for a in range(len(names))]
    control = int(np.argmin(misfit))
    treated = 1 * (actions != control)
    logged = table[np.arange(len(e)), treated]
    known = Propensities(table, logged, table > 0, table)
    reread = Decisions(treated, [0, 1], known, weights=decisions.counts[rows])
    if not logged.all() or unbalanced(reread, [*tested, Covariate(None, e)]):
        return None
    what, remedy = f"any action but {names[control]!r}", "each action's own propensity in every row"
    if len(names) == 2:
        what, chances = f"the action {names[1 - control]!r}", {names[1 - control]: claimed.column}
        remedy = remedy if claimed.column is None else f"propensity={chances}"
    return (
        f"they fit as the chance of {what} in every row, and not of the action that was logged. "
        f"If so, give {remedy}"
    )
