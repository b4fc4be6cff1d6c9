"""What context contributes to a policy: its context-blind rivals, and the features it uses."""

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.inference.objectives import Objective, Outcomes
from pymoo_offpolicy.logs import Logs

TREE_ROWS = 5000
LEAST_DRIVEN = 0.005
"""The share of decisions that context must change before a feature is said to drive a policy."""


def same_shares(probabilities: np.ndarray, supported: np.ndarray) -> np.ndarray:
    """The policy (n×A) that deals out the same shares of actions at random.

    It knows of a row only which actions were `supported` (n×A) in it.
    """
    varying = supported.any(axis=0) & ~supported.all(axis=0)
    if not varying.any():
        return np.broadcast_to(probabilities.mean(axis=0), probabilities.shape)
    patterns = list(np.packbits(supported[:, varying], axis=1).T)
    return pd.DataFrame(probabilities, copy=False).groupby(patterns).transform("mean").to_numpy()


def constant_actions(logs: Logs, outcomes: Outcomes) -> pd.DataFrame:
    """Estimates for always taking one action: actions × objectives.

    It has the actions that were logged, and that the logger could take in every row.
    """
    weights = 1 / logs.logged_propensities
    totals = np.bincount(logs.actions, weights, logs.n_actions)
    kept = np.flatnonzero(logs.supported.all(axis=0) & (totals > 0))
    columns = {
        objective.name: np.bincount(logs.actions, weights * values)[kept] / totals[kept]
        for objective, values in outcomes.items()
    }
    return pd.DataFrame(
        columns, index=pd.Index([logs.action_names[a] for a in kept], name="action")
    )


def matched_by_mixture(
    values: np.ndarray, constants: np.ndarray, objectives: tuple[Objective, ...]
) -> bool:
    """Whether some mixture of the `constants` (A×m) is as good as `values` (m) in everything."""
    if not len(constants):
        return False
    losses = (values - constants) * [objective.sign for objective in objectives]
    scale = np.abs(losses).max(axis=0)
    mixture = linprog(
        np.zeros(len(constants)),
        A_ub=(losses / np.where(scale > 0, scale, 1)).T,
        b_ub=np.zeros(len(values)),
        A_eq=np.ones((1, len(constants))),
        b_eq=[1],
    )
    return bool(mixture.success)


def feature_importances(probabilities: np.ndarray, logs: Logs) -> np.ndarray:
    """Each feature's share (d) in a regression tree that imitates the policy's `probabilities`.

    What follows from the actions on offer is no feature's doing. All shares are zero for a policy
    whose probabilities hardly vary otherwise.
    """
    rows = slice(None, None, -(-len(logs) // TREE_ROWS))
    contexts, probabilities = logs.contexts[rows], probabilities[rows]
    offered = np.ones_like(probabilities, bool) if logs.available is None else logs.available[rows]
    departures = probabilities - same_shares(probabilities, offered)
    if not contexts.shape[1] or np.abs(departures).sum(axis=1).mean() / 2 < LEAST_DRIVEN:
        return np.zeros(contexts.shape[1])
    # The tree works in single precision, in which ranks, unlike timestamps, stay distinct.
    ranks = pd.DataFrame(contexts).rank().to_numpy()
    tree = DecisionTreeRegressor(max_leaf_nodes=32, random_state=0)
    return tree.fit(ranks, departures).feature_importances_
