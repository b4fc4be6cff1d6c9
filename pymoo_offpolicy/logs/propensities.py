"""The forms in which propensities are given, and what each tells about the logging policy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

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

    @property
    def awaits_estimation(self) -> bool:
        """Whether these only stand in for "estimate" until the contexts have been encoded."""
        return self.estimated and self.estimates is None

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

    def take(self, rows: np.ndarray | slice) -> "Propensities":
        """Keep the rows at these indices."""
        return self._with_tables(lambda name, t: t if t.ndim == 2 and len(t) == 1 else t[rows])

    def widened(self, positions: np.ndarray, n_actions: int) -> "Propensities":
        """Move the actions to these `positions` on a longer axis. The others are unsupported."""
        return replace(self, given=self.logged)._with_tables(
            lambda name, t: t if t.ndim == 1 else widened(t, positions, n_actions)
        )

    @staticmethod
    def stack(parts: Sequence["Propensities"]) -> "Propensities":
        """Put parts of one logger's rows end to end."""
        sizes = [len(part.logged) for part in parts]
        return parts[0]._with_tables(
            lambda name, _: _stacked([getattr(part, name) for part in parts], sizes)
        )

    def _with_tables(self, function: Callable[[str, np.ndarray], Any]) -> "Propensities":
        """Replace each array by `function(name, array)`, once for fields that share an array."""
        tables = {name: t for name, t in vars(self).items() if isinstance(t, np.ndarray)}
        once = {id(table): name for name, table in tables.items()}
        new = {each: function(name, tables[name]) for each, name in once.items()}
        return replace(self, **{name: new[id(table)] for name, table in tables.items()})


def widened(table: np.ndarray, positions: np.ndarray, n_actions: int, fill: Any = 0) -> np.ndarray:
    """Put the columns of `table` at these `positions` in a table with `n_actions` columns."""
    wide = np.full((len(table), n_actions), fill, table.dtype)
    wide[:, positions] = table
    return wide


def _stacked(tables: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Concatenate tables that stand for `sizes` rows. A single row that all share stays single."""
    if any(table is None for table in tables):
        return None
    if tables[0].ndim == 2 and all(len(t) == 1 and (t == tables[0]).all() for t in tables):
        return tables[0]
    pairs = zip(tables, sizes, strict=True)
    return np.concatenate([np.broadcast_to(table, (n, *table.shape[1:])) for table, n in pairs])


def pooled(parts: Sequence[Propensities], actions: Sequence[np.ndarray]) -> Propensities:
    """Give propensities that serve the rows of several loggers as if one had written them all.

    If each logger has one distribution for all its rows, the result is their mixture (the balance
    heuristic). Otherwise a row keeps its own propensity, multiplied by the share of the rows whose
    logger could take that action. Those rows then represent the rows of the other loggers.
    """
    if len(parts) == 1:
        return parts[0]
    sizes, given = [len(p.logged) for p in parts], np.concatenate([p.logged for p in parts])
    taken, tables = np.concatenate(actions), [p.distribution for p in parts]
    if len(shared := [t[0] for t in tables if t is not None and (t == t[0]).all()]) == len(parts):
        mixture = np.average(shared, axis=0, weights=sizes)[None]
        return Propensities(given, mixture[0, taken], mixture > 0, mixture)
    had = np.array([p.supported.any(axis=0) for p in parts])
    everywhere = np.any([p.supported.all(axis=0) for p in parts], axis=0)
    supported = [p.supported | (everywhere & ~own) for p, own in zip(parts, had, strict=True)]
    return Propensities(
        given,
        given * np.average(had, axis=0, weights=sizes)[taken],
        _stacked(supported, sizes),
        _stacked(tables, sizes) if (had == had[0]).all() else None,
        any(p.estimated for p in parts),
    )


def same_length(n: int, **arguments: Any) -> None:
    """Require one row for each of the n logged actions."""
    for what, values in arguments.items():
        if values is not None and len(values) != n:
            raise ValueError(f"lengths differ: {what} has {len(values)} rows, and actions has {n}")


def stated(
    given: Any,
    actions: np.ndarray,
    action_names: list[Any],
    available: np.ndarray | None,
    counts: np.ndarray,
) -> Propensities:
    """Check a number, a dict by action, n logged propensities, an n×A table or "estimate".

    `counts` (A) says how often the logger took each action, in these rows and in all its others.
    """
    n = len(actions)
    allowed = np.ones((1, len(action_names)), dtype=bool) if available is None else available
    seen = allowed & (counts > 0)
    if isinstance(given, str) and given == "estimate":
        return Propensities(unknown := np.full(n, np.nan), unknown, seen, estimated=True)
    if isinstance(given, Real) and not isinstance(given, bool):
        return _from_number(float(given), n, counts.sum(), action_names, allowed, seen)
    if isinstance(given, pd.Series) and len(given) == len(action_names) != n:
        given = dict(given)
    if isinstance(given, Mapping):
        table = _from_dict(given, action_names, n)
        if not any(map(np.ndim, given.values())):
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
    same_length(n, propensities=given)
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
    same_length(n, **{what: each for what, each in columns.items() if np.ndim(each)})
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
    p: float, n: int, total: int, names: list[Any], allowed: np.ndarray, seen: np.ndarray
) -> Propensities:
    """Give n rows out of a logger's `total`, in each of which it chose evenly among 1/p actions."""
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
    if total * p < 20 and (counts * p < 1)[wrong].all():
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
    """Give the rounding error in a sum of `count` probabilities with the decimals of `values`."""
    for decimals in range(2, 7):
        if np.allclose(values, values.round(decimals), rtol=1e-7, atol=0):
            return np.minimum(count * 0.5 * 10.0**-decimals, 0.02) + _FLOAT32_ERROR
    return _FLOAT32_ERROR


def _normalised(table: np.ndarray) -> np.ndarray:
    """Require each row to sum to 1 up to rounding, and rescale it to sum to exactly 1."""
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
