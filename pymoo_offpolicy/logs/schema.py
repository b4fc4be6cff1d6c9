"""What all rows of a log have in common, and how it is inferred from pieces of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.actions import Actions
from pymoo_offpolicy.logs.blocks import Handle, Storage
from pymoo_offpolicy.logs.costs import Cost, cost_columns, encoded_cost
from pymoo_offpolicy.logs.rows import Rows, RowsByLogger, collected
from pymoo_offpolicy.tables.cells import codes, distinct, numbers, rows_at
from pymoo_offpolicy.tables.column import Column, spacing
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.kinds import MAX_CATEGORIES
from pymoo_offpolicy.tables.labels import folded
from pymoo_offpolicy.tables.parts import joined
from pymoo_offpolicy.tables.requests import RequestEncoding

Bounds: TypeAlias = dict[str, tuple[float, float]]
Pieces: TypeAlias = Sequence[Handle[RowsByLogger]]

MAX_SUBGROUPS = 100
"""The most labels in one column of subgroups."""
NO_LABEL = "(missing)"
"""What a report calls the subgroup without a label. Rows with this very label belong to it."""


class Truth(Protocol):
    """What simulated logs know about the world that made them. It is for scoring only.

    Its methods take encoded contexts. If it has an `encoding`, the logs use that one.
    """

    def matches(self, benchmark: Any) -> bool:
        """Tell whether the logs were simulated from this benchmark."""

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """Give every action's mean rewards: rows×d → rows×A×m."""

    def fresh_contexts(self) -> np.ndarray:
        """Give a fixed sample of contexts that are not in the logs: rows×d."""


class RequestColumns(NamedTuple):
    """What describes a log whose requests bring their own candidates.

    Attributes:
        request, item: the names of those columns.
        context: the folded names of the columns that are the same throughout a request.
        shown: the `count` of decisions that showed each `label`, which may come more than once.
        size: the number of candidate rows for each decision, on average.
    """

    request: Any
    item: Any
    context: frozenset[str]
    shown: pd.DataFrame
    size: int

    def encoding(self, fitted: Encoding) -> RequestEncoding:
        """Divide the `fitted` columns into contexts and features, and add the most shown items."""
        context, features = (
            Encoding(
                [c for c, _ in fitted.layout if (folded(c.name) in self.context) is own],
                by_name=True,
            )
            for own in (True, False)
        )
        counts = self.shown.groupby("label", sort=False)["count"].sum().nlargest(MAX_CATEGORIES)
        items = distinct(counts.index.to_series(), counts.to_numpy())
        return RequestEncoding(self.request, context, features, self.item, items)


@dataclass(frozen=True)
class Declaration:
    """The part of a schema that is known before the contexts and rewards have been surveyed.

    Attributes:
        outcomes: the name of each measured objective, and whether it is maximised.
        bounds: the ranges that were given, in a dict for each log that is being joined.
        loggers: each logger's name and its number of rows, with the current one last.
        categorical, innocent: context columns, as for `Logs`.
        dated: whether the times are dates.
        library: that of the user's table, unless it is pandas.
        from_file: whether the table was read here, so that its text may become numbers.
        requests: None for fixed actions. With it, the `actions` are the slots.
    """

    actions: Actions
    outcomes: Mapping[str, bool]
    bounds: Sequence[Bounds]
    loggers: Mapping[str, int]
    categorical: Sequence[Any] = ()
    innocent: Sequence[Any] = ()
    dated: bool = False
    library: str | None = None
    from_file: bool = False
    truth: Truth | None = None
    requests: RequestColumns | None = None


@dataclass(frozen=True)
class Schema:
    """What all rows of a log have in common. Its splits, samples and blocks share it.

    Attributes:
        subgroups: for each column to report by, its labels.
    """

    declared: Declaration
    encoding: Encoding
    bounds: Bounds
    subgroups: Mapping[Any, list[Any]]

    @classmethod
    def infer(cls, declared: Declaration, storage: Storage, pieces: Pieces) -> "Schema":
        """Fit the encoding, find the bounds and list the subgroups, from the `pieces`.

        The first pass takes evenly spaced rows, which tell numbers from categories. Unless those
        are all the rows, a second pass counts each category and looks for missing numbers.
        """
        step, calls = spacing(sum(declared.loggers.values())), [(piece,) for piece in pieces]
        samples = storage.run(partial(_spaced_rows, step), calls, "Surveying")
        sample = Rows.stack([rows for piece in samples for rows in piece])
        contexts = sample.contexts if sample.frame is None else sample.frame
        if declared.requests and sample.frame is not None:
            contexts = sample.frame.iloc[:, :-1]  # The items are known already.
        known = getattr(declared.truth, "encoding", None)
        with rows_at(sample.positions):
            encoding = known or Encoding.fit(
                contexts,
                categorical=declared.categorical,
                costs=cost_columns(declared.actions.costs),
                counts=np.full(len(sample), step),
            )
        if not known and step > 1 and sample.frame is not None:
            columns = [column for column, _ in encoding.layout]
            found = storage.run(partial(_column_summaries, columns, step), calls, "Encoding")
            by_column = zip(columns, *(each for piece in found for each in piece), strict=True)
            encoding = Encoding([_refitted(c, each) for c, *each in by_column], by_name=True)
        encoding, subgroups = (
            declared.requests.encoding(encoding) if declared.requests else encoding,
            {},
        )
        if sample.subgroups is not None:
            counts = storage.run(_subgroup_counts, calls, "Finding subgroups")
            by_name = collected(each for piece in counts for each in piece)
            subgroups = {name: _subgroup_labels(name, joined(own)) for name, own in by_name.items()}
        return cls(declared, encoding, _bounds(declared, sample.rewards), subgroups)

    @cached_property
    def costs(self) -> dict[str, Cost]:
        """The known objectives, as linear functions of the encoded contexts."""
        return {
            name: encoded_cost(name, entries, self.encoding)
            for name, entries in self.declared.actions.costs.items()
        }

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.declared.outcomes, *self.declared.actions.costs)

    @property
    def size(self) -> int:
        """The number of rows in the user's table for each decision."""
        return self.declared.requests.size if self.declared.requests else 1

    @property
    def width(self) -> int:
        """The numbers that the work on a block holds for each decision."""
        return self.size * (len(self.declared.actions) + self.encoding.width)

    @property
    def several(self) -> bool:
        """Whether the log has several loggers."""
        return len(self.declared.loggers) > 1

    def outcomes(self, rows: Rows) -> np.ndarray:
        """Give the columns of `rows.rewards` that were measured, without the known costs."""
        return rows.rewards[:, : len(self.declared.outcomes)]


