"""A fast regression of a value on contexts and actions, which serves as a nuisance model.

Doubly robust scores subtract its forecast, so no interval's coverage depends on its accuracy. It is
built to be cheap and to add little noise: ridge regression, then target encoding of columns with
many categories, then gradient boosting only where a single tree finds structure in the residuals.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.stats.categories import shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.ridge import ridge
from pymoo_offpolicy.stats.screening import split_relevance

PROBE_ROWS, PROBE_FEATURES, LEAST_ROWS = 4000, 16, 300
"""The size of the data for the tree that tests for nonlinearity, and the fewest rows for a tree."""
MOST_FEATURES, MOST_TREES = 64, 150
"""The most features in one model, and the most trees in one boosted model."""


class Forecast(NamedTuple):
    """A value's mean under the logger, its `level` (n), and each action's `effects` on it (n×A)."""

    level: np.ndarray
    effects: np.ndarray

    @classmethod
    def empty(cls, rows: int, n_actions: int) -> Self:
        return cls(np.empty(rows), np.empty((rows, n_actions), np.float32, order="F"))


@dataclass(frozen=True)
class NuisanceModel:
    """A model of 1 + A terms: the level, fitted on all rows, and each action's effect on its own.

    Attributes:
        location, scale: d and d + 1, which standardise the contexts and a constant.
        limits: the least and the largest of the values in training, to which forecasts are clipped.
        coefficients: (d + 1)×(1 + A), with the intercepts in the last row.
        categories: for each feature that holds codes, what each category adds to the level.
        trees: for each term that has one, a boosted model, its unit and its features.
    """

    location: np.ndarray
    scale: np.ndarray
    limits: tuple[float, float]
    coefficients: np.ndarray
    categories: dict[int, np.ndarray]
    trees: dict[int, tuple[HistGradientBoostingRegressor, float, np.ndarray]]

    @classmethod
    def fit(
        cls,
        contexts: np.ndarray,
        actions: np.ndarray,
        values: np.ndarray,
        clusters: Clusters,
        *,
        n_actions: int,
        coded: dict[int, int],
        trees: int,
    ) -> Self:
        """Fit on n rows that are in random order, but with each cluster's rows together.

        Args:
            contexts: n×d, encoded.
            actions, values: n each.
            coded: the features that hold codes of categories, each with its number of categories.
            trees: the most trees for the level, and the most for all the effects together.
        """
        x = _centred(contexts, location := contexts.mean(axis=0))
        scale = np.sqrt(np.einsum("nd,nd->d", x, x) / len(x))
        scale[scale == 0], scale[list(coded)] = 1, np.inf
        x /= scale
        residuals = values - clusters.mean(values)
        # The ridge regression allows for uneven weights by itself.
        design_effect = replace(clusters, weights=None).design_effect(values - values.mean())
        weights = clusters.relative_weights
        terms = [np.arange(len(x)), *(np.flatnonzero(actions == a) for a in range(n_actions))]
        coefficients, boosted = np.zeros((x.shape[1], len(terms))), {}
        for term, rows in enumerate(terms):
            own = None if weights is None else weights[rows]
            part = x.take(rows, axis=0) if term else x
            coefficients[:, term] = _screened_ridge(part, residuals[rows], own, design_effect)
            residuals[rows] -= part @ coefficients[:, term]
        coefficients[-1, 0] += clusters.mean(values)
        categories = {}
        for feature, size in coded.items():
            codes = contexts[:, feature].astype(int)
            categories[feature] = shrunken_means(codes, size, residuals, clusters)
            residuals -= categories[feature][codes]
        for term, rows in enumerate(terms):
            most, probe = min(MOST_TREES, trees // n_actions if term else trees), rows[:PROBE_ROWS]
            if most >= 5 and len(
                kept := _tree_features(x[probe], residuals[probe], clusters, probe)
            ):
                unit, own = residuals[rows].std(), None if weights is None else weights[rows]
                inputs = x[np.ix_(rows, kept)]
                boosted[term] = _booster(most).fit(inputs, residuals[rows] / unit, own), unit, kept
                residuals[rows] -= unit * boosted[term][0].predict(inputs)
        return cls(location, scale, (values.min(), values.max()), coefficients, categories, boosted)

    def __call__(self, contexts: np.ndarray) -> Forecast:
        """Forecast the value for rows×d `contexts`, within the `limits` under every action."""
        x = _centred(contexts, self.location)
        terms = (self.coefficients.T / self.scale) @ x.T
        level, effects = terms[0], terms[1:].astype(np.float32)
        for feature, means in self.categories.items():
            level += means[contexts[:, feature].astype(int)]
        for term, (trees, unit, kept) in self.trees.items():
            forecast = effects[term - 1] if term else level
            forecast += unit * trees.predict(x.take(kept, axis=1) / self.scale[kept])
        clipped = level.clip(*self.limits)
        effects += (level - clipped).astype(np.float32)
        np.maximum(effects, (self.limits[0] - clipped).astype(np.float32), out=effects)
        np.minimum(effects, (self.limits[1] - clipped).astype(np.float32), out=effects)
        return Forecast(clipped, effects.T)


def _centred(contexts: np.ndarray, location: np.ndarray) -> np.ndarray:
    """Centre n×d `contexts`, and append a column of ones."""
    x = np.empty((len(contexts), len(location) + 1))
    np.subtract(contexts, location, out=x[:, :-1])
    x[:, -1] = 1
    return x


def _screened_ridge(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, design_effect: float
) -> np.ndarray:
    """Regress on the features that correlate most with `y`. The others get a coefficient of 0."""
    coefficients = np.zeros(x.shape[1])
    if len(y) >= 2 * design_effect:
        kept = np.abs((y if weights is None else weights * y) @ x).argsort()[-MOST_FEATURES:]
        coefficients[kept] = ridge(
            x.take(kept, axis=1), y, weights, intercept=False, design_effect=design_effect
        )
    return coefficients


def _tree_features(
    x: np.ndarray, residuals: np.ndarray, clusters: Clusters, rows: np.ndarray
) -> np.ndarray:
    """Screen the features for boosting. There are none unless a small tree finds some structure.

    That tree is fitted on two thirds of the rows. In the others, the covariance of its predictions
    and the `residuals` must exceed three cluster-robust standard errors.
    The data are those of these `rows` of the `clusters`.
    """
    if len(x) < LEAST_ROWS or x.shape[1] == 1 or not residuals.any():
        return np.zeros(0, int)
    cut, y = 2 * len(x) // 3, residuals / np.abs(residuals).max()
    order = np.argsort(-split_relevance(x[:cut], y[:cut, None]), kind="stable")
    x = x[:, np.sort(order[:PROBE_FEATURES])]
    tree = DecisionTreeRegressor(max_leaf_nodes=16, min_samples_leaf=15, random_state=0)
    fitted, tested = clusters.take(rows[:cut]), clusters.take(rows[cut:])
    predictions = tree.fit(x[:cut], y[:cut], fitted.relative_weights).predict(x[cut:])
    totals = tested.totals(predictions * (y[cut:] - tested.mean(y[cut:])))
    return np.sort(order[: MOST_FEATURES if totals.sum() > 3 * np.linalg.norm(totals) else 0])


def _booster(trees: int) -> HistGradientBoostingRegressor:
    """Make a boosted model, whose learning rate is higher the fewer `trees` it may have."""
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
