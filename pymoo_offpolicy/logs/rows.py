"""The fields of a logged decision, listed once, and the selection and stacking of rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.logs.selection import Selection, deferred, rows_of
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.tables.parts import joined


@deferred("contexts", "frame")
@dataclass(frozen=True)
class Rows:
    """n logged decisions. Every field has an entry for each row, or is None.

    A field that is added here is carried through splits, samples, shuffles and concatenation. The
    `contexts` and the `frame` of selected rows are copied only when they are first read.

    Attributes:
        positions: n, each row's position in the table that it came from, counted from 0.
        actions: n positions on the action axis.
        rewards: n×m. The known costs are missing until the rows are encoded.
        propensities: what is known about the logging policy in these rows.
        contexts: n×d encoded contexts. With a `frame`, it is n×0 until the rows are encoded.
        frame: the context columns as they were given, unless they were an array.
        available: n×A booleans, the mask over the action axis.
        groups: n hashes of the groups' labels, which are equal in all blocks and logs.
        times: n numbers. Dates are seconds since 1970.
        weights: n sampling weights, in the scale in which they were given.
        subgroups: the columns to report by, as they were given.
        candidates: those of each decision, where requests bring their own. The action is then the
            slot, and the contexts describe the request and the candidate that it showed there.
        table: all columns of the user's table, which are kept only until they have been audited.
    """

    positions: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    propensities: Propensities
    contexts: np.ndarray
    frame: pd.DataFrame | None = None
    available: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    weights: np.ndarray | None = None
    subgroups: pd.DataFrame | None = None
    candidates: Candidates | None = None
    table: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def taken(self) -> np.ndarray:
        """What each of the encoded rows chose (n): its action, or the code of the item shown."""
        own = self.candidates
        return self.actions if own is None else own.requests.items[own.shown]

    def given_fields(self) -> set[str]:
        """Name the fields that are not None."""
        return {name for name, value in vars(self).items() if value is not None}

    def clusters(self) -> Clusters:
        """Give the independent units, numbered in the order in which they first appear."""
        return Clusters(len(self), None if self.groups is None else pd.factorize(self.groups)[0])

    def keys(self) -> np.ndarray:
        """Give n uniform 64-bit hashes, equal within a group, by which rows are sampled."""
        return pd.util.hash_array(self.positions) if self.groups is None else self.groups

    def spaced(self, step: int) -> np.ndarray:
        """Mark one in `step` rows (n). Shown candidates may have any pattern of positions."""
        return (self.positions if self.candidates is None else self.keys()) % step == 0

    def take(self, rows: np.ndarray | slice, **changes: Any) -> Self:
        """Select `rows` by their indices or by a slice, and replace the fields in `changes`."""
        own = {name: value for name, value in vars(self).items() if name not in changes}
        if not isinstance(rows, slice) or range(len(self))[rows] != range(len(self)):
            own = {name: _taken(name, value, rows) for name, value in own.items()}
        return type(self)(**own, **changes)

    @classmethod
    def stack(cls, parts: Sequence[Self], **changes: Any) -> Self:
        """Put `parts` end to end, and replace the fields in `changes`."""
        if len(parts) == 1:
            return cls(**vars(parts[0]) | changes)
        names = (field.name for field in fields(cls) if field.name not in changes)
        stacked = {name: _stacked([getattr(part, name) for part in parts]) for name in names}
        return cls(**stacked, **changes)


RowsByLogger: TypeAlias = dict[str, Rows]
"""Some rows of a log, by the name of their logger. A logger without rows is left out."""


def selected(by_logger: RowsByLogger, masks: Sequence[np.ndarray]) -> RowsByLogger:
    """Keep the rows where each logger's mask is true."""
    pairs = zip(by_logger.items(), masks, strict=True)
    return {name: rows.take(np.flatnonzero(mask)) for (name, rows), mask in pairs if mask.any()}


def merged(pieces: Iterable[RowsByLogger], order: Iterable[str] = ()) -> RowsByLogger:
    """Stack each logger's rows from all `pieces`, with the loggers in this `order`."""
    parts = collected(pieces)
    return {name: Rows.stack(parts[name]) for name in order or parts if name in parts}


def collected(dicts: Iterable[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """Turn several dicts into one, which lists the values that each key had."""
    lists: dict[Any, list[Any]] = {}
    for name, value in (pair for each in dicts for pair in each.items()):
        lists.setdefault(name, []).append(value)
    return lists


def _taken(name: str, value: Any, rows: np.ndarray | slice) -> Any:
    if isinstance(value, Propensities):
        return value.take(rows)
    select = Selection if name in ("contexts", "frame") else rows_of
    return None if value is None else select(value, rows)


def _stacked(values: list[Any]) -> Any:
    if values[0] is None:
        return None
    if isinstance(values[0], Propensities | Candidates):
        return type(values[0]).stack(values)
    return joined(values) if isinstance(values[0], pd.DataFrame) else np.concatenate(values)
