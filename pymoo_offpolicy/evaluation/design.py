"""The assignment mechanism of one logger: its propensities, and how small they can be.

A confidence bound needs the largest weight that a new row could have, and so a floor under the
propensity of every action, taken or not. A log gives that floor in one of three ways. It may hold
the logger's whole distribution. Its propensities may be estimates, of which the larger ones are
trusted. Or it holds only the logged action's propensity, from which a model may recover the rest.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pymoo_offpolicy.evaluation.floors import (
    Floors,
    recovered_floors,
    relative_floors,
    trusted_floors,
)
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.clusters import Clusters


@dataclass(frozen=True, eq=False)
class Design:
    """How the actions of n rows were assigned.

    Attributes:
        actions, propensities: n, as logged.
        supported: n×A or 1×A, the actions that the logger could take.
        distribution: n×A or 1×A, its probabilities, or None if they are unknown or estimated.
        floors: n×A or 1×A, a lower bound on each propensity; 0 where nothing is known of it.
        irregular: the rows whose propensity contradicts the floors. Bounds ignore their weights.
        share: the share of the log's rows that are in the block to which these rows belong.
        layout: that of the tables. For requests they have one column, so every action is 0.
    """

    actions: np.ndarray
    propensities: np.ndarray
    clusters: Clusters
    supported: np.ndarray
    distribution: np.ndarray | None
    floors: np.ndarray
    irregular: np.ndarray
    share: float
    layout: Layout = field(default_factory=Layout)

    @classmethod
    def of(cls, logs: Logs, share: float = 1.0) -> "Design":
        """Describe the `logs` of a single logger."""
        layout, actions, supported = Layout.of(logs), logs.actions, compact(logs.supported)
        if (distribution := logging_distribution(logs)) is not None:
            floors, irregular = Floors(distribution)
        elif logs.n_slots:
            floors, irregular = relative_floors(logs, layout)
            actions, supported = np.zeros_like(actions), supported[:, :1]
        elif (estimates := logs.implied_distribution) is not None:
            floors, irregular = trusted_floors(estimates, logs)
        else:
            floors, irregular = recovered_floors(logs)
        clusters = Clusters(len(logs), logs.groups, logs.weights)
        floors, logged = compact(floors * supported), logs.logged_propensities
        return cls(
            actions, logged, clusters, supported, distribution, floors, irregular, share, layout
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
            floors=rows_of(self.floors, self.layout.spread(keep)),
            layout=self.layout.within(keep),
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
        if (shown := self.layout.shown) is not None:
            return np.broadcast_to(table[:, 0], shown.shape)[shown]
        return table[np.arange(len(table)), self.actions]

    def means(self, table: np.ndarray) -> np.ndarray:
        """Average each action's total (A) in a `table` over the rows."""
        return self.clusters.means(self.layout.summed(table))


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
