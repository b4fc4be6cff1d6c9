"""Reading a short table of candidates without pandas, which would take longer than the ranking.

Each function gives None for anything that needs interpreting, a warning or an error.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from pymoo_offpolicy.tables.encoding import Encoding, is_pandas_frame

# Up to this many rows, Python's loops over the cells are faster than pandas' work on each column.
SHORT_TABLE = 1024


def plain_columns(table: Any, names: Sequence[Any]) -> dict[Any, Any] | None:
    """Give the columns `names` as lists or arrays of one length. A lone value fills its column."""
    if is_pandas_frame(table) and len(table) <= SHORT_TABLE and table.columns.is_unique:
        table = dict(zip(table.columns.tolist(), table.to_numpy(object).T.tolist(), strict=True))
    elif isinstance(table, list) and len(table) <= SHORT_TABLE and {*map(type, table)} == {dict}:
        table = {name: [row.get(name) for row in table] for name in names}
    if not isinstance(table, Mapping):
        return None
    columns = {name: table.get(name) for name in names}
    lone = {name for name, cells in columns.items() if isinstance(cells, str | int | float)}
    others: list[Any] = [cells for name, cells in columns.items() if name not in lone]
    if not all(
        type(cells) is list or (type(cells) is np.ndarray and cells.ndim) for cells in others
    ):
        return None
    if len(lengths := {*map(len, others)}) != 1 or not 0 < (rows := min(lengths)) <= SHORT_TABLE:
        return None
    return {name: [cells] * rows if name in lone else cells for name, cells in columns.items()}


def plain_labels(cells: list | np.ndarray) -> tuple[np.ndarray, list[Any]] | None:
    """Factorise texts or whole numbers into n codes and their values, in the order of the rows."""
    cells = cells if isinstance(cells, list) else cells.tolist()
    if (kinds := {*map(type, cells)}) not in ({str}, {int}):
        return None
    codes = dict(zip(dict.fromkeys(cells), count()))
    index = np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))
    return (index, list(codes)) if kinds == {int} or all(map(str.strip, codes)) else None


def plain_features(columns: Mapping[Any, Any], encoding: Encoding, rows: int) -> np.ndarray | None:
    """Give the rows×d features that `encoding.transform` would give for `plain_columns`."""
    inputs = np.empty((encoding.width, rows))
    for column, own in encoding.layout:
        cells = columns[column.name]
        try:
            if column.categories is not None:
                cells = cells if isinstance(cells, list) else cells.tolist()
                cells = [*map(column.labels.exact.__getitem__, cells)]
            values = np.asarray(cells)
        except (KeyError, TypeError, ValueError):
            return None
        shape = (rows, column.length) if column.length else (rows,)
        if values.dtype.kind not in "biuf" or values.shape != shape:
            return None
        if column.length:
            inputs[own] = 0.0
            own = slice(own.start, own.start + column.length)
        inputs[own] = values.T
    return encoding.encode(inputs.T) if np.isfinite(inputs).all() else None
