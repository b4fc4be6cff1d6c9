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
MANY_SHARE, MANY_ROWS, BEYOND = 0.02, 5, 0.1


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
    def fences(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's lowest and highest unremarkable value."""
        # Positive values in too large a unit crowd towards 0, which may be well within the range.
        room = BEYOND * (self.high - self.low)
        below = np.where(self.low > 0, np.minimum(room, BEYOND * self.low), room)
        return self.low - below, self.high + room


class Outliers:
    """How many values of each feature lie outside those of training, over any pieces."""

    def __init__(self, summary: Summary | None) -> None:
        self._summary = summary
        # For each feature: how many are beyond a fence, how many far, and the farthest.
        self._found: dict[int, tuple[int, int, float]] = {}

    def add(self, encoded: np.ndarray) -> None:
        """Take rows×d encoded contexts."""
        if (own := self._summary) is None:
            return
        if not np.count_nonzero(beyond := (encoded < own.fences[0]) | (encoded > own.fences[1])):
            return
        for j in np.flatnonzero(beyond.any(0)).tolist():
            low, high, values = own.low[j], own.high[j], encoded[beyond[:, j], j]
            some, far, farthest = self._found.get(j, (0, 0, low))
            gaps = np.maximum(low - values, values - high)
            if gaps.max() > max(low - farthest, farthest - high):
                farthest = values[gaps.argmax()]
            self._found[j] = some + len(gaps), far + (gaps > FAR * (high - low)).sum(), farthest

    def warning(self, rows: int, encoding: Encoding) -> str | None:
        """What to say of so many `rows` in all."""
        own, findings = self._summary, []
        for j, (some, far, farthest) in sorted(self._found.items()):
            count = some if some >= max(MANY_SHARE * rows, MANY_ROWS) else far
            if own and count > TAIL * rows:
                findings.append(
                    f"{count:,} of {rows:,} rows lie far outside those of training in "
                    f"{encoding.feature_names[j]!r}: they reach {farthest:.4g}, and training had "
                    f"{own.low[j]:.4g} to {own.high[j]:.4g}"
                )
        return "; ".join(findings) + ". Check their units" if findings else None


def variety(summary: Summary | None, encoding: Encoding) -> float:
    """How many different contexts there are in effect, as far as a policy can tell."""
    if summary is not None and summary.variety is not None:
        return summary.variety
    return math.prod(
        len(c.categories) + c.missing if c.categories else math.inf for c, _ in encoding.layout
    )
