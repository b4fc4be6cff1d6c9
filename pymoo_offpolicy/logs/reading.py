"""From tables to the contents of a log, in the same passes whether they are in memory or on disk.

1. A census of each piece finds the actions, the loggers and the format of the dates.
2. Each piece is parsed into `Rows`, and every cell is checked.
3. `Schema.infer` fits the encoding and finds the bounds.
4. Each logger's propensities are audited, on as many of its rows as a block holds.
5. The rows are shuffled into blocks, and their provenance is recorded.

A table with a row for each candidate is first reduced to its decisions, by `requests`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import borrowed_threads
from pymoo_offpolicy._util.tasks import release_memory
from pymoo_offpolicy.logs import auditing, checks
from pymoo_offpolicy.logs.actions import Actions, action_labels, action_positions
from pymoo_offpolicy.logs.assembly import assembled, blaming, encoded
from pymoo_offpolicy.logs.base import Contents
from pymoo_offpolicy.logs.blocks import Handle, Storage
from pymoo_offpolicy.logs.columns import Roles
from pymoo_offpolicy.logs.digests import column_digests
from pymoo_offpolicy.logs.loggers import in_order
from pymoo_offpolicy.logs.recognition import provenance_of
from pymoo_offpolicy.logs.requests import ShownRows, decisions_of
from pymoo_offpolicy.logs.rows import Rows, RowsByLogger, collected
from pymoo_offpolicy.logs.schema import Declaration, Schema
from pymoo_offpolicy.tables import dates
from pymoo_offpolicy.tables.cells import codes, distinct, refuse, rows_at
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import several
from pymoo_offpolicy.tables.masks import from_columns
from pymoo_offpolicy.tables.parts import joined
from pymoo_offpolicy.tables.provenance import Provenance
from pymoo_offpolicy.tables.requests import naming_features


class Piece(NamedTuple):
    """Consecutive rows of the table called `source`, from its row `start` on.

    If it is `renumbered`, an index without a name is replaced by the positions in that table.
    The rows at the positions `skipped` within the piece are left out.
    """

    source: str
    start: int
    frame: Handle[pd.DataFrame]
    renumbered: bool = False
    skipped: np.ndarray | None = None

    def load(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Give the rows, and their positions in the whole table."""
        frame = self.frame.load()
        positions = np.arange(self.start, self.start + len(frame))
        if self.renumbered and frame.index.names == [None]:
            frame.index = positions
        if self.skipped is None or not len(self.skipped):
            return frame, positions
        positions = np.delete(positions, self.skipped)
        return frame.iloc[positions - self.start], positions


@dataclass(frozen=True)
class _Logger:
    """One logger of a table.

    Attributes:
        label: its value in the logger column.
        counts: A, how often it took each action.
        first, last: the positions of its first and last rows.
    """

    name: str
    label: Any
    counts: np.ndarray
    first: int
    last: int


class _Parsed(NamedTuple):
    """A parsed piece. For each logger it has the rows to audit, and the sum of the times."""

    rows: Handle[RowsByLogger]
    samples: dict[str, Handle[Rows]]
    times: dict[str, float]
    dated: bool


@borrowed_threads()
def read(
    pieces: Sequence[Piece | ShownRows], roles: Roles, storage: Storage, **declared: Any
) -> Contents:
    """Make a log from the `pieces` of its tables. `declared` holds fields of `Declaration`."""
    if roles.request is not None:
        with naming_features(roles.describing[len(several(roles.context)) :]):
            pieces, roles, requests = decisions_of(pieces, roles, storage)
            return _read(pieces, roles, storage, declared | {"requests": requests})
    if roles.weight is not None:
        pieces, roles = _without_weightless(pieces, roles, storage)
    return _read(pieces, roles, storage, declared)


