"""The roles that `Logs.from_frame` gives to a table's columns, and picking those columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import KeywordError
from pymoo_offpolicy.logs import checks
from pymoo_offpolicy.logs.actions import Actions
from pymoo_offpolicy.logs.costs import cost_columns, is_name
from pymoo_offpolicy.tables.cells import numbers
from pymoo_offpolicy.tables.frames import as_frame, column, simplified
from pymoo_offpolicy.tables.labels import folded, listed, several

INDEX = "index"  # the name by which `innocent` refers to an index that has none


@dataclass(frozen=True)
class Roles:
    """The options of `Logs.from_frame`, which documents them."""

    context: Any = None
    action: Any = None
    propensity: Any = None
    maximize: Any = ()
    minimize: Any = ()
    costs: Mapping[str, Any] | None = None
    bounds: Mapping[str, tuple[float, float]] | None = None
    group: Any = None
    time: Any = None
    logger: Any = None
    weight: Any = None
    subgroups: Any = ()
    available: Any = None
    action_features: Any = None
    action_names: Sequence[Any] | None = None
    categorical: Any = ()
    innocent: Any = ()
    request: Any = None
    slot: Any = None
    features: Any = ()

    def __post_init__(self) -> None:
        for name in "features", *["context"] * (self.request is not None):
            if getattr(self, name) is None:
                object.__setattr__(self, name, ())
        for name in "context", "action", "propensity":
            if getattr(self, name) is None:
                raise KeywordError(f"{name} is required, and is never assumed")
        if self.request is not None:
            self._check_requests()
        elif self.slot is not None or several(self.features):
            raise KeywordError("slot and features describe candidates, so they need request too")

    def _check_requests(self) -> None:
        """Refuse the options that a table with a row for each candidate cannot have."""
        if self.slot is None:
            raise KeywordError("request needs slot, the column that says which rows were shown")
        for name in "available", "action_features", "action_names":
            if getattr(self, name) is not None:
                raise KeywordError(
                    f"{name} is for fixed actions. With request, the rows are the available "
                    "candidates, and the columns in features describe them"
                )
        if not isinstance(self.propensity, str | Real) or self.propensity == "estimate":
            raise ValueError(
                "propensity: with request, give a column or a number: the chance that the shown "
                "candidate had in its slot. It cannot be estimated for rankings"
            )
        costs = self.costs or {}
        if not (isinstance(costs, Mapping) and all(map(is_name, costs.values()))):
            raise ValueError("costs: with request, give a column for each, as in {'fee': 'fee'}")
        names = [*map(folded, (self.request, self.action, *self.describing))]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(
                f"{listed(twice)} is named twice among request, action, context and features"
            )

    @property
    def describing(self) -> list[Any]:
        """The columns that describe a candidate: the contexts, the features, and other costs."""
        names = [*several(self.context), *several(self.features)]
        costs = dict.fromkeys((self.costs or {}).values())
        return names + [name for name in costs if folded(name) not in map(folded, names)]

    def candidates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give the columns that a ranking reads, with the request first and the item last."""
        roles = dict.fromkeys(several(self.features), "features")
        roles |= dict.fromkeys(several(self.context), "context")
        roles |= {self.request: "request", self.action: "action"}
        names = self.request, *self.describing, self.action
        # A feature is read as a context is, so that it may hold vectors.
        for name in names:
            column(frame[:0], name, roles.get(name, "costs"))
        return _picked(frame, names, "context")

    @property
    def labels(self) -> list[Any]:
        """The columns whose numbers are labels, which a reader must not convert."""
        singles = self.action, self.group, self.logger, self.request
        return [*singles, *several(self.categorical), *several(self.subgroups)]

    @property
    def outcome_columns(self) -> list[Any]:
        return [*several(self.maximize), *several(self.minimize)]

    def outcomes(self, actions: Actions) -> dict[str, bool]:
        """Give each outcome's name, and whether it is maximised."""
        names = self.outcome_columns
        directions = [j < len(several(self.maximize)) for j in range(len(names))]
        return checks.outcomes(names, directions, len(names), list(actions.costs))

    def optional(self, frame: pd.DataFrame, role: str) -> pd.Series | None:
        """Give the column that has this `role`, or None if none was named."""
        return None if (name := getattr(self, role)) is None else column(frame, name, role)

    def weightless(self, frame: pd.DataFrame) -> np.ndarray:
        """Give the positions in `frame` of the rows that have a sampling weight of 0."""
        cells = self.optional(frame, "weight")
        return np.flatnonzero([] if cells is None else numbers(cells, "weight") == 0)

    def without(self, rows: np.ndarray) -> "Roles":
        """Leave some `rows` out of the arguments that were given as arrays, and not as columns."""

        def kept(given: Any) -> Any:
            if isinstance(given, Mapping):
                return {action: kept(each) for action, each in given.items()}
            if not np.ndim(given := as_frame(given)):
                return given
            own = np.setdiff1d(np.arange(len(given)), rows)
            return getattr(given, "iloc", np.asarray(given))[own]

        return replace(self, propensity=kept(self.propensity), available=kept(self.available))

    def rewards(self, frame: pd.DataFrame) -> pd.DataFrame:
        roles = "maximize", "minimize"
        return pd.concat([_picked(frame, getattr(self, role), role) for role in roles], axis=1)

    def contexts(self, frame: pd.DataFrame, actions: Actions) -> pd.DataFrame:
        """Give the context columns, followed by any other columns that hold costs."""
        picked, costs = _picked(frame, self.context, "context"), cost_columns(actions.costs)
        for name, what in costs.items():
            if folded(name) not in map(folded, picked.columns):
                picked[name] = column(frame, name, what)
        return self._known_beforehand(picked, "context", costs)

    def subgroup_columns(self, frame: pd.DataFrame) -> pd.DataFrame | None:
        """Give the columns to report by, or None if there are none."""
        picked = _picked(frame, dict.fromkeys(several(self.subgroups)), "subgroups")
        return self._known_beforehand(picked, "subgroups", {}) if picked.shape[1] else None

    def _known_beforehand(
        self, picked: pd.DataFrame, role: str, others: Mapping[str, str]
    ) -> pd.DataFrame:
        """Refuse columns that follow from the decision. `others` gives some another `role`."""
        later = {folded(name) for name in (self.action, *self.outcome_columns)}
        if leaks := [name for name in picked.columns if folded(name) in later]:
            raise ValueError(
                f"{others.get(leaks[0], role)}: {listed(leaks)} is the action or an outcome, "
                "and so is not known before the decision"
            )
        if isinstance(p := self.propensity, str) and folded(p) in map(folded, picked.columns):
            raise ValueError(
                f"{role}: {p!r} is the propensity of the action that was taken, "
                "and so is not known before the decision"
            )
        return picked

    def propensities(self, frame: pd.DataFrame) -> Any:
        """Give `propensity`, with columns in place of their names."""
        given = self.propensity
        if isinstance(given, str) and (given != "estimate" or given in frame):
            return column(frame, given, "propensity")
        if isinstance(given, Mapping):
            return {
                action: column(frame, p, "propensity") if isinstance(p, str) else p
                for action, p in given.items()
            }
        return given

    def check_headings(self, frame: pd.DataFrame) -> None:
        """Refuse a misspelt name of the most common columns, before a long table is read."""
        _picked(frame, self.context, "context")
        self.rewards(frame), self.propensities(frame), self.subgroup_columns(frame)
        for role in "action", "group", "time", "logger", "weight", "request", "slot":
            self.optional(frame, role)

    def suspects(self, frame: pd.DataFrame) -> list[pd.Series]:
        """Give the columns that the audit tests for being undeclared ids or times."""
        innocent = several(self.innocent)
        _picked(frame, [name for name in innocent if name != INDEX], "innocent")
        used = self.action, self.group, self.weight, *self.outcome_columns
        skipped = set(map(folded, (*used, *innocent)))
        return [cells for cells in flat_columns(frame) if folded(cells.name) not in skipped]


def _picked(frame: pd.DataFrame, names: Any, what: str) -> pd.DataFrame:
    columns = [column(frame, name, what) for name in several(names)]
    return pd.concat([frame.iloc[:, :0], *columns], axis=1)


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