def _spaced_rows(step: int, piece: Handle[RowsByLogger]) -> list[Rows]:
    """Give every `step`-th row, and the single rows that can decide a column's kind or range."""
    found = []
    for rows in piece.load().values():
        shown = rows.spaced(step)
        for y in rows.rewards.T:
            shown[[y.argmin(), y.argmax(), ((y != 0) & (y != 1)).argmax()]] = True
        for _, cells in () if rows.frame is None or step == 1 else rows.frame.items():
            shown[cells.notna().to_numpy().argmax()] = True
            if pd.api.types.is_string_dtype(cells.dropna()):
                # One code such as 007 makes a column categorical.
                text = cells.astype("string[pyarrow]")
                shown[text.str.match("0[0-9]", na=False).to_numpy(bool).argmax()] = True
        unused: dict[str, Any] = dict.fromkeys(("propensities", "candidates", "table"))
        found.append(rows.take(np.flatnonzero(shown), **unused))
    return found


def _column_summaries(
    columns: list[Column], step: int, piece: Handle[RowsByLogger]
) -> list[list[Any]]:
    return [[_summary(c, step, rows) for c in columns] for rows in piece.load().values()]


def _summary(column: Column, step: int, rows: Rows) -> Any:
    """Give each category's count, or evenly spaced numbers and whether any number is missing."""
    assert rows.frame is not None
    cells = rows.frame[column.name]
    if column.categories is not None:
        return _counted(cells)
    if column.length:
        return np.empty(0), cells.isna().any()
    with rows_at(rows.positions):
        values = numbers(cells, "context")
    return values[rows.spaced(step)], np.isnan(values).any()


def _counted(cells: pd.Series) -> pd.DataFrame:
    index, labels = pd.factorize(cells, use_na_sentinel=False)
    return pd.DataFrame({"label": labels, "count": np.bincount(index)})


def _subgroup_counts(piece: Handle[RowsByLogger]) -> list[dict[Any, pd.DataFrame]]:
    tables = (rows.subgroups for rows in piece.load().values() if rows.subgroups is not None)
    return [{name: _counted(cells) for name, cells in table.items()} for table in tables]


def _subgroup_labels(name: Any, seen: pd.DataFrame) -> list[Any]:
    """List a column's labels in order, followed by None if some rows have no label."""
    labels = distinct(seen["label"], seen["count"].to_numpy())
    labels = [label for label in labels if label != NO_LABEL]
    if len(labels) > MAX_SUBGROUPS:
        raise ValueError(
            f"subgroups, column {name!r}: it has {len(labels):,} values, and the limit is "
            f"{MAX_SUBGROUPS}; merge them, or cut a number into ranges"
        )
    return labels + [None] * bool((codes(seen["label"], labels) < 0).any())


def _refitted(column: Column, summaries: list[Any]) -> Column:
    if column.categories is not None:
        seen = joined(summaries)
        cells, counts = seen["label"].rename(column.name), seen["count"].to_numpy()
        return Column.fit(cells, categorical=True, counts=counts)
    if column.fill is None:
        return column
    values = np.concatenate([values for values, _ in summaries])
    fill = float(np.median(finite)) if len(finite := values[np.isfinite(values)]) else column.fill
    return replace(column, fill=fill, missing=any(missing for _, missing in summaries))


def _bounds(declared: Declaration, rewards: np.ndarray) -> Bounds:
    """Give the known ranges, from `rewards` that include each outcome's extremes.

    An outcome that takes just 0 and 1 lies in [0, 1]. Of joined logs, the widest range is kept if
    all of them give one, or if all rows lie within it. A constant cost has its own range.
    """
    known, outcomes = {}, dict(zip(declared.outcomes, rewards.T, strict=False))
    for name in (*outcomes, *declared.actions.costs):
        y = outcomes.get(name, np.array([np.inf]))
        if set(pd.unique(y)) == {0, 1}:
            known[name] = 0.0, 1.0
        ends = [end for given in declared.bounds for end in given.get(name, ())]
        by_all = all(name in given for given in declared.bounds)
        if by_all or (ends and min(ends) <= y.min() and y.max() <= max(ends)):
            known[name] = min(ends), max(ends)
    for name, entries in declared.actions.costs.items():
        if not cost_columns({name: entries}):
            known[name] = min(map(float, entries)), max(map(float, entries))
    return known
