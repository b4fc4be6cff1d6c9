"""The rows that a reward model is fitted to."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.logs.selection import deferred
from pymoo_offpolicy.stats.clusters import Clusters


@deferred("contexts")
@dataclass(frozen=True)
class Observations:
    """Logged rows in random order, so that the first few are a random sample.

    Where requests bring their own candidates, a row is a shown candidate: `contexts` holds its
    `Requests.inputs`, and `actions` holds its slot, from 0.

    Attributes:
        contexts, actions, gains, propensities: n×d, n, n×m and n.
        signs: m. A gain is the user's reward times its sign.
        units: n codes of clusters. Rows with the same code may depend on each other.
        action_features: A×q, or None.
        distribution: The logging policy's probabilities in the first few rows (rows×A), or None.
        blocked: In the same rows, the available actions that the logging policy could not take.
        coded: The features that are codes of categories, each with its number of values.
        weights: n sampling weights, whose scale does not matter, or None if all are equal.
        labels: The A actions' labels if they are all numbers, and otherwise None.
    """

    contexts: np.ndarray
    actions: np.ndarray
    gains: np.ndarray
    propensities: np.ndarray
    signs: np.ndarray
    units: np.ndarray
    action_features: np.ndarray | None
    distribution: np.ndarray | None
    blocked: np.ndarray
    coded: dict[int, int] = field(default_factory=dict)
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None

    @property
    def n_actions(self) -> int:
        return self.blocked.shape[1]

    @property
    def clusters(self) -> Clusters:
        """The clusters of these rows, numbered from 0."""
        present, codes = np.unique(self.units, return_inverse=True)
        return Clusters(len(codes), codes if len(present) < len(codes) else None)

    @strict_keywords
    def folds(self, n_folds: int) -> np.ndarray:
        """Assign each row to a fold (n), with all the rows of a cluster in the same fold."""
        return Clusters(len(self.units), self.units).folds(n_folds)

    @strict_keywords
    def take(self, keep: np.ndarray) -> Self:
        """Give the rows where the n booleans are true."""
        first = keep[: len(self.blocked)]
        return replace(
            self,
            contexts=self.contexts[keep],
            actions=self.actions[keep],
            gains=self.gains[keep],
            propensities=self.propensities[keep],
            units=self.units[keep],
            distribution=None if self.distribution is None else self.distribution[first],
            blocked=self.blocked[first],
            weights=None if self.weights is None else self.weights[keep],
        )
