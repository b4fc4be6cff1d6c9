"""From a table's columns to finite numbers, the same way in training, at serving and in ONNX.

The modules that need pandas are imported on first use, so that a plain request does without them.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pymoo_offpolicy._util.cores import mapped, slices
from pymoo_offpolicy.tables.column import Column, spacing
from pymoo_offpolicy.tables.labels import folded, listed, several
from pymoo_offpolicy.tables.unknown import UnknownValues

if TYPE_CHECKING:
    import pandas as pd

# Up to this many rows, a loop over the cells is faster than pandas' work on each column.
FEW_ROWS = 16


class Encoding:
    """The encoder from a table's columns to a matrix of finite floats. Nothing is rescaled.

    A number is one feature, a vector is its components, and a category is one-hot encoded.
    A frame's columns are found by name. An encoding made from an array has no names to go by,
    and takes an array or a frame of the same width.
    """

    def __init__(self, columns: list[Column], *, by_name: bool) -> None:
        self._columns = columns
        self._by_name = by_name

    @classmethod
    def fit(
        cls,
        contexts: Any,
        *,
        categorical: Any = (),
        costs: Iterable[str] = (),
        counts: np.ndarray | None = None,
    ) -> "Encoding":
        """Learn the columns of a pandas frame, or the width of an n×d array.

        The columns named in `costs` are numbers that may never be missing. Each row may stand for
        `counts` rows.
        """
        from pymoo_offpolicy.tables.frames import column

        categorical, headings = several(categorical), getattr(contexts, "columns", ())
        if strangers := [name for name in categorical if name not in headings]:
            raise ValueError(
                f"categorical: {listed(strangers)} is not among the context columns of a frame"
            )
        priced = set(map(folded, costs))
        if labels := [name for name in categorical if folded(name) in priced]:
            raise ValueError(f"categorical: {listed(labels)} holds a cost, so it is a number")
        if by_name := not isinstance(contexts, np.ndarray):

            def fitted(cells: "pd.Series") -> Column:
                return Column.fit(cells, categorical=cells.name in categorical, counts=counts)

            plain = [name for name in headings if folded(name) not in priced]
            found = iter(
                mapped(fitted, [column(contexts, n, "context") for n in plain], len(contexts))
            )
            columns = [Column(n) if folded(n) in priced else next(found) for n in headings]
        else:
            columns = [
                Column(f"x{j}", fill=None if f"x{j}" in priced else float(np.median(values)))
                for j, values in enumerate(contexts[:: spacing(len(contexts))].T, 1)
            ]
        return cls(columns, by_name=by_name)

    @property
    def columns(self) -> list[Any]:
        """The names of the columns before encoding."""
        return [c.name for c in self._columns]

    @cached_property
    def context(self) -> "Encoding":
        """The leading columns that no choice changes: all, unless this is a `RequestEncoding`."""
        return Encoding(self._columns, by_name=self._by_name)

    @property
    def numeric_columns(self) -> list[Any]:
        """The names of the columns that hold one number in each cell."""
        return [c.name for c in self._columns if c.categories is None and not c.length]

    @property
    def text_columns(self) -> list[Any]:
        """The names of the columns whose categories are text, which a reader must not convert."""
        return [c.name for c in self._columns if str in map(type, c.categories or ())]

    @property
    def feature_names(self) -> list[str]:
        """The names of the d columns after encoding."""
        return [feature.name for c in self._columns for feature in c.features]

    @cached_property
    def display_names(self) -> list[str]:
        """The `feature_names`, in which all features of a vector have their column's name."""
        return [str(c.name) if c.length else f.name for c in self._columns for f in c.features]

    @cached_property
    def layout(self) -> list[tuple[Column, slice]]:
        """Each column, and where its features stand among the d."""
        stops = np.cumsum([c.width for c in self._columns]).tolist()
        return [(c, slice(k - c.width, k)) for c, k in zip(self._columns, stops, strict=True)]

    @property
    def coded(self) -> dict[int, int]:
        """The features that are codes of categories, each with the number of values it can take."""
        return {own.start: len(c.categories or ()) + 1 for c, own in self.layout if c.coded}

    @cached_property
    def width(self) -> int:
        """The number of features, d."""
        return sum(c.width for c in self._columns)

    def transform(self, contexts: Any, unknown: UnknownValues | None = None) -> np.ndarray:
        """Encode a frame, an array, or one row as a Series, a dict or a 1-D array: rows×d.

        A missing column, or text among numbers, is a ValueError. Unseen categories, and missing
        values in a column that had none in training, are counted in `unknown`, or in a warning.
        """
        if isinstance(contexts, np.ndarray) and self._is_encoded(contexts):
            return np.array(contexts, float, ndmin=2)
        if (inputs := self._plain_inputs(contexts)) is not None:
            return self.encode(inputs)
        from pymoo_offpolicy.tables.frames import column

        table = self.table(contexts)
        encoded = np.empty((len(table), self.width))
        reads = [(c, column(table, c.name, "context"), encoded[:, own]) for c, own in self.layout]
        flags = mapped(lambda each: Column.read(*each), reads, len(table))
        new = {
            c.name: (strange, cells.iloc[strange.argmax()])
            for (c, cells, _), strange in zip(reads, flags, strict=True)
            if strange.any()
        }
        parts = [encoded[rows] for rows in slices(*encoded.shape)]
        mapped(lambda part: np.copyto(part, self.encode(part)), parts, len(table))
        (counted := unknown or UnknownValues()).add(new)
        if new and unknown is None:
            warnings.warn(str(counted.warning(len(table), self.columns)), stacklevel=3)
        return encoded

    def encode(self, inputs: Any, xp: ModuleType = np) -> Any:
        """Compute the rows×d features from their rows×d inputs, which `Column.read` defines.

        `xp` is the array library of the `inputs`, so that an export can trace this method.
        """
        is_indicator, equals, fill = map(xp.asarray, self._definitions)
        known = xp.where(inputs == equals, 1.0, xp.where(is_indicator, 0.0, inputs))
        return xp.where(xp.isnan(inputs), fill, known)

    @cached_property
    def _definitions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features = [feature for c in self._columns for feature in c.features]
        return (
            np.array([f.equals is not None for f in features], bool),
            np.array([math.nan if f.equals is None else f.equals for f in features], float),
            np.array([f.fill for f in features], float),
        )

    def table(self, contexts: Any) -> "pd.DataFrame":
        """Give the contexts, in any form that `transform` takes, as a pandas frame."""
        from pymoo_offpolicy.tables.rows import as_table

        vectors = {folded(c.name) for c in self._columns if c.length}
        if isinstance(contexts, Mapping) and vectors:
            given = {name: cells for name, cells in contexts.items() if folded(name) in vectors}
            if all(not np.iterable(v) or np.isscalar(next(iter(v), 0)) for v in given.values()):
                contexts = [contexts]  # It is one row, and its vectors are no columns.
            else:
                arrays = {name: v for name, v in given.items() if isinstance(v, np.ndarray)}
                contexts = {**contexts, **{name: list(v) for name, v in arrays.items()}}
        return as_table(contexts, self.columns, by_name=self._by_name)

    def _plain_inputs(self, contexts: Any) -> np.ndarray | None:
        """Read a few rows without pandas, or give None if any cell needs it."""
        rows, inputs = records(contexts) if self._by_name else [], list[float]()
        for row in rows:
            for c in self._columns:
                if (own := c.read_plain(row.get(c.name, ...))) is None:
                    return None
                inputs += own
        return np.array(inputs, float).reshape(len(rows), self.width) if rows else None

    def _is_encoded(self, array: np.ndarray) -> bool:
        """Tell whether an array is already encoded, as `logs.contexts` is."""
        if type(array) is not np.ndarray or array.dtype.kind not in "iuf":
            return False
        if array.ndim not in (1, 2) or array.shape[-1] != self.width:
            return False
        features, sizes = self._discrete
        if not np.isfinite(array).all() or (features.size and self.width == len(self._columns)):
            return False
        if not features.size:
            return True
        whole = array[..., features]
        return bool((np.floor(whole).clip(0, sizes - 1) == whole).all())

    @cached_property
    def _discrete(self) -> np.ndarray:
        """2×k: the features that are indicators or codes, and how many values each can take."""
        sizes = dict.fromkeys(np.flatnonzero(self._definitions[0]).tolist(), 2) | self.coded
        return np.array([*sizes.items()], int).reshape(-1, 2).T

    def to_dict(self) -> dict[str, Any]:
        """Describe the encoding in types that JSON can hold."""
        return {"columns": [asdict(c) for c in self._columns], "by_name": self._by_name}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Encoding":
        """Undo `to_dict`."""
        return cls([Column(**each) for each in data["columns"]], by_name=data["by_name"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and (
            (self._columns, self._by_name) == (other._columns, other._by_name)
        )

    def __repr__(self) -> str:
        return f"Encoding({listed(self.columns)})"


def is_pandas_frame(table: Any) -> bool:
    """Tell whether a table is a pandas frame, without importing pandas."""
    return type(table).__module__.startswith("pandas") and hasattr(table, "set_index")


def records(contexts: Any) -> Sequence[Mapping[Any, Any]]:
    """Give the rows as dicts if they are few and that is cheap, and otherwise no rows."""
    if isinstance(contexts, Mapping):
        return [contexts]
    if isinstance(contexts, list) and len(contexts) <= FEW_ROWS:
        return contexts if all(isinstance(row, Mapping) for row in contexts) else []
    if is_pandas_frame(contexts) and len(contexts) <= FEW_ROWS:
        names = contexts.columns.tolist()
        if len(set(names)) == len(names):
            return [dict(zip(names, r, strict=True)) for r in contexts.to_numpy(object).tolist()]
    return []
