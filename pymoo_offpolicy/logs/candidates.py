"""The candidates among which logged decisions were made, where each request brings its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.tables.cells import codes, rows_at
from pymoo_offpolicy.tables.frames import in_library
from pymoo_offpolicy.tables.parts import joined
from pymoo_offpolicy.tables.requests import RequestEncoding, Requests
from pymoo_offpolicy.tables.unknown import UnknownValues

Result = TypeVar("Result")

CHUNK = 2**16
"""About so many candidates are encoded or forecast at a time, which bounds the extra memory."""

CACHED = 16
"""The most results that stay with some candidates: enough for one report's models and rivals."""

NO_UTILITIES = (
    "ESR and utilities need the whole return of a request, but the item-position model describes "
    "one slot at a time. Put a slot's utility in a column of its own, and maximize that"
)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The candidates of n decisions. A selection of the decisions shares them, and copies nothing.

    Attributes:
        table: the user's columns for the request, the contexts, the features and, last, the item.
        rows: R, the row of the table that holds each candidate of the `requests`.
        requests: their layout, and once they have been `encoded`, their contexts and features.
        shown: n, which of the R candidates each decision showed.
    """

    table: pd.DataFrame
    rows: np.ndarray
    requests: Requests
    shown: np.ndarray
    _cache: dict[int, tuple[object, Any]] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, decisions: np.ndarray | slice) -> Self:
        return replace(self, shown=self.shown[decisions])

    @cached_property
    def owners(self) -> np.ndarray:
        """The request of each decision (n)."""
        return self.requests.offsets.searchsorted(self.shown, "right") - 1

    @property
    def sizes(self) -> np.ndarray:
        """The number of candidates of each decision (n)."""
        return self.requests.sizes[self.owners]

    @cached_property
    def entries(self) -> np.ndarray:
        """The candidates of each decision in turn, as positions among the R."""
        return self.requests.rows_of(self.owners)

    def column(self, feature: int) -> np.ndarray:
        """Give one feature of `Requests.inputs` for the R candidates, such as a cost."""
        requests = self.requests
        if (own := feature - requests.contexts.shape[1]) < 0:
            return requests.contexts[requests.owners, feature]
        return requests.features[:, own]

    def showable(self, allowed: Sequence[Any] | None) -> np.ndarray:
        """Mark the R candidates that repeat no item in their request, and are `allowed`."""
        return ~self.requests.repeated & (allowed is None or codes(self.items, allowed) >= 0)

    def cached(self, source: object, compute: Callable[[], Result]) -> Result:
        """Give what `compute` makes of these candidates, once for each `source`."""
        if id(source) not in self._cache:
            self._cache[id(source)] = source, compute()
            if len(self._cache) > CACHED:
                del self._cache[next(iter(self._cache))]
        return self._cache[id(source)][1]

    @property
    def frame(self) -> pd.DataFrame:
        """The R candidates as the user gave them."""
        return self.table.iloc[self.rows]

    def as_given(self, library: str | None = None) -> Any:
        """Give the `frame` in a `library`, with new ids for the requests if loggers share some."""
        frame = self.frame.reset_index(drop=True)
        if not frame.iloc[self.requests.offsets[:-1], 0].is_unique:
            frame.isetitem(0, self.requests.owners)
        return in_library(frame, library) if library else frame

    @property
    def items(self) -> pd.Series:
        """The labels of the R candidates."""
        return self.table.iloc[:, -1].iloc[self.rows]

    def compact(self) -> Self:
        """Leave out the requests that none of these decisions belongs to."""
        if len(used := np.unique(self.owners)) == len(self.requests):
            return self
        return self.cached(None, lambda: self._only(used))

    def _only(self, used: np.ndarray) -> Self:
        kept = self.requests.rows_of(used)
        requests, shown = self.requests.take(used), kept.searchsorted(self.shown)
        return replace(self, rows=self.rows[kept], requests=requests, shown=shown)

    def chunks(self) -> list[np.ndarray]:
        """Divide the decisions into runs of whole requests, each with about `CHUNK` candidates."""
        used, inverse = np.unique(self.owners, return_inverse=True)
        numbers = (self.requests.sizes[used].cumsum() // CHUNK)[inverse]
        return list(pd.Series(numbers).groupby(numbers).indices.values())

    def encoded(self, encoding: RequestEncoding) -> Self:
        """Encode the candidates of one logger, and refuse a context that varies in a request."""
        own = self.compact()
        requests, frame = own.requests, own.frame
        features = np.empty((len(own.rows), encoding.features.width))
        starts = np.unique(requests.offsets[requests.owners[::CHUNK]])

        def encode(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            with rows_at(own.rows[rows]):
                part = encoding.group(frame.iloc[rows], UnknownValues())[0]
            features[rows] = part.features
            return part.contexts, part.items

        parts = mapped(encode, [slice(*ends) for ends in pairwise([*starts, len(frame)])])
        contexts, items = map(np.concatenate, zip(*parts, strict=True))
        n_known = len(encoding.item.categories or ())
        requests = Requests(contexts, requests.offsets, features, items, n_known)
        return replace(own, requests=requests)

    def under(self, encoding: RequestEncoding) -> Self:
        """Give compact candidates of any loggers in the `encoding` of another log."""
        rows = np.arange(len(self.rows))
        return self.cached(
            encoding, lambda: replace(self, table=self.as_given(), rows=rows).encoded(encoding)
        )

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """Put `parts` end to end."""
        parts = [part.compact() for part in parts]
        starts = np.cumsum([0, *(len(part.rows) for part in parts)])
        contexts, sizes, features, items = (
            np.concatenate([getattr(part.requests, name) for part in parts])
            for name in ("contexts", "sizes", "features", "items")
        )
        offsets, n_known = np.r_[0, sizes.cumsum()], parts[0].requests.n_known
        return cls(
            joined([part.frame for part in parts]),
            np.arange(starts[-1]),
            Requests(contexts, offsets, features, items, n_known),
            np.concatenate([p.shown + start for p, start in zip(parts, starts, strict=False)]),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.compact()
        return type(self), (own.frame, np.arange(len(own.rows)), replace(own.requests), own.shown)