def _read(
    pieces: Sequence[Piece | ShownRows], roles: Roles, storage: Storage, declared: dict[str, Any]
) -> Contents:
    """Make a log from `pieces` that have a row for each decision."""
    least, size = (1, declared["requests"].size) if "requests" in declared else (2, 1)
    sources, calls = list(dict.fromkeys(p.source for p in pieces)), [(p,) for p in pieces]
    found = storage.run(partial(_census, roles, sources), calls, "Counting")
    census = joined([pairs for pairs, _ in found])
    labels = action_labels(census["action"], roles.action_names, census["rows"].to_numpy())
    actions = Actions.of(labels, roles.action_features, roles.costs, roles.available, least=least)
    outcomes = roles.outcomes(actions)
    bounds = checks.bounds(roles.bounds, [*outcomes, *actions.costs])
    loggers = {
        source: _loggers(own, labels, f"{source}, " if roles.logger and len(sources) > 1 else "")
        for source, own in census.groupby("source", sort=False)
    }

    date_format = reduce(or_, (each for _, each in found))
    shared = not declared.get("from_file")
    parse = partial(_parse, roles, actions, loggers, date_format, storage, size, shared)
    parsed = storage.run(parse, calls, "Checking")
    storage.discard(piece.frame for piece in pieces)

    sizes, rows = _sizes_in_order(loggers, parsed), [each.rows for each in parsed]
    declared |= {"categorical": several(roles.categorical), "innocent": several(roles.innocent)}
    declaration = Declaration(actions, outcomes, [bounds], sizes, dated=parsed[0].dated, **declared)
    schema = Schema.infer(declaration, storage, rows)

    samples = collected(each.samples for each in parsed)
    audited = storage.run(partial(_audit, roles, schema, storage), [*samples.items()], "Auditing")
    storage.discard(sample for own in samples.values() for sample in own)
    if len(whole := [own for own, _ in audited if own is not None]) == len(sizes):
        storage.discard(rows)
        rows = whole  # The audit has already encoded every row.

    blocks = assembled(schema, storage, rows)
    known = {name: each for name, (_, each) in zip(samples, audited, strict=True)}
    release_memory()
    provenance = provenance_of(schema, storage, blocks, known)
    release_memory()
    return Contents(schema, storage, blocks, provenance)


def _without_weightless(
    pieces: Sequence[Any], roles: Roles, storage: Storage
) -> tuple[list[Piece], Roles]:
    """Leave out the rows of weight 0, and any piece that has no others."""
    sources = {piece.source for piece in pieces}
    found = storage.run(partial(_weightless, roles, sources), [*zip(pieces)], "Weighing")
    kept = [
        piece._replace(skipped=rows)
        for piece, (rows, size) in zip(pieces, found, strict=True)
        if len(rows) < size
    ]
    if not kept:
        raise ValueError(checks.NO_WEIGHT)
    return kept, roles.without(kept[0].skipped)  # Only a log of one piece can be given arrays.


def _weightless(roles: Roles, sources: set[str], piece: Piece) -> tuple[np.ndarray, int]:
    frame, positions = piece.load()
    with blaming(piece.source, list(sources)), rows_at(positions):
        return roles.weightless(frame), len(frame)


def _census(
    roles: Roles, sources: list[str], piece: Piece | ShownRows
) -> tuple[pd.DataFrame, dates.DateFormat]:
    """Tabulate the pairs of a logger and an action in a piece, and the format of its dates."""
    frame, positions = piece.load()
    with blaming(piece.source, sources), rows_at(positions):
        action, logger = column(frame, roles.action, "action"), roles.optional(frame, "logger")
        pairs = action_positions(action, action_labels(action, roles.action_names))
        if logger is not None:
            own = codes(logger, distinct(logger))
            refuse(own < 0, logger, "logger", "is missing: every row needs a logger")
            pairs = pairs + (pairs.max() + 1) * own
        times = roles.optional(frame, "time")
    # Each spelling of an action is counted by itself, since the most frequent one is its label.
    spellings = pd.factorize(action)[0]
    kinds = pairs * (spellings.max() + 1) + spellings
    census = pd.Series(positions).groupby(kinds).agg(rows="size", first="min", last="max")
    first = positions.searchsorted(census["first"].to_numpy())
    census["source"], census["action"] = piece.source, action.iloc[first].array
    census["logger"] = piece.source if logger is None else logger.iloc[first].array
    return census, dates.DateFormat() if times is None else dates.DateFormat.of(times)


def _loggers(census: pd.DataFrame, actions: list[Any], prefix: str) -> list[_Logger]:
    """List the loggers in the `census` of one table."""
    labels = distinct(census["logger"], census["rows"].to_numpy())
    own, taken = codes(census["logger"], labels), codes(census["action"], actions)
    counts = np.zeros((len(labels), len(actions)), np.int64)
    np.add.at(counts, (own, taken), census["rows"].to_numpy())
    spans = census.groupby(own).agg({"first": "min", "last": "max"}).to_numpy()
    return [
        _Logger(f"{prefix}{label}", label, row, *span)
        for label, row, span in zip(labels, counts, spans, strict=True)
    ]


