"""Converting other libraries' tables to pandas, and finding rows and columns by label."""

from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from pymoo_offpolicy.tables.labels import Labels, folded, listed, storable


def as_frame(table: Any) -> Any:
    """Convert foreign frames, series and lists of records to pandas, and densify arrays.

    Sparse and masked arrays become plain ones, and any other input is returned as it is. Columns
    keep Arrow's types, so that integer ids with a missing value are not rounded to floats.
    """
    if isinstance(table, np.ndarray):
        if table.dtype.names:
            return pd.DataFrame(table)
        return table.astype(float).filled(np.nan) if np.ma.is_masked(table) else table  # type: ignore[attr-defined]
    if isinstance(table, list | tuple) and table and isinstance(record(table[0]), Mapping):
        return pd.DataFrame(list(map(record, table)))
    if hasattr(table, "toarray"):
        return table.toarray()
    if (foreign := _foreign(table)) is None:
        return table
    if isinstance(foreign, nw.Series):
        return as_frame(foreign.to_frame().to_native()).iloc[:, 0]
    eager = foreign.collect() if isinstance(foreign, nw.LazyFrame) else foreign
    huge = [name for name, kind in eager.schema.items() if kind in (nw.Int128, nw.UInt128)]
    eager = eager.with_columns(nw.col(huge).cast(nw.String)) if huge else eager  # Arrow has none.
    return eager.to_arrow().to_pandas(types_mapper=pd.ArrowDtype)


def record(row: Any) -> Any:
    """Convert a row with named cells to a dict, and return any other input as it is."""
    if isinstance(row, np.void) and row.dtype.names:
        return dict(zip(row.dtype.names, row.item(), strict=True))
    if isinstance(row, pd.Series) and not has_labels(row.index):
        return row
    return row._asdict() if hasattr(row, "_asdict") else {**row} if hasattr(row, "keys") else row


def library_of(table: Any) -> str | None:
    """Return "polars" or "pyarrow" for a frame that `as_frame` converts, and otherwise None."""
    foreign = _foreign(table)
    return (
        None if foreign is None else "polars" if foreign.implementation.is_polars() else "pyarrow"
    )


def in_library(frame: pd.DataFrame, library: Any) -> Any:
    """Copy a pandas frame into the `library` that `library_of` named."""
    if library is None:
        return frame.copy()
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return nw.from_arrow(table, backend=library).to_native()


def _foreign(table: Any) -> Any:
    if isinstance(table, pd.DataFrame | pd.Series):
        return None
    if isinstance(table, pa.RecordBatch):
        table = pa.table(table)
    wrapped = nw.from_native(table, pass_through=True, allow_series=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def same_index(**arguments: Any) -> None:
    """Refuse pandas objects that hold other rows, or the same rows in another order."""
    indexes = [
        (k, v.index) for k, v in arguments.items() if isinstance(v, pd.Series | pd.DataFrame)
    ]
    for what, index in indexes[1:]:
        first, rows = indexes[0]
        if len(index) == len(rows) and not index.equals(rows):
            raise ValueError(
                f"{what} and {first} differ in their index, so their rows may not match: align "
                "them with .loc, or pass .to_numpy() if they are in the same order"
            )


def column(frame: pd.DataFrame, name: Any, what: str) -> pd.Series:
    """Return the column or index level `name`. Without an exact match, ignore spaces and case."""
    if not isinstance(name, Hashable):
        raise ValueError(f"{what}: give the name of a column, not a {type(name).__name__}")
    hashed = isinstance(name, str) and name in frame.columns  # A search is slow in a wide table.
    if hashed and isinstance(cells := frame[name], pd.Series):
        return simplified(cells, what)
    headings = [*frame.columns, *(level for level in frame.index.names if level is not None)]
    found = [j for j, heading in enumerate(headings) if heading == name]
    found = found or [j for j, heading in enumerate(headings) if folded(heading) == folded(name)]
    if len([j for j in found if j < frame.shape[1]]) > 1:
        raise ValueError(f"{what}: {len(found)} columns are called {name!r}")
    if not found:
        close = get_close_matches(str(name), map(str, frame.columns), n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are {listed(list(frame))}"
        if not close and frame.index.name == "line" and frame.shape[1] < 3:
            hint += ". Perhaps this is not a table"
        raise ValueError(f"{what}: there is no column {name!r}; {hint}")
    if found[0] < frame.shape[1]:
        return simplified(frame.iloc[:, found[0]].rename(name), what)
    level = frame.index.get_level_values(headings[found[0]])
    return simplified(pd.Series(level, frame.index, name=name), what)


def simplified(cells: pd.Series, what: str) -> pd.Series:
    """Turn sparse, dictionary and binary columns into plain ones.

    Nested columns are refused, except that a context may hold vectors.
    """
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    if isinstance(cells.dtype, pd.ArrowDtype):
        if pa.types.is_dictionary(kind := cells.dtype.pyarrow_dtype):
            values = pa.array(cells).cast(kind.value_type)
            dense = pd.Series(pd.arrays.ArrowExtensionArray(values), cells.index, name=cells.name)
            return simplified(dense, what).astype("category")
        if pa.types.is_null(kind) or pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
            cells = pd.Series(pa.array(cells).to_pylist(), cells.index, object, cells.name)
    if cells.dtype.kind in "OSc" and (present := cells.notna().to_numpy()).any():
        first = cells.iloc[present.argmax()]
        if isinstance(first, bytes):
            return cells.astype(object).map(storable, na_action="ignore")
        is_vector = isinstance(first, list | np.ndarray)
        if isinstance(first, dict | set | complex) or (is_vector and what != "context"):
            raise ValueError(
                f"{what}, column {cells.name!r}: a cell holds several values, as {first!r:.40} "
                "does; give each a column of its own"
            )
    return cells


def has_labels(axis: pd.Index) -> bool:
    """Tell whether an axis has labels of its own, and not pandas' default of 0, 1, 2, …"""
    return not (isinstance(axis, pd.RangeIndex) and axis.equals(pd.RangeIndex(len(axis))))


def in_action_order(table: Any, action_names: Sequence[Any], what: str) -> Any:
    """Put a frame's columns in the order of `action_names`.

    Columns are matched by position only if they have no names, or if the actions have none.
    """
    if not isinstance(table, pd.DataFrame) or not has_labels(table.columns):
        return table
    labels = Labels(action_names)
    positions = [labels.find(heading) for heading in table.columns]
    if len(positions) == len(action_names) == len(set(positions) - {None}):
        return table.iloc[:, np.argsort(np.array(positions))]
    if set(positions) == {None} and list(action_names) == list(range(len(action_names))):
        return table
    raise ValueError(
        f"{what}: the columns {listed(list(table))} are not the actions {listed(action_names)}; "
        "name them after the actions, or pass an array in that order"
    )
