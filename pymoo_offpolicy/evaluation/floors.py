"""Lower bounds on the propensities of the actions not taken, where the log does not state them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.logs import Logs

WITNESSES = 3
"""An estimated propensity is trusted if so many rows took its action at an estimate no higher."""
FITTED_ROWS = 4000
"""The most rows on which one model of the logged propensities is fitted."""
LEAVES, BACKFITS = 64, 100
"""The most leaves of a tree, and the most rounds of backfitting for the logit model."""


class Floors(NamedTuple):
    """A `table` of lower bounds on the propensities, and the `irregular` rows, which it misfits."""

    table: np.ndarray
    irregular: np.ndarray = np.empty(0, int)


def trusted_floors(estimates: np.ndarray, logs: Logs) -> Floors:
    """Set to 0 those `estimates` (n×A) that are lower than nearly all the logged ones.

    A smooth model gives an action a positive propensity even where the logger never took it.
    """
    logged = pd.Series(logs.logged_propensities).groupby(logs.actions).nsmallest(WITNESSES)
    witnessed = logged.groupby(level=0).max().reindex(range(logs.n_actions), fill_value=1)
    return Floors(np.where(estimates >= witnessed.to_numpy(np.float32), estimates, 0.0))


def relative_floors(logs: Logs, layout: Layout) -> Floors:
    """Assume that no candidate had a smaller share of an even chance than any shown in its slot.

    A log of requests holds the shown candidates' propensities alone, and no model recovers the
    others. `ImportanceWeights` drops the assumption for a policy whose weights contradict it.
    """
    assert layout.sizes is not None
    shares = pd.Series(logs.logged_propensities * layout.sizes)
    least = shares.groupby(logs.actions).transform("min").to_numpy()
    return Floors(layout.spread(least / layout.sizes)[:, None])


def recovered_floors(logs: Logs) -> Floors:
    """Recover the logger's distribution from the logged actions' propensities, if a model fits it.

    The propensities carry no noise, so a model of the right form reproduces them. A logit model
    fits a logger that has fixed odds among the available actions, or a softmax of linear scores.
    Trees fit one that randomises within strata. The model with fewer irregular rows is used. If
    that is more than √n rows, nothing is recovered, and the floors are 0.
    """
    order = np.random.default_rng(0).permutation(len(logs))
    floors = _less_errors(_logit(logs, order[: len(logs) // 2 + 1][:FITTED_ROWS]), logs)
    if len(floors.irregular) and len(logs) >= logs.n_actions * LEAVES:
        by_trees = _less_errors(_trees(logs, order), logs)
        floors = min(floors, by_trees, key=lambda each: len(each.irregular))
    if len(floors.irregular) > math.sqrt(len(logs)):
        return Floors(np.zeros((1, logs.n_actions)))
    return floors


def _less_errors(predicted: np.ndarray, logs: Logs) -> Floors:
    """Subtract from the `predicted` propensities (n×A) the error that each row reveals.

    If an action is in truth far less likely than predicted, the other actions are more likely than
    predicted. So either the predictions sum to more than 1, or the logged propensity differs from
    its prediction. A row whose error could halve a propensity is irregular, and has floors of 0.
    """
    misfit = abs(logs.logged_propensities - predicted[np.arange(len(logs)), logs.actions])
    errors = np.maximum(abs(predicted.sum(axis=1) - 1), misfit) * (logs.n_actions - 1)
    irregular = errors > predicted.min(axis=1, where=predicted > 0, initial=1) / 2
    errors[irregular] = 1
    return Floors((predicted - errors[:, None]).clip(0), np.flatnonzero(irregular))


def _logit(logs: Logs, rows: np.ndarray) -> np.ndarray:
    """Predict n×A propensities by a multinomial logit model over each row's supported actions.

    It is fitted to the log propensities of some `rows` by least squares, with backfitting. Those
    must not be all the rows, or a model with many features would seem to fit any logger.
    """
    location, scale = logs.contexts[rows].mean(axis=0), logs.contexts[rows].std(axis=0)
    x = np.c_[np.ones(len(logs)), (logs.contexts - location) / np.where(scale, scale, 1)]
    offsets, coefficients = (
        np.where(logs.supported, 0, -np.inf),
        np.zeros((logs.n_actions, len(x.T))),
    )
    own, offset, actions = x[rows], offsets[rows], logs.actions[rows]
    inverses = {a: np.linalg.pinv(own[actions == a], rcond=1e-6) for a in np.unique(actions)}
    targets, previous = np.log(logs.logged_propensities[rows]), np.zeros(len(rows))
    for _ in range(BACKFITS):
        fitted = log_softmax(coefficients @ own.T + offset.T, axis=0)
        residuals = targets - fitted[actions, np.arange(len(rows))]
        if abs(residuals - previous).max() < 1e-6:
            break
        for action, inverse in inverses.items():
            coefficients[action] += inverse @ residuals[actions == action]
        previous = residuals
    return softmax(coefficients @ x.T + offsets.T, axis=0).T


def _trees(logs: Logs, order: np.ndarray) -> np.ndarray:
    """Predict n×A propensities by a regression tree for each action, on its first rows in `order`.

    The features are the contexts, and which actions are supported.
    """
    features = np.hstack([logs.contexts - logs.contexts[0], logs.supported], dtype=np.float32)
    predicted = np.zeros((len(logs), logs.n_actions), order="F")
    for action in np.unique(logs.actions):
        rows = order[logs.actions[order] == action][:FITTED_ROWS]
        tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=0)
        tree.fit(features[rows], np.log(logs.logged_propensities[rows]))
        predicted[:, action] = np.exp(tree.predict(features)) * logs.supported[:, action]
    return predicted
