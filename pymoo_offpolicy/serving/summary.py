"""What a policy remembers of its training contexts, so as to notice rows that are unlike them."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pymoo_offpolicy.tables.encoding import Encoding

# A column's range leaves out this share at each end, so that a stray code does not stretch it.
# So many rows place those ends well enough.
TAIL, SUMMARISED_ROWS = 0.001, 2**15
# One value is remarkable if it lies so many ranges beyond an end, as heavy tails seldom do.
FAR = 3.0
# So is a batch with this share of its rows, and at least so many, a tenth of the range beyond an
# end. Drift by a standard deviation stays below that, and lengths in tokens for characters do not.
MANY_SHARE, MANY_ROWS, BEYOND = 0.05, 5, 0.1


@dataclass(frozen=True)
class Summary:
    """Each of d features' range, and how many equally likely contexts would repeat as often."""

    low: np.ndarray
    high: np.ndarray
    variety: float | None  # None if no context repeated

    @classmethod
    def of(cls, contexts: np.ndarray, encoding: Encoding) -> Self:
        """From the n×d encoded contexts."""
        rows = contexts
        if len(rows) > SUMMARISED_ROWS:
            rows = rows[np.random.default_rng(0).choice(len(rows), SUMMARISED_ROWS, replace=False)]
        low, high, cut = np.zeros(encoding.width), np.ones(encoding.width), int(TAIL * len(rows))
        for j in (own.start for column, own in encoding.layout if column.categories is None):
            low[j], high[j] = np.sort(rows[:, j])[[cut, -1 - cut]]
            if low[j] == high[j]:
                low[j], high[j] = contexts[:, j].min(), contexts[:, j].max()
        high[list(encoding.coded)] = list(encoding.coded.values())
        counts = np.array(list(Counter(hash(row.tobytes()) for row in rows).values()))
        pairs = int(counts @ (counts - 1))
        return cls(low, high, len(rows) * (len(rows) - 1) / pairs if pairs else None)

    @cached_property
    def _fences(self) -> tuple[np.ndarray, np.ndarray]:
        # Positive values in too large a unit crowd towards 0, which may be well within the range.
        room = BEYOND * (self.high - self.low)
        below = np.where(self.low > 0, np.minimum(room, BEYOND * self.low), room)
        return self.low - below, self.high + room

    def warning(self, encoded: np.ndarray, encoding: Encoding) -> str | None:
        """What to say if the rows×d encoded contexts lie far outside those of training."""
        beyond = (encoded < self._fences[0]) | (encoded > self._fences[1])
        if not beyond.any():
            return None
        n, found = len(encoded), {}
        for j in np.flatnonzero(beyond.any(0)):
            cells, low, high = encoded[:, j], self.low[j], self.high[j]
            if beyond[:, j].sum() < max(MANY_SHARE * n, MANY_ROWS):
                beyond[:, j] = np.maximum(low - cells, cells - high) > FAR * (high - low)
            if len(values := cells[beyond[:, j]]) > TAIL * n:
                found[j] = (
                    f"{len(values):,} in {encoding.feature_names[j]!r}, typically "
                    f"{np.sort(values)[len(values) // 2]:.4g} where training had {low:.4g} to "
                    f"{high:.4g}"
                )
        if not found:
            return None
        return (
            f"{beyond[:, list(found)].any(1).sum():,} of {n:,} rows lie far outside those of "
            f"training, so check their units: {'; '.join(found.values())}"
        )


def variety(summary: Summary | None, encoding: Encoding) -> float:
    """How many different contexts there are in effect, as far as a policy can tell."""
    if summary is not None and summary.variety is not None:
        return summary.variety
    return math.prod(
        len(c.categories) + c.missing if c.categories else math.inf for c, _ in encoding.layout
    )
