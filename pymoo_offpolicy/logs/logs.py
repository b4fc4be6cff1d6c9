"""The logged decisions that everything else learns from."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from inspect import signature
from itertools import chain
from os import PathLike
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import no_others, strict_keywords
from pymoo_offpolicy.logs import audit, checks, frames
from pymoo_offpolicy.logs.actions import logged_actions
from pymoo_offpolicy.logs.costs import Cost, cost_columns, cost_entries, encoded_cost
from pymoo_offpolicy.logs.digests import column_digests, log_digests
from pymoo_offpolicy.logs.estimation import estimated
from pymoo_offpolicy.logs.propensities import Propensities, stated
from pymoo_offpolicy.logs.units import Units
from pymoo_offpolicy.tables.cells import matrix, numbers
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.files import read_table
from pymoo_offpolicy.tables.frames import as_frame, in_library, library_of, same_index
from pymoo_offpolicy.tables.labels import several
from pymoo_offpolicy.tables.provenance import Provenance


class Truth(Protocol):
    """What simulated logs know about the world that made them. It is for scoring only."""

    def matches(self, benchmark: Any) -> bool:
        """Tell whether the logs were simulated from this benchmark."""

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """Give every action's mean rewards: rows×d → rows×A×m."""

    def fresh_contexts(self) -> np.ndarray:
        """Give a fixed sample of contexts that are not in the logs: rows×d."""


