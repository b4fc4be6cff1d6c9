"""From a table's columns to finite numbers, the same way in training and at serving.

The modules that need pandas are imported on first use, so that a plain request does without them.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_offpolicy.tables.labels import Labels, folded, listed, several
from pymoo_offpolicy.tables.unknown import UnknownValues

FEW_ROWS = 16  # Up to here, a loop over the cells is faster than pandas' work on each column.
# Indicators cost rows × categories, and a model cannot shrink many of them well.
MOST_INDICATORS = 32
_PLAIN = float, str, int, np.integer


def spacing(rows: int) -> int:
    """A median is that of rows so far apart, which pieces of a long log can supply. It is odd."""
    return rows // 2**17 | 1


@dataclass(frozen=True)
class Column:
    """One context column: a number, or an indicator for each of its `categories`.

    A missing number is replaced by `fill`, the median. A missing or unseen category sets no
    indicator of a category. If values were `missing` in training, a last indicator marks all these.
    Without a `fill`, as for a cost, a missing number is refused.

    A column of many categories is `coded`, and always has that last indicator. Its only other
    feature is the category's position, which is one past the end where it is missing or unseen.
    """

    name: str | int
    categories: list[Any] | None = None
    missing: bool = False
    fill: float | None = None
    coded: bool = False

    @classmethod
    def fit(cls, cells: Any, *, categorical: bool, counts: np.ndarray | None = None) -> "Column":
        """Learn a column from its cells, of which each may stand for `counts` rows."""
        from pymoo_offpolicy.tables.cells import codes, numbers
        from pymoo_offpolicy.tables.kinds import categories_of

        name = cells.name if isinstance(cells.name, int) else str(cells.name)
        if (labels := categories_of(cells, categorical=categorical, counts=counts)) is None:
            values = numbers(cells, "context")
            for spaced in values[:: spacing(len(values))], values:
                if (finite := spaced[np.isfinite(spaced)]).size:
                    return cls(name, None, not np.isfinite(values).all(), float(np.median(finite)))
        if not labels:
            raise ValueError(f"context, column {name!r}: every value is missing or infinite")
        missing = bool((codes(cells, labels) < 0).any())
        return cls(name, labels, missing, coded=len(labels) > MOST_INDICATORS)

    @cached_property
    def labels(self) -> Labels:
        """Finds a category by any spelling."""
        return Labels(self.categories or ())

    @property
    def feature_names(self) -> list[str]:
        labels = [] if self.coded else self.categories or []
        names = [f"{self.name}={label}" for label in labels] or [str(self.name)]
        return names + [f"{self.name} is missing"] * (self.missing or self.coded)

    @property
    def width(self) -> int:
        return 2 if self.coded else (len(self.categories or ()) or 1) + self.missing

    def positions(self, features: np.ndarray) -> np.ndarray:
        """Give each row's category from its rows×`width` features; one past the end for none."""
        if self.coded:
            return features[:, 0].astype(np.int64)
        count = len(self.categories or ())
        return count + (features[:, :count] @ np.arange(-count, 0.0)).astype(np.int64)

    def encode(self, cells: Any, out: np.ndarray) -> np.ndarray:
        """Write into `out`, rows×`width` zeros, and tell which cells training had none like."""
        from pymoo_offpolicy.tables.cells import UNKNOWN, codes, numbers, refuse

        if self.categories is None:
            values = numbers(cells, "context")
            refuse(np.isinf(values), cells, "context", "is infinite; numbers must be finite")
            missing, unseen = np.isnan(values), np.zeros(len(values), bool)
            if self.fill is None:
                refuse(missing, cells, "context", "is missing, and no median may stand in for it")
            out[:, 0] = np.where(missing, self.fill or 0.0, values)
        else:
            index = codes(cells, self.labels)
            missing, unseen = index < 0, index == UNKNOWN
            if self.coded:
                out[:, 0] = np.where(missing, len(self.categories), index)
            else:
                out[~missing, index[~missing]] = 1
        if self.missing or self.coded:
            out[:, -1] = missing
        return unseen if self.missing else missing


