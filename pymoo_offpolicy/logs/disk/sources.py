"""The tables to scan, and a copy of them in pieces that any worker can load."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util import tasks
from pymoo_offpolicy.logs import checks
from pymoo_offpolicy.logs.costs import is_name
from pymoo_offpolicy.logs.disk import store
from pymoo_offpolicy.logs.frames import label_columns
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import folded, listed, several
from pymoo_offpolicy.tables.parts import Part, parts_of, pieces_of

ROW = "\0row"  # The column that holds each row's position in its source.
_LISTS = "context", "maximize", "minimize"
_SINGLES = "action", "group", "time", "logger"


@dataclass(frozen=True)
class Source:
    """A table in `parts`, and the `options` of `Logs.from_frame` that make logs of it.

    Its `digests` are those of an earlier scan, by which a policy that learned from it is known.
    """

    name: str
    parts: list[Part]
    options: dict[str, Any]
    digests: frozenset[str] = frozenset()


class Piece(NamedTuple):
    """So many `rows` of the source with this number, from its row `start`."""

    path: Path
    source: int
    start: int
    rows: int

    def load(self) -> pd.DataFrame:
        frame, rows = store.load(self.path), np.arange(self.start, self.start + self.rows)
        if frame.index.names == [None]:
            frame.index = rows
        frame[ROW] = rows
        return frame


def sources_of(given: Any, reading: dict[str, Any], options: dict[str, Any]) -> list[Source]:
    """Take a file, a folder or a Dask frame, or a list with one for each logger."""
    checks.required(**{name: options[name] for name in ("context", "action", "propensity")})
    if not isinstance(options["available"], Mapping | None):
        raise ValueError("available: Logs.scan needs a dict from action to a column of yes or no")
    if not isinstance(options["propensity"], str | Real | Mapping):
        raise ValueError('propensity: Logs.scan needs a column, a number, a dict or "estimate"')
    if not (tables := list(given) if isinstance(given, list | tuple) else [given]):
        raise ValueError("source: the list is empty")
    names = [
        str(table) if isinstance(table, str | PathLike) else f"logger-{j}"
        for j, table in enumerate(tables, 1)
    ]
    if len(set(names)) < len(names):
        raise ValueError(f"a file is given twice among {listed(names)}")
    return [
        Source(name, parts_of(table, **reading, labels=label_columns(options)), options)
        for name, table in zip(names, tables, strict=True)
    ]


def copied(sources: Sequence[Source], folder: Path) -> list[Piece]:
    """Read each source once. A single file is read here, since its rows come only in turn."""
    pieces = []
    for number, source in enumerate(sources):
        calls = [(part, folder / f"piece-{number}-{k}") for k, part in enumerate(source.parts)]
        if len(calls) == 1 and isinstance(source.parts[0], partial):
            with tasks.progress_bar("Reading", unit=" rows", unit_scale=True) as bar:
                written = [_copy(source.options, *calls[0], bar)]
        else:
            written = tasks.run(partial(_copy, source.options), calls, "Reading")
        start = 0
        for path, rows in (each for part in written for each in part):
            pieces.append(Piece(path, number, start, rows))
            start += rows
        if not start:
            raise ValueError(f"the logs are empty: {source.name} has no rows")
    return pieces


def _copy(options: dict[str, Any], part: Part, stem: Path, bar: Any = None) -> list[tuple]:
    written = []
    for k, frame in enumerate(pieces_of(part)):
        used(frame[:1], options)
        store.save(path := stem.with_name(f"{stem.name}-{k}"), frame)
        written.append((path, len(frame)))
        if bar is not None:
            bar.update(len(frame))
    return written


def used(frame: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """Keep the columns that the `options` name, and refuse a name that is none of them."""
    named = [(name, what) for what in _LISTS for name in several(options[what])]
    named += [(options[what], what) for what in _SINGLES if options[what] is not None]
    named += [(name, "available") for name in _entries(options["available"]) if name is not None]
    named += cost_columns(options).items()
    for name in _entries(given := options["propensity"]) or [given]:
        if isinstance(name, str) and (name != "estimate" or name in frame):
            named.append((name, "propensity"))
    for name, what in named:
        column(frame[:0], name, what)
    wanted = {ROW, *(folded(name) for name, _ in named)}
    return frame.loc[:, [folded(heading) in wanted for heading in frame.columns]]


def cost_columns(options: Mapping[str, Any]) -> dict[str, str]:
    """Give the columns that hold costs, before the actions are known."""
    costs = options["costs"] if isinstance(options["costs"], Mapping) else {}
    return {
        entry: f"costs[{name!r}]"
        for name, entries in costs.items()
        for entry in _entries(entries)
        if is_name(entry)
    }


def _entries(by_action: Any) -> list[Any]:
    if isinstance(by_action, Mapping):
        return list(by_action.values())
    return list(by_action) if isinstance(by_action, list | tuple | pd.Series) else []
