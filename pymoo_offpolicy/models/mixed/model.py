"""A mixed model (Laird and Ware 1982) for columns of many categories, around any reward model.

The inner model sees each category as its level in each outcome. How the actions differ within each
category is then fitted to that model's residuals, as random effects and random slopes.
"""

from dataclasses import replace

import numpy as np

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.basis import Expansion
from pymoo_offpolicy.models.default.links import OutcomeLink
from pymoo_offpolicy.models.default.splines import MOST_FEATURES, REACH
from pymoo_offpolicy.models.default.stack import FITTED_ROWS, VALIDATED_ROWS
from pymoo_offpolicy.models.mixed.levels import random_intercepts
from pymoo_offpolicy.models.mixed.random_effects import Cells
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.categories import Lookup, MixedForecast

# The likelihood ratio statistics that effects and slopes must reach. Many slopes are tested.
EFFECT_THRESHOLD, SLOPE_THRESHOLD = 4.0, 20.0


class MixedModel(RewardModel):
    """Wraps a `model` for contexts with codes of categories, which that model never sees."""

    def __init__(self, model: RewardModel) -> None:
        self.model = model

    def fit(self, rows: Observations, seed: int) -> MixedForecast:
        encoded = self._fit_encoded(rows, seed)
        if rows.n_actions == 1:
            return encoded

        def logged(index: np.ndarray) -> np.ndarray:
            return encoded.mean(rows.contexts[index])[:, rows.actions[index], np.arange(len(index))]

        n, effects = len(rows.actions), []
        residuals = rows.gains.T - in_chunks(logged, np.arange(n), FITTED_ROWS // 2)
        # Coarser columns come first, so that a shop is shrunk towards its city.
        for column in sorted(rows.coded, key=rows.coded.__getitem__):
            cells = Cells.of(rows, column, residuals)
            for feature in None, *_with_slopes(rows.contexts, encoded.kept, cells, residuals):
                centre = 0.0 if feature is None else float(rows.contexts[:, feature].mean())
                x = np.ones(n) if feature is None else rows.contexts[:, feature] - centre
                threshold = EFFECT_THRESHOLD if feature is None else SLOPE_THRESHOLD
                table = np.array([cells.effects(x, y, threshold) for y in residuals])
                if table.any():
                    effects.append(Lookup(column, table, feature, centre))
                    residuals = residuals - table.reshape(len(table), -1)[:, cells.index] * x
        return replace(encoded, effects=tuple(effects))

    def _fit_encoded(self, rows: Observations, seed: int) -> MixedForecast:
        """Fit the inner model, with each code replaced by its category's cross-fitted levels."""
        # Each code is followed by its indicator of a missing value.
        dropped = [*rows.coded, *(column + 1 for column in rows.coded)]
        kept = np.delete(np.arange(rows.contexts.shape[1]), dropped)
        factors = [factor for y in rows.gains.T for factor in OutcomeLink.of(y).factors]
        features, blocked = _fixed_features(rows, kept), rows.blocked
        levels, held_out, gaps = [], list[np.ndarray](), []
        for column, size in rows.coded.items():
            codes = rows.contexts[:, column].astype(np.int64)
            fits = [random_intercepts(rows, column, features, factor) for factor in factors]
            levels.append(Lookup(column, np.array([table for table, _ in fits])))
            held_out += [each for _, each in fits]
            if (never := _never_possible(codes[: len(blocked)], size, blocked)).any():
                gaps.append(Lookup(column, 1.0 * never))
                blocked = blocked & ~never[:, codes[: len(blocked)]].T
        del features
        contexts = np.column_stack([rows.contexts[:, kept], *held_out])
        model = self.model.fit(replace(rows, contexts=contexts, blocked=blocked, coded={}), seed)
        return MixedForecast(model, kept, tuple(levels), (), tuple(gaps), rows.gains.min(0))


def category_scores(rows: Observations) -> tuple[Lookup, ...]:
    """Score each coded column's categories on the first principal component of their effects."""
    gains, lookups = rows.gains / np.where(np.ptp(rows.gains, axis=0), rows.gains.std(0), 1), []
    for column in rows.coded:
        codes, cells = rows.contexts[:, column].astype(np.int64), Cells.of(rows, column, gains.T)
        ones = np.ones(len(codes))
        table = np.vstack([cells.effects(ones, y, EFFECT_THRESHOLD) for y in gains.T])
        table -= table[:, codes[:VALIDATED_ROWS]].mean(1, keepdims=True)
        scores = np.linalg.svd(table, full_matrices=False)[0][:, 0] @ table
        lookups.append(Lookup(column, scores / (scores[codes].std() or 1)))
    return tuple(lookups)


def _fixed_features(rows: Observations, kept: np.ndarray) -> np.ndarray:
    """Standardise the `kept` features, and the mean gains of each row's action."""
    counts = np.bincount(rows.actions, rows.weights).clip(min=1e-300)
    weighted = rows.gains.T * (1 if rows.weights is None else rows.weights)
    means = [(np.bincount(rows.actions, y) / counts)[rows.actions] for y in weighted]
    values = np.column_stack([rows.contexts[:, kept], *means])
    return Expansion.linear(values[:FITTED_ROWS]).basis.scores(values)


def _with_slopes(
    contexts: np.ndarray, features: np.ndarray, cells: Cells, residuals: np.ndarray
) -> list[int]:
    """List those of the `features` that have random slopes in the first rows of m×n residuals."""
    first, cells, found = slice(VALIDATED_ROWS), cells.first(VALIDATED_ROWS), []
    for feature in features[:MOST_FEATURES].tolist():
        x = contexts[first, feature] - contexts[first, feature].mean()
        if spread := x.std():
            x = (x / spread).clip(-REACH, REACH)
            if any(cells.effects(x, y[first], SLOPE_THRESHOLD).any() for y in residuals):
                found.append(feature)
    return found


def _never_possible(codes: np.ndarray, size: int, blocked: np.ndarray) -> np.ndarray:
    """Mark the actions that the logging policy could not take anywhere in a category (A×C).

    An action is marked only if such categories hold nine tenths of its blocked rows. Otherwise
    something else blocks it, and a small category may have been affected throughout by chance.
    """
    counts = np.array([np.bincount(codes, each, size) for each in blocked.T])
    never = (counts == np.bincount(codes, minlength=size)) & (counts > 0)
    return never & ((counts * never).sum(1) > 0.9 * counts.sum(1))[:, None]
