"""Estimating the logging policy from contexts and actions, when it was not recorded."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.stats.categories import cross_fitted_means
from pymoo_offpolicy.stats.clusters import FOLDS, Clusters

MIN_UNITS = 20
MIN_ROWS_PER_ACTION = 10
MAX_TRAINING_ROWS = 40_000
# An action counts as impossible where it is this much less likely than it is overall.
IMPOSSIBLE = 0.02
# And where it never occurs, though its overall share would put it in this many units.
ABSENCES = 20
# A category is described by its shares of so many actions, the most frequent ones.
MOST_SHARES = 16


def estimated(
    contexts: np.ndarray,
    coded: Mapping[int, int],
    actions: np.ndarray,
    n_actions: int,
    available: np.ndarray | None,
    groups: np.ndarray | None,
) -> Propensities:
    """Cross-fit a mixture of the actions' shares, a logistic regression and three forests.

    Each row is predicted by models that saw neither it nor its group. The mixture's five weights
    maximise the likelihood of these predictions. A logger that they show to be nearly
    deterministic is refused. The models see a `coded` category as the actions' shares in it.
    """
    n = len(actions)
    if len(units := Clusters(n, groups)) < MIN_UNITS:
        kind = "rows" if groups is None else "groups"
        raise ValueError(f'propensity: "estimate" needs at least {MIN_UNITS} {kind}')
    if n < MIN_ROWS_PER_ACTION * (logged_actions := len(np.unique(actions))):
        raise ValueError(
            f'propensity: "estimate" needs {MIN_ROWS_PER_ACTION} rows for each action on average, '
            f"and there are {n} for {logged_actions} actions"
        )
    rng = np.random.default_rng(0)
    fold = units.folds()
    codes = [(contexts[:, j].astype(np.int64), size) for j, size in coded.items()]
    contexts = np.delete(contexts, list(coded), axis=1) if coded else contexts
    possible = occurring(contexts, actions, n_actions, units)
    possible &= True if available is None else available
    for own, size in codes:
        possible &= _occurring_in(own, size, actions, n_actions, units)
        frequent = np.argsort(-np.bincount(actions))[:MOST_SHARES]
        rates = [cross_fitted_means(own, size, 1.0 * (actions == a), units) for a in frequent]
        contexts = np.column_stack([contexts, *np.log(np.clip(rates, 1 / n, 1))])
    models = []
    for k in range(FOLDS):
        rows = rng.permutation(np.flatnonzero(fold != k))[:MAX_TRAINING_ROWS]
        models.append(_fit(contexts[rows], actions[rows], n_actions))

    def predictions() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Give chunks of rows, each with its models×rows×A probabilities."""
        for k in range(FOLDS):
            held = np.flatnonzero(fold == k)
            for rows in np.array_split(held, 1 + len(held) * n_actions // 1_000_000):
                q = np.stack([predict(model, contexts[rows], n_actions) for model in models[k]])
                q += 0.1 / n  # an action that the other folds never saw is rare, not impossible
                q *= possible[rows]
                yield rows, q / q.sum(axis=2, keepdims=True)

    likelihoods = np.empty((len(models[0]), n))
    for rows, q in predictions():
        likelihoods[:, rows] = q[:, np.arange(len(rows)), actions[rows]]
    weights = _mixture_weights(likelihoods)

    shares = np.bincount(actions, minlength=n_actions) / n
    mixture = np.empty((n, n_actions), dtype=np.float32)
    for rows, q in predictions():
        mixture[rows] = np.tensordot(weights, q, 1)
    supported = (mixture > IMPOSSIBLE * shares) & (shares > 0)
    favourite, confidence = mixture.argmax(axis=1), mixture.max(axis=1)
    supported[np.arange(n), actions] = True
    choice = np.full(n, True) if available is None else available.sum(axis=1) > 1
    _refuse_determinism(actions[choice], favourite[choice], confidence[choice])
    logged = np.minimum(weights @ likelihoods, 1)
    return Propensities(logged, logged, supported, estimated=True, estimates=mixture)


def occurring(
    contexts: np.ndarray, actions: np.ndarray, n_actions: int, units: Clusters
) -> np.ndarray:
    """Give n×A booleans: false where a feature lies clearly beyond an action's range."""
    possible = np.ones((len(actions), n_actions), dtype=bool)
    shares, worth = np.bincount(actions) / len(actions), 1 / units.sizes[units.codes]
    by_action = pd.DataFrame(contexts, copy=False).groupby(actions)
    for sign, ends in (1, by_action.max()), (-1, by_action.min()):
        for values, (_, end) in zip(contexts.T, ends.items(), strict=True):
            for action, last in end[shares[end.index] * len(units) >= ABSENCES].items():
                beyond = values > last if sign > 0 else values < last
                if shares[action] * worth[beyond].sum() >= ABSENCES:
                    possible[beyond, action] = False
    return possible


def _occurring_in(
    codes: np.ndarray, size: int, actions: np.ndarray, n_actions: int, units: Clusters
) -> np.ndarray:
    """Give n×A booleans: false where an action is clearly absent from the row's category."""
    cells = np.bincount(codes * n_actions + actions, minlength=size * n_actions).reshape(size, -1)
    worth = np.bincount(codes, 1 / units.sizes[units.codes], size)
    return ((cells > 0) | (np.outer(worth, cells.sum(axis=0) / len(actions)) < ABSENCES))[codes]


def forest(n_actions: int, *, leaf: int, trees: int, features: int) -> Any:
    """Make a forest whose leaves grow with the number of actions that they must tell apart."""
    return ExtraTreesClassifier(
        trees,
        min_samples_leaf=leaf * (1 + n_actions // 20),
        max_features=min(features, 30),
        random_state=0,
    )


def predict(model: Any, contexts: np.ndarray, n_actions: int) -> np.ndarray:
    """Give rows×A probabilities, with zero for the actions that the model never saw."""
    q = np.zeros((len(contexts), n_actions))
    q[:, model.classes_] = model.predict_proba(contexts)
    return q


def _fit(contexts: np.ndarray, actions: np.ndarray, n_actions: int) -> list[Any]:
    shares = DummyClassifier().fit(contexts, actions)
    if not contexts.shape[1] or len(shares.classes_) == 1:
        return [shares] * 5
    models = [
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        forest(n_actions, leaf=3, trees=20, features=contexts.shape[1]),
        forest(n_actions, leaf=30, trees=20, features=contexts.shape[1]),
        # Best splits, pruned hard, find the sharp borders of a logger that follows rules.
        RandomForestClassifier(
            10,
            min_samples_leaf=10,
            min_impurity_decrease=8 / len(actions),
            max_features=min(contexts.shape[1], 30),
            random_state=0,
        ),
    ]
    return [shares, *(model.fit(contexts, actions) for model in models)]


def _mixture_weights(likelihoods: np.ndarray) -> np.ndarray:
    """Maximise a mixture's likelihood by expectation-maximisation: models×n → models."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(500):
        weights *= likelihoods @ (1 / (weights @ likelihoods)) / likelihoods.shape[1]
    return weights


def _refuse_determinism(actions: np.ndarray, favourite: np.ndarray, confidence: np.ndarray) -> None:
    """A model of a fixed rule errs only near the rule's borders; exploration shows everywhere."""
    if len(np.unique(actions)) > 1:
        missed = favourite != actions
        blind = 1 - np.bincount(actions).max() / len(actions)  # the error without any context
        sure = confidence >= np.quantile(confidence, 0.3)
        if missed.mean() > 0.5 * blind or missed[sure].mean() > 0.02 * blind:
            return
    raise ValueError(
        "propensity: the logger is deterministic, or nearly so: the context all but decides "
        "the action, so the logs say nothing of what other actions would have done; or a context "
        "was recorded after the decision"
    )
