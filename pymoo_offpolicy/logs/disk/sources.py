"""Copying the tables to scan into pieces that any worker can load."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pymoo_offpolicy._util import tasks
from pymoo_offpolicy.logs.blocks import Storage
from pymoo_offpolicy.logs.columns import Roles
from pymoo_offpolicy.logs.reading import Piece
from pymoo_offpolicy.tables.parts import Part, pieces_of


def copied(sources: Mapping[str, list[Part]], storage: Storage, roles: Roles) -> list[Piece]:
    """Read each source's parts once, and refuse a piece that lacks a column.

    A single file is read in this process, since its rows can only be read in turn.
    """
    pieces = []
    for name, parts in sources.items():
        if len(parts) == 1 and isinstance(parts[0], partial):
            with tasks.progress_bar("Reading", unit=" rows", unit_scale=True) as bar:
                written = [_copy(storage, roles, parts[0], bar)]
        else:
            written = storage.run(partial(_copy, storage, roles), [(p,) for p in parts], "Reading")
        start = 0
        for frame, rows in (each for part in written for each in part):
            pieces.append(Piece(name, start, frame, renumbered=True))
            start += rows
        if not start:
            raise ValueError(f"the logs are empty: {name} has no rows")
    return pieces


def _copy(storage: Storage, roles: Roles, part: Part, bar: Any = None) -> list[tuple]:
    written = []
    for frame in pieces_of(part):
        roles.check_headings(frame[:1])
        written.append((storage.put(frame)[0], len(frame)))
        if bar is not None:
            bar.update(len(frame))
    return written
