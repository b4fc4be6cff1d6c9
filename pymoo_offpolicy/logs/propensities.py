"""The forms in which propensities are given, and what each tells about the logging policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs import checks
from pymoo_offpolicy.tables.cells import floats, refuse
from pymoo_offpolicy.tables.frames import in_action_order, same_index
from pymoo_offpolicy.tables.labels import by_action, listed

_FLOAT32_ERROR = 1e-5


@dataclass(frozen=True)
class Propensities:
    """What is known of the logging policy. A table of one row holds for all n rows."""

    given: np.ndarray  # n or n×A
    logged: np.ndarray  # n
    supported: np.ndarray  # n×A or 1×A
    distribution: np.ndarray | None = None  # n×A or 1×A
    estimated: bool = False
    column: Any = None  # the name under which `logged` was given
    estimates: np.ndarray | None = None  # n×A, if they were estimated

    def implied(self, actions: np.ndarray) -> np.ndarray | None:
        """Give the whole distribution, n×A or 1×A, if it was given or follows from `logged`.

        It follows for two actions, and where each action always has the same propensity.
        """
        if self.estimated or self.distribution is not None:
            return self.distribution
        each = np.zeros(self.supported.shape[1])
        each[actions] = self.logged
        if abs(each.sum() - 1) < 1e-3 and np.allclose(each[actions], self.logged):
            return each[None] / each.sum() if (self.supported == (each > 0)).all() else None
        if len(each) == 2:
            return np.where(
                actions[:, None] == (0, 1), self.logged[:, None], 1 - self.logged[:, None]
            )
        return None

    def take(self, rows: np.ndarray) -> "Propensities":
        """Keep the rows at these indices."""

        def cut(table: np.ndarray) -> np.ndarray:
            return table if len(table) == 1 else table[rows]

        given, distribution = cut(self.given), self.distribution
        if distribution is not None:
            distribution = given if distribution is self.given else cut(distribution)
        return replace(
            self,
            given=given,
            logged=self.logged[rows],
            supported=cut(self.supported),
            distribution=distribution,
            estimates=None if self.estimates is None else self.estimates[rows],
        )


def stated(
    given: Any, actions: np.ndarray, action_names: list[Any], available: np.ndarray | None
) -> Propensities:
    """Check a number, a dict by action, n logged propensities or an n×A distribution."""
    n = len(actions)
    allowed = np.ones((1, len(action_names)), dtype=bool) if available is None else available
    seen = allowed & (np.bincount(actions, minlength=len(action_names)) > 0)
    if isinstance(given, Real) and not isinstance(given, bool):
        return _from_number(float(given), n, action_names, allowed, seen)
    if isinstance(given, pd.Series) and len(given) == len(action_names) != n:
        given = dict(given)
    if isinstance(given, Mapping):
        table = _from_dict(given, action_names, n)
        if len(table) == 1:
            table = _normalised(table * allowed)
            logged = _logged(table, actions)
            return Propensities(logged, logged, table > 0, table)
        given = table
    given = in_action_order(given, action_names, "propensities")
    if np.ndim(given) == 0:
        raise ValueError(
            'propensities must be an array, a number, a dict by action or "estimate", '
            f"not {given!r}"
        )
    checks.same_length(n, propensities=given)
    if np.ndim(given) == 1:
        logged = floats(given, "propensities")
        cause = "is outside (0, 1]"
        if len(action_names) == 2 and len(never := np.unique(actions[logged == 0])) == 1:
            chances = {action_names[1 - never[0]]: getattr(given, "name", None) or "…"}
            cause += f"; if it is one action's chance in every row, give propensity={chances}"
        refuse((logged <= 0) | (logged > 1), given, "propensities", cause)
        if (certain := logged == 1).any():
            seen = seen & ~certain[:, None]
            seen[np.arange(n), actions] = True
        return Propensities(logged, logged, seen, column=getattr(given, "name", None))
    repeated = isinstance(given, np.ndarray) and given.strides[0] == 0
    values = _probabilities(given[:1] if repeated else given)
    if available is not None:
        cause = "is the probability of an action that is not available"
        refuse((values > 0) & ~available, given, "propensities", cause)
    table = _normalised(values)
    return Propensities(values, _logged(table, actions), table > 0, table)


def _from_dict(given: Mapping[Any, Any], names: list[Any], n: int) -> np.ndarray:
    """Give 1×A or n×A, from a number or n for each action. One that is left out gets the rest."""
    entries = by_action(given, names, "propensity", optional=1)
    columns = {f"propensity[{name!r}]": each for name, each in zip(names, entries, strict=True)}
    same_index(**columns)
    checks.same_length(n, **{what: each for what, each in columns.items() if np.ndim(each)})
    table = np.zeros((n if any(map(np.ndim, entries)) else 1, len(names)))
    for j, (what, each) in enumerate(columns.items()):
        if each is not None:
            table[:, j] = _probabilities(each if np.ndim(each) else [each], what)
    for j in (j for j, each in enumerate(entries) if each is None):
        table[:, j] = (1 - table.sum(axis=1)).round(12).clip(min=0)
        if not table[:, j].any():
            raise ValueError(
                f"propensity: nothing is given for the action {names[j]!r}, and nothing is left"
            )
    return table


def _from_number(
    p: float, n: int, names: list[Any], allowed: np.ndarray, seen: np.ndarray
) -> Propensities:
    """Every logged action had probability p, so each row chose evenly among 1/p actions."""
    if not 0 < p <= 1:
        raise ValueError(f"propensity: {p} is outside (0, 1]")
    if p == 1:
        raise ValueError(
            "propensity: 1 means a deterministic logger, whose logs say nothing of other actions"
        )
    for possible in (allowed, seen):
        counts = possible.sum(axis=1)
        if (wrong := abs(counts * p - 1) > _tolerance(np.array(p), counts)).any():
            continue
        logged = np.broadcast_to(1 / counts, n).copy()
        return Propensities(logged, logged, possible, possible / counts[:, None])
    # The rest of the probability may lie with actions that a short log happens not to show.
    if n * p < 20 and (counts * p < 1)[wrong].all():
        return Propensities(np.full(n, p), np.full(n, p), seen)
    row = wrong.argmax()
    among = listed([names[a] for a in np.flatnonzero(seen[row])])
    where = f" available in row {row}" if len(seen) > 1 else ""
    raise ValueError(
        f"propensity: {p:g} for each of the {counts[row]} actions{where} ({among}) sums to "
        f"{counts[row] * p:g}, not 1; give a dict by action or a column, or say which actions "
        "were available"
    )


def _probabilities(given: Any, what: str = "propensities") -> np.ndarray:
    values = floats(given, what)
    refuse((values < 0) | (values > 1), given, what, "is outside [0, 1]")
    return values


def _tolerance(values: np.ndarray, count: Any) -> Any:
    """How far from 1 a sum of `count` probabilities can be, if rounded as `values` are."""
    for decimals in range(2, 7):
        if np.allclose(values, values.round(decimals), rtol=1e-7, atol=0):
            return np.minimum(count * 0.5 * 10.0**-decimals, 0.02) + _FLOAT32_ERROR
    return _FLOAT32_ERROR


def _normalised(table: np.ndarray) -> np.ndarray:
    """Require each row to sum to 1 but for rounding, and take the rounding out."""
    totals = table.sum(axis=1)
    error = abs(totals - 1)
    if error.max() <= _FLOAT32_ERROR:
        return table
    wrong = error > _tolerance(table[error > _FLOAT32_ERROR][:1000], table.shape[1])
    cause = "is the sum over the available actions, which must sum to 1"
    refuse(wrong, totals.round(6), "propensities", cause)
    return table / totals[:, None]


def _logged(table: np.ndarray, actions: np.ndarray) -> np.ndarray:
    logged = table[np.arange(len(table)), actions]
    cause = "is the probability of the action that was logged, and must be in (0, 1]"
    refuse(logged == 0, logged, "propensities", cause)
    return logged
