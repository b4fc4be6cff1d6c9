"""What must be settled over all pieces before any block is made: actions, loggers and encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.tasks import run
from pymoo_offpolicy.logs import frames
from pymoo_offpolicy.logs.costs import cost_columns, cost_entries
from pymoo_offpolicy.logs.disk.sources import ROW, Piece, Source, used
from pymoo_offpolicy.tables.cells import codes, distinct, numbers, rows_at
from pymoo_offpolicy.tables.encoding import Column, Encoding, spacing
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import Labels, folded, several
from pymoo_offpolicy.tables.parts import joined

COUNT = "\0count"
MOST_KINDS = 100_000  # of pairs of a logger and an action; more are ids or measurements


@dataclass(frozen=True)
class Logger:
    """The rows of one logger: a source's, or those that have this `label` in its logger column.

    Its `examples` are a row for each action that it took. A block is built with these, so that it
    knows of an action however rare that is.
    """

    name: str
    source: int
    label: Any
    options: dict[str, Any]
    examples: pd.DataFrame
    rows: int
    digests: frozenset[str]


class Layout(NamedTuple):
    """The `loggers` in order, and where each piece's rows of each stand in the joined log."""

    loggers: list[Logger]
    columns: list[Any]  # each source's logger column, or None
    starts: np.ndarray  # pieces × loggers

    def place(self, frame: pd.DataFrame, source: int, starts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give each row of a piece its logger's number, and its position in the joined log."""
        own = _owners(frame, self.loggers, source, self.columns[source])
        return own, starts[own] + pd.Series(own).groupby(own).cumcount().to_numpy()


def surveyed(sources: Sequence[Source], pieces: Sequence[Piece]) -> tuple[Layout, Encoding]:
    """Go through the pieces twice: for their kinds of rows, and for their contexts' values."""
    options, total = [source.options for source in sources], sum(each.rows for each in pieces)
    calls: list[tuple] = [(piece,) for piece in pieces]
    glances, examples = zip(*run(partial(_glance, options, total), calls, "Surveying"), strict=True)

    def of_source(tables: Sequence[pd.DataFrame], number: int) -> pd.DataFrame:
        return joined(
            [t for t, piece in zip(tables, pieces, strict=True) if piece.source == number]
        )

    seen = [(of_source(glances, k), of_source(examples, k)) for k in range(len(sources))]
    loggers = _loggers(sources, seen)
    columns = [each["logger"] for each in options]
    sizes = np.array(
        [
            np.bincount(_owners(t, loggers, p.source, columns[p.source]), t[COUNT], len(loggers))
            for t, p in zip(examples, pieces, strict=True)
        ],
        np.int64,
    )
    starts = sizes.T.cumsum().reshape(len(loggers), -1).T - sizes
    layout = Layout(loggers, columns, starts)

    rough = _rough_encoding(loggers, [glance for glance, _ in seen], total)
    calls = list(zip(pieces, starts, strict=True))
    values = run(partial(_values, layout, rough, total), calls, "Encoding")
    settled = [_settled(c, each) for c, *each in zip(rough, *values, strict=True)]
    return layout, Encoding(settled, by_name=True)


def _glance(options: list[Any], total: int, piece: Piece) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give evenly spaced rows, and the first row of each logger and action with its `COUNT`."""
    frame, own = piece.load(), options[piece.source]
    with rows_at(frame[ROW].to_numpy()):
        table = frames.Table(frame, own["action"], own["action_names"])
        if own["logger"] is not None:
            table.loggers(own["logger"])
    kinds = np.zeros(len(frame), np.int64)
    for what in "logger", "action":
        if own[what] is not None:
            kinds = kinds * len(frame) + pd.factorize(column(frame, own[what], what))[0]
    _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
    if len(first) > MOST_KINDS:
        raise ValueError(f"action: {len(first):,} different values look like ids; group them")
    examples = frame.iloc[first].assign(**{COUNT: counts}).sort_values(ROW)
    frame = used(frame, own)
    shown = frame[ROW].to_numpy() % spacing(total) == 0
    shown[first] = True
    for _, cells in frame.items():
        # A single value can settle a column's kind: its first, or a code such as 007.
        shown[cells.notna().to_numpy().argmax()] = True
        if isinstance(cells.dtype, pd.StringDtype):
            shown[cells.str.match("0[0-9]", na=False).to_numpy(bool).argmax()] = True
    return frame[shown], examples


def _loggers(sources: Sequence[Source], seen: Sequence[tuple[pd.DataFrame, ...]]) -> list[Logger]:
    """As in `Logs.read`, sources that declare no actions have those of them all."""
    taken = [
        label
        for source, (_, examples) in zip(sources, seen, strict=True)
        for label in _labels(examples, source.options["action"])
    ]
    everywhere, loggers = distinct(pd.Series(taken, dtype=object)), []
    for number, (source, (glance, examples)) in enumerate(zip(sources, seen, strict=True)):
        options = source.options | {"logger": None}
        if options["action_names"] is None:
            options["action_names"] = everywhere
        named, own = {source.name: None}, np.zeros(len(examples), int)
        if (heading := source.options["logger"]) is not None:
            table = frames.Table(glance, options["action"], options["action_names"])
            labels = _labels(examples, heading)
            order = list(map(Labels(labels).find, table.by_logger(heading, options["time"])))
            prefix = f"{source.name}, " * (len(sources) > 1)
            named = {f"{prefix}{labels[j]}": labels[j] for j in order if j is not None}
            own = codes(column(examples, heading, "logger"), named.values())
        for j, (name, label) in enumerate(named.items()):
            rows = examples[own == j]
            first = ~column(rows, options["action"], "action").duplicated().to_numpy()
            shown, count = rows[first].drop(columns=COUNT), int(rows[COUNT].sum())
            known = source.digests if heading is None else frozenset()
            loggers.append(Logger(name, number, label, options, shown, count, known))
    return loggers


def _labels(examples: pd.DataFrame, heading: Any) -> list[Any]:
    return distinct(column(examples, heading, "labels"), examples[COUNT].to_numpy())


def _owners(frame: pd.DataFrame, loggers: list[Logger], source: int, heading: Any) -> np.ndarray:
    own = np.flatnonzero([logger.source == source for logger in loggers])
    if heading is None:
        return own.repeat(len(frame))
    return own[codes(column(frame, heading, "logger"), [loggers[j].label for j in own])]


def _rough_encoding(loggers: list[Logger], glances: list[pd.DataFrame], total: int) -> list[Column]:
    """Tell numbers from categories, and refuse ids, by evenly spaced rows."""
    options = loggers[-1].options
    priced = cost_columns(cost_entries(options["costs"], options["action_names"]))
    table = frames.Table(glances[-1], options["action"], options["action_names"])
    names = table.contexts(options).columns
    contexts = joined(
        [pd.DataFrame({n: column(t, n, "context") for n in names}, t.index) for t in glances]
    )
    listed = {folded(n): n for each in loggers[:-1] for n in several(each.options["categorical"])}
    categorical = [*several(options["categorical"]), *(n for n in names if folded(n) in listed)]
    counts = np.full(len(contexts), spacing(total))
    with rows_at(np.concatenate([glance[ROW] for glance in glances])):
        encoding = Encoding.fit(contexts, categorical=categorical, costs=priced, counts=counts)
    return [each for each, _ in encoding.layout]


def _values(
    layout: Layout, columns: list[Column], total: int, piece: Piece, starts: np.ndarray
) -> list[Any]:
    """Give each category's count; or evenly spaced numbers, and whether any is missing."""
    frame, found = piece.load(), list[Any]()
    spaced = layout.place(frame, piece.source, starts)[1] % spacing(total) == 0
    for each in columns:
        cells = column(frame, each.name, "context")
        if each.categories is None:
            with rows_at(frame[ROW].to_numpy()):
                values = numbers(cells, "context")
            found.append((values[spaced], np.isnan(values).any()))
        else:
            index, labels = pd.factorize(cells, use_na_sentinel=False)
            found.append(pd.DataFrame({"label": labels, "count": np.bincount(index)}))
    return found


def _settled(rough: Column, found: list[Any]) -> Column:
    if rough.categories is not None:
        seen = joined(found)
        cells, counts = seen["label"].rename(rough.name), seen["count"].to_numpy()
        return Column.fit(cells, categorical=True, counts=counts)
    if rough.fill is None:
        return rough
    values = np.concatenate([values for values, _ in found])
    fill = float(np.median(finite)) if len(finite := values[np.isfinite(values)]) else rough.fill
    return replace(rough, fill=fill, missing=any(missing for _, missing in found))
