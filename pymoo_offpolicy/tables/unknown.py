"""Counting the unseen categories and the newly missing values in the rows that are served."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


class UnknownValues:
    """Counts the rows with an unseen category or a newly missing value, over a batch's pieces."""

    def __init__(self) -> None:
        self._rows = 0
        self._counts: dict[Any, int] = {}
        self._examples: dict[Any, str] = {}

    def add(self, columns: Mapping[Any, tuple[np.ndarray, Any]]) -> None:
        """Count a piece, given each column's mask of unknown values and the first of them."""
        self._rows += int(np.any([rows for rows, _ in columns.values()], axis=0).sum())
        for name, (rows, first) in columns.items():
            self._counts[name] = self._counts.get(name, 0) + int(rows.sum())
            self._examples.setdefault(name, str(first)[:40])

    def warning(self, rows: int, columns: Iterable[Any]) -> str | None:
        """Word the warning for a batch of `rows` rows, in the order of the `columns`."""
        if not self._rows:
            return None
        counts = "; ".join(
            f"{self._counts[name]:,} in {name!r}, such as {self._examples[name]!r}"
            for name in columns
            if name in self._counts
        )
        return (
            f"{self._rows:,} of {rows:,} rows have an unseen category or a newly missing value, "
            f"and go by what else is known of them: {counts}"
        )
