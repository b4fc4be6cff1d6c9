"""Columns of many categories, as random effects around any reward model (Laird and Ware 1982).

The model sees a category as its mean gains. How the actions differ within each category is then
fitted to what the model leaves, and shrunk as far as the category's rows are few.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.categories import Lookup, MixedForecast
from pymoo_offpolicy.stats.categories import cross_fitted_means, noise_within, shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters

# The variances that are tried, as shares of one row's noise.
VARIANCES = 10.0 ** np.arange(-5, 3.1, 0.25)
# Twice the log likelihood that an effect must gain. Slopes are many, and have heavier tails.
CLEAR_EFFECT, CLEAR_SLOPE = 4.0, 20.0
# The standard errors by which weights must move the categories' means.
CLEAR_TILT = 3.0
# No category's noise counts as less than this share of the average.
LEAST_NOISE = 0.01
# So many features are tried for slopes, on so many rows, and one row counts up to so many standard
# deviations out.
MOST_SLOPES, PROBED_ROWS, REACH = 64, 2**17, 3.0
ROWS_AT_ONCE = 2**14


class MixedModel(RewardModel):
    """A `model` for contexts with codes of categories, which it never sees itself."""

    def __init__(self, model: RewardModel) -> None:
        self.model = model

    def fit(self, rows: Observations, seed: int) -> MixedForecast:
        (n, d), gains = rows.contexts.shape, rows.gains
        units = _units(rows)
        # Where shops lie within cities, a shop is shrunk towards its city.
        sizes = sorted(rows.coded.items(), key=lambda pair: pair[1])
        columns = [(j, rows.contexts[:, j].astype(np.int64), size) for j, size in sizes]
        kept = np.delete(np.arange(d), [*rows.coded, *(j + 1 for j in rows.coded)])
        surprises = np.array([y - _action_means(y, rows)[rows.actions] for y in gains.T])
        levels = tuple(
            Lookup(j, np.array([shrunken_means(codes, size, y, units) for y in surprises]))
            for j, codes, size in columns
        )
        held_out = [
            cross_fitted_means(codes, size, y, units)
            for _, codes, size in columns
            for y in surprises
        ]
        gaps, blocked = _gaps(columns, rows.blocked)
        contexts = np.column_stack([rows.contexts[:, kept], *held_out])
        model = self.model.fit(replace(rows, contexts=contexts, blocked=blocked, coded={}), seed)
        del contexts
        plain = MixedForecast(model, kept, levels, (), gaps, rows.gains.min(0))

        def logged(index: np.ndarray) -> np.ndarray:
            return plain.mean(rows.contexts[index])[:, rows.actions[index], np.arange(len(index))]

        residuals = gains.T - in_chunks(logged, np.arange(n), ROWS_AT_ONCE)
        effects = []
        for j, codes, size in columns:
            cells, shape = rows.actions * size + codes, (rows.n_actions, size)
            balance = _balance(rows, cells, residuals)
            sloped = _sloped(rows.contexts, kept, cells, shape, balance, residuals, units)
            for feature in None, *sloped:
                centre = 0.0 if feature is None else float(rows.contexts[:, feature].mean())
                x = np.ones(n) if feature is None else rows.contexts[:, feature] - centre
                clear = CLEAR_EFFECT if feature is None else CLEAR_SLOPE
                table = np.array(
                    [_effects(cells, shape, balance, x, y, units, clear) for y in residuals]
                )
                if table.any():
                    effects.append(Lookup(j, table, feature, centre))
                    residuals = residuals - table.reshape(len(table), -1)[:, cells] * x
        return replace(plain, effects=tuple(effects))


def category_scores(rows: Observations) -> tuple[Lookup, ...]:
    """One number for each category: its place along the main way in which their effects differ."""
    gains, units, lookups = rows.gains, _units(rows), []
    gains = gains / np.where(np.ptp(gains, axis=0), gains.std(0), 1)
    for j, size in rows.coded.items():
        codes = rows.contexts[:, j].astype(np.int64)
        cells, shape = rows.actions * size + codes, (rows.n_actions, size)
        ones, balance = np.ones(len(codes)), _balance(rows, cells, gains.T)
        table = np.vstack(
            [_effects(cells, shape, balance, ones, y, units, CLEAR_EFFECT) for y in gains.T]
        )
        table -= table[:, codes[:PROBED_ROWS]].mean(1, keepdims=True)
        scores = np.linalg.svd(table, full_matrices=False)[0][:, 0] @ table
        lookups.append(Lookup(j, scores / (scores[codes].std() or 1)))
    return tuple(lookups)


def _balance(rows: Observations, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """n weights under which a category's actions have like contexts, whatever the logger did.

    They are 1/π₀, or for two actions the steadier 1 − π₀, and a cell's add up to its effective
    rows. They cost precision, so all are 1 unless they clearly move the cells' means of the m×n
    `values`.
    """

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(cells, terms)

    chances = rows.propensities.clip(least := 1 / len(cells), 1 - least)
    weights = 1 - chances if rows.n_actions == 2 else 1 / chances
    counts = np.bincount(cells)[cells]
    tilts = (weights * counts / total(weights)[cells] - 1).round(6)
    for y in values:
        terms = tilts * (y - total(y)[cells] / counts)
        noise = total(terms**2 * counts / (counts - 1).clip(min=1))
        excess = (total(terms) ** 2 - noise) / total(tilts**2).clip(min=1)
        if excess.sum() > CLEAR_TILT * np.linalg.norm(excess):
            return weights * total(weights)[cells] / total(weights**2)[cells]
    return np.ones(len(cells))


def _noisiness(cells: np.ndarray, size: int, y: np.ndarray, units: Clusters) -> np.ndarray:
    """C: each category's shrunken variance of y within its actions, against that of all."""
    counts = np.bincount(cells)[cells]
    squares = np.square(y - np.bincount(cells, y)[cells] / counts) * counts / (counts - 1).clip(1)
    if not squares.any():
        return np.ones(size)
    squares = np.where(counts > 1, squares / squares[counts > 1].mean(), 1)
    return shrunken_means(cells % size, size, squares, units).clip(min=LEAST_NOISE)


