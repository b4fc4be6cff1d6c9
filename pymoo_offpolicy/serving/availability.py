"""Which actions a policy may take in each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_offpolicy.tables.encoding import Encoding, records
from pymoo_offpolicy.tables.labels import by_action, folded


@dataclass(frozen=True)
class Availability:
    """A policy's own restrictions, which Python, ONNX and SQL all apply.

    Attributes:
        action_names: The A labels.
        columns: For each action, the yes-or-no column that says where it is available, or None.
        allowed: For each action, whether the policy may take it at all.
    """

    action_names: Sequence[Any]
    columns: tuple[Any, ...]
    allowed: tuple[bool, ...]

    @cached_property
    def names(self) -> list[Any]:
        """The different columns that the allowed actions need."""
        needed = (name for name, kept in zip(self.columns, self.allowed, strict=True) if kept)
        return [name for name in dict.fromkeys(needed) if name is not None]

    @property
    def restricted(self) -> list[bool]:
        """For each action, whether it may be unavailable in a row."""
        pairs = zip(self.columns, self.allowed, strict=True)
        return [name is not None or not kept for name, kept in pairs]

    def renamed(self, columns: Mapping[Any, str] | None) -> "Availability":
        """Let some actions use other columns, given as a dict from an action to its column."""
        if columns is None:
            return self
        if not isinstance(columns, Mapping) or not all(
            isinstance(name, str) and name for name in columns.values()
        ):
            raise ValueError(f"available must map actions to columns of yes or no, not {columns!r}")
        given = by_action(columns, self.action_names, "available", optional=len(self.columns))
        merged = tuple(new or old for new, old in zip(given, self.columns, strict=True))
        return Availability(self.action_names, merged, self.allowed)

    def mask(self, contexts: Any, encoding: Encoding, rows: int, given: Any) -> np.ndarray | None:
        """Give A×rows booleans, or None if every action is available in every row.

        An action is available where its column and the caller's `given` mask both say so. The
        contexts may lack a column only if a mask is given, which then takes its place.
        """
        if given is None and not self.names and all(self.allowed):
            return None
        mask = np.array(self.allowed)[:, None].repeat(rows, axis=1)
        if given is not None:
            from pymoo_offpolicy.tables.masks import availability

            mask &= availability(given, contexts, rows, self.action_names).T
        answers = self._answers(contexts, encoding) if self.names else {}
        for action, name in enumerate(self.columns):
            if name in answers:
                mask[action] &= answers[name]
            elif name in self.names and given is None:
                raise ValueError(
                    f"available: there is no column {name!r}, which says where the action "
                    f"{self.action_names[action]!r} is available; add it, or pass available"
                )
        if not (offered := mask.any(axis=0)).all():
            from pymoo_offpolicy.tables.cells import positions_of

            row = positions_of(rows)[offered.argmin()]
            raise ValueError(f"available leaves no action in row {row}")
        return mask

    def _answers(self, contexts: Any, encoding: Encoding) -> dict[Any, Any]:
        """Read as booleans those of the columns that the contexts have."""
        rows = records(contexts)
        plain = {name: [row.get(name) for row in rows] for name in self.names}
        cells = [cell for each in plain.values() for cell in each]
        if rows and all(isinstance(cell, int | np.bool_) and cell in (0, 1) for cell in cells):
            return {name: np.array(each, bool) for name, each in plain.items()}
        if isinstance(contexts, np.ndarray) and not contexts.dtype.names:
            return {}
        from pymoo_offpolicy.tables.frames import column
        from pymoo_offpolicy.tables.masks import booleans

        table = encoding.table(contexts)
        headings = set(map(folded, [*table.columns, *table.index.names]))
        present = [name for name in self.names if folded(name) in headings]
        return {name: booleans(column(table, name, "available")) for name in present}