def _parse(
    roles: Roles,
    actions: Actions,
    loggers: Mapping[str, list[_Logger]],
    date_format: dates.DateFormat,
    storage: Storage,
    size: int,
    shared: bool,
    piece: Piece | ShownRows,
) -> _Parsed:
    """Check every cell of a piece, and store its rows with the columns that are in use."""
    (whole, positions), own = piece.load(), loggers[piece.source]
    members: dict[Any, Any] = {0: slice(None)}
    if (cells := roles.optional(whole, "logger")) is not None:
        members = pd.Series(positions).groupby(codes(cells, [each.label for each in own])).indices
    by_logger, samples, dated = {}, {}, False
    candidates = piece.candidates.load() if isinstance(piece, ShownRows) else None
    for number, index in members.items():
        logger, frame = own[number], whole.iloc[index]
        with blaming(logger.name, own if len(own) > 1 else loggers), rows_at(positions[index]):
            rows, dated = checks.rows(
                actions,
                roles.contexts(frame, actions),
                action_positions(column(frame, roles.action, "action"), actions.labels),
                roles.rewards(frame),
                roles.propensities(frame),
                available=from_columns(frame, roles.available, actions.labels),
                groups=roles.optional(frame, "group"),
                times=roles.optional(frame, "time"),
                weights=roles.optional(frame, "weight"),
                subgroups=roles.subgroup_columns(frame),
                date_format=date_format,
                counts=logger.counts,
                shared=shared,
            )
        by_logger[logger.name] = rows = replace(rows, candidates=candidates and candidates[index])
        count = storage.count_blocks(logger.counts.sum(), size * (len(actions) + frame.shape[1]))
        samples[logger.name] = _thinned(replace(rows, table=frame), count)
    handles = dict(zip(samples, storage.put(*samples.values()), strict=True))
    times = {name: rows.times.sum() for name, rows in by_logger.items() if rows.times is not None}
    return _Parsed(storage.put(by_logger)[0], handles, times, dated)


def _thinned(rows: Rows, count: int) -> Rows:
    """Keep about one in `count` groups. The sample for a larger count lies within this one."""
    return rows if count == 1 else rows.take(np.flatnonzero(rows.keys() < 2**64 // int(count)))


def _sizes_in_order(loggers: Mapping[str, list[_Logger]], parsed: list[_Parsed]) -> dict[str, int]:
    """Give each logger's number of rows: in the order of the tables, and within each by time."""
    times, sizes = collected(each.times for each in parsed), dict[str, int]()
    for own in loggers.values():
        table = pd.DataFrame(
            [(each.name, each.counts.sum(), each.first, each.last) for each in own],
            [str(each.label) for each in own],
            ["name", "rows", "first", "last"],
        )
        if times:
            table["time"] = table["name"].map(times).map(sum) / table["rows"]
        sizes |= table.loc[in_order(table)].set_index("name")["rows"].to_dict()
    return sizes


def _audit(
    roles: Roles, schema: Schema, storage: Storage, name: str, samples: list[Handle[Rows]]
) -> tuple[Handle[RowsByLogger] | None, Provenance]:
    """Refuse a logger whose sample contradicts its propensities.

    Returns:
        The encoded sample if it holds all of the logger's rows, and the digests of the table's
        numeric columns. These recognise the table when other columns are picked from it.
    """
    sizes = schema.declared.loggers
    rows = Rows.stack([sample.load() for sample in samples])
    assert rows.table is not None
    width = schema.width + schema.size * rows.table.shape[1]
    if not len(rows := _thinned(rows, storage.count_blocks(sizes[name], width))):
        return None, Provenance()  # The logger has a few large groups, and none was drawn.
    table = rows.table
    assert table is not None
    with blaming(name, sizes):
        suspects = roles.suspects(table)
        if not (complete := len(rows) == sizes[name]):
            suspects = [cells for cells in suspects if not auditing.is_row_number(cells, rows)]
        auditing.check_ids(rows, suspects)
        auditing.check(schema, rows := encoded(schema, rows), suspects)
    if not complete:
        return None, Provenance()
    return storage.put({name: rows})[0], Provenance(column_digests(rows.taken, table))
