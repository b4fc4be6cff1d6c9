"""The rows that a reward model is fitted to."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.stats.clusters import Clusters


@dataclass(frozen=True)
class Observations:
    """Logged rows in random order, so that the first few are a fair sample.

    Attributes:
        contexts, actions, gains, propensities: n×d, n, n×m and n.
        signs: m. A gain is the user's reward times its sign.
        units: n codes. Rows with the same code may depend on each other.
        action_features: A×q, or None.
        distribution: The logger's probabilities in the first few rows, rows×A, or None.
        blocked: In the same rows, the available actions that the logger could not take.
        coded: The features that are codes of categories, each with its number of values.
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

    @property
    def n_actions(self) -> int:
        return self.blocked.shape[1]

    @strict_keywords
    def folds(self, n_folds: int) -> np.ndarray:
        """n fold numbers, as even as can be with each unit in one fold."""
        return Clusters(len(self.units), self.units).folds(n_folds)

    @strict_keywords
    def take(self, keep: np.ndarray) -> Self:
        """The rows where the n booleans are true."""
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
        )
