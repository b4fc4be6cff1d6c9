"""The independent units of a log: totals within them, and folds that keep them whole."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Clusters:
    """A log's `rows`, or their `groups` (n codes from 0) where rows may depend on each other."""

    rows: int
    groups: np.ndarray | None = None

    @property
    def codes(self) -> np.ndarray:
        """n: each row's unit."""
        return np.arange(self.rows) if self.groups is None else self.groups

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.totals(np.ones(self.rows))

    @cached_property
    def largest(self) -> float:
        return float(self.sizes.max())

    def __len__(self) -> int:
        return len(self.sizes)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum a value for each row (n) within each unit."""
        return values if self.groups is None else np.bincount(self.groups, weights=values)

    def design_effect(self, errors: np.ndarray) -> float:
        """How many rows are worth an independent one, for n `errors` about 0. At least 1."""
        totals = self.totals(errors)
        return max(float(totals @ totals / (errors @ errors or 1)), 1.0)

    def folds(self, n_folds: int, rng: np.random.Generator | None = None) -> np.ndarray:
        """n fold numbers. Units are dealt out in turn: at random, or else as they first appear."""
        _, first_row, unit = np.unique(self.codes, return_index=True, return_inverse=True)
        turns = first_row.argsort().argsort() if rng is None else rng.permutation(len(first_row))
        return turns[unit] % n_folds
