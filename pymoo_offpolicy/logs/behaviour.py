"""Behaviour-policy models: the logger's probabilities, learned from its contexts and actions.

`estimation` mixes several of them where no propensities were logged, and the audit compares one
with the propensities that were. scikit-learn is slow to import, so it is imported on first use.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from pymoo_offpolicy.stats.clusters import Clusters

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

ABSENCE_LEVEL = 1e-3
"""The chance that any action is taken to be unsupported where it is absent merely by chance."""
SPLIT_FEATURES = 30
"""The most features that a forest considers for one split."""


@dataclass(frozen=True)
class BehaviourModel:
    """A fitted `classifier` of the logged action. If it is None, the overall `shares` (A) serve."""

    shares: np.ndarray
    classifier: "BaseEstimator | None"

    @classmethod
    def fit(
        cls,
        classifier: "BaseEstimator | None",
        contexts: np.ndarray,
        actions: np.ndarray,
        n_actions: int,
        weights: np.ndarray,
    ) -> Self:
        """Fit on n×d `contexts`, n `actions` and n sampling `weights`, whose mean is about 1.

        Without features, only the shares are kept.
        """
        totals = np.bincount(actions, weights, n_actions)
        shares = totals / totals.sum()
        if classifier is None or not contexts.shape[1] or shares.max() == 1:
            return cls(shares, None)
        # A pipeline passes a keyword on to the step whose name comes before it.
        step = f"{classifier.steps[-1][0]}__" if hasattr(classifier, "steps") else ""
        options = {f"{step}sample_weight": weights} if np.ptp(weights) else {}
        return cls(shares, classifier.fit(contexts, actions, **options))

    def __call__(self, contexts: np.ndarray, supported: np.ndarray, floor: float) -> np.ndarray:
        """Give rows×A probabilities over the `supported` actions (rows×A).

        The `floor` is added to each, since an action that was not seen is rare, not impossible.
        """
        table = np.tile(self.shares, (len(contexts), 1))
        if self.classifier is not None:
            table[:, self.classifier.classes_] = self.classifier.predict_proba(contexts)
        table = (table + floor) * supported
        return table / table.sum(axis=1, keepdims=True)


def extra_trees(n_actions: int, *, leaf: int, trees: int) -> "BaseEstimator":
    """Make a forest of extremely randomised trees, whose leaves grow with the number of actions."""
    from sklearn.ensemble import ExtraTreesClassifier

    rows = leaf * (1 + n_actions // 20)
    return ExtraTreesClassifier(
        trees, min_samples_leaf=rows, max_features=SPLIT_FEATURES, random_state=0
    )


def classifiers(rows: int, n_actions: int) -> list["BaseEstimator | None"]:
    """Make a classifier for each kind of logger: constant, linear, rough, smooth and rule-based."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return [
        None,
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        extra_trees(n_actions, leaf=3, trees=20),
        extra_trees(n_actions, leaf=30, trees=20),
        # Best splits, pruned hard, find the sharp borders of a logger that follows rules.
        RandomForestClassifier(
            10,
            min_samples_leaf=10,
            min_impurity_decrease=8 / rows,
            max_features=SPLIT_FEATURES,
            random_state=0,
        ),
    ]


def support_by_range(
    contexts: np.ndarray, actions: np.ndarray, n_actions: int, clusters: Clusters
) -> np.ndarray:
    """Give n×A booleans: false where a feature is clearly outside its range under an action."""
    supported = np.ones((len(actions), n_actions), dtype=bool)
    shares, worth = np.bincount(actions) / len(actions), 1 / clusters.sizes[clusters.codes]
    by_action = pd.DataFrame(contexts, copy=False).groupby(actions)
    enough = _telling_absence(2 * contexts.shape[1] * n_actions)
    for sign, ends in (1, by_action.max()), (-1, by_action.min()):
        for values, (_, end) in zip(contexts.T, ends.items(), strict=True):
            for action, last in end[shares[end.index] * len(clusters) >= enough].items():
                beyond = values > last if sign > 0 else values < last
                if shares[action] * worth[beyond].sum() >= enough:
                    supported[beyond, action] = False
    return supported


def support_by_category(
    codes: np.ndarray, size: int, actions: np.ndarray, n_actions: int, clusters: Clusters
) -> np.ndarray:
    """Give n×A booleans: false where an action is clearly absent from the row's category."""
    cells = np.bincount(codes * n_actions + actions, minlength=size * n_actions).reshape(size, -1)
    worth = np.bincount(codes, 1 / clusters.sizes[clusters.codes], size)
    expected = np.outer(worth, cells.sum(axis=0) / len(actions))
    return ((cells > 0) | (expected < _telling_absence(cells.size)))[codes]


def _telling_absence(tests: int) -> float:
    """Give the expected number of cases from which seeing none is significant, in so many tests.

    The chance of none among k expected is at most e⁻ᵏ, and the level has a Bonferroni correction.
    """
    return float(np.log(max(tests, 1) / ABSENCE_LEVEL))


def frequent_actions(actions: np.ndarray) -> np.ndarray:
    """Give indicators (n×k) of the commonest logged actions, at most 16, in order of frequency."""
    counts = np.bincount(actions)
    return 1.0 * (actions[:, None] == np.argsort(-counts)[: min(16, np.count_nonzero(counts))])
