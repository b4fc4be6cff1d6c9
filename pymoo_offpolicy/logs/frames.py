"""Picking the arguments of `Logs` from a table by the names of its columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import (
    by_action,
    codes,
    column,
    distinct,
    folded,
    key,
    listed,
    refuse,
    several,
)


class Table:
    """A frame of decisions, and the actions that it holds."""

    def __init__(self, frame: pd.DataFrame, action: Any, names: Sequence[Any] | None) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise ValueError(f"frame must be a pandas DataFrame, not {type(frame).__name__}")
        if not len(frame):
            raise ValueError("the logs are empty: the table has no rows")
        self._frame, self._action = frame, action
        cells = column(frame, action, "action")
        self.action_names = distinct(cells) if names is None else list(names)
        unknown = f"is an unknown action; action_names has {listed(self.action_names)}"
        self.actions = codes(cells, self.action_names, "action", unknown)
        missing = "is missing: every row needs an action"
        if frame.index.name != "line":
            missing += ' (pandas.read_csv loses actions called "None" or "NA"; Logs.read does not)'
        refuse(self.actions < 0, cells, "action", missing)

    def rewards(self, maximize: Any, minimize: Any) -> tuple[pd.DataFrame, list[bool]]:
        """Give the outcomes' columns, and whether each is maximised."""
        up, down = self._pick(maximize, "maximize"), self._pick(minimize, "minimize")
        return pd.concat([up, down], axis=1), [True] * up.shape[1] + [False] * down.shape[1]

    def contexts(self, names: Any, *, outcomes: Iterable[Any], propensity: Any) -> pd.DataFrame:
        picked = self._pick(names, "context")
        later = {folded(name) for name in (self._action, *outcomes)}
        if leaks := [name for name in picked.columns if folded(name) in later]:
            raise ValueError(
                f"context: {listed(leaks)} is the action or an outcome, "
                "and so is not known before the decision"
            )
        if isinstance(propensity, str) and folded(propensity) in map(folded, picked.columns):
            raise ValueError(
                f"context: {propensity!r} is the propensity of the action that was taken, "
                "and so is not known before the decision"
            )
        return picked

    def propensities(self, given: Any) -> Any:
        if isinstance(given, str) and (given != "estimate" or given in self._frame):
            return column(self._frame, given, "propensity")
        if isinstance(given, Mapping) and all(isinstance(v, str) for v in given.values()):
            return self._pick(by_action(given, self.action_names, "propensity"), "propensity")
        return given

    def action_features(self, given: Any) -> Any:
        if isinstance(given, pd.DataFrame):
            given = dict(zip(given.index, given.to_numpy(), strict=True))
        if isinstance(given, Mapping):
            return by_action(given, self.action_names, "action_features")
        return given

    def groups(self, name: Any) -> pd.Series | None:
        return None if name is None else column(self._frame, name, "group")

    def numeric_columns(self) -> Iterator[np.ndarray]:
        """Give every column of numbers, whether or not it was picked."""
        for _, cells in self._frame.items():
            if cells.dtype.kind in "iuf":
                yield cells.to_numpy(dtype=float, na_value=np.nan)

    def _pick(self, names: Any, what: str) -> pd.DataFrame:
        columns = [column(self._frame, name, what) for name in several(names)]
        return pd.concat([self._frame.iloc[:, :0], *columns], axis=1)


def available(frame: pd.DataFrame, given: Any, action_names: Sequence[Any]) -> Any:
    """Turn a dict from action to column into A columns; the actions left out are always there."""
    if not isinstance(given, Mapping):
        return given
    named = {key(action) for action in given}
    always = {action: None for action in action_names if key(action) not in named}
    names = by_action({**always, **given}, action_names, "available")
    yes = pd.Series(True, frame.index)
    return pd.concat([yes if n is None else column(frame, n, "available") for n in names], axis=1)
