"""A log's actions: those that were declared, or else those that were logged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.costs import cost_entries
from pymoo_offpolicy.tables.cells import MISSING, UNKNOWN, codes, distinct, floats, matrix, refuse
from pymoo_offpolicy.tables.frames import as_frame, has_labels, simplified
from pymoo_offpolicy.tables.labels import Labels, by_action, key, listed, storable

MAX_ACTIONS = 100_000


@dataclass(frozen=True)
class Actions:
    """What is known about the A positions of a log's action axis.

    Each position is the same action in every row; in a log of requests, the same slot. Where it may
    be taken is a field of the rows, `Rows.available`. Only this module finds labels' positions.

    Attributes:
        labels: A labels.
        features: A×q numbers that describe the actions, or None.
        costs: for each known objective, A entries: a number, or the name of a context column.
        available_columns: A entries: the column that says where the action is available, or None.
    """

    labels: list[Any]
    features: np.ndarray | None
    costs: Mapping[str, list[Any]]
    available_columns: list[Any]

    @classmethod
    def of(
        cls, labels: list[Any], features: Any, costs: Any, available: Any, *, least: int = 2
    ) -> "Actions":
        """Check the arguments of `Logs` that describe the actions with these `labels`."""
        if len(labels) < least:
            raise ValueError(
                f"the logs have a single action, {labels[0]!r}, so there is nothing to choose"
            )
        named = available if isinstance(available, Mapping) else {}
        return cls(
            labels,
            None if features is None else _features(features, labels),
            cost_entries(costs, labels),
            by_action(named, labels, "available", optional=len(labels)),
        )

    @classmethod
    def union(cls, parts: Sequence["Actions"]) -> "Actions":
        """Join the actions of several logs. The last part that describes an action prevails.

        The labels are sorted if those of every part are, and otherwise keep their order.
        """
        labels: list[Any] = []
        for part in parts:
            known, keys = Labels(labels), set(map(key, part.labels))
            for label in part.labels:
                # If this part has both 7 and "007", then 7 is not another spelling of "007".
                found = known.find(label)
                if found is None or key(labels[found]) in keys - {key(label)}:
                    labels.append(label)
        if all(_sorted(part.labels) == part.labels for part in parts):
            labels = _sorted(labels)

        def latest(tables: Sequence[Any]) -> dict[Any, Any]:
            return {
                labels[j]: entry
                for part, table in zip(parts, tables, strict=True)
                if table is not None
                for j, entry in zip(part.positions_in(labels), table, strict=True)
            }

        costs = {name: latest([part.costs[name] for part in parts]) for name in parts[-1].costs}
        features = latest([part.features for part in parts]) or None
        available = latest([part.available_columns for part in parts])
        return cls.of(labels, features, costs, available, least=1)

    def positions_in(self, labels: list[Any]) -> np.ndarray:
        """Give the position of each of these actions (A) in a longer list of `labels`."""
        return np.array(list(map(Labels(labels).find, self.labels)))

    def __len__(self) -> int:
        return len(self.labels)


def action_labels(
    cells: pd.Series, declared: Sequence[Any] | None, counts: np.ndarray | None = None
) -> list[Any]:
    """Give the `declared` labels, or else the logged ones. A cell may stand for `counts` rows."""
    n, different = len(cells) if counts is None else counts.sum(), cells.nunique()
    most = max(20, n / 2) if cells.dtype.kind == "f" else MAX_ACTIONS
    if cells.dtype.kind == "f" and declared is None and (cells.round() != cells).any():
        # A continuous action that is rounded, as a price is to cents, repeats its values a little.
        most = min(most, 10 * n**0.5)
    if different > most:
        raise ValueError(
            f"action: {different} different values in {n} rows look like measurements or ids; "
            "the actions must be a finite set. Bin a continuous action: replace it by its bin's "
            "midpoint, as (x // width + 0.5) * width does, with a width that gives 10 to 30 bins. "
            'Its propensity is then the chance of the whole bin, or else "estimate"'
        )
    logged = distinct(cells, counts)
    if declared is None:
        return logged
    names = _names(declared)
    found = [j for j in map(Labels(names).find, logged) if j is not None]
    if len(set(found)) < len(found):
        raise ValueError(f"action_names: one name stands for two of {listed(logged)}")
    return names


def action_positions(cells: pd.Series, labels: list[Any]) -> np.ndarray:
    """Give the positions of n logged actions among the A `labels`."""
    actions = codes(cells, labels)
    unknown = f"is an unknown action; action_names has {listed(labels)}"
    refuse(actions == UNKNOWN, cells, "action", unknown)
    missing = "is missing: every row needs an action"
    if cells.index.name != "line":
        missing += ' (pandas.read_csv loses actions called "None" or "NA"; Logs.read does not)'
    refuse(actions == MISSING, cells, "action", missing)
    return actions


def labelled(positions: np.ndarray, names: Sequence[Any]) -> pd.Categorical:
    """Give the labels at these positions as a Categorical, so that they are read as labels."""
    return pd.Categorical.from_codes(positions, pd.Index(names, dtype=object))


def logged_actions(
    given: Any,
    names: Sequence[Any] | None,
    n_actions: int | None,
    tables: Mapping[str, Any],
    per_action: Sequence[Any],
) -> tuple[np.ndarray, list[Any]]:
    """Give the n logged actions as integers from 0, and the A labels.

    Numbers are read as positions if the actions are declared: by `names`, by `n_actions`, by the
    n×A `tables`, or by an argument in `per_action` that has an entry for each number up to the
    largest. Anything else is read as labels. So are numbers that are out of range as positions,
    but occur in `names` or among the column headings of a table.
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
        sizes = [len(each) for each in per_action if _is_numbered(each)]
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
    cells = cells.astype(int) if cells.dtype.kind == "b" else cells
    actions = action_positions(cells, labels := action_labels(cells, names))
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


def _sorted(labels: list[Any]) -> list[Any]:
    return distinct(pd.Series(labels, dtype=object))


def _features(given: Any, labels: list[Any]) -> np.ndarray:
    """Give A×q numbers, from such a table, a dict by action, or a frame indexed by action."""
    given = as_frame(given)
    if isinstance(given, pd.Series | pd.DataFrame) and has_labels(given.index):
        given = dict(zip(given.index, matrix(given, "action_features"), strict=True))
    if isinstance(given, Mapping):
        given = by_action(given, labels, "action_features")
    if len(values := matrix(given, "action_features")) != len(labels):
        raise ValueError(
            f"the numbers of actions differ: action_features has {len(values)}, and the logs have "
            f"{len(labels)}: {listed(labels)}"
        )
    return values
