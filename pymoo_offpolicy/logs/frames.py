"""Picking the arguments of `Logs` from a table by the names of its columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs import checks
from pymoo_offpolicy.logs.actions import by_label, labelled
from pymoo_offpolicy.logs.costs import cost_columns, cost_entries
from pymoo_offpolicy.tables.cells import codes, distinct, refuse
from pymoo_offpolicy.tables.dates import moments
from pymoo_offpolicy.tables.frames import as_frame, column, simplified
from pymoo_offpolicy.tables.labels import by_action, folded, listed, several
from pymoo_offpolicy.tables.masks import from_columns

INDEX = "index"  # what an index without a name is called
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"


class Table:
    """A frame of decisions, and the actions that it holds."""

    def __init__(self, frame: Any, action: Any, names: Sequence[Any] | None) -> None:
        self._frame, self._action = as_frame(frame), action
        if not isinstance(self._frame, pd.DataFrame):
            kind = type(frame).__name__
            raise ValueError(f"frame must be a table of pandas, polars or Arrow, not a {kind}")
        if not len(self._frame):
            raise ValueError("the logs are empty: the table has no rows")
        self.actions, self.action_names = by_label(column(self._frame, action, "action"), names)

    def arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Give the arguments of `Logs`, from all the `options` of `Logs.from_frame`."""
        rewards, directions = self.rewards(options["maximize"], options["minimize"])
        same = "action_features", "bounds", "costs", "categorical", "innocent"
        return {
            "contexts": self.contexts(options),
            "actions": labelled(self.actions, self.action_names),
            "rewards": rewards,
            "propensities": self.propensities(options["propensity"]),
            "available": from_columns(self._frame, options["available"], self.action_names),
            "names": list(rewards.columns),
            "maximize": directions,
            "groups": self.optional(options["group"], "group"),
            "times": self.optional(options["time"], "time"),
            "action_names": self.action_names,
            **{name: options[name] for name in same},
        }

    def available_columns(self, given: Any) -> dict[Any, Any]:
        """Give each action's column of availability, where `given` names columns."""
        if not isinstance(given, Mapping):
            return {}
        names = by_action(given, self.action_names, "available", optional=len(self.action_names))
        return dict(zip(self.action_names, names, strict=True))

    def rewards(self, maximize: Any, minimize: Any) -> tuple[pd.DataFrame, list[bool]]:
        """Give the outcomes' columns, and whether each is maximised."""
        up, down = self._pick(maximize, "maximize"), self._pick(minimize, "minimize")
        return pd.concat([up, down], axis=1), [True] * up.shape[1] + [False] * down.shape[1]

    def contexts(self, options: Mapping[str, Any]) -> pd.DataFrame:
        """Give the context columns, and then any others that hold costs."""
        outcomes = *several(options["maximize"]), *several(options["minimize"])
        costs = cost_columns(cost_entries(options["costs"], self.action_names))
        picked, propensity = self._pick(options["context"], "context"), options["propensity"]
        for name, what in costs.items():
            if folded(name) not in map(folded, picked.columns):
                picked[name] = column(self._frame, name, what)
        later = {folded(name) for name in (self._action, *outcomes)}
        if leaks := [name for name in picked.columns if folded(name) in later]:
            raise ValueError(
                f"{costs.get(leaks[0], 'context')}: {listed(leaks)} is the action or an outcome, "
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
        if isinstance(given, Mapping):
            return {
                action: column(self._frame, p, "propensity") if isinstance(p, str) else p
                for action, p in given.items()
            }
        return given

    def suspects(self, used: Iterable[Any], innocent: Any) -> list[pd.Series]:
        """Give the columns that may be ids or times: all but the `used` and `innocent` ones."""
        self._pick([name for name in several(innocent) if name != INDEX], "innocent")
        skipped = set(map(folded, (self._action, *used, *several(innocent))))
        return [cells for cells in flat_columns(self._frame) if folded(cells.name) not in skipped]

    def optional(self, name: Any, what: str) -> pd.Series | None:
        return None if name is None else column(self._frame, name, what)

    def loggers(self, logger: Any) -> tuple[np.ndarray, list[Any]]:
        """Give each row's position among the labels in the column `logger`, and those labels."""
        cells = column(self._frame, logger, "logger")
        own = codes(cells, labels := distinct(cells))
        refuse(own < 0, cells, "logger", "is missing: every row needs a logger")
        return own, labels

    def by_logger(self, logger: Any, time: Any) -> dict[str, pd.DataFrame]:
        """Give each logger's rows, the current one last."""
        own, labels = self.loggers(logger)
        # A time of its own settles the order, and so does a label that is a date or has a number.
        names = pd.Series(labels, dtype=object).astype(str)
        if time is not None:
            order = (
                pd.Series(checks.times(column(self._frame, time, "time"))[0]).groupby(own).mean()
            )
        elif moments(names) is not None:
            order = checks.times(names)[0]
        elif names.str.replace(_NUMBER, "", n=1, regex=True).nunique() == 1:
            order = names.str.extract(f"({_NUMBER})")[0].astype(float)
        elif np.count_nonzero(np.diff(own)) < len(labels):
            order = np.unique(own, return_index=True)[1]
        else:
            raise ValueError(
                f"logger: nothing shows which of {listed(labels)} is the current one; give time, "
                "number them, or put each one's rows together with the current one last"
            )
        return {names[k]: self._frame[own == k] for k in np.argsort(np.array(order), kind="stable")}

    def numeric_columns(self) -> Iterator[np.ndarray]:
        """Give every column of numbers, whether or not it was picked."""
        for _, cells in self._frame.items():
            if cells.dtype.kind in "iuf":
                yield cells.to_numpy(dtype=float, na_value=np.nan)

    def _pick(self, names: Any, what: str) -> pd.DataFrame:
        columns = [column(self._frame, name, what) for name in several(names)]
        return pd.concat([self._frame.iloc[:, :0], *columns], axis=1)


def label_columns(options: Mapping[str, Any]) -> list[Any]:
    """Name the columns whose numbers are labels, by the `options` of `Logs.from_frame`."""
    return [*map(options.get, ("action", "group", "logger")), *several(options.get("categorical"))]


def all_actions(tables: Mapping[str, pd.DataFrame], action: Any) -> list[Any]:
    """List the actions that any of the `tables` holds."""
    checks.required(action=action)
    labels = [distinct(column(table, action, f"{name}: action")) for name, table in tables.items()]
    return distinct(pd.Series([label for each in labels for label in each], dtype=object))


def flat_columns(frame: pd.DataFrame) -> list[pd.Series]:
    """Give the columns whose cells hold one value, and an index that is more than row numbers."""
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    index = [
        pd.Series(level, frame.index, name=INDEX if level.name is None else level.name)
        for level in levels
        if level.name != "line" and (level.name is not None or level.dtype.kind not in "iuf")
    ]
    columns = *(cells for _, cells in frame.items()), *index
    return [simplified(cells, "frame") for cells in columns if _is_flat(cells)]


def _is_flat(cells: pd.Series) -> bool:
    first = cells.iloc[cells.notna().to_numpy().argmax()]
    return pd.api.types.is_scalar(first) and not isinstance(first, complex)
