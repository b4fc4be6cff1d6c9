"""What a log holds once it has been checked, and the ways to take parts of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy.logs import splitting
from pymoo_offpolicy.logs.costs import Cost
from pymoo_offpolicy.logs.digests import log_digests
from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.tables.cells import numbers
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.frames import in_library
from pymoo_offpolicy.tables.provenance import Provenance

Result = TypeVar("Result")


class Truth(Protocol):
    """What simulated logs know about the world that made them. It is for scoring only."""

    def matches(self, benchmark: Any) -> bool:
        """Tell whether the logs were simulated from this benchmark."""

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """Give every action's mean rewards: rows×d → rows×A×m."""

    def fresh_contexts(self) -> np.ndarray:
        """Give a fixed sample of contexts that are not in the logs: rows×d."""


class Logger(NamedTuple):
    """One of several policies that wrote a log, and what is known of its own rows."""

    name: str
    propensities: Propensities
    provenance: Provenance


class Rows:
    """The contents of `Logs`. Immutable."""

    on_disk = False  # Scanned logs lack all that has a value for each row.
    contexts: np.ndarray  # n×d, encoded
    positions: np.ndarray  # n: each row's in the table that was given, from 0
    actions: np.ndarray  # n
    rewards: np.ndarray  # n×m, with the logged action's costs
    action_features: np.ndarray | None  # A×q
    available: np.ndarray | None  # n×A
    groups: np.ndarray | None  # n codes from 0
    times: np.ndarray | None  # n numbers; for dates, seconds since 1970
    names: tuple[str, ...]
    maximize: tuple[bool, ...]
    encoding: Encoding
    truth: Truth | None
    _frame: pd.DataFrame | None
    _library: str | None
    _available_columns: dict[Any, Any]
    _innocent: list[Any]
    _action_names: list[Any]
    _costs: dict[str, Cost]
    _bounds: dict[str, tuple[float, float]]
    _propensities: Propensities
    _group_labels: pd.Series | None
    _dated: bool
    _loggers: tuple[Logger, ...]  # Their rows follow each other. Empty for a single logger.

    @property
    def given_contexts(self) -> Any:
        """The contexts before encoding: a copy of the frame, in its library, or the n×d array."""
        return self.contexts if self._frame is None else in_library(self._frame, self._library)

    @property
    def available_columns(self) -> dict[Any, Any]:
        """Action label → the column that says where it is available, or None if none was named."""
        return {name: self._available_columns.get(name) for name in self._action_names}

    @property
    def contexts_and_availability(self) -> Any:
        """`given_contexts`, followed by those of the `available_columns` that are no contexts."""
        if self._frame is None or self.available is None:
            return self.given_contexts
        frame = self._frame.copy()
        for mask, name in zip(self.available.T, self.available_columns.values(), strict=True):
            if name is not None and name not in frame:
                frame[name] = mask
        return in_library(frame, self._library)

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
    def implied_distribution(self) -> np.ndarray | None:
        """n×A or 1×A: the logging distribution as given, implied by what was, or estimated."""
        implied = self._propensities.implied(self.actions)
        return self._propensities.estimates if implied is None else implied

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
        parts = tuple(logger.provenance for logger in self._loggers)
        return Provenance(frozenset(self._digests()), parts=parts)

    @property
    def loggers(self) -> dict[str, Self]:
        """Each logger's own rows, by its name. They follow each other, the current one last."""
        parts, start = {}, 0
        for name, propensities, provenance in self._loggers:
            rows = slice(start, start := start + len(propensities.logged))
            parts[name] = self._with(
                rows, _propensities=propensities, _loggers=(), provenance=provenance
            )
        return parts or {"logger-1": self}

    @strict_keywords
    def time_label(self, time: float) -> str:
        """Write one of the `times` as the user did: a date or a number."""
        return str(pd.Timestamp(time, unit="s").date()) if self._dated else f"{time:.12g}"

    @strict_keywords
    def place(self, row: int) -> str:
        """Say where a row stands in what the user gave."""
        index = None if self._frame is None else self._frame.index
        label = "" if index is None else f"{index.name or 'index'} {index[row]}"
        if self._loggers and label:
            ends = np.cumsum([len(each.propensities.logged) for each in self._loggers])
            return f"{label} of {self._loggers[ends.searchsorted(row, 'right')].name}"
        plain = index is None or str(index[row]) == str(self.positions[row])
        return f"row {self.positions[row]}" + ("" if plain else f" ({label})")

    @strict_keywords
    def split(self, holdout: float = 0.3, seed: Any = None) -> tuple[Self, Self]:
        """Split into (train, test), with about `holdout` of the rows in test.

        Those are the latest rows if the logs have times, and otherwise a random share. A group
        stays on one side. Both sides keep the actions, the encoding and the bounds.
        """
        return self._sides(
            splitting.held_out(Clusters(len(self), self.groups), self.times, holdout, seed)
        )

    def _sides(self, held: np.ndarray) -> tuple[Self, Self]:
        train, test = self._take(~held), self._take(held)
        sides, loggers = (train, test), [train.loggers, test.loggers]
        wholes = self.provenance.split(train._digests(), test._digests())
        parts = {
            name: provenance.split(
                *(own[name]._digests() if name in own else set() for own in loggers)
            )
            for name, _, provenance in self._loggers
        }
        for k, side in enumerate(sides):
            kept = tuple(each._replace(provenance=parts[each.name][k]) for each in side._loggers)
            provenance = replace(wholes[k], parts=tuple(each.provenance for each in kept))
            vars(side).update(_loggers=kept, provenance=provenance)
        return train, test

    @strict_keywords
    def map_blocks(self, function: Callable[[Self], Result]) -> list[Result]:
        """Call `function` on blocks of the rows, which are fair samples that keep groups whole."""
        count = splitting.count_blocks(len(self), self.n_actions, self.encoding.width)
        if count == 1:
            return [function(self)]
        blocks = splitting.hashes(np.arange(len(self)), self._group_labels) % count
        return [function(self._take(blocks == k)) for k in np.unique(blocks)]

    @strict_keywords
    def sample(self, rows: int | None = None) -> Self:
        """Give the rows to fit on: all, or about so many `rows` at random, with whole groups."""
        if rows is None or whole("rows", rows) >= len(self):
            return self
        units = Clusters(len(self), self.groups)
        order = np.random.default_rng(0).permutation(len(units))
        chosen = order[: 1 + units.sizes[order].cumsum().searchsorted(rows)]
        return self._take(np.isin(units.codes, chosen, kind="table"))

    @property
    def _measured(self) -> np.ndarray:
        return self.rewards[:, : len(self.names) - len(self._costs)]

    def _with_rewards(self, rewards: np.ndarray) -> Self:
        return self._with(slice(None), rewards=rewards, provenance=self.provenance)

    def _take(self, keep: np.ndarray) -> Self:
        """Keep the rows where the n booleans are true, under the provenance of all."""
        loggers, start = [], 0
        for each in self._loggers:
            if (own := keep[start : (start := start + len(each.propensities.logged))]).any():
                loggers.append(
                    each._replace(propensities=each.propensities.take(np.flatnonzero(own)))
                )
        rows = np.flatnonzero(keep)
        return self._with(
            rows,
            _propensities=self._propensities.take(rows),
            _loggers=tuple(loggers),
            provenance=self.provenance,
        )

    def _with(self, rows: np.ndarray | slice, **changes: Any) -> Self:
        state = dict(vars(self))
        for name in "contexts", "positions", "actions", "rewards", "available", "times":
            state[name] = None if state[name] is None else state[name][rows]
        for name in "_frame", "_group_labels":
            state[name] = None if state[name] is None else state[name].iloc[rows]
        state["groups"] = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        part = object.__new__(type(self))
        part.__setstate__(state | changes)
        return part

    def _convert_numbers(self) -> None:
        """Let policies get numbers for the contexts that a file spells as text."""
        assert self._frame is not None
        for name in self.encoding.numeric_columns:
            if self._frame[name].dtype.kind not in "iuf":
                self._frame[name] = numbers(self._frame[name], "context")

    def _digests(self) -> set[str]:
        return log_digests(self.actions, self.contexts, self._measured)

    def _for_each_row(self, table: np.ndarray) -> np.ndarray:
        return np.broadcast_to(table, (len(self), self.n_actions))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        nested = chain(*self._costs.values(), vars(self._propensities).values())
        for value in (*state.values(), *nested):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Logs are immutable: cannot set {name!r}")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"Logs are immutable: cannot delete {name!r}")

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        goals = ", ".join(
            f"{'maximize' if up else 'minimize'} {name}"
            for name, up in zip(self.names, self.maximize, strict=True)
        )
        return (
            f"Logs({len(self)} rows{' on disk' * self.on_disk}, "
            f"{self.encoding.width} features, {self.n_actions} actions; "
            f"{goals}{'; estimated propensities' * self.propensities_estimated})"
        )
