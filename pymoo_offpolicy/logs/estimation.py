"""Estimating propensities that were not logged, by stacking cross-fitted behaviour models."""

from collections.abc import Iterator, Mapping

import numpy as np

from pymoo_offpolicy.logs import behaviour
from pymoo_offpolicy.logs.behaviour import BehaviourModel
from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.stats.categories import cross_fitted_means
from pymoo_offpolicy.stats.clusters import FOLDS, Clusters

MIN_CLUSTERS = 20
MIN_ROWS_PER_ACTION = 10
MAX_TRAINING_ROWS = 40_000
UNSUPPORTED = 0.02
"""An action is unsupported where its estimate is below this fraction of its overall share."""


def estimated(
    contexts: np.ndarray,
    coded: Mapping[int, int],
    actions: np.ndarray,
    n_actions: int,
    available: np.ndarray | None,
    groups: np.ndarray | None,
    weights: np.ndarray | None,
) -> Propensities:
    """Estimate the logger by a mixture of `behaviour.classifiers`, and refuse a deterministic one.

    Each row is predicted by models that saw neither it nor its cluster. The mixture's weights
    maximise the likelihood of these predictions.

    Args:
        contexts: n×d, encoded.
        coded: the features that hold codes of categories, each with its number of categories. The
            models see such a feature as the actions' shrunken shares in the row's category.
        actions: n.
        available: n×A booleans, or None if every action was always on offer.
        groups: each row's cluster (n), or None.
        weights: n sampling weights, or None. The estimates are those for the population.
    """
    n = len(actions)
    counts = np.ones(n) if weights is None else np.float32(weights / weights.mean()).astype(float)
    if len(clusters := Clusters(n, groups)) < MIN_CLUSTERS:
        kind = "rows" if groups is None else "groups"
        raise ValueError(f'propensity: "estimate" needs at least {MIN_CLUSTERS} {kind}')
    if n < MIN_ROWS_PER_ACTION * (logged_actions := len(np.unique(actions))):
        raise ValueError(
            f'propensity: "estimate" needs {MIN_ROWS_PER_ACTION} rows for each action on average, '
            f"and there are {n} for {logged_actions} actions"
        )
    codes = [(contexts[:, j].astype(np.int64), size) for j, size in coded.items()]
    contexts = np.delete(contexts, list(coded), axis=1) if coded else contexts
    possible = behaviour.support_by_range(contexts, actions, n_actions, clusters)
    possible &= True if available is None else available
    for own, size in codes:
        possible &= behaviour.support_by_category(own, size, actions, n_actions, clusters)
        taken = behaviour.frequent_actions(actions).T
        rates = [cross_fitted_means(own, size, each, clusters, counts) for each in taken]
        contexts = np.column_stack([contexts, *np.log(np.clip(rates, 1 / n, 1))])
    rng, folds, models = np.random.default_rng(0), clusters.folds(), []
    for fold in range(FOLDS):
        rows = rng.permutation(np.flatnonzero(folds != fold))[:MAX_TRAINING_ROWS]
        kinds = behaviour.classifiers(len(rows), n_actions)
        data = contexts[rows], actions[rows], n_actions, counts[rows]
        models.append([BehaviourModel.fit(kind, *data) for kind in kinds])

    def predictions() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield chunks of rows, each with its held-out probabilities (models×rows×A)."""
        for fold, fitted in enumerate(models):
            held = np.flatnonzero(folds == fold)
            for rows in np.array_split(held, 1 + len(held) * n_actions // 1_000_000):
                yield rows, np.stack([f(contexts[rows], possible[rows], 0.1 / n) for f in fitted])

    likelihoods = np.empty((len(models[0]), n))
    for rows, tables in predictions():
        likelihoods[:, rows] = tables[:, np.arange(len(rows)), actions[rows]]
    blend = _mixture_weights(likelihoods, counts)

    shares = np.bincount(actions, counts, n_actions) / n
    mixture = np.empty((n, n_actions), dtype=np.float32)
    for rows, tables in predictions():
        mixture[rows] = np.tensordot(blend, tables, 1)
    supported = (mixture > UNSUPPORTED * shares) & (shares > 0)
    favourite, confidence = mixture.argmax(axis=1), mixture.max(axis=1)
    supported[np.arange(n), actions] = True
    choice = np.full(n, True) if available is None else available.sum(axis=1) > 1
    _refuse_determinism(actions[choice], favourite[choice], confidence[choice])
    logged = np.minimum(blend @ likelihoods, 1)
    return Propensities(logged, logged, supported, estimated=True, estimates=mixture)


def _mixture_weights(likelihoods: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Give the weights (models) that maximise a mixture of `likelihoods` (models×n), by EM.

    Each row occurs `counts` (n) times.
    """
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(500):
        weights *= likelihoods @ (counts / (weights @ likelihoods)) / counts.sum()
    return weights


def _refuse_determinism(actions: np.ndarray, favourite: np.ndarray, confidence: np.ndarray) -> None:
    """Refuse a logger whose n `actions` are almost always the model's `favourite` ones.

    A model of a fixed rule errs only near the rule's borders, where its `confidence` is low. A
    logger that explores also causes errors where the model is confident.
    """
    if len(np.unique(actions)) > 1:
        missed = favourite != actions
        missed_without_context = 1 - np.bincount(actions).max() / len(actions)
        sure = confidence >= np.quantile(confidence, 0.3)
        if max(missed.mean() / 0.5, missed[sure].mean() / 0.02) > missed_without_context:
            return
    raise ValueError(
        "propensity: the logger is deterministic, or nearly so: the context all but decides "
        "the action, so the logs say nothing of what other actions would have done; or a context "
        "was recorded after the decision"
    )
