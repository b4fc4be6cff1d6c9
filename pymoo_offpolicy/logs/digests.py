"""Digests of whole columns, by which a log is recognised when it is read again or shuffled.

A *view* hashes some columns of each row, and sums those hashes for each action. It does not depend
on the order of the rows or columns, or on the actions' names. Two logs that agree in one view hold
the same decisions. Policy files store these digests, so their definition must not change.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import mapped, slices
from pymoo_offpolicy.tables.provenance import digest

PARTS = 4
"""The context columns are hashed in this many parts, which can run in threads."""


class View(NamedTuple):
    """The sum of the hashes for each action, and whether they are too varied to agree by chance."""

    totals: np.ndarray
    distinctive: bool


def column_digests(actions: np.ndarray, table: pd.DataFrame) -> frozenset[str]:
    """Digest the distinctive views of each numeric column in a `table` of n rows."""
    columns = [cells for _, cells in table.items() if cells.dtype.kind in "iuf"]

    def view(cells: pd.Series) -> View:
        return _view(actions, number_hashes(cells.to_numpy(float, na_value=np.nan)))

    return frozenset(digests([mapped(view, columns, len(table))]))


def views(
    actions: np.ndarray, contexts: np.ndarray, rewards: np.ndarray, sums: np.ndarray | None = None
) -> list[View]:
    """Give the views of n actions, n×d contexts and n×m rewards.

    They are those of whole rows, of the contexts with each reward, of the contexts, and of each
    column. For a block of a longer log, `sums` is the total of all blocks' `column_sums`.
    """
    d, columns = contexts.shape[1], _columns(contexts, rewards)
    alone: dict[int, View] = {}

    def marked(part: np.ndarray) -> np.ndarray:
        """Take the views of some columns, and give the sum of their marked hashes."""
        total = np.zeros(len(actions), np.uint64)
        for j in part.tolist():
            hashes, rows = _hashed(columns[j])
            alone[j] = _view(actions, hashes[rows])
            # A column is identified by its sum, and not by its position.
            hashes += alone[j].totals.sum() if sums is None else sums[j]
            total += _rehashed(hashes)[rows]
        return total

    parts = [*np.array_split(np.arange(d), PARTS), *np.arange(d, len(columns))[:, None]]
    totals, one = mapped(marked, parts, len(actions)), np.ones(len(actions), np.uint64)
    context, marks = _rehashed(sum(totals[:PARTS], one)), totals[PARTS:]
    outcomes = [sum(marks, one), *(one + each for each in marks if d)]
    rows = (_rehashed(context + _rehashed(each)) for each in outcomes)
    return [
        *(_view(actions, view, always=True) for view in rows),
        _view(actions, context),
        *(alone[j] for j in sorted(alone)),
    ]


def column_sums(contexts: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Give the sum of the hashes in each of the d + m columns."""
    hashed = map(_hashed, _columns(contexts, rewards))
    return np.array([hashes[rows].sum() for hashes, rows in hashed], np.uint64)


def digests(blocks: Sequence[Sequence[View]]) -> set[str]:
    """Give the digests of a log, from the views of each of its blocks."""
    found = set()
    for view in zip(*blocks, strict=True):
        if any(part.distinctive for part in view):
            totals = np.zeros(max(len(part.totals) for part in view), np.uint64)
            for part in view:
                totals[: len(part.totals)] += part.totals
            found.add(digest(np.sort(totals[totals != 0]).astype("<u8").tobytes()))
    return found


def _view(actions: np.ndarray, view: np.ndarray, *, always: bool = False) -> View:
    totals = np.zeros(actions.max() + 1, dtype=np.uint64)
    np.add.at(totals, actions, view)
    enough = 2 * int(np.count_nonzero(totals)) + 20  # more than any 0/1 column has

    def varied(rows: int) -> bool:
        return len(pd.unique(view[:rows] + pd.util.hash_array(actions[:rows]))) >= enough

    if always or varied(4 * enough):
        return View(totals, True)
    two_values = ((view == view.min()) | (view == view.max())).all()
    return View(totals, not two_values and varied(len(view)))


def _columns(contexts: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Transpose both to (d + m)×n in single precision. A column of a table is slow to fetch."""
    n, d = contexts.shape
    columns = np.empty((d + rewards.shape[1], n), np.float32)
    with np.errstate(over="ignore"):
        columns[d:] = rewards.T
        for rows in slices(n, d):
            columns[:d, rows] = contexts[rows].T
    return columns


def _hashed(values: np.ndarray) -> tuple[np.ndarray, Any]:
    """Give a column's hashes, and an index that expands them to n. An indicator has two."""
    if ((ones := values == 1) | (values == 0)).all():
        return number_hashes(np.arange(2)), ones.view(np.uint8)
    return number_hashes(values), slice(None)


def number_hashes(values: np.ndarray) -> np.ndarray:
    """Hash n numbers by their `number_bits`."""
    return _rehashed(np.invert(bits := number_bits(values), out=bits))


def _rehashed(numbers: np.ndarray) -> np.ndarray:
    """Hash n integers in place, in slices that fit in cache."""
    for rows in slices(len(numbers), 1):
        numbers[rows] = pd.util.hash_array(numbers[rows])
    return numbers


def number_bits(values: np.ndarray) -> np.ndarray:
    """Give the bits of numbers in single precision, which survives being written to a file."""
    with np.errstate(over="ignore"):
        single = np.add(values, 0, dtype=np.float32)  # -0.0 becomes 0.0
    return single.view(np.uint32).astype(np.uint64)