def _effects(
    cells: np.ndarray,
    shape: tuple[int, int],
    balance: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    units: Clusters,
    clear: float,
) -> np.ndarray:
    """A×C posterior means of each action's slope of y on x, beyond what a category's actions share.

    The prior variance maximises the restricted likelihood. It is the same in all categories, or
    else grows with their noise, as that of revenue does. All are 0 unless the gain is `clear`.
    """
    noisiness = _noisiness(cells, shape[1], y, units)
    weighted = balance * x / noisiness[cells % shape[1]]
    noise = noise_within(cells, weighted * y, weighted * x, units)
    if not 0 < noise < np.inf:
        return np.zeros(shape)
    sizes, totals = (
        np.bincount(cells, weighted * z, np.prod(shape)).reshape(shape) for z in (x, y)
    )
    slopes = np.divide(totals, sizes, out=np.zeros(shape), where=sizes > 0)
    compared, table = (sizes > 0).sum(0) > 1, np.zeros(shape)
    if not compared.any():
        return table
    fit = partial(_shrunk, sizes[:, compared], slopes[:, compared], noise)
    null = fit(0.0)[0]
    needed = null + clear
    for scales in [1.0, noisiness[compared]][: 1 + (np.ptp(noisiness) > 0)]:
        best = null
        for variance in VARIANCES / np.mean(x * x):
            likelihood, means, own = fit(variance * scales)
            if likelihood < best - clear:
                break
            if likelihood > needed:
                table[:], needed = means[:, None], likelihood
                table[:, compared] += own
            best = max(best, likelihood)
    return table


def _shrunk(
    sizes: np.ndarray, slopes: np.ndarray, noise: float, variances: np.ndarray | float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Twice the restricted log likelihood of A×C `slopes`, their A means, and the A×C effects."""
    weights = sizes / (1 + variances * sizes)
    shares = weights / weights.sum(0)
    # The actions' own means, by generalised least squares.
    normal = np.diag(weights.sum(1)) - weights @ shares.T
    means = np.linalg.lstsq(normal, (weights * (slopes - (shares * slopes).sum(0))).sum(1))[0]
    errors = slopes - means[:, None]
    errors -= (shares * errors).sum(0)
    likelihood = -(
        (weights * errors**2).sum() / noise
        + np.log1p(variances * sizes).sum()
        + np.log(weights.sum(0)).sum()
    )
    return likelihood, means, variances * weights * errors


def _sloped(
    contexts: np.ndarray,
    features: np.ndarray,
    cells: np.ndarray,
    shape: tuple[int, int],
    balance: np.ndarray,
    residuals: np.ndarray,
    units: Clusters,
) -> list[int]:
    """The features whose effect seems to differ between the categories, in the first rows."""
    first = slice(PROBED_ROWS)
    cells, balance, found = cells[first], balance[first], []
    units = Clusters(len(cells), None if units.groups is None else units.groups[first])
    for feature in features[:MOST_SLOPES].tolist():
        x = contexts[first, feature] - contexts[first, feature].mean()
        if spread := x.std():
            x = (x / spread).clip(-REACH, REACH)
            if any(
                _effects(cells, shape, balance, x, y[first], units, CLEAR_SLOPE).any()
                for y in residuals
            ):
                found.append(feature)
    return found


def _gaps(
    columns: list[tuple[int, np.ndarray, int]], blocked: np.ndarray
) -> tuple[tuple[Lookup, ...], np.ndarray]:
    """The actions that the logger could not take anywhere in a category, and the other gaps."""
    gaps = []
    for j, codes, size in columns:
        own = codes[: len(blocked)]
        counts = np.array([np.bincount(own, each, size) for each in blocked.T])
        never = (counts == np.bincount(own, minlength=size)) & (counts > 0)
        # Unless they are most of the gaps, a small category has merely fallen into another one.
        never &= ((counts * never).sum(1) > 0.9 * counts.sum(1))[:, None]
        if never.any():
            gaps.append(Lookup(j, 1.0 * never))
            blocked = blocked & ~never[:, own].T
    return tuple(gaps), blocked


def _units(rows: Observations) -> Clusters:
    present, codes = np.unique(rows.units, return_inverse=True)
    return Clusters(len(codes), codes if len(present) < len(codes) else None)


def _action_means(values: np.ndarray, rows: Observations) -> np.ndarray:
    counts = np.bincount(rows.actions, minlength=rows.n_actions)
    return np.bincount(rows.actions, values, rows.n_actions) / counts.clip(min=1)