class Logs:
    """n logged decisions among A actions, with m objectives. Immutable; the input is copied.

    Args:
        contexts: n×d finite numbers, or a frame, which may hold categories and missing values.
        actions: n labels. Where `n_actions`, `action_names` or an n×A table declares the actions,
            numbers are positions from 0.
        rewards: n×m, or n for one objective, in your own units and signs.
        propensities: n (the logged action's), n×A (the whole distribution), a number that holds
            for every logged action, a dict by action, or "estimate".
        action_features: A×q.
        n_actions: A, if the actions are 0, 1, … and some were never logged.
        available: n×A booleans, the actions that were on offer in each row.
        names: the rewards' names; by default y1, y2, …
        maximize: one boolean, or one for each reward.
        bounds: name → (lowest, highest) that a reward can be. Rewards that take just 0 and 1 are
            taken to lie in [0, 1].
        groups: n labels. Rows with one label, such as a customer's, may depend on each other.
        costs: name → each action's known cost: a number, or the name of a column of `contexts`
            (x1, x2, … for an array). They follow the rewards, and are minimised.
        action_names: A labels; by default the logged ones, sorted.
        categorical: the columns of a frame of contexts whose numbers are labels.
        innocent: the contexts that `check_propensities` leaves untested.
        truth: what a simulator knows.

    >>> logs = Logs([[0.1], [0.7], [0.4]], [0, 1, 1], [1, 0, 1], 0.5, costs={"calls": [0, 2]})
    >>> logs
    Logs(3 rows, 1 features, 2 actions; maximize y1, minimize calls)
    >>> logs.rewards[1]
    array([0., 2.])
    """

    contexts: np.ndarray  # n×d, encoded
    actions: np.ndarray  # n
    rewards: np.ndarray  # n×m, with the logged action's costs
    action_features: np.ndarray | None  # A×q
    available: np.ndarray | None  # n×A
    groups: np.ndarray | None  # n codes from 0
    names: tuple[str, ...]
    maximize: tuple[bool, ...]
    encoding: Encoding
    truth: Truth | None
    _frame: pd.DataFrame | None
    _library: str | None
    _innocent: list[Any]
    _action_names: list[Any]
    _costs: dict[str, Cost]
    _bounds: dict[str, tuple[float, float]]
    _propensities: Propensities

    @strict_keywords
    def __init__(
        self,
        contexts: Any,
        actions: Any,
        rewards: Any,
        propensities: Any,
        *,
        action_features: Any = None,
        n_actions: int | None = None,
        available: Any = None,
        names: Sequence[str] | None = None,
        maximize: bool | Sequence[bool] = True,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        groups: Any = None,
        costs: Mapping[str, Any] | None = None,
        action_names: Sequence[Any] | None = None,
        categorical: Any = (),
        innocent: Any = (),
        truth: Truth | None = None,
    ) -> None:
        by_row = {"contexts": contexts, "actions": actions, "rewards": rewards, "groups": groups}
        columns = propensities.values() if isinstance(propensities, Mapping) else [propensities]
        for each in columns:
            same_index(**by_row, propensities=each, available=available)
        library = library_of(contexts)
        contexts, actions, rewards, propensities, available, groups = map(
            as_frame, (contexts, actions, rewards, propensities, available, groups)
        )
        actions, action_names = logged_actions(
            actions,
            action_names,
            n_actions,
            {"propensities": propensities, "available": available},
            [
                action_features,
                propensities if isinstance(propensities, Mapping) else None,
                *(costs.values() if isinstance(costs, Mapping) else ()),
            ],
        )
        if len(action_names) < 2:
            raise ValueError(
                f"the logs have a single action, {action_names[0]!r}, so there is nothing to choose"
            )
        frame = contexts.copy() if isinstance(contexts, pd.DataFrame) else None
        if frame is None:
            contexts = matrix(contexts, "contexts")
        rows = rewards.index if isinstance(rewards, pd.Series | pd.DataFrame) else None
        rewards = checks.rewards(rewards, names)
        groups = None if groups is None else checks.groups(groups)
        checks.same_length(len(actions), contexts=contexts, rewards=rewards, groups=groups)
        if action_features is not None:
            action_features = checks.action_features(action_features, action_names)
        if available is not None:
            available = checks.available(available, actions, action_names, rows)

        entries = cost_entries(costs, action_names)
        encoding = Encoding.fit(contexts, categorical=categorical, costs=cost_columns(entries))
        if frame is not None:
            contexts = encoding.transform(frame)
        costs = {
            name: encoded_cost(name, entries[name], action_names, encoding) for name in entries
        }
        names, maximize = checks.objectives(names, maximize, rewards.shape[1], list(costs))
        rewards = np.column_stack([rewards, *(c.logged(contexts, actions) for c in costs.values())])
        bounds = checks.bounds(bounds, pd.DataFrame(rewards, rows, names, copy=False), costs)

        if isinstance(propensities, str) and propensities == "estimate":
            propensities = estimated(contexts, actions, len(action_names), available, groups)
        else:
            propensities = stated(propensities, actions, action_names, available)

        self.__setstate__(
            {
                "contexts": contexts,
                "actions": actions,
                "rewards": rewards,
                "action_features": action_features,
                "available": available,
                "groups": groups,
                "names": names,
                "maximize": maximize,
                "encoding": encoding,
                "truth": truth,
                "_frame": frame,
                "_library": library,
                "_innocent": several(innocent),
                "_action_names": action_names,
                "_costs": costs,
                "_bounds": bounds,
                "_propensities": propensities,
            }
        )

    @classmethod
    @strict_keywords
    def from_frame(
        cls,
        frame: Any,
        *,
        context: Any = None,
        action: Any = None,
        propensity: Any = None,
        maximize: Any = (),
        minimize: Any = (),
        costs: Mapping[str, Any] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        group: Any = None,
        available: Any = None,
        action_features: Any = None,
        action_names: Sequence[Any] | None = None,
        categorical: Any = (),
        innocent: Any = (),
    ) -> "Logs":
        """Take logs from a table, and check their propensities against the logged actions.

        Args:
            frame: a table of pandas, polars or Arrow, with one row for each decision.
            context: the columns that were known before the decision. Required; may be empty.
            action: the column of the actions taken. Required.
            propensity: a column, a number, a dict from action to a number or to a column, or
                "estimate". An action that the dict leaves out gets the rest. Required.
            maximize: columns of outcomes.
            minimize: columns of outcomes. Objectives are in the order maximize, minimize, costs.
            costs: name → dict from action to its known cost, a number or a column. Such a column
                joins the contexts, so a policy needs it too.
            bounds: name → (lowest, highest) that an outcome can be.
            group: a column. Rows with one value may depend on each other.
            available: a dict from action to a column of yes or no, or n×A booleans. Actions
                that the dict leaves out were always available.
            action_features: a dict from action to q numbers, a frame indexed by action, or A×q.
            action_names: all the actions in order; by default the logged ones, sorted.
            categorical: the context columns whose numbers are labels.
            innocent: columns that the check of the propensities leaves untested, since you know
                them to be no id, no time of the decision, and no context recorded after it.
        """
        checks.required(context=context, action=action, propensity=propensity)
        table = frames.Table(frame, action, action_names)
        rewards, directions = table.rewards(maximize, minimize)
        priced = cost_columns(cost_entries(costs, table.action_names))
        contexts = table.contexts(context, priced, outcomes=rewards.columns, propensity=propensity)
        suspects = table.suspects([*rewards.columns, group], innocent)
        if isinstance(propensities := table.propensities(propensity), str) and group is None:
            # An estimate would learn each id's one action, and take the logger for deterministic.
            outcomes = checks.rewards(rewards, None)
            if ids := audit.repeated_ids(suspects, table.actions, None, outcomes):
                raise ValueError(ids)
        logs = cls(
            contexts,
            table.actions,
            rewards,
            propensities,
            action_features=action_features,
            available=table.available(available),
            names=list(rewards.columns),
            maximize=directions,
            bounds=bounds,
            groups=table.groups(group),
            costs=costs,
            action_names=table.action_names,
            categorical=categorical,
            innocent=innocent,
        )
        vars(logs).update(_library=library_of(frame), _contradiction=logs._audit(suspects))
        logs.check_propensities()
        # The columns that were not picked help to recognise the table when others are.
        found = logs._digests() | column_digests(logs.actions, table.numeric_columns())
        vars(logs)["provenance"] = Provenance(frozenset(found))
        return logs

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
        **options: Any,
    ) -> "Logs":
        """Read text with separated cells, JSON Lines, xlsx, or Parquet, which may be a folder.

        Args:
            path: the file or folder. Text may be compressed.
            encoding: that of a text file.
            decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
            sheet: the name of the sheet, where a workbook has several tables.
            **options: those of `from_frame`.
        """
        known = [*signature(cls.from_frame).parameters, *signature(cls.read).parameters]
        no_others("Logs.read", options, known)
        labels = [options.get("action"), options.get("group"), *several(options.get("categorical"))]
        table = read_table(path, encoding=encoding, decimal=decimal, sheet=sheet, labels=labels)
        logs = cls.from_frame(table, **options)
        # Numbers with "NA" among them were read as text, since "NA" might have been a label.
        assert logs._frame is not None
        for name in logs.encoding.numeric_columns:
            if logs._frame[name].dtype.kind not in "iuf":
                logs._frame[name] = numbers(logs._frame[name], "context")
        return logs

    @property
    def given_contexts(self) -> Any:
        """The contexts before encoding: a copy of the frame, in its library, or the n×d array."""
        return self.contexts if self._frame is None else in_library(self._frame, self._library)

    @property
    def action_names(self) -> list[Any]:
        """The A labels, in the order of every array's action axis."""
        return list(self._action_names)

    @property
    def n_actions(self) -> int:
        return len(self._action_names)

    @property
    def signs(self) -> np.ndarray:
        """m: 1 for an objective to maximise, -1 for one to minimise."""
        return np.where(self.maximize, 1.0, -1.0)

    @property
    def costs(self) -> dict[str, np.ndarray]:
        """The known objectives: name → A values, or n×A for one that differs by row."""
        return {name: cost.of(self.contexts) for name, cost in self._costs.items()}

    @property
    def cost_terms(self) -> dict[str, Cost]:
        """The known objectives, as functions of any encoded contexts."""
        return dict(self._costs)

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Name → (lowest, highest), for the objectives whose range is known."""
        return dict(self._bounds)

    @property
    def propensities(self) -> np.ndarray:
        """n×A if they were given as such a table, else n."""
        given = self._propensities.given
        return given if given.ndim == 1 else self._for_each_row(given)

    @property
    def logged_propensities(self) -> np.ndarray:
        """n: the probability with which each logged action was taken."""
        return self._propensities.logged

    @property
    def distribution(self) -> np.ndarray | None:
        """n×A: the whole logging distribution, if it is known. It may be a broadcast view."""
        table = self._propensities.distribution
        return None if table is None else self._for_each_row(table)

    @property
    def supported(self) -> np.ndarray:
        """n×A: the actions that the logger could take, as far as the logs show.

        It may be a broadcast view.
        """
        return self._for_each_row(self._propensities.supported)

    @property
    def propensities_estimated(self) -> bool:
        return self._propensities.estimated

    @cached_property
    def provenance(self) -> Provenance:
        """Digests by which these logs, and the parts split from them, are recognised."""
        return Provenance(frozenset(self._digests()))

    def check_propensities(self) -> None:
        """Raise a ValueError if the propensities contradict the actions, or are deterministic."""
        if self._contradiction:
            raise ValueError(self._contradiction)

    @cached_property
    def _contradiction(self) -> str | None:
        frame = pd.DataFrame() if self._frame is None else self._frame
        return self._audit([cells for _, cells in frame.items()])

    def _audit(self, suspects: list[pd.Series]) -> str | None:
        decisions = audit.Decisions(
            self.actions, self._action_names, self._propensities, self.groups
        )
        return audit.contradiction(
            decisions, self.contexts, self.encoding, self._measured, suspects, self._innocent
        )

    @property
    def _measured(self) -> np.ndarray:
        return self.rewards[:, : len(self.names) - len(self._costs)]

    @strict_keywords
    def split(self, holdout: float = 0.3, seed: Any = None) -> tuple["Logs", "Logs"]:
        """Split at random into (train, test), with about `holdout` of the rows in test.

        A group stays on one side. Both sides keep the actions, the encoding and the bounds.
        """
        if not (isinstance(holdout, float | np.floating) and 0 < holdout < 1):
            raise ValueError(f"holdout must be a share between 0 and 1, not {holdout!r}")
        units = Units(len(self), self.groups).codes
        sizes = np.bincount(units)
        if len(sizes) < 2:
            raise ValueError(
                f"cannot split logs of one {'row' if self.groups is None else 'group'}"
            )
        order = np.random.default_rng(seed).permutation(len(sizes))
        count = 1 + abs(sizes[order[:-1]].cumsum() - holdout * len(self)).argmin()
        held = np.isin(units, order[:count], kind="table")
        train, test = self._take(np.flatnonzero(~held)), self._take(np.flatnonzero(held))
        sides = self.provenance.split(train._digests(), test._digests())
        vars(train)["provenance"], vars(test)["provenance"] = sides
        return train, test

    def _take(self, rows: np.ndarray) -> "Logs":
        state = vars(self) | {
            "contexts": self.contexts[rows],
            "actions": self.actions[rows],
            "rewards": self.rewards[rows],
            "available": None if self.available is None else self.available[rows],
            "groups": None if self.groups is None else checks.groups(self.groups[rows]),
            "_frame": None if self._frame is None else self._frame.iloc[rows],
            "_propensities": self._propensities.take(rows),
        }
        part = object.__new__(type(self))
        part.__setstate__(state)
        return part

    def _digests(self) -> set[str]:
        return log_digests(self.actions, self.contexts, self._measured)

    def _for_each_row(self, table: np.ndarray) -> np.ndarray:
        return np.broadcast_to(table, (len(self), self.n_actions))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for value in (
            *state.values(),
            *chain(*self._costs.values()),
            *vars(self._propensities).values(),
        ):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Logs are immutable: cannot set {name!r}")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"Logs are immutable: cannot delete {name!r}")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Logs":
        return self

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        goals = ", ".join(
            f"{'maximize' if up else 'minimize'} {name}"
            for name, up in zip(self.names, self.maximize, strict=True)
        )
        return (
            f"Logs({len(self)} rows, {self.contexts.shape[1]} features, {self.n_actions} actions; "
            f"{goals}{'; estimated propensities' * self.propensities_estimated})"
        )
