"""Clusters of rows that may depend on each other: their totals, and folds that keep them whole."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

FOLDS = 4
"""The number of folds for cross-fitting."""
FEW_CLUSTERS = 5
"""With fewer dominant clusters than about this, bounds allow for one more of the largest size."""


@dataclass(frozen=True)
class Clusters:
    """A partition of n rows into N independent clusters.

    With sampling weights, a row counts as its `relative_weights` in every size, total and mean. So
    a mean is Hájek's ratio estimator, and the totals of deviations from it give its variance.

    Attributes:
        rows: n.
        groups: each row's cluster (n codes from 0), or None if each row is a cluster of its own.
        weights: n sampling weights in any scale, or None if all are equal.
    """

    rows: int
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None

    @property
    def codes(self) -> np.ndarray:
        """Each row's cluster (n)."""
        return np.arange(self.rows) if self.groups is None else self.groups

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights, in the scale in which they were given."""
        return self.rows if self.weights is None else float(self.weights.sum())

    @cached_property
    def relative_weights(self) -> np.ndarray | None:
        """The weights (n) divided by their mean."""
        return None if self.weights is None else self.weights / self.weights.mean()

    @cached_property
    def unseen_weight(self) -> float:
        """The relative weight of a row outside the sample, Σw³ / Σw².

        It is the mean weight if each row counts by its share in the variance. So it is close to the
        largest where a few heavy rows cause most of the variance, and skew the estimate.
        """
        w = self.relative_weights
        return 1.0 if w is None else float(w @ w**2 / (w @ w))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each cluster (N)."""
        return self.totals(np.ones(self.rows))

    @cached_property
    def excess_weights(self) -> np.ndarray:
        """Each cluster's relative weight beyond its number of rows (N), as a share of all the rows.

        The sum of their squares is the relative variance of the mean weight.
        """
        return (self.sizes - Clusters(self.rows, self.groups).sizes) / self.rows

    @cached_property
    def largest(self) -> float:
        return float(self.sizes.max())

    @cached_property
    def unseen_size(self) -> float:
        """The rows in the cluster outside the sample that a bound takes to be wholly at its worst.

        That is the mean size, but it approaches the largest size as a few clusters dominate. They
        are counted by Kish's effective number, divided once more by 1 + CV² of the sizes, so that
        many tiny clusters cannot hide that most rows lie in a few large ones.
        """
        kish = self.rows**2 / (self.sizes @ self.sizes)
        dominant = self.largest * float(np.exp(-((kish**2 / len(self) / FEW_CLUSTERS) ** 2)))
        return max(self.unseen_weight * self.rows / len(self), dominant)

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, rows: np.ndarray) -> "Clusters":
        """Give the clusters of some `rows` (indices or n booleans), numbered again from 0."""
        codes, weights = self.codes[rows], None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else pd.factorize(codes)[0]
        return Clusters(len(codes), groups, weights)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Multiply the rows' `values` (n) by their relative weights."""
        return values if self.relative_weights is None else values * self.relative_weights

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows' `values` (n) within each cluster (N)."""
        values = self.weighted(values)
        return values if self.groups is None else np.bincount(self.groups, weights=values)

    def mean(self, values: np.ndarray) -> float:
        """Average `values` (n, or one for all rows) over the rows."""
        return float(self.means(values))

    def means(self, table: np.ndarray) -> np.ndarray:
        """Average each column of a `table` (n×k, or 1×k for all rows) over the rows."""
        if self.relative_weights is None or len(table) == 1:
            return table.mean(axis=0)
        return self.relative_weights @ table / self.rows

    def variance(self, values: np.ndarray) -> float:
        """Give the variance of the `values` (n) among the rows."""
        return self.mean((values - self.mean(values)) ** 2)

    def design_effect(self, residuals: np.ndarray) -> float:
        """Estimate the factor, at least 1, by which clustering raises the variance of a mean.

        The `residuals` (n) have a mean of 0.
        """
        totals = self.totals(residuals)
        return max(float(totals @ totals / (self.weighted(residuals) @ residuals or 1)), 1.0)

    def dependence(self, residuals: np.ndarray) -> float:
        """Give the share of `unseen_size` rows whose `residuals` (n) move together, at most 1.

        It is 1 if the rows of a cluster are copies, and one row's share if they are independent.
        """
        if self.groups is None:
            return 1.0
        return min(max(self.design_effect(residuals), self.unseen_weight) / self.unseen_size, 1.0)

    def unseen_totals(self, support: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Give the lowest and the highest total (2) to allow for in a cluster outside the sample.

        The cluster has `unseen_size` rows at an end of the support, or as many as the design effect
        if that is more, and its total is as far from 0 as any that was observed. It never exceeds
        the largest cluster with all its rows at that end.

        Args:
            support: the lowest and the highest deviation from the mean (2) that a row could have.
            values: n. The totals are those of their deviations from the mean.
        """
        if self.groups is None and self.weights is None:
            return support
        residuals = values - self.mean(values)
        size = max(self.unseen_size, self.design_effect(residuals))
        totals = np.maximum(size * np.abs(support), np.abs(self.totals(residuals)).max())
        return np.minimum(totals, self.largest * np.abs(support)) * [-1, 1]

    def folds(self, n_folds: int = FOLDS) -> np.ndarray:
        """Assign each row to a fold (n), with all the rows of a cluster in the same fold.

        The clusters are dealt out evenly, in a random order that is the same on every call. The
        first fold to be dealt varies with n, so that blocks of one cluster do not all share a fold.
        """
        codes = self.codes if self.groups is None else pd.factorize(self.groups)[0]
        # With a common seed, this could repeat a shuffle of the rows and undo its effect.
        turns = np.random.default_rng(list(b"folds")).permutation(codes.max(initial=-1) + 1)
        return (turns[codes] + self.rows) % n_folds
