"""A quick model of an outcome, for doubly robust scores to subtract.

No interval's coverage rests on it, so it is built to be cheap and to add no noise: ridge
regression, then boosted trees only where a single tree finds something left.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.stats.categories import shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.ridge import ridge

PROBE_ROWS, LEAST_ROWS = 4000, 300
"""The most rows for the probing tree, and the fewest for any tree."""
MOST_FEATURES, MOST_TREES = 64, 150


class Forecast(NamedTuple):
    """An outcome's mean under the logger (n), and what each action adds to that (n×A)."""

    level: np.ndarray
    effects: np.ndarray

    @classmethod
    def empty(cls, rows: int, n_actions: int) -> "Forecast":
        return cls(np.empty(rows), np.empty((rows, n_actions), np.float32, order="F"))


@dataclass(frozen=True)
class Regression:
    """Each of the 1 + A `weights` and `trees` is for the level, or for an action's effect."""

    location: np.ndarray  # d
    spread: np.ndarray  # d
    ends: tuple[float, float]
    weights: np.ndarray  # (d + 1)×(1 + A), the last row for the intercept
    categories: dict[int, np.ndarray]  # by feature that is a code, what each adds to the level
    trees: dict[int, tuple[Any, float]]  # by column of the weights, each with its scale

    @classmethod
    def fit(
        cls,
        contexts: np.ndarray,
        actions: np.ndarray,
        values: np.ndarray,
        units: Clusters,
        *,
        n_actions: int,
        coded: dict[int, int],
        trees: int,
    ) -> "Regression":
        """Fit on rows in random order, with each unit together, and with at most so many `trees`.

        The `coded` features hold categories, of which each has so many.
        """
        location, spread = contexts.mean(axis=0), contexts.std(axis=0)
        spread[spread == 0], spread[list(coded)] = 1, np.inf
        x, residuals = _standardised(contexts, location, spread), values - values.mean()
        unit_size = units.design_effect(residuals)
        takers = [np.arange(len(x)), *(np.flatnonzero(actions == a) for a in range(n_actions))]
        weights, boosted = np.zeros((x.shape[1], len(takers))), {}
        for column, taken in enumerate(takers):
            weights[:, column] = _ridge(x[taken], residuals[taken], unit_size)
            residuals[taken] -= x[taken] @ weights[:, column]
        weights[-1, 0] += values.mean()
        categories = {}
        for feature, size in coded.items():
            codes = contexts[:, feature].astype(int)
            categories[feature] = shrunken_means(codes, size, residuals, units)
            residuals -= categories[feature][codes]
        for column, taken in enumerate(takers):
            most = min(MOST_TREES, trees // n_actions if column else trees)
            probed = taken[:PROBE_ROWS]
            if most >= 5 and _curved(x[probed], residuals[probed], units.codes[probed]):
                scale = residuals[taken].std()
                boosted[column] = _booster(most).fit(x[taken], residuals[taken] / scale), scale
                residuals[taken] -= scale * boosted[column][0].predict(x[taken])
        return cls(location, spread, (values.min(), values.max()), weights, categories, boosted)

    def __call__(self, contexts: np.ndarray) -> Forecast:
        """The forecast for rows×d contexts, kept within the values that it was fitted on."""
        x = _standardised(contexts, self.location, self.spread)
        level = x @ self.weights[:, 0]
        effects = self.weights[:, 1:].T.astype(np.float32) @ x.T.astype(np.float32)
        for feature, means in self.categories.items():
            level += means[contexts[:, feature].astype(int)]
        for column, (trees, scale) in self.trees.items():
            term = effects[column - 1] if column else level
            term += scale * trees.predict(x)
        kept = level.clip(*self.ends)
        effects += (level - kept).astype(np.float32)
        np.maximum(effects, (self.ends[0] - kept).astype(np.float32), out=effects)
        np.minimum(effects, (self.ends[1] - kept).astype(np.float32), out=effects)
        return Forecast(kept, effects.T)


def _standardised(contexts: np.ndarray, location: np.ndarray, spread: np.ndarray) -> np.ndarray:
    x = np.ones((len(contexts), len(location) + 1))
    np.divide(contexts - location, spread, out=x[:, :-1])
    return x


def _ridge(x: np.ndarray, y: np.ndarray, design_effect: float) -> np.ndarray:
    """Regress on the features that correlate most with `y`. The others get a coefficient of 0."""
    coefficients = np.zeros(x.shape[1])
    if len(y) >= 2 * design_effect:
        kept = np.abs(y @ x).argsort()[-MOST_FEATURES:]
        coefficients[kept] = ridge(x[:, kept], y, intercept=False, design_effect=design_effect)
    return coefficients


def _curved(x: np.ndarray, residuals: np.ndarray, units: np.ndarray) -> bool:
    """Whether a small tree foresees later `residuals`, by three standard errors."""
    if len(x) < LEAST_ROWS or x.shape[1] == 1 or not residuals.any():
        return False
    cut, y = 2 * len(x) // 3, residuals / np.abs(residuals).max()
    tree = DecisionTreeRegressor(max_leaf_nodes=16, min_samples_leaf=15, random_state=0)
    products = tree.fit(x[:cut], y[:cut]).predict(x[cut:]) * (y[cut:] - y[cut:].mean())
    return bool(products.sum() > 3 * np.linalg.norm(np.bincount(units[cut:], products)))


def _booster(trees: int) -> Any:
    """Few trees take longer steps, so that they still arrive."""
    return HistGradientBoostingRegressor(
        learning_rate=float(np.clip(8 / trees, 0.2, 0.7)),
        max_iter=trees,
        max_leaf_nodes=16,
        max_bins=127,
        early_stopping=True,
        n_iter_no_change=5,
        tol=2e-4,
        random_state=0,
    )
