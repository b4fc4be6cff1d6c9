"""Which rows of a table belong to which decision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_offpolicy.logs import Logs


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows of the tables for n decisions, which are called *entries*.

    With fixed actions, a decision has one entry, with a column for each action. With requests, it
    has an entry for each of its candidates, and there is a single column. Arithmetic on tables is
    the same for both, and only the sums over a decision's choices differ.

    Attributes:
        sizes: n, the number of entries of each decision, or None for fixed actions.
        shown: for requests, whether each entry is the candidate that was shown.
    """

    sizes: np.ndarray | None = None
    shown: np.ndarray | None = None

    @classmethod
    def of(cls, logs: Logs) -> "Layout":
        if (own := logs.candidates) is None:
            return cls()
        return cls(own.sizes, own.entries == own.shown.repeat(own.sizes))

    @cached_property
    def starts(self) -> np.ndarray:
        """The first entry of each decision of a request (n)."""
        assert self.sizes is not None
        return self.sizes.cumsum() - self.sizes

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Add up each decision's entries, along the first axis of `values`."""
        if self.sizes is None or len(values) == 1:
            return values
        return np.add.reduceat(values, self.starts)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat each of the n `values` for the entries of its decision."""
        return values if self.sizes is None else values.repeat(self.sizes)

    def within(self, keep: np.ndarray) -> "Layout":
        """Keep only the decisions where the n booleans are true."""
        if self.sizes is None or self.shown is None:
            return self
        return Layout(self.sizes[keep], self.shown[self.spread(keep)])
