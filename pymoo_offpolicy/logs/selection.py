"""Selecting rows of a wide table without copying them until they are read.

A split, a sample or a block of a log often needs only its actions and rewards, or a few contexts.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

Class = TypeVar("Class", bound=type)


def rows_of(table: Any, rows: np.ndarray | slice) -> Any:
    """Select `rows` by their indices or by a slice. For an array, `take` is the fastest way."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows]
    if isinstance(table, np.ndarray) and not isinstance(rows, slice):
        return table.take(rows, axis=0)
    return table[rows]


class Selection:
    """The `rows` of a `table`, which may itself be a selection. It is pickled as those rows."""

    _state: tuple[Any, np.ndarray | slice]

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


def deferred(*names: str) -> Callable[[Class], Class]:
    """Let a class's attributes be given a `Selection`, which is loaded when it is first read."""

    def attribute(name: str) -> property:
        def read(holder: object) -> Any:
            value = vars(holder)[name]
            return value.load() if isinstance(value, Selection) else value

        return property(read, lambda holder, value: vars(holder).update({name: value}))

    def decorate(cls: Class) -> Class:
        for name in names:
            setattr(cls, name, attribute(name))
        return cls

    return decorate


def unloaded_contexts(holder: object) -> Any:
    """Give the `deferred` contexts of an object as they are held: an array, or a `Selection`."""
    return vars(holder)["contexts"]
