"""How a log's actions were assigned, as far as the log shows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.clusters import Clusters

SMOOTHING, WITNESSES = 0.25, 3
"""An estimate is trusted above this part of its action's share, if so many rows took the action at
an estimate that is no higher."""
STRATA, STRATA_ROWS = 64, 4000
"""The most strata that are sought for an action's propensity, and the rows that it takes."""


@dataclass(frozen=True, eq=False)
class Design:
    """The assignment of n rows among A actions. A table of one row holds for all of them.

    Attributes:
        actions, propensities: n, as logged.
        supported: n×A, the actions that the logger could take.
        distribution: n×A, its probabilities, or None where they are unknown or estimated.
        least: n×A, the least that each propensity can be; 0 where nothing is known of it.
        irregular: the rows whose propensity is at odds with `least`, and whose weight is not used.
        share: the part of a whole log that the block with these rows is.
    """

    actions: np.ndarray
    propensities: np.ndarray
    units: Clusters
    supported: np.ndarray
    distribution: np.ndarray | None
    least: np.ndarray
    irregular: np.ndarray
    share: float

    @classmethod
    def of(cls, logs: Logs, share: float = 1.0) -> "Design":
        distribution, irregular = logging_distribution(logs), np.empty(0, int)
        if distribution is not None:
            least = distribution
        elif (estimates := logs.implied_distribution) is not None:
            least = _trusted(estimates, logs)
        else:
            least, irregular = _stratified(logs)
        supported = _compact(logs.supported)
        return cls(
            logs.actions,
            logs.logged_propensities,
            Clusters(len(logs), logs.groups),
            supported,
            distribution,
            _compact(least * supported),
            irregular,
            share,
        )

    def within(self, keep: np.ndarray) -> "Design":
        """That of the rows where the n booleans are true."""
        groups = None if self.units.groups is None else pd.factorize(self.units.groups[keep])[0]
        return replace(
            self,
            actions=self.actions[keep],
            propensities=self.propensities[keep],
            units=Clusters(int(keep.sum()), groups),
            supported=rows_of(self.supported, keep),
            distribution=None if self.distribution is None else rows_of(self.distribution, keep),
            least=rows_of(self.least, keep),
            irregular=(keep.cumsum() - 1)[self.irregular[keep[self.irregular]]],
        )

    @property
    def n_actions(self) -> int:
        return self.supported.shape[1]

    def logged(self, table: np.ndarray) -> np.ndarray:
        """n: each row's entry of an n×A `table` for the action that it took."""
        return table[np.arange(len(table)), self.actions]


def rows_of(table: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """Some `rows` of a table that has n of them, or one for all."""
    return table if len(table) == 1 else np.asfortranarray(table[rows])


def logging_distribution(logs: Logs) -> np.ndarray | None:
    """n×A or 1×A, unless it is unknown or estimated."""
    table = None if logs.propensities_estimated else logs.implied_distribution
    return None if table is None else _compact(table)


def _trusted(estimates: np.ndarray, logs: Logs) -> np.ndarray:
    """The n×A `estimates`, with 0 where a model may have smoothed over an untried corner."""
    logged = pd.Series(logs.logged_propensities).groupby(logs.actions).nsmallest(WITNESSES)
    witnessed = logged.groupby(level=0).max().reindex(range(logs.n_actions), fill_value=1)
    floor = np.maximum(witnessed.to_numpy(np.float32), SMOOTHING * estimates.mean(axis=0))
    return np.where(estimates >= floor, estimates, 0.0)


def _stratified(logs: Logs) -> tuple[np.ndarray, np.ndarray]:
    """The propensities of the actions not taken, if trees on the logged ones account for them all.

    An action that is far less likely than its tree says leaves its share to the others, so that
    either their trees sum to more than 1, or their logged propensities surprise. The bounds pay for
    each such row in full, and beyond √n of them it is cheaper to know nothing.
    """
    n, A, p = len(logs), logs.n_actions, logs.logged_propensities
    unknown = np.zeros((1, A)), np.empty(0, int)
    if not logs.contexts.shape[1] or n < A * STRATA:
        return unknown
    table, order = np.zeros((n, A), order="F"), np.random.default_rng(0).permutation(n)
    contexts = (logs.contexts - logs.contexts[0]).astype(np.float32)
    for action in np.unique(logs.actions):
        rows = order[logs.actions[order] == action][:STRATA_ROWS]
        tree = DecisionTreeRegressor(max_leaf_nodes=STRATA, random_state=0)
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


def _compact(table: np.ndarray) -> np.ndarray:
    """One row if all are equal, and else column by column in memory."""
    alike = table.strides[0] == 0 or (table == table[0]).all()
    return np.array(table[:1]) if alike else np.asfortranarray(table)
