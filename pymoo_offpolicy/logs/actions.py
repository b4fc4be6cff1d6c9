"""Which actions a log has: those that were declared, or else those that were logged."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import MISSING, UNKNOWN, codes, distinct, floats, refuse
from pymoo_offpolicy.tables.frames import simplified
from pymoo_offpolicy.tables.labels import Labels, key, listed, storable


def by_label(cells: pd.Series, declared: Sequence[Any] | None) -> tuple[np.ndarray, list[Any]]:
    """Give the positions of n logged labels, and the A labels."""
    names = logged = distinct(cells)
    if cells.dtype.kind == "f" and len(logged) > max(20, len(cells) / 2):
        raise ValueError(
            f"action: {len(logged)} different values in {len(cells)} rows look like measurements; "
            "the actions must be a finite set, so group them"
        )
    if declared is not None:
        names = _names(declared)
        found = [j for j in map(Labels(names).find, logged) if j is not None]
        if len(set(found)) < len(found):
            raise ValueError(f"action_names: one name stands for two of {listed(logged)}")
    actions = codes(cells, names)
    unknown = f"is an unknown action; action_names has {listed(names)}"
    refuse(actions == UNKNOWN, cells, "action", unknown)
    missing = "is missing: every row needs an action"
    if cells.index.name != "line":
        missing += ' (pandas.read_csv loses actions called "None" or "NA"; Logs.read does not)'
    refuse(actions == MISSING, cells, "action", missing)
    return actions, names


def labelled(positions: np.ndarray, names: Sequence[Any]) -> pd.Categorical:
    """Give the actions at these positions in a form that cannot be taken for anything else."""
    return pd.Categorical.from_codes(positions, pd.Index(names, dtype=object))


def logged_actions(
    given: Any,
    names: Sequence[Any] | None,
    n_actions: int | None,
    tables: Mapping[str, Any],
    by_action: Sequence[Any],
) -> tuple[np.ndarray, list[Any]]:
    """Give the n logged actions as integers from 0, and the A labels.

    Numbers are positions where the actions are declared: by `names`, `n_actions`, the n×A `tables`,
    or an argument `by_action` with an entry for each number up to the largest. All else is a label,
    and so are numbers that are no positions, but stand in `names` or head the columns of a table.
    """
    if np.ndim(given) != 1:
        raise ValueError(f"actions must have one dimension, not the shape {np.shape(given)}")
    if not len(cells := simplified(pd.Series(given), "actions")):
        raise ValueError("the logs are empty: actions has no rows")
    if n_actions is not None and not (isinstance(n_actions, Integral) and n_actions > 0):
        raise ValueError(f"n_actions must be a positive integer, not {n_actions!r}")
    counts = {what: np.shape(table)[1] for what, table in tables.items() if np.ndim(table) == 2}
    counts |= {} if n_actions is None else {"n_actions": n_actions}
    counts |= {} if names is None else {"action_names": len(names)}
    told = ", ".join(f"{what} has {count}" for what, count in sorted(counts.items()))
    if len(set(counts.values())) > 1:
        raise ValueError(f"the numbers of actions differ: {told}")

    count, numbered = next(iter(counts.values()), 0), cells.infer_objects().dtype.kind in "biuf"
    if numbered:
        values = floats(cells.astype(float), "actions")
        sizes = [len(each) for each in by_action if _is_numbered(each)]
        outside = (values < 0) | (values % 1 > 0) | (values >= (count or max(sizes, default=0)))
        headed = [t.columns for t in tables.values() if isinstance(t, pd.DataFrame)]
        as_labels = codes(cells, next(iter(headed), ()) if names is None else names)
        if not outside.any():
            if names is not None and (as_labels >= 0).all() and (as_labels != values).any():
                raise ValueError(
                    f"actions: the numbers may be positions in action_names, {listed(names)}, or "
                    "the labels themselves; pass the labels as a pandas.Categorical"
                )
            labels = range(count or max(sizes)) if names is None else names
            return values.astype(np.int64), _names(labels)
        if count and (as_labels < 0).any():
            refuse(
                outside,
                cells.convert_dtypes(),
                "actions",
                f"is an unknown action: {told} actions, from 0",
            )
    actions, labels = by_label(cells.astype(int) if cells.dtype.kind == "b" else cells, names)
    if count not in (0, len(labels)):
        raise ValueError(f"{told} actions, and {listed(labels)} were logged: give action_names")
    return actions, labels


def _is_numbered(entries: Any) -> bool:
    """Tell whether an argument has an entry for each of the actions 0, 1, …"""
    if isinstance(entries, Mapping | pd.Series | pd.DataFrame):
        keys = entries if isinstance(entries, Mapping) else entries.index
        return set(map(key, keys)) == set(map(key, range(len(entries))))
    return isinstance(entries, list | tuple | np.ndarray)


def _names(given: Any) -> list[Any]:
    names = [storable(name) for name in given]
    if len({key(name) for name in names if name == name} - {""}) < len(names):
        raise ValueError(f"action_names must be distinct and not blank: {listed(names)}")
    return names