class Encoding:
    """How contexts become a matrix of finite floats. Nothing is rescaled.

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
        `counts` rows. For a block of a longer log, `categorical` is the encoding of the whole.
        """
        from pymoo_offpolicy.tables.frames import column

        if isinstance(categorical, Encoding):
            return categorical
        categorical, headings = several(categorical), getattr(contexts, "columns", ())
        if strangers := [name for name in categorical if name not in headings]:
            raise ValueError(
                f"categorical: {listed(strangers)} is not among the context columns of a frame"
            )
        priced = set(map(folded, costs))
        if labels := [name for name in categorical if folded(name) in priced]:
            raise ValueError(f"categorical: {listed(labels)} holds a cost, so it is a number")
        if by_name := not isinstance(contexts, np.ndarray):
            columns = [
                Column(name)
                if folded(name) in priced
                else Column.fit(
                    column(contexts, name, "context"),
                    categorical=name in categorical,
                    counts=counts,
                )
                for name in headings
            ]
        else:
            columns = [
                Column(f"x{j}", fill=None if f"x{j}" in priced else float(np.median(values)))
                for j, values in enumerate(contexts.T, 1)
            ]
        return cls(columns, by_name=by_name)

    @property
    def columns(self) -> list[Any]:
        """The names of the columns before encoding."""
        return [c.name for c in self._columns]

    @property
    def numeric_columns(self) -> list[Any]:
        """The names of the columns that hold numbers, not categories."""
        return [c.name for c in self._columns if c.categories is None]

    @property
    def text_columns(self) -> list[Any]:
        """The names of the columns whose categories are text, which a reader must not convert."""
        return [c.name for c in self._columns if str in map(type, c.categories or ())]

    @property
    def feature_names(self) -> list[str]:
        """The names of the d columns after encoding."""
        return [name for c in self._columns for name in c.feature_names]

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
        """d."""
        return sum(c.width for c in self._columns)

    def transform(self, contexts: Any, unknown: UnknownValues | None = None) -> np.ndarray:
        """Encode a frame, an array, or one row as a Series, a dict or a 1-D array: rows×d.

        A missing column, or text among numbers, is a ValueError. Unseen categories, and missing
        values in a column that had none in training, are counted in `unknown`, or in a warning.
        """
        if (encoded := self._as_in_training(contexts)) is not None:
            return encoded
        from pymoo_offpolicy.tables.frames import column
        from pymoo_offpolicy.tables.rows import as_table

        table = as_table(contexts, self.columns, by_name=self._by_name)
        encoded, new = np.zeros((len(table), self.width)), {}
        for c, features in self.layout:
            cells = column(table, c.name, "context")
            if (strange := c.encode(cells, encoded[:, features])).any():
                new[c.name] = strange, cells.iloc[strange.argmax()]
        (counted := unknown or UnknownValues()).add(new)
        if new and unknown is None:
            warnings.warn(str(counted.warning(len(table), self.columns)), stacklevel=3)
        return encoded

    def _as_in_training(self, contexts: Any) -> np.ndarray | None:
        """Encode, without pandas, numbers and a few rows of values that need no interpreting."""
        if isinstance(contexts, np.ndarray):
            return np.array(contexts, float, ndmin=2) if self._is_encoded(contexts) else None
        rows = _records(contexts) if self._by_name else []
        encoded = np.zeros((len(rows), self.width))
        for out, row in zip(encoded, rows, strict=True):
            for (c, features), positions in zip(self.layout, self._positions, strict=True):
                value = row.get(c.name, ...)
                if c.missing and (value is None or (isinstance(value, float) and value != value)):
                    out[features.start] = len(positions) if c.coded else c.fill or 0.0
                    out[features.stop - 1] = 1
                elif not isinstance(value, _PLAIN):
                    return None
                elif value in positions and c.coded:
                    out[features.start] = positions[value]
                elif value in positions:
                    out[features.start + positions[value]] = 1
                elif positions or isinstance(value, str) or not math.isfinite(value):
                    return None
                else:
                    out[features.start] = value
        return encoded if rows else None

    @cached_property
    def _positions(self) -> list[dict[Any, int]]:
        return [{label: j for j, label in enumerate(c.categories or ())} for c in self._columns]

    def _is_encoded(self, array: np.ndarray) -> bool:
        """Recognise what `transform` itself returns, such as `logs.contexts`."""
        if type(array) is not np.ndarray or array.dtype.kind not in "iuf":
            return False
        if array.ndim not in (1, 2) or array.shape[-1] != self.width:
            return False
        if self.width == len(self._columns):
            return not any(self._positions) and bool(np.isfinite(array).all())
        if not np.isfinite(array).all():
            return False
        whole = array[..., self._sizes[0]]
        return bool((np.floor(whole).clip(0, self._sizes[1] - 1) == whole).all())

    @cached_property
    def _sizes(self) -> np.ndarray:
        """2×k: the features that are indicators or codes, and how many values each can take."""
        numbers = {features.start for c, features in self.layout if c.categories is None}
        sizes = {j: 2 for j in range(self.width) if j not in numbers} | self.coded
        return np.array([*sizes.items()]).T

    def to_dict(self) -> dict[str, Any]:
        """Describe the encoding in types that JSON can hold."""
        columns = [
            {"name": c.name, "categories": c.categories, "missing": c.missing, "fill": c.fill}
            | {"coded": c.coded}
            for c in self._columns
        ]
        return {"columns": columns, "by_name": self._by_name}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Encoding":
        """Undo `to_dict`."""
        columns = [
            Column(c["name"], c["categories"], c["missing"], c["fill"], c.get("coded", False))
            for c in data["columns"]
        ]
        return cls(columns, by_name=data["by_name"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"Encoding({listed(self.columns)})"


def _records(contexts: Any) -> Sequence[Mapping[Any, Any]]:
    """Give the rows as dicts, if they are few and that is cheap."""
    if isinstance(contexts, Mapping):
        return [contexts]
    if isinstance(contexts, list) and len(contexts) <= FEW_ROWS:
        return contexts if all(isinstance(row, Mapping) for row in contexts) else []
    is_frame = type(contexts).__module__.startswith("pandas") and hasattr(contexts, "set_index")
    if is_frame and len(contexts) <= FEW_ROWS:
        names = contexts.columns.tolist()
        if len(set(names)) == len(names):
            return [dict(zip(names, r, strict=True)) for r in contexts.to_numpy(object).tolist()]
    return []
