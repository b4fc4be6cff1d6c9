"""The assignment mechanism of one logger: its propensities, and how small they can be.

A confidence bound needs the largest weight that a new row could have, and so a floor under the
propensity of every action, taken or not. A log gives that floor in one of three ways. It may hold
the logger's whole distribution. Its propensities may be estimates, of which the larger ones are
trusted. Or it holds only the logged action's propensity, from which trees try to recover the rest.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.clusters import Clusters

WITNESSES = 3
"""An estimated propensity is trusted if so many rows took its action at an estimate no higher."""
LEAVES, TREE_ROWS = 64, 4000
"""The most leaves of a tree on one action's logged propensities, and the most rows that it sees."""


@dataclass(frozen=True, eq=False)
class Design:
    """How the actions of n rows were assigned.

    Attributes:
        actions, propensities: n, as logged.
        supported: n×A or 1×A, the actions that the logger could take.
        distribution: n×A or 1×A, its probabilities, or None if they are unknown or estimated.
        floors: n×A or 1×A, a lower bound on each propensity; 0 where nothing is known of it.
        irregular: the rows whose propensity contradicts the trees. Bounds do not use their weights.
        share: the share of the log's rows that are in the block to which these rows belong.
    """

    actions: np.ndarray
    propensities: np.ndarray
    clusters: Clusters
    supported: np.ndarray
    distribution: np.ndarray | None
    floors: np.ndarray
    irregular: np.ndarray
    share: float

    @classmethod
    def of(cls, logs: Logs, share: float = 1.0) -> "Design":
        """Describe the `logs` of a single logger."""
        distribution, irregular = logging_distribution(logs), np.empty(0, int)
        if distribution is not None:
            floors = distribution
        elif (estimates := logs.implied_distribution) is not None:
            floors = _trusted(estimates, logs)
        else:
            floors, irregular = _recovered(logs)
        supported = compact(logs.supported)
        clusters = Clusters(len(logs), logs.groups, logs.weights)
        floors, logged = compact(floors * supported), logs.logged_propensities
        return cls(
            logs.actions, logged, clusters, supported, distribution, floors, irregular, share
        )

    def within(self, keep: np.ndarray) -> "Design":
        """Keep only the rows where the n booleans are true."""
        return replace(
            self,
            actions=self.actions[keep],
            propensities=self.propensities[keep],
            clusters=self.clusters.take(keep),
            supported=rows_of(self.supported, keep),
            distribution=None if self.distribution is None else rows_of(self.distribution, keep),
            floors=rows_of(self.floors, keep),
            irregular=(keep.cumsum() - 1)[self.irregular[keep[self.irregular]]],
        )

    @property
    def n_actions(self) -> int:
        return self.supported.shape[1]

    @property
    def shares(self) -> np.ndarray:
        """How often the logger took each action (A)."""
        counts = np.bincount(self.actions, self.clusters.weights, self.n_actions)
        return counts / counts.sum()

    def logged(self, table: np.ndarray) -> np.ndarray:
        """Give each row's entry (n) of a `table` for the action that it took."""
        return table[np.arange(len(table)), self.actions]


def rows_of(table: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """Take some `rows` of an array that has n of them. An array of one row holds for all."""
    return table if len(table) == 1 else np.asfortranarray(table[rows])


def compact(table: np.ndarray) -> np.ndarray:
    """Reduce a table to one row if all are equal, and otherwise store it column by column."""
    alike = table.strides[0] == 0 or (table == table[0]).all()
    return np.array(table[:1]) if alike else np.asfortranarray(table)


def logging_distribution(logs: Logs) -> np.ndarray | None:
    """Give the logger's probabilities as a table, or None if they are unknown or estimated."""
    table = None if logs.propensities_estimated else logs.implied_distribution
    return None if table is None else compact(table)


def _trusted(estimates: np.ndarray, logs: Logs) -> np.ndarray:
    """Set to 0 those `estimates` (n×A) that are lower than nearly all the logged ones.

    A smooth model gives an action a positive propensity even where the logger never took it.
    """
    logged = pd.Series(logs.logged_propensities).groupby(logs.actions).nsmallest(WITNESSES)
    witnessed = logged.groupby(level=0).max().reindex(range(logs.n_actions), fill_value=1)
    return np.where(estimates >= witnessed.to_numpy(np.float32), estimates, 0.0)


def _recovered(logs: Logs) -> tuple[np.ndarray, np.ndarray]:
    """Recover the propensities of the actions not taken, if the logger randomised within strata.

    A regression tree for each action predicts its logged propensity from the context. If an action
    is in truth far less likely than its tree says, the other actions are more likely than theirs
    say. So either the predictions sum to more than 1, or the logged propensity differs from its
    prediction. Those errors are subtracted, and a row with a large one is *irregular*. With more
    than √n irregular rows the trees are discarded.

    Returns:
        The floors (n×A, or 1×A zeros), and the indices of the irregular rows.
    """
    n, A, p = len(logs), logs.n_actions, logs.logged_propensities
    unknown = np.zeros((1, A)), np.empty(0, int)
    if not logs.contexts.shape[1] or n < A * LEAVES:
        return unknown
    table, order = np.zeros((n, A), order="F"), np.random.default_rng(0).permutation(n)
    contexts = (logs.contexts - logs.contexts[0]).astype(np.float32)
    for action in np.unique(logs.actions):
        rows = order[logs.actions[order] == action][:TREE_ROWS]
        tree = DecisionTreeRegressor(max_leaf_nodes=LEAVES, random_state=0)
        tree.fit(contexts[rows], np.log(p[rows]))
        table[:, action] = np.exp(tree.predict(contexts)) * logs.supported[:, action]
    errors = np.maximum(abs(table.sum(axis=1) - 1), abs(p - table[np.arange(n), logs.actions]))
    errors *= A - 1
    irregular = np.flatnonzero(errors > table.min(axis=1, where=table > 0, initial=1) / 2)
    if len(irregular) > math.isqrt(n):
        return unknown
    table -= errors[:, None]
    table[irregular] = 0
    return table.clip(0), irregular
