"""One context column: how its cells are read as numbers, and which features it has.

The modules that need pandas are imported on first use, so that a plain request does without them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pymoo_offpolicy.tables.categories import CategoryIndex

if TYPE_CHECKING:
    import pandas as pd

# One-hot encoding costs rows × categories, and a model cannot shrink many indicators well.
MOST_INDICATORS = 32
_PLAIN = float, str, int, np.integer


def spacing(rows: int) -> int:
    """Give the odd stride of the rows from which a median is taken.

    A long log is read in pieces, and each piece can supply its share of these rows.
    """
    return rows // 2**17 | 1


@dataclass(frozen=True)
class Column:
    """A context column of numbers, of categories or of vectors.

    Attributes:
        categories: The labels, each of which gets an indicator (one-hot encoding).
        missing: Whether values were missing in training. A last indicator then marks the missing
            values and the unseen categories.
        fill: What replaces a missing number: the median, or 0 in a vector. A column without one,
            such as a cost, refuses a missing number.
        coded: Whether the categories are too many for indicators. The first feature is then the
            category's position (ordinal encoding), which is one past the end if it is missing or
            unseen, and the second marks those cases.
        length: The number of components, if each cell is a vector. Each is one feature.
    """

    name: str | int
    categories: list[Any] | None = None
    missing: bool = False
    fill: float | None = None
    coded: bool = False
    length: int | None = None

    @classmethod
    def fit(
        cls, cells: "pd.Series", *, categorical: bool, counts: np.ndarray | None = None
    ) -> Self:
        """Learn a column from its cells, of which each may stand for `counts` rows."""
        from pymoo_offpolicy.tables.cells import codes, numbers
        from pymoo_offpolicy.tables.kinds import categories_of
        from pymoo_offpolicy.tables.vectors import vector_length

        name = cells.name if isinstance(cells.name, int) else str(cells.name)
        if (length := vector_length(cells)) is not None:
            if categorical:
                raise ValueError(f"categorical: {name!r} holds vectors, which are no categories")
            return cls(name, None, bool(cells.isna().any()), 0.0, length=length)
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
    def labels(self) -> CategoryIndex:
        """The index that finds a category by any spelling."""
        return CategoryIndex(self.categories or ())

    @property
    def marks_missing(self) -> bool:
        """Whether the last feature is an indicator of missing values."""
        return self.missing or self.coded

    @cached_property
    def features(self) -> list["Feature"]:
        """The features in their order. This is the one definition of the encoding."""
        name, fill = str(self.name), math.nan if self.fill is None else self.fill
        if self.length:
            features = [Feature(f"{name}[{j}]", fill, component=j) for j in range(self.length)]
        elif self.categories is None:
            features = [Feature(name, fill)]
        elif self.coded:
            features = [Feature(name, len(self.categories))]
        else:
            features = [Feature(f"{name}={c}", 0, j) for j, c in enumerate(self.categories)]
        return features + [Feature(f"{name} is missing", 1, math.nan)] * self.marks_missing

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return len(self.features)

    def positions(self, features: np.ndarray) -> np.ndarray:
        """Give each row's category from its rows×`width` features; one past the end for none."""
        if self.coded:
            return features[:, 0].astype(np.int64)
        count = len(self.categories or ())
        return count + (features[:, :count] @ np.arange(-count, 0.0)).astype(np.int64)

    def read(self, cells: "pd.Series", out: np.ndarray) -> np.ndarray:
        """Write each feature's input into the rows×`width` array `out`.

        An input is the cell's number, a component of its vector, or its category's position, and
        NaN for a missing value or an unseen category.

        Returns:
            A boolean for each row, which tells that training had no such value.
        """
        from pymoo_offpolicy.tables.cells import UNKNOWN, codes, numbers, refuse
        from pymoo_offpolicy.tables.vectors import vectors

        unseen = np.zeros(len(cells), bool)
        if self.length:
            out[:, : self.length] = vectors(cells, self.length)
            out[:, self.length :] = out[:, :1]
        elif self.categories is None:
            values = numbers(cells, "context")
            refuse(np.isinf(values), cells, "context", "is infinite; numbers must be finite")
            if self.fill is None:
                cause = "is missing, and no median may stand in for it"
                refuse(np.isnan(values), cells, "context", cause)
            out[:] = values[:, None]
        else:
            index = codes(cells, self.labels)
            out[:], unseen = np.where(index < 0, np.nan, index)[:, None], index == UNKNOWN
        return unseen if self.missing else np.isnan(out[:, 0])

    def read_plain(self, cell: Any) -> list[float] | None:
        """Give what `read` writes for one cell, without pandas.

        The result is None for a cell that needs interpreting, a warning or an error.
        """
        if self.missing and (cell is None or (isinstance(cell, float) and cell != cell)):
            return [math.nan] * self.width
        if self.length:
            is_vector = isinstance(cell, list | tuple | np.ndarray) and len(cell) == self.length
            if not is_vector or (vector := np.asarray(cell)).dtype.kind != "f":
                return None
            is_whole = vector.ndim == 1 and np.isfinite(vector).all()
            return vector.tolist() + [0.0] * self.missing if is_whole else None
        if not isinstance(cell, _PLAIN):
            return None
        if self.categories is not None:
            position = self.labels.exact.get(cell)
            return None if position is None else [position] * self.width
        is_number = not isinstance(cell, str) and math.isfinite(cell)
        return [float(cell)] * self.width if is_number else None


@dataclass(frozen=True)
class Feature:
    """One encoded feature, as a function of its input (see `Column.read`).

    Attributes:
        fill: Its value where the input is NaN.
        equals: For an indicator, the input at which it is 1. Any other feature is its input.
        component: Which component of a vector is its input.
    """

    name: str
    fill: float
    equals: float | None = None
    component: int = 0
