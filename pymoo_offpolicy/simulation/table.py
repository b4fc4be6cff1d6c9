"""A table with every action's outcome, as a benchmark."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.tables.cells import codes, distinct, floats, matrix, refuse
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.frames import as_frame, same_index

# This share of the rows, and at most so many, are never logged: they score the policies.
FRESH_SHARE, MOST_FRESH = 1 / 3, 2**14


class OutcomeTable:
    """Contexts with every action's outcome. It serves wherever a pymoo problem is a benchmark.

    As for those, each objective becomes a reward from 0 at its worst value to 1 at its best. One to
    minimise gets the prefix "low_" to its name.

    Args:
        contexts: rows×d numbers, or a frame.
        maximize, minimize: name → rows×A outcomes, or A values that hold in every row.
        action_names: A labels; by default 0, 1, …

    >>> correct = [[1, 1], [0, 1], [0, 0]]
    >>> OutcomeTable([0.2, 0.5, 0.9], maximize={"correct": correct}, minimize={"price": [1, 20]})
    OutcomeTable(3 rows, 2 actions; correct, low_price)
    """

    @strict_keywords
    def __init__(
        self,
        contexts: Any,
        *,
        maximize: Mapping[str, Any] | None = None,
        minimize: Mapping[str, Any] | None = None,
        action_names: Sequence[Any] | None = None,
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
    @strict_keywords
    def from_labels(cls, contexts: Any, labels: Any, *, costs: Any = None) -> Self:
        """A classification data set: the actions are the labels, and the right one is `correct`.

        Args:
            costs: what naming each label costs, by label or in their sorted order. It is a second
                objective.
        """
        same_index(contexts=contexts, labels=labels)
        if np.ndim(labels) != 1 or len(labels) != len(contexts):
            raise ValueError(f"labels needs one for each of the {len(contexts)} rows of contexts")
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


class TableBandit:
    """The truth of logs from a table: the mean rewards of all its rows with a given context.

    Attributes:
        loggable: The rows that are not among the fresh ones, in random order.
    """

    def __init__(self, table: OutcomeTable, rng: np.random.Generator) -> None:
        order, self.table = rng.permutation(len(table.encoded)), table
        fresh = min(MOST_FRESH, int(np.ceil(FRESH_SHARE * len(order))))
        self._fresh, self.loggable = table.encoded[order[:fresh]], order[fresh:]
        kinds, self._keys = pd.factorize(_keys(table.encoded))
        means = pd.DataFrame(table.rewards.reshape(len(kinds), -1)).groupby(kinds).mean()
        self._means = means.to_numpy().reshape(-1, *table.rewards.shape[1:])

    def fresh_contexts(self) -> np.ndarray:
        return self._fresh

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """rows×A×m."""
        kinds = self._keys.get_indexer(_keys(contexts))
        if (kinds < 0).any():
            raise ValueError(f"contexts, row {kinds.argmin()}: the table has no such context")
        return self._means[kinds]

    def matches(self, benchmark: Any) -> bool:
        return isinstance(benchmark, OutcomeTable) and all(
            np.array_equal(getattr(benchmark, name), getattr(self.table, name))
            for name in ("encoded", "rewards")
        )


def _keys(contexts: np.ndarray) -> pd.Index:
    return pd.Index([row.tobytes() for row in contexts + 0.0], dtype=object)
