"""A summary of a policy's training contexts, and the range check that compares new rows with it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.tables.encoding import Encoding

# A feature's range is trimmed by this share at each end, so that a sentinel does not stretch it.
TAIL = 0.001
# The summary is computed from a random sample of at most this many rows.
SUMMARISED_ROWS = 2**15
# One value is reported if it lies this many ranges beyond an end, which heavy tails seldom do.
FAR = 3.0
# A batch is reported if this share of its rows, and at least this many, lie this share of the range
# beyond an end. A drift of one standard deviation stays below that, and a change of unit does not.
MANY_SHARE, MANY_ROWS, BEYOND = 0.02, 5, 0.1


@dataclass(frozen=True)
class Summary:
    """What a policy stores of the contexts that it was fitted on.

    Attributes:
        low, high: The trimmed range of each of the d features.
        variety: The effective number of different contexts (the inverse Simpson index), or None if
            no context repeated.
    """

    low: np.ndarray
    high: np.ndarray
    variety: float | None

    @classmethod
    def of(cls, contexts: np.ndarray, encoding: Encoding) -> Self:
        """Summarise n×d encoded contexts, which are in random order."""
        rows = contexts[:SUMMARISED_ROWS]
        low, high, cut = np.zeros(encoding.width), np.ones(encoding.width), int(TAIL * len(rows))
        ends = mapped(lambda x: np.sort(x)[[cut, -1 - cut]], rows.T, len(rows))
        for column, own in encoding.layout:
            for j in range(own.start, own.stop - column.missing) if not column.categories else ():
                low[j], high[j] = ends[j]
                if low[j] == high[j]:
                    low[j], high[j] = contexts[:, j].min(), contexts[:, j].max()
        high[list(encoding.coded)] = list(encoding.coded.values())
        counts = np.array(list(Counter(hash(row.tobytes()) for row in rows).values()))
        pairs = int(counts @ (counts - 1))
        return cls(low, high, len(rows) * (len(rows) - 1) / pairs if pairs else None)

    @cached_property
    def fences(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value of each feature that counts as within its range."""
        # Positive values in too large a unit crowd towards 0, which may be close to the range.
        room = BEYOND * (self.high - self.low)
        below = np.where(self.low > 0, np.minimum(room, BEYOND * self.low), room)
        return self.low - below, self.high + room


class RangeCheck:
    """Counts the values that lie outside the ranges of training, over the pieces of a batch.

    Args:
        unit: What the warning calls the rows.
    """

    def __init__(self, summary: Summary | None, encoding: Encoding, unit: str = "rows") -> None:
        self._summary, self._encoding, self._unit, self._rows = summary, encoding, unit, 0
        # For each feature: how many values are beyond a fence, how many are far, and the farthest.
        self._found: dict[int, tuple[int, int, float]] = {}

    def add(self, encoded: np.ndarray) -> None:
        """Count the values of rows×d encoded contexts."""
        if (own := self._summary) is None:
            return
        self._rows += len(encoded)
        if not np.count_nonzero(beyond := (encoded < own.fences[0]) | (encoded > own.fences[1])):
            return
        for j in np.flatnonzero(beyond.any(0)).tolist():
            low, high, values = own.low[j], own.high[j], encoded[beyond[:, j], j]
            some, far, farthest = self._found.get(j, (0, 0, low))
            gaps = np.maximum(low - values, values - high)
            if gaps.max() > max(low - farthest, farthest - high):
                farthest = values[gaps.argmax()]
            self._found[j] = some + len(gaps), far + (gaps > FAR * (high - low)).sum(), farthest

    def warning(self) -> str | None:
        """Word the warning, with at most one finding for a column."""
        own, rows, findings = self._summary, self._rows, dict[str, str]()
        if own is None or not self._found:
            return None
        names = self._encoding.display_names
        for j, (some, far, farthest) in sorted(self._found.items()):
            count = some if some >= max(MANY_SHARE * rows, MANY_ROWS) else far
            if count > TAIL * rows and names[j] not in findings:
                findings[names[j]] = (
                    f"{count:,} of {rows:,} {self._unit} lie far outside those of training in "
                    f"{names[j]!r}: they reach {farthest:.4g}, and training had "
                    f"{own.low[j]:.4g} to {own.high[j]:.4g}"
                )
        return "; ".join(findings.values()) + ". Check their units" if findings else None


def distinct_contexts(summary: Summary | None, encoding: Encoding) -> float:
    """Estimate the effective number of different contexts. A numeric column allows any number."""
    if summary is not None and summary.variety is not None:
        return summary.variety
    return math.prod(
        len(c.categories) + c.missing if c.categories else math.inf for c, _ in encoding.layout
    )
