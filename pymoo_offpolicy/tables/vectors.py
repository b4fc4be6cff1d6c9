"""Context columns whose cells are vectors of one length, such as text embeddings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymoo_offpolicy.tables.cells import refuse


def vector_length(cells: pd.Series) -> int | None:
    """Give the length of a column's first vector, or None if the column holds no vectors."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype | pd.StringDtype):
        return None
    first = cells.iloc[np.flatnonzero(cells.notna())[:1]].tolist()
    if not first or not isinstance(first[0], list | np.ndarray):
        return None
    if not np.ndim(first[0]) == 1 <= len(first[0]):
        raise ValueError(f"context, column {cells.name!r}: a vector must be one list of numbers")
    return len(first[0])


def vectors(cells: pd.Series, length: int) -> np.ndarray:
    """Read a column as a rows×`length` array of floats, with a row of NaN for a missing vector."""
    present = cells.notna().to_numpy()
    if not present.any():
        return np.full((len(cells), length), np.nan)
    try:
        lists = pa.array(cells, from_pandas=True)
        lengths = pc.list_value_length(lists).fill_null(length).to_numpy()
        components = pc.list_flatten(lists).cast(pa.float64(), safe=False)
    except pa.ArrowException as error:
        raise ValueError(
            f"context, column {cells.name!r}: each cell must be a vector of {length} numbers"
        ) from error
    refuse(lengths != length, cells, "context", f"is not a vector of {length} numbers")
    values = components.to_numpy(zero_copy_only=False).reshape(-1, length)
    incomplete = np.zeros(len(cells), bool)
    incomplete[present] = ~np.isfinite(values).all(axis=1)
    refuse(incomplete, cells, "context", "is a vector with a missing or infinite number")
    if present.all():
        return values
    padded = np.full((len(cells), length), np.nan)
    padded[present] = values
    return padded
