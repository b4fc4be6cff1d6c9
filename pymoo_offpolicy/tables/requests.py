"""Requests that bring their own candidates, read from a long table with a row for each candidate.

The modules that need pandas are imported on first use, so that a plain request does without them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from pymoo_offpolicy.tables.categories import CategoryIndex
from pymoo_offpolicy.tables.column import Column
from pymoo_offpolicy.tables.columnar import plain_columns, plain_features, plain_labels
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.labels import key, plain
from pymoo_offpolicy.tables.unknown import UnknownValues


@dataclass(frozen=True)
class Requests:
    """n requests with R candidate rows in all, laid out like a compressed sparse row matrix.

    Attributes:
        contexts: n×d encoded contexts.
        offsets: n + 1. Request i has the rows from `offsets[i]` up to `offsets[i + 1]`.
        features: R×q encoded features of the candidates, including their costs.
        items: R codes. Those below `n_known` are positions among the encoding's items. Each item
            that the encoding does not know has a larger code of its own, in their labels' order.
    """

    contexts: np.ndarray
    offsets: np.ndarray
    features: np.ndarray
    items: np.ndarray
    n_known: int

    def __len__(self) -> int:
        return len(self.contexts)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of candidates of each request (n)."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owners(self) -> np.ndarray:
        """The request of each row (R)."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def repeated(self) -> np.ndarray:
        """Whether an earlier row of the same request has the same item (R)."""
        pairs = self.owners * (1 + self.items.max(initial=0)) + self.items
        order, repeated = pairs.argsort(kind="stable"), np.zeros(len(pairs), bool)
        repeated[order[1:]] = pairs[order[1:]] == pairs[order[:-1]]
        return repeated

    def inputs(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Give what a model or a rule reads of some candidate rows (rows×(d + q + 2)).

        These are the context, the features, the item's code, and an indicator of an unknown item.
        """
        contexts, items = self.contexts[self.owners[rows]], self.items[rows, None]
        codes = np.minimum(items, self.n_known), items >= self.n_known
        return np.concatenate([contexts, self.features[rows], *codes], axis=1, dtype=float)

    def rows_of(self, requests: slice | np.ndarray) -> np.ndarray:
        """List the candidate rows of some requests, in the order of those requests."""
        sizes = self.sizes[requests]
        shifts = self.offsets[1:][requests] - sizes.cumsum()
        return shifts.repeat(sizes) + np.arange(sizes.sum())

    def take(self, requests: slice | np.ndarray) -> Self:
        """Give some of the requests, chosen by a slice, by indices or by n booleans."""
        rows = self.rows_of(requests)
        return replace(
            self,
            contexts=self.contexts[requests],
            offsets=np.r_[0, self.sizes[requests].cumsum()],
            features=self.features[rows],
            items=self.items[rows],
        )


class RequestEncoding(Encoding):
    """The encoder of a long table. As an `Encoding`, it describes `Requests.inputs`.

    Args:
        request: The name of the column that says which request a row belongs to.
        context: The encoding of the columns that are the same throughout a request.
        features: The encoding of the candidates' own columns, with any costs among them.
        action: The name of the column of the items' labels.
        items: The labels that training has seen. Any other item goes by its features.
    """

    def __init__(
        self, request: Any, context: Encoding, features: Encoding, action: Any, items: Sequence[Any]
    ) -> None:
        self.request, self.context, self.features = request, context, features
        self.item = Column(action, list(items), missing=True, coded=True)
        super().__init__([*context._columns, *features._columns, self.item], by_name=True)

    def group(
        self, table: Any, unknown: UnknownValues | None = None, items: CategoryIndex | None = None
    ) -> tuple[Requests, np.ndarray]:
        """Encode a long table, whose rows may come in any order.

        Requests keep the order of their first rows, and so do the rows within each request.

        Args:
            unknown: As for `transform`. A new item is not counted.
            items: The known items, followed by other labels whose codes are to be their positions.

        Returns:
            The requests, and the position in the table of each of their R rows.
        """
        read = self._read_plain(table) or self._read(self.table(table), unknown)
        (owners, names), (index, labels), each, features = read
        order = owners.argsort(kind="stable")
        offsets = np.concatenate([[0], np.bincount(owners).cumsum()])
        contexts = each[order[offsets[:-1]]]
        if (varies := each != contexts[owners]).any():
            row, j = np.unravel_index(varies.argmax(), varies.shape)
            name = next(c.name for c, own in self.context.layout if j < own.stop)
            raise ValueError(
                f"context, column {name!r}: it varies within the request "
                f"{plain(names[owners[row]])!r}. A context is the same throughout a request; a "
                "column that differs between candidates belongs in features"
            )
        del read, each, varies
        codes = _codes(labels, items or self.item.labels)[index[order]]
        n_known = len(self.item.categories or ())
        return Requests(contexts, offsets, features[order], codes, n_known), order

    def _read(self, table: Any, unknown: UnknownValues | None) -> tuple:
        """Factorise the requests and the items, and encode each row's context and features."""
        with naming_features(self.features.columns):
            return (
                _factorised(table, self.request, "request"),
                _factorised(table, self.item.name, "action"),
                self.context.transform(table, unknown),
                self.features.transform(table, unknown),
            )

    def _read_plain(self, table: Any) -> tuple | None:
        """Do as `_read` without pandas, or give None if any cell needs it."""
        if (columns := plain_columns(table, [self.request, *self.columns])) is None:
            return None
        rows = len(columns[self.request])
        read = (
            plain_labels(columns[self.request]),
            plain_labels(columns[self.item.name]),
            plain_features(columns, self.context, rows),
            plain_features(columns, self.features, rows),
        )
        return None if any(part is None for part in read) else read

    def to_dict(self) -> dict[str, Any]:
        """Describe the encoding in types that JSON can hold."""
        own = {"request": self.request, "context_columns": len(self.context.columns)}
        return super().to_dict() | own

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "RequestEncoding":
        """Undo `to_dict`."""
        (*columns, item), k = (Column(**each) for each in data["columns"]), data["context_columns"]
        context, features = (Encoding(own, by_name=True) for own in (columns[:k], columns[k:]))
        return cls(data["request"], context, features, item.name, item.categories or ())


@contextmanager
def naming_features(names: Sequence[Any]) -> Iterator[None]:
    """Name `features` in an error about one of these columns, which are read as contexts are."""
    try:
        yield
    except ValueError as error:
        for name in names:
            about = rf"\bcontext(?=(, column|: there is no column|:) {re.escape(repr(name))})"
            if re.search(about, message := str(error)):
                error.args = (re.sub(about, "features", message),)
        raise


def _codes(labels: list[Any], known: CategoryIndex) -> np.ndarray:
    """Give each label's code, as `Requests.items` defines it."""
    new, codes = dict[str, int](), [*map(known.exact.get, labels)]
    found = {j: _looked_up(labels[j], known) for j, code in enumerate(codes) if code is None}
    for j, (code, text) in sorted(found.items(), key=lambda each: each[1][1]):
        codes[j] = len(known.categories) + new.setdefault(text, len(new)) if code is None else code
    return np.array(codes, np.int64)


@lru_cache(2**14, typed=True)
def _looked_up(label: Any, known: CategoryIndex) -> tuple[int | None, str]:
    """Give a label's position, if any, and its key. The same new items come in many requests."""
    return known.find(label), key(label)


def _factorised(table: Any, name: Any, what: str) -> tuple[np.ndarray, list[Any]]:
    """Number a column's values in the order of their first rows, and refuse an empty cell."""
    from pymoo_offpolicy.tables.cells import refuse, spellings
    from pymoo_offpolicy.tables.frames import column

    index, values = spellings(cells := column(table, name, what))
    empty = [value != value or not str(value).strip() for value in values]
    refuse(np.array([*empty, True])[index], cells, what, "is missing, and every row needs one")
    return index, values
