"""From a table's columns to finite numbers, the same way in training and at serving."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import (
    NO_NUMBER,
    NUMBER,
    as_text,
    codes,
    column,
    distinct,
    floats,
    listed,
    numbers,
    refuse,
    several,
)

MAX_CATEGORIES = 1000
MAX_INDICATORS = 250_000_000  # rows × categories of one column: 2 GB
# A number as it is written for people: "$1,200", "12 %", "(3,5)", "70 kg".
_DRESSED_NUMBER = r"(?:[a-z]{3} )?[^a-z0-9]*[0-9][0-9.,'’ \xa0]*(?: [a-z]{1,3}|[^a-z0-9]*)"


@dataclass(frozen=True)
class Column:
    """One context column: a number, or an indicator for each of its `categories`.

    If values were `missing` in training, a further indicator marks them, and a missing number
    is replaced by `fill`.
    """

    name: str | int
    categories: list[Any] | None = None
    missing: bool = False
    fill: float = 0.0

    @classmethod
    def fit(cls, cells: pd.Series, *, categorical: bool) -> "Column":
        name = cells.name if isinstance(cells.name, int) else str(cells.name)
        if cells.dtype.kind in "mM":
            raise ValueError(
                f"context, column {name!r}: dates and durations are not features; "
                "derive a number or a category from them, such as the weekday"
            )
        if not categorical and _is_numeric(cells):
            values = numbers(cells, "context")
            if not (finite := values[np.isfinite(values)]).size:
                raise ValueError(f"context, column {name!r}: every value is missing or infinite")
            missing = len(finite) < len(values)
            return cls(name, None, missing, float(np.median(finite)) if missing else 0.0)
        n, count = len(cells), cells.nunique()
        limit = min(MAX_CATEGORIES, max(20, n // 2), MAX_INDICATORS // n)
        # Other spellings of a label do not count, but a column of ids is not worth spelling out.
        if count > 10 * limit or (count := len(labels := distinct(cells))) > limit:
            raise ValueError(
                f"context, column {name!r}: {count} categories in {n} rows look like ids or free "
                f"text (the limit here is {limit}); leave the column out, or merge its rare values"
            )
        return cls(name, labels, bool((codes(cells, labels, "context", "") < 0).any()))

    @property
    def feature_names(self) -> list[str]:
        names = [f"{self.name}={label}" for label in self.categories or ()]
        return (names or [str(self.name)]) + [f"{self.name} is missing"] * self.missing

    def encode(self, cells: pd.Series, out: np.ndarray) -> None:
        """Write the features of `cells` into `out`, which is rows×features and all zero."""
        if self.categories is None:
            values = numbers(cells, "context")
            refuse(np.isinf(values), cells, "context", "is infinite; numbers must be finite")
            missing = np.isnan(values)
            out[:, 0] = np.where(missing, self.fill, values)
        else:
            unseen = f"is a category not seen in training, which had {listed(self.categories)}"
            index = codes(cells, self.categories, "context", unseen)
            missing = index < 0
            out[~missing, index[~missing]] = 1
        if self.missing:
            out[:, -1] = missing
        else:
            refuse(missing, cells, "context", "is missing, and no value was missing in training")


def _is_numeric(cells: pd.Series) -> bool:
    """Tell numbers from labels. A column that is mostly numbers must be all numbers."""
    if cells.dtype.kind in "iuf":
        return True
    if cells.dtype.kind == "b" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    text = as_text(cells)
    if (text == "").all():
        return True
    filled = ~text.isin(NO_NUMBER).to_numpy(dtype=bool)
    is_number = text.str.fullmatch(NUMBER).to_numpy(dtype=bool)
    alike = is_number | text.str.fullmatch(_DRESSED_NUMBER).to_numpy(dtype=bool)
    # "1st" and "2a" may be labels, but "70kg" among many like it is a measurement.
    suffixed = text.str.fullmatch(f"{NUMBER}[a-z]{{1,3}}").to_numpy(dtype=bool)
    if text[suffixed].nunique() > 20:
        alike |= suffixed
    # Many different numbers among one frequent word, such as "never", are numbers too.
    if alike.sum() <= filled.sum() / 2 and text[alike].nunique() <= text[~alike].nunique() + 5:
        return False
    cause = (
        "is not a plain number, such as 1234.5, in a column of numbers; "
        "correct it, or list the column in categorical"
    )
    refuse(filled & ~is_number, cells, "context", cause)
    return True


class Encoding:
    """How contexts become a matrix of finite floats. Nothing is rescaled.

    A frame's columns are found by name. An encoding made from an array has no names to go by,
    and takes an array or a frame of the same width.
    """

    def __init__(self, columns: list[Column], *, by_name: bool) -> None:
        self._columns = columns
        self._by_name = by_name

    @classmethod
    def fit(cls, contexts: Any, *, categorical: Any = ()) -> "Encoding":
        """Learn the columns of a frame, or the width of an n×d array."""
        categorical = several(categorical)
        headings = contexts.columns if isinstance(contexts, pd.DataFrame) else ()
        if strangers := [name for name in categorical if name not in headings]:
            raise ValueError(
                f"categorical: {listed(strangers)} is not among the context columns of a frame"
            )
        if not isinstance(contexts, pd.DataFrame):
            return cls([Column(f"x{j + 1}") for j in range(contexts.shape[1])], by_name=False)
        columns = [
            Column.fit(column(contexts, name, "context"), categorical=name in categorical)
            for name in contexts.columns
        ]
        return cls(columns, by_name=True)

    @property
    def columns(self) -> list[Any]:
        """The names of the columns before encoding."""
        return [c.name for c in self._columns]

    @property
    def numeric_columns(self) -> list[Any]:
        """The names of the columns that hold numbers, not categories."""
        return [c.name for c in self._columns if c.categories is None]

    @property
    def feature_names(self) -> list[str]:
        """The names of the d columns after encoding."""
        return [name for c in self._columns for name in c.feature_names]

    def transform(self, contexts: Any) -> np.ndarray:
        """Encode a frame, an array, or one row as a Series, a dict or a 1-D array: rows×d.

        A missing column, an unseen category, text among numbers, or a missing value in a column
        that had none in training is a ValueError.
        """
        table = self._table(contexts)
        if not (self._by_name and isinstance(table, pd.DataFrame)):
            if self._is_encoded(table):
                return table.astype(float)
            if table.shape[1] != len(self._columns):
                raise ValueError(
                    f"contexts has {table.shape[1]} columns, and training had "
                    f"{len(self._columns)}: {listed(self.columns)}"
                )
            if not self._by_name:
                return floats(table, "contexts")
            table = pd.DataFrame(table, columns=self.columns).infer_objects()
        encoded = np.zeros((len(table), len(self.feature_names)))
        start = 0
        for c in self._columns:
            stop = start + len(c.feature_names)
            c.encode(column(table, c.name, "context"), encoded[:, start:stop])
            start = stop
        return encoded

    def _table(self, contexts: Any) -> Any:
        """Give a frame, or an array of two dimensions."""
        if isinstance(contexts, pd.DataFrame):
            return contexts
        if isinstance(contexts, Mapping):
            one_row = all(np.ndim(value) == 0 for value in contexts.values())
            return pd.DataFrame([contexts] if one_row else contexts)
        if isinstance(contexts, pd.Series):
            is_column = self.columns == [contexts.name]
            return contexts.to_frame() if is_column else pd.DataFrame([contexts.to_dict()])
        if isinstance(contexts, list) and contexts and isinstance(contexts[0], Mapping):
            return pd.DataFrame(contexts)
        array = np.asarray(contexts, dtype=object if isinstance(contexts, list | tuple) else None)
        if array.ndim not in (1, 2):
            raise ValueError(f"contexts must be a frame or rows×columns, not {array.shape}")
        return array[:, None] if array.ndim == 1 == len(self._columns) else np.atleast_2d(array)

    def _is_encoded(self, table: Any) -> bool:
        """Recognise what `transform` itself returns, such as `logs.contexts`."""
        indicator = [
            c.categories is not None or j > 0
            for c in self._columns
            for j in range(len(c.feature_names))
        ]
        return bool(
            table.shape[1] == len(indicator) != len(self._columns)
            and table.dtype.kind == "f"
            and np.isfinite(table).all()
            and np.isin(table[:, indicator], (0, 1)).all()
        )

    def to_dict(self) -> dict[str, Any]:
        """Describe the encoding in types that JSON can hold."""
        return {"columns": [asdict(c) for c in self._columns], "by_name": self._by_name}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Encoding":
        """Undo `to_dict`."""
        return cls([Column(**c) for c in data["columns"]], by_name=data["by_name"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"Encoding({listed(self.columns)})"
