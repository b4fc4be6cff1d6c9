"""The logged decisions that everything else learns from."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from inspect import signature
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import no_others, strict_methods
from pymoo_offpolicy._util.tasks import showing_progress
from pymoo_offpolicy.logs import checks, reading
from pymoo_offpolicy.logs.actions import Actions, logged_actions
from pymoo_offpolicy.logs.assembly import assembled, blaming
from pymoo_offpolicy.logs.base import BaseLogs, Contents
from pymoo_offpolicy.logs.blocks import Held, Storage
from pymoo_offpolicy.logs.columns import Roles
from pymoo_offpolicy.logs.disk.scanned import ScannedLogs
from pymoo_offpolicy.logs.disk.sources import copied
from pymoo_offpolicy.logs.disk.store import Scratch
from pymoo_offpolicy.logs.merging import joined_logs
from pymoo_offpolicy.logs.schema import Declaration, Schema, Truth
from pymoo_offpolicy.tables.files import read_table
from pymoo_offpolicy.tables.frames import as_frame, library_of, same_index
from pymoo_offpolicy.tables.labels import listed, several
from pymoo_offpolicy.tables.parts import parts_of

if TYPE_CHECKING:
    from dask.dataframe import DataFrame as DaskFrame

Table: TypeAlias = ArrayLike | IntoFrame
Columns: TypeAlias = Hashable | Iterable[Hashable]
ByAction: TypeAlias = Mapping[Any, Any]
FilePath: TypeAlias = str | PathLike[str]

ONLY_LOGGER = "logger-1"


@strict_methods
class Logs(BaseLogs):
    """n logged decisions among A actions, with m objectives. Immutable; the input is copied.

    Args:
        contexts: n×d finite numbers, or a frame, which may hold categories and missing values.
        actions: n labels. Where `n_actions`, `action_names` or an n×A table declares the actions,
            numbers are positions from 0, unless only the labels fit them.
        rewards: n×m, or n for one objective, in your own units and signs.
        propensities: n (the logged action's), n×A (the whole distribution), a number that holds
            for every logged action, a dict by action, or "estimate".
        action_features: A×q.
        n_actions: A, if the actions are 0, 1, … and some were never logged.
        available: n×A booleans, the actions that were on offer in each row.
        names: the rewards' names; by default y1, y2, …
        maximize: one boolean, or one for each reward: in order, or by name.
        bounds: name → (lowest, highest) that a reward can be. Rewards that take just 0 and 1 are
            taken to lie in [0, 1].
        groups: n labels. Rows with one label, such as a customer's, may depend on each other.
        times: n dates or numbers. `split` then holds out the latest rows.
        weights: n sampling weights: for how many decisions each row stands, in any scale. Rows of
            weight 0 are left out.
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

    def __init__(
        self,
        contexts: Table,
        actions: ArrayLike,
        rewards: Table,
        propensities: Table | ByAction,
        *,
        action_features: Table | ByAction | None = None,
        n_actions: int | None = None,
        available: Table | None = None,
        names: Sequence[str] | None = None,
        maximize: bool | Sequence[bool] = True,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        costs: Mapping[str, ByAction | ArrayLike] | None = None,
        action_names: Sequence[Hashable] | None = None,
        categorical: Columns = (),
        innocent: Columns = (),
        truth: Truth | None = None,
    ) -> None:
        by_row = {"contexts": contexts, "actions": actions, "rewards": rewards, "groups": groups}
        columns = propensities.values() if isinstance(propensities, Mapping) else [propensities]
        for each in columns:
            same_index(
                **by_row, times=times, weights=weights, propensities=each, available=available
            )
        library, rewards = library_of(contexts), as_frame(rewards)
        propensities, available = as_frame(propensities), as_frame(available)
        per_action = [
            action_features,
            propensities if isinstance(propensities, Mapping) else None,
            *(costs.values() if isinstance(costs, Mapping) else ()),
        ]
        tables = {"propensities": propensities, "available": available}
        taken, labels = logged_actions(
            as_frame(actions), action_names, n_actions, tables, per_action
        )
        space = Actions.of(labels, action_features, costs, None)
        if isinstance(rewards, pd.DataFrame) and Counter(several(names)) == Counter(set(rewards)):
            rewards = rewards[several(names)]
        rows, dated = checks.rows(
            space,
            as_frame(contexts),
            taken,
            rewards,
            propensities,
            available=available,
            groups=groups,
            times=times,
            weights=weights,
            counts=np.bincount(taken, minlength=len(labels)),
        )
        if rows.weights is not None and not rows.weights.all():
            rows = rows.take(np.flatnonzero(rows.weights))
            if not len(rows):
                raise ValueError(checks.NO_WEIGHT)
        outcomes = checks.outcomes(names, maximize, rows.rewards.shape[1], list(space.costs))
        declared = Declaration(
            space,
            outcomes,
            [checks.bounds(bounds, [*outcomes, *space.costs])],
            {ONLY_LOGGER: len(rows)},
            categorical=several(categorical),
            innocent=several(innocent),
            dated=dated,
            library=library,
            truth=truth,
        )
        storage, pieces = Storage(), [Held({ONLY_LOGGER: rows})]
        schema = Schema.infer(declared, storage, pieces)
        self._hold(Contents(schema, storage, assembled(schema, storage, pieces), None, False))

    @classmethod
    def from_frame(
        cls,
        frame: IntoFrame,
        *,
        context: Columns = None,
        action: Hashable = None,
        propensity: str | float | ByAction | Table | None = None,
        maximize: Columns = (),
        minimize: Columns = (),
        costs: Mapping[str, ByAction | ArrayLike] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        group: Hashable = None,
        time: Hashable = None,
        logger: Hashable = None,
        weight: Hashable = None,
        subgroups: Columns = (),
        available: ByAction | Table | None = None,
        action_features: Table | ByAction | None = None,
        action_names: Sequence[Hashable] | None = None,
        categorical: Columns = (),
        innocent: Columns = (),
        request: Hashable = None,
        slot: Hashable = None,
        features: Columns = (),
    ) -> "Logs":
        """Take logs from a table, and check their propensities against the logged actions.

        Args:
            frame: a table of pandas, polars or Arrow, with one row for each decision.
            context: the columns that were known before the decision. Required, unless there is a
                `request`; may be empty.
            action: the column of the actions taken. Required.
            propensity: a column, a number, a dict from action to a number or to a column, or
                "estimate". An action that the dict leaves out gets the rest. Required.
            maximize: columns of outcomes.
            minimize: columns of outcomes. Objectives are in the order maximize, minimize, costs.
            costs: name → dict from action to its known cost, a number or a column. Such a column
                joins the contexts, so a policy needs it too.
            bounds: name → (lowest, highest) that an outcome can be.
            group: a column. Rows with one value may depend on each other.
            time: a column of dates or numbers. `split` and `learn` then hold out the latest rows,
                unless groups persist over time.
            logger: a column that says which policy made each decision, if there were several. The
                current one is the latest by `time`, or else by the date or version in its label.
            weight: a column of sampling weights: for how many decisions a row stands, in any scale.
                Rows of weight 0 are left out, and their other cells are not read.
            subgroups: columns to report by. A policy uses them only if they are contexts too.
            available: a dict from action to a column of yes or no, or n×A booleans. Actions
                that the dict leaves out were always available.
            action_features: a dict from action to q numbers, a frame indexed by action, or A×q.
            action_names: all the actions in order; by default the logged ones, sorted.
            categorical: the context columns whose numbers are labels.
            innocent: columns that the check of the propensities leaves untested, since you know
                them to be no id, no time of the decision, and no context recorded after it.
            request: a column of ids, if each request brings its own candidates. The table then has
                a row for each candidate, `action` is its item, and each of the `costs` is a column.
                Only the shown rows need outcomes and a `propensity`: the chance in that slot.
            slot: with `request`, a column: 1, 2, … for what was shown, and empty or 0 for the rest.
                If it has both zeros and empty cells, 0 is the first slot.
            features: with `request`, the columns that differ between a request's candidates.
        """
        options = {name: value for name, value in locals().items() if name not in ("cls", "frame")}
        if not isinstance(table := as_frame(frame), pd.DataFrame):
            kind = type(frame).__name__
            raise ValueError(f"frame must be a table of pandas, polars or Arrow, not a {kind}")
        return cls._from_tables({ONLY_LOGGER: table}, Roles(**options), library=library_of(frame))

    @classmethod
    def _from_tables(cls, tables: dict[str, pd.DataFrame], roles: Roles, **declared: Any) -> "Logs":
        for name, table in tables.items():
            with blaming(name, tables):
                if not len(table):
                    raise ValueError("the logs are empty: the table has no rows")
        pieces = [reading.Piece(name, 0, Held(table)) for name, table in tables.items()]
        return cls._of(reading.read(pieces, roles, Storage(), **declared))

    @classmethod
    def read(
        cls,
        path: FilePath | Sequence[FilePath],
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
        **options: Any,
    ) -> "Logs":
        """Read text with separated cells, JSON Lines, xlsx, or Parquet, which may be a folder.

        Args:
            path: the file or folder; or a list with one for each logger, the current one last.
                Text may be compressed.
            encoding: that of a text file.
            decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
            sheet: the name of the sheet, where a workbook has several tables.
            **options: those of `from_frame`.
        """
        roles = _roles("read", options)
        how: dict[str, Any] = {"encoding": encoding, "decimal": decimal, "sheet": sheet}
        tables = {k: read_table(p, **how, labels=roles.labels) for k, p in _named(path).items()}
        return cls._from_tables(tables, roles, from_file=True)

    @classmethod
    def scan(
        cls,
        source: "FilePath | DaskFrame | Sequence[FilePath | DaskFrame]",
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
        scratch: FilePath | None = None,
        progress: bool = False,
        **options: Any,
    ) -> ScannedLogs:
        """Check logs that are too large for memory, and keep them on disk.

        The work runs on the current Dask client, or else in threads. So does that of `learn` and
        `evaluate`, which take the result.

        Args:
            source: what `read` takes, or a Dask frame.
            scratch: where to keep a shuffled copy of the rows while the result exists; by default
                Dask's temporary directory, or the system's. All workers must share it.
            progress: whether to draw a bar for each stage, on standard error.
            encoding, decimal, sheet, **options: as for `read`.
        """
        roles = _roles("scan", options)
        if not isinstance(roles.available, Mapping | None):
            raise ValueError("available: Logs.scan needs a dict from action to a column")
        if not isinstance(roles.propensity, str | Real | Mapping):
            raise ValueError('propensity: Logs.scan needs a column, a number, a dict or "estimate"')
        how: dict[str, Any] = {"encoding": encoding, "decimal": decimal, "sheet": sheet}
        parts = {k: parts_of(s, **how, labels=roles.labels) for k, s in _named(source).items()}
        storage = Scratch(scratch)
        try:
            with showing_progress(progress):
                pieces = copied(parts, storage, roles)
                return ScannedLogs(reading.read(pieces, roles, storage, from_file=True), cls)
        except BaseException:
            storage.remove()
            raise

    @classmethod
    def concat(cls, parts: "Sequence[Logs] | Mapping[str, Logs]") -> "Logs":
        """Join the logs of several loggers, in a list or by name, with the current one last.

        They need the same contexts and objectives, and may differ in their actions and categories.
        A group's label means the same group in all. An action's cost is the latest one given.
        If any part was scanned, the result is on disk too.
        """
        given = list(parts.values()) if isinstance(parts, Mapping) else parts
        if not (
            isinstance(given, Sequence) and given and all(isinstance(p, BaseLogs) for p in given)
        ):
            raise ValueError(
                "parts must be a list of Logs, or a dict of name to Logs, and not empty"
            )
        names = parts if isinstance(parts, Mapping) else _numbered(len(given))
        named = dict(zip(map(str, names), given, strict=True))
        for name, part in named.items():
            with blaming(name, named):
                part.check_propensities()
        contents = joined_logs(named, numbered=not isinstance(parts, Mapping))
        return (
            cast("Logs", ScannedLogs(contents, cls))
            if contents.storage.on_disk
            else cls._of(contents)
        )


def _roles(method: str, options: dict[str, Any]) -> Roles:
    known = [*signature(Roles).parameters, *signature(getattr(Logs, method)).parameters]
    no_others(f"Logs.{method}", options, known)
    return Roles(**options)


def _numbered(count: int) -> list[str]:
    return [f"logger-{j + 1}" for j in range(count)]


def _named(given: Any) -> dict[str, Any]:
    """Name each logger's table: by its path if there are several, and otherwise by its number."""
    is_list = isinstance(given, Iterable) and not (
        isinstance(given, str) or hasattr(given, "columns")
    )
    if not (tables := list(given) if is_list else [given]):
        raise ValueError("the list of files is empty")
    names = [
        str(table) if isinstance(table, str | PathLike) and len(tables) > 1 else number
        for table, number in zip(tables, _numbered(len(tables)), strict=True)
    ]
    if len(set(names)) < len(names):
        raise ValueError(f"a file is given twice among {listed(names)}")
    return dict(zip(names, tables, strict=True))
