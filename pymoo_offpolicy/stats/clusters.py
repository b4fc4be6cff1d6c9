"""Clusters of rows that may depend on each other: their totals, and folds that keep them whole."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

FOLDS = 4
"""The number of folds for cross-fitting."""


@dataclass(frozen=True)
class Clusters:
    """A partition of n rows into N independent clusters.

    Attributes:
        rows: n.
        groups: each row's cluster (n codes from 0), or None if each row is a cluster of its own.
    """

    rows: int
    groups: np.ndarray | None = None

    @property
    def codes(self) -> np.ndarray:
        """Each row's cluster (n)."""
        return np.arange(self.rows) if self.groups is None else self.groups

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cluster (N)."""
        return self.totals(np.ones(self.rows))

    @cached_property
    def largest(self) -> float:
        return float(self.sizes.max())

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, rows: np.ndarray) -> "Clusters":
        """Give the clusters of some `rows` (indices or n booleans), numbered again from 0."""
        codes = self.codes[rows]
        return Clusters(len(codes), None if self.groups is None else pd.factorize(codes)[0])

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows' `values` (n) within each cluster (N)."""
        return values if self.groups is None else np.bincount(self.groups, weights=values)

    def mean(self, values: np.ndarray) -> float:
        """Average `values` (n, or one for all rows) over the rows."""
        return float(values.mean())

    def design_effect(self, residuals: np.ndarray) -> float:
        """Estimate the factor, at least 1, by which clustering raises the variance of a mean.

        The `residuals` (n) have a mean of 0.
        """
        totals = self.totals(residuals)
        return max(float(totals @ totals / (residuals @ residuals or 1)), 1.0)

    def folds(self, n_folds: int = FOLDS) -> np.ndarray:
        """Assign each row to a fold (n), with all the rows of a cluster in the same fold.

        The clusters are dealt out evenly, in a random order that is the same on every call. The
        first fold to be dealt varies with n, so that blocks of one cluster do not all share a fold.
        """
        codes = self.codes if self.groups is None else pd.factorize(self.groups)[0]
        turns = np.random.default_rng(0).permutation(codes.max(initial=-1) + 1)
        return (turns[codes] + self.rows) % n_folds
