"""Known costs: for each action a number, or a column that differs from row to row.

Such a column is one of the encoded contexts, so the costs can be computed from the contexts.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import floats
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.labels import by_action, folded, listed


class Cost(NamedTuple):
    """One known objective, which is `constants + slopes @ context` for an encoded context."""

    constants: np.ndarray  # A
    slopes: np.ndarray  # A×d, with a 1 where an action's cost is that feature

    def of(self, contexts: np.ndarray) -> np.ndarray:
        """Give the costs in rows×d contexts: rows×A, or A if they are the same in all rows."""
        (used,) = np.nonzero(self.slopes.any(0))
        costs = self.constants + (contexts[:, used] @ self.slopes[:, used].T if len(used) else 0)
        costs.flags.writeable = False
        return costs

    def logged(self, contexts: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Give the cost of each row's own action (n)."""
        costs = np.broadcast_to(self.of(contexts), (len(actions), len(self.constants)))
        return costs[np.arange(len(actions)), actions]


def cost_entries(given: Mapping[str, Any] | None, action_names: list[Any]) -> dict[str, list[Any]]:
    """Give each known objective's A numbers or column names, from a list or a dict by action."""
    if not isinstance(given, Mapping | None):
        raise ValueError("costs must map a name to each action's cost")
    entries = {}
    for name, values in (given or {}).items():
        what = f"costs[{name!r}]"
        if isinstance(values, Mapping | pd.Series):
            values = by_action(dict(values), action_names, what)
        entries[name] = list(values) if np.iterable(values) and not isinstance(values, str) else []
        if len(entries[name]) != len(action_names) or any(map(np.ndim, entries[name])):
            raise ValueError(
                f"{what} must hold a cost for each of the {len(action_names)} actions: "
                "a number, or the name of a column"
            )
        constants = [0 if is_name(value) else value for value in entries[name]]
        floats(pd.Series(constants, pd.Index(action_names, name="action")), what)
    return entries


def cost_columns(entries: Mapping[str, list[Any]]) -> dict[str, str]:
    """Give the columns that `entries` name, each with the first argument that names it."""
    columns: dict[str, str] = {}
    for name, values in entries.items():
        for value in filter(is_name, values):
            columns.setdefault(value, f"costs[{name!r}]")
    return columns


def encoded_cost(name: str, values: list[Any], encoding: Encoding) -> Cost:
    """Make the `Cost` with these A `values`, by finding the columns among them in `encoding`."""
    what, slopes = f"costs[{name!r}]", np.zeros((len(values), encoding.width))
    features = {folded(column.name): where for column, where in encoding.layout}
    for action, value in enumerate(values):
        if is_name(value):
            if folded(value) not in features:
                raise ValueError(
                    f"{what}: {value!r} is neither a number nor one of the columns of contexts, "
                    f"{listed(encoding.columns)}"
                )
            slopes[action, features[folded(value)]] = 1
    return Cost(np.array([0.0 if is_name(value) else float(value) for value in values]), slopes)


def is_name(value: Any) -> bool:
    """Tell the name of a column from a number, which may also be written as text."""
    with suppress(TypeError, ValueError):
        float(value)
        return False
    return isinstance(value, str)
