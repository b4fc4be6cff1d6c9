"""Reading the masks that say which actions are available in each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import floats, refuse
from pymoo_offpolicy.tables.frames import as_frame, column, in_action_order, record, same_index
from pymoo_offpolicy.tables.labels import by_action


def booleans(given: Any) -> np.ndarray:
    """Copy an array, a column or a frame of yes and no as booleans."""
    if isinstance(given, np.ndarray) and given.dtype == bool:
        return given.copy()
    values = floats(given, "available", yes_no=True)
    refuse((values != 0) & (values != 1), given, "available", "is neither true nor false")
    return values.astype(bool)


def row_mask(given: Any, table: Any, rows: int) -> np.ndarray:
    """Give one boolean for each of the rows of a table of candidates."""
    same_index(**_parts(table, "contexts"), available=given)
    if (mask := booleans(given)).shape != (rows,):
        raise ValueError(f"available must be {rows} booleans, one for each row, not {mask.shape}")
    return mask


def availability(given: Any, contexts: Any, rows: int, action_names: Sequence[Any]) -> np.ndarray:
    """Give rows×A booleans from a table of that shape, or from one row for all `contexts`."""
    A = len(action_names)
    if not isinstance(given, pd.DataFrame):
        given = record(given)
    if rows > 1 and not isinstance(given, pd.Series):
        same_index(**_parts(contexts, "contexts"), **_parts(given, "available"))
    if isinstance(given, Mapping):
        columns = by_action(given, action_names, "available")
        if odd := {np.size(each) for each in columns} - {1, rows}:
            raise ValueError(
                f"available must have 1 or {rows} values for an action, not {min(odd)}"
            )
        given = np.column_stack([np.resize(booleans(np.ravel(each)), rows) for each in columns])
    mask = booleans(in_action_order(as_frame(given), action_names, "available"))
    if mask.shape not in ((A,), (rows, A)):
        raise ValueError(f"available must be {rows}×{A} booleans, not {mask.shape}")
    return np.broadcast_to(mask, (rows, A))


def _parts(given: Any, what: str) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {f"{what}[{name!r}]": each for name, each in given.items()}
    return {what: given}


def from_columns(frame: pd.DataFrame, given: Any, action_names: Sequence[Any]) -> Any:
    """Turn a dict from action to column into rows×A booleans. An action left out is all true."""
    if not isinstance(given, Mapping):
        return given
    names = by_action(given, action_names, "available", optional=len(action_names))
    columns = [
        np.ones(len(frame), bool) if name is None else booleans(column(frame, name, "available"))
        for name in names
    ]
    return np.column_stack(columns)
