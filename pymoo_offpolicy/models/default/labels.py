"""Numeric labels of actions, such as prices or doses, as a feature of the actions."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from pymoo_offpolicy.models.default.splines import MOST_FEATURES
from pymoo_offpolicy.models.default.stack import FEW_ACTIONS, FITTED_ROWS, Stack, Stage
from pymoo_offpolicy.stats.ridge import ridge

# The number of random orders in the permutation test, and its significance level.
PERMUTATIONS, LEVEL = 999, 0.01


class OrderedLabels(Stage):
    """Makes numeric labels the actions' feature, if the rewards are shown to follow their order.

    The statistic measures linear and quadratic trends, along the labels, in each action's mean
    reward and in its slopes on the context. Labels that are mere codes are exchangeable, so a
    permutation test keeps its level for them, and the model is then the same as without labels.
    """

    name = "ordered-labels"

    def __call__(self, stack: Stack) -> None:
        rows = stack.rows
        if rows.labels is None or rows.action_features is not None or rows.n_actions <= FEW_ACTIONS:
            return
        taken, contrasts = _contrasts(stack)
        ranks = rows.labels[taken].argsort().argsort()
        trends = np.linalg.qr(np.vander(ranks / len(ranks), 3, increasing=True))[0][:, 1:]
        orders = np.tile(np.arange(len(taken)), (1 + PERMUTATIONS, 1))
        orders[1:] = stack.rng.spawn(1)[0].permuted(orders[1:], axis=1)
        statistics = logsumexp(np.square(trends[orders].mT @ contrasts).sum(1) / 2, axis=1)
        if np.mean(statistics >= statistics[0] - 1e-6) <= LEVEL:
            stack.rows = replace(rows, action_features=rows.labels[:, None])


def _contrasts(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Give the k actions that were taken, and z-scores of their means and slopes (k×…).

    These are the score statistics of a linear regression that all actions share.
    """
    rows = stack.validated[:FITTED_ROWS]
    weights = stack.balance[rows] * stack.inverse_chances[:FITTED_ROWS]
    features = np.column_stack([np.ones(len(rows)), stack.scores[rows, :MOST_FEATURES]])
    shared = ridge(features[:, 1:], stack.targets[rows], weights)
    errors = weights[:, None] * (stack.targets[rows] - features @ shared)
    taken, actions = np.unique(stack.rows.actions[rows], return_inverse=True)
    each = csr_array((np.ones(len(rows)), (actions, np.arange(len(rows)))))
    products = (features * error[:, None] for error in errors.T)
    return taken, np.hstack([each @ x / np.sqrt(each @ np.square(x) + 1e-12) for x in products])
