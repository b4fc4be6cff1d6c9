"""Digests of whole columns, by which a log is recognised in another shape."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.provenance import digest

COLUMNS = 4  # at a time: a single column of a wide table is slow to fetch


class Tally(NamedTuple):
    """A view's hashes, summed for each action, and whether it is too varied to agree by chance."""

    totals: np.ndarray
    telling: bool


def log_digests(actions: np.ndarray, contexts: np.ndarray, rewards: np.ndarray) -> set[str]:
    """Digest several views of n actions, n×d contexts and n×m rewards.

    A view says which values went with which action, whatever the order of rows and columns and
    the actions' names. Two logs that agree in one view hold the same decisions. The views are
    whole rows; the contexts with each reward; and the contexts, and each column alone, where
    these are too varied to agree by chance.
    """
    return digests([tallies(actions, contexts, rewards)])


def column_digests(actions: np.ndarray, columns: Iterable[np.ndarray]) -> set[str]:
    """Digest each column of n numbers with the actions, if it is too varied to agree by chance."""
    return digests([[_tally(actions, _hashes(values)) for values in columns]])


def tallies(
    actions: np.ndarray, contexts: np.ndarray, rewards: np.ndarray, sums: np.ndarray | None = None
) -> list[Tally]:
    """Tally the views of a log, or of a block of one whose `column_sums` add up to `sums`."""
    alone, marks, context = [], [], np.ones(len(actions), np.uint64)
    for j, (hashes, rows) in enumerate(_hashed_columns(contexts, rewards)):
        alone.append(_tally(actions, view := hashes[rows]))
        # Its total tells a column from others with the same values, wherever it stands.
        marked = pd.util.hash_array(hashes + (view.sum() if sums is None else sums[j]))[rows]
        if j < contexts.shape[1]:
            context += marked
        else:
            marks.append(marked)
    context, one = pd.util.hash_array(context), np.ones(len(actions), np.uint64)
    outcomes = [sum(marks, one), *(one + each for each in marks if contexts.size)]
    rows = (pd.util.hash_array(context + pd.util.hash_array(each)) for each in outcomes)
    return [
        *(_tally(actions, view, always=True) for view in rows),
        _tally(actions, context),
        *alone,
    ]


def column_sums(contexts: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    return np.array(
        [hashes[rows].sum() for hashes, rows in _hashed_columns(contexts, rewards)], np.uint64
    )


def digests(blocks: Sequence[Sequence[Tally]]) -> set[str]:
    """Give the digests of a log, from the tallies of each of its blocks."""
    found = set()
    for view in zip(*blocks, strict=True):
        if any(tally.telling for tally in view):
            totals = np.zeros(max(len(tally.totals) for tally in view), np.uint64)
            for tally in view:
                totals[: len(tally.totals)] += tally.totals
            found.add(digest(np.sort(totals[totals != 0]).astype("<u8").tobytes()))
    return found


def _tally(actions: np.ndarray, view: np.ndarray, *, always: bool = False) -> Tally:
    totals = np.zeros(actions.max() + 1, dtype=np.uint64)
    np.add.at(totals, actions, view)
    enough = 2 * int(np.count_nonzero(totals)) + 20  # more than any 0/1 column has

    def varied(rows: int) -> bool:
        return len(pd.unique(view[:rows] + pd.util.hash_array(actions[:rows]))) >= enough

    if always or varied(4 * enough):
        return Tally(totals, True)
    two_values = ((view == view.min()) | (view == view.max())).all()
    return Tally(totals, not two_values and varied(len(view)))


def _hashed_columns(*tables: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """Give each column's hashes, and the index that makes n of them: indicators have just two."""
    for table in tables:
        for j in range(0, table.shape[1], COLUMNS):
            with np.errstate(over="ignore"):
                few = table[:, j : j + COLUMNS].astype(np.float32)
            for values in map(np.ascontiguousarray, few.T):
                if ((ones := values == 1) | (values == 0)).all():
                    yield _hashes(np.arange(2)), ones.astype(np.intp)
                else:
                    yield _hashes(values), slice(None)


def _hashes(values: np.ndarray) -> np.ndarray:
    """Hash n numbers in single precision, which survives being written to a file."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # -0.0 becomes 0.0
    return pd.util.hash_array(~single.view(np.uint32).astype(np.uint64))
