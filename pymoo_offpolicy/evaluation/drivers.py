"""The features on which a policy's decisions turn."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.evaluation.blind import same_shares
from pymoo_offpolicy.logs import Logs

TREE_ROWS = 5000
LEAST_DRIVEN = 0.005
"""The share of decisions that context must change before a feature is said to drive a policy."""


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
