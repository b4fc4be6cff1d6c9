"""Selecting rows of a wide table without copying them until they are read.

A split, a sample or a block of a log often needs only its actions and rewards, or a few contexts.
"""

from typing import Any

import numpy as np
import pandas as pd


def rows_of(table: Any, rows: np.ndarray | slice) -> Any:
    """Select `rows` by their indices or by a slice. For an array, `take` is the fastest way."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows]
    if isinstance(table, np.ndarray) and not isinstance(rows, slice):
        return table.take(rows, axis=0)
    return table[rows]


class Selection:
    """The `rows` of a `table`, which may itself be a selection. It is pickled as those rows."""

    def __init__(self, table: Any, rows: np.ndarray | slice) -> None:
        if isinstance(table, Selection):
            table, outer = table._state
            rows = rows if isinstance(outer, slice) else outer[rows]
        self._state = (
            (rows_of(table, rows), slice(None)) if isinstance(rows, slice) else (table, rows)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        table, rows = self._state
        return table.shape if isinstance(rows, slice) else (len(rows), *table.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        """Read `[rows]` or `[:, columns]` of an array, without loading the rest."""
        if not isinstance(key, tuple):
            return Selection(self, key).load()
        table, rows = self._state
        return table[key][rows]

    def load(self) -> Any:
        """Copy the rows at the first call, and let go of the table."""
        table, rows = self._state
        if not isinstance(rows, slice):
            self._state = rows_of(table, rows), slice(None)
        return self._state[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self.load(), slice(None))


class Deferred:
    """An attribute that may be given a `Selection`, and is then loaded when it is first read.

    As a field of a dataclass, it has a default of None if it is `optional`.
    """

    def __init__(self, *, optional: bool = False) -> None:
        self._optional = optional

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and not self._optional:
            raise AttributeError(self._name)
        value = None if instance is None else vars(instance)[self._name]
        return value.load() if isinstance(value, Selection) else value

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)[self._name] = value


def unloaded_contexts(holder: object) -> Any:
    """Give the `Deferred` contexts of an object as they are held: an array, or a `Selection`."""
    return vars(holder)["contexts"]
