"""A table with every action's outcome, as a benchmark."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from narwhals.typing import IntoDataFrame
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_methods
from pymoo_offpolicy.simulation.simulator import OfRewards, Simulator
from pymoo_offpolicy.tables.cells import codes, distinct, floats, matrix, refuse
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.frames import as_frame, same_index

# This share of the rows, up to this number, is never logged, and serves to score the policies.
FRESH_SHARE, MOST_FRESH = 1 / 3, 2**14


@strict_methods
class OutcomeTable:
    """A benchmark made from contexts and every action's outcome, in place of a pymoo problem.

    Each objective becomes a reward that is 0 at its worst value and 1 at its best. The name of an
    objective to minimise gets the prefix "low_".

    Args:
        contexts: rows×d numbers, or a frame.
        maximize, minimize: name → rows×A outcomes, or A values that hold in every row.
        action_names: A labels; by default 0, 1, …

    >>> correct = [[1, 1], [0, 1], [0, 0]]
    >>> OutcomeTable([0.2, 0.5, 0.9], maximize={"correct": correct}, minimize={"price": [1, 20]})
    OutcomeTable(3 rows, 2 actions; correct, low_price)
    """

    def __init__(
        self,
        contexts: ArrayLike | IntoDataFrame,
        *,
        maximize: Mapping[str, ArrayLike] | None = None,
        minimize: Mapping[str, ArrayLike] | None = None,
        action_names: Sequence[Hashable] | None = None,
    ) -> None:
        contexts, gains = as_frame(contexts), {}
        framed = isinstance(contexts, pd.DataFrame)
        self.contexts = contexts.copy() if framed else matrix(contexts, "contexts")
        self.encoding = Encoding.fit(self.contexts)
        self.encoded = self.encoding.transform(self.contexts)
        for argument, given, sign in ("maximize", maximize, 1), ("minimize", minimize, -1):
            if not isinstance(given, Mapping | None):
                raise ValueError(f"{argument} must be a dict from a name to rows×A outcomes")
            for name, outcomes in (given or {}).items():
                if isinstance(outcomes, pd.DataFrame):
                    same_index(contexts=contexts, **{argument: outcomes})
                what = f"{argument}[{name!r}]"
                gains[name if sign > 0 else f"low_{name}"] = what, sign * floats(outcomes, what)
        if not gains:
            raise ValueError("give at least one objective, in maximize or minimize")
        n, A = len(self.encoded), next(iter(gains.values()))[1].shape[-1]
        self.names = list(gains)
        self.action_names = list(range(A) if action_names is None else action_names)
        for what, values in gains.values():
            if values.shape[::-1] not in ((len(self.action_names), n), (len(self.action_names),)):
                raise ValueError(
                    f"{what} has the shape {values.shape}, but needs a column for each of "
                    f"{len(self.action_names)} actions, in each of the {n} rows or once for all"
                )
            if not np.ptp(values):
                raise ValueError(f"{what} has the same value everywhere; leave it out")
        scaled = [(values - values.min()) / np.ptp(values) for _, values in gains.values()]
        self.rewards = np.stack([np.broadcast_to(each, (n, A)) for each in scaled], axis=2)

    @classmethod
    def from_labels(
        cls,
        contexts: ArrayLike | IntoDataFrame,
        labels: ArrayLike,
        *,
        costs: Mapping[Hashable, float] | ArrayLike | None = None,
    ) -> Self:
        """Make a table from a classification data set, in which the actions are the labels.

        The reward `correct` is 1 for the row's own label, and 0 for the others.

        Args:
            contexts: rows×d numbers, or a frame.
            labels: One for each row.
            costs: The cost of predicting each label, by label or in their sorted order. It
                becomes a second objective.
        """
        same_index(contexts=contexts, labels=labels)
        if np.shape(labels) != (n := len(as_frame(contexts)),):
            raise ValueError(f"labels needs one for each of the {n} rows of contexts")
        names = distinct(cells := pd.Series(labels))
        refuse((right := codes(cells, names)) < 0, cells, "labels", "is missing")
        if isinstance(costs, Mapping):
            if sorted(places := codes(pd.Series(list(costs)), names)) != list(range(len(names))):
                raise ValueError(f"costs needs one entry for each of the labels {names}")
            costs = np.array(list(costs.values()))[places.argsort()]
        return cls(
            contexts,
            maximize={"correct": right[:, None] == np.arange(len(names))},
            minimize=None if costs is None else {"cost": costs},
            action_names=names,
        )

    @property
    def n_obj(self) -> int:
        return len(self.names)

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __repr__(self) -> str:
        n, A, _ = self.rewards.shape
        return f"OutcomeTable({n} rows, {A} actions; {', '.join(map(str, self.names))})"


class TableBandit(Simulator):
    """The truth of logs from a table. A context's outcomes are those of all rows that have it.

    Attributes:
        encoding: That of the whole table, whose other rows may hold further categories.
        loggable: The indices of the rows that are not among the fresh ones, in random order.
    """

    def __init__(self, table: OutcomeTable, sigma: float, rng: np.random.Generator) -> None:
        order, self.table = rng.permutation(len(table.encoded)), table
        self.encoding, self.noise = table.encoding, np.full(table.n_obj, sigma)
        fresh = min(MOST_FRESH, int(np.ceil(FRESH_SHARE * len(order))))
        self._fresh, self.loggable = table.encoded[order[:fresh]], order[fresh:]
        self._codes, self._keys = pd.factorize(_keys(table.encoded))

    def fresh_contexts(self) -> np.ndarray:
        """Give the encoded contexts of the rows that are never logged."""
        return self._fresh

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """Give the rows×A×m mean rewards of every action in rows×d encoded contexts."""
        return self._by_context(self.table.rewards, contexts)

    def expected(self, function: OfRewards, contexts: np.ndarray) -> np.ndarray:
        return self._by_context(self._over_noise(function, self.table.rewards), contexts)

    def matches(self, benchmark: object) -> bool:
        """Tell whether `benchmark` is a table with the same contexts and rewards."""
        return isinstance(benchmark, OutcomeTable) and all(
            np.array_equal(getattr(benchmark, name), getattr(self.table, name))
            for name in ("encoded", "rewards")
        )

    def _by_context(self, values: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """Average the table's N×A×j `values` over the rows that share each of the `contexts`."""
        codes = self._keys.get_indexer(_keys(contexts))
        if (codes < 0).any():
            raise ValueError(f"contexts, row {codes.argmin()}: the table has no such context")
        means = pd.DataFrame(values.reshape(len(values), -1)).groupby(self._codes).mean()
        return means.to_numpy()[codes].reshape(-1, *values.shape[1:])


def _keys(contexts: np.ndarray) -> pd.Index:
    """Give each row a hashable key. Adding 0.0 turns −0.0 into 0.0."""
    return pd.Index([row.tobytes() for row in contexts + 0.0], dtype=object)
