"""Converting the contexts that a policy is given (frames, arrays or single rows) to a frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.frames import as_frame, record, same_index
from pymoo_offpolicy.tables.labels import listed


def as_table(contexts: Any, columns: Sequence[Any], *, by_name: bool) -> pd.DataFrame:
    """Return a frame with the training `columns`, matched by position unless both have names."""
    table = _two_dimensional(as_frame(contexts), columns)
    if by_name and isinstance(table, pd.DataFrame):
        return table
    if table.shape[1] != len(columns):
        raise ValueError(
            f"contexts has {table.shape[1]} columns, and training had "
            f"{len(columns)}: {listed(columns)}"
        )
    table = pd.DataFrame(table).infer_objects()
    return table if set(table.columns) == set(columns) else table.set_axis(columns, axis=1)


def _two_dimensional(contexts: Any, columns: Sequence[Any]) -> Any:
    if isinstance(contexts, pd.DataFrame):
        return contexts
    if isinstance(contexts, pd.Series):
        is_column = list(columns) == [contexts.name]
        return contexts.to_frame() if is_column else pd.DataFrame([contexts.to_dict()])
    if isinstance(contexts := record(contexts), Mapping):
        if all(np.ndim(value) == 0 for value in contexts.values()):
            return pd.DataFrame([contexts])
        same_index(**{f"contexts[{name!r}]": cells for name, cells in contexts.items()})
        return pd.DataFrame(contexts)
    array = np.asarray(contexts, dtype=object if isinstance(contexts, list | tuple) else None)
    if array.ndim not in (1, 2):
        raise ValueError(f"contexts must be a frame or rows×columns, not {array.shape}")
    return array[:, None] if array.ndim == 1 == len(columns) else np.atleast_2d(array)
