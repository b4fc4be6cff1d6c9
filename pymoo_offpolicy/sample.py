"""The training rows as estimators and policy classes see them: shuffled, and without the truth."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pymoo_offpolicy.esr.distribution import Utility, utility_values
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.blocks import BLOCK_CELLS
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.logs.costs import Cost
from pymoo_offpolicy.logs.outliers import cleaned_rewards
from pymoo_offpolicy.logs.selection import deferred, unloaded_contexts
from pymoo_offpolicy.logs.sizing import MAX_CELLS
from pymoo_offpolicy.models import Observations
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.scaling import centre_and_spread, varies
from pymoo_offpolicy.tables.cells import PIECE, codes, distinct
from pymoo_offpolicy.tables.labels import Labels, listed, several

# A table is filled by at most this many rows at a time, which bounds the extra memory.
FILLED_ROWS = 2**14
# A reward model fits its model of the logging policy on at most this many rows.
LOGGER_ROWS = 2**15


class KnownGains:
    """The c objectives that are known: minus the costs, which are linear in u context columns.

    Attributes:
        columns: The u indices of those columns. It is empty where no cost differs by row.
        weights: c×A×(1 + u) coefficients of the `features`.
    """

    def __init__(self, costs: Sequence[Cost], n_actions: int) -> None:
        self.columns = np.flatnonzero(np.any([cost.slopes.any(0) for cost in costs], axis=0))
        terms = [np.c_[cost.constants, cost.slopes[:, self.columns]] for cost in costs]
        self.weights = -np.reshape(terms, (len(costs), n_actions, 1 + len(self.columns)))

    def features(self, contexts: np.ndarray) -> np.ndarray:
        """Give (1 + u)×rows features of rows×d contexts: ones, and the cost columns."""
        return np.vstack([np.ones(len(contexts)), contexts[:, self.columns].T])

    def __call__(self, contexts: np.ndarray) -> np.ndarray:
        """Give every action's known gains: c×A×rows, or c×A×1 where no cost differs by row."""
        return self.weights @ self.features(contexts) if len(self.columns) else self.weights


@deferred("contexts")
class Sample:
    """The rows of a log, shuffled once so that any slice of them is a minibatch.

    The objectives become *gains*, which are in the user's units, but with a sign for which larger
    is better. Only this class distinguishes minimised from maximised objectives. With `utilities`,
    the gains are the utilities, followed by the objectives that are `limited`.

    Attributes:
        contexts, actions, propensities, groups: n×d, n, n (of the logged action), n or None.
        weights: n sampling weights with a mean of 1, or None if all are equal.
        clusters: The groups and the weights, which give weighted means over the rows.
        gains: n×e, the objectives that have to be estimated, with outliers replaced.
        logged_gains: The same with every reward as it was logged, for importance weighting.
        known: The objectives that are known for each action in any context. They come last.
        known_gains: (m − e)×A, their means over the rows.
        names, signs: m. A gain is the user's objective times its sign. A utility has no name.
        centre, spread: m. Each gain's mean and standard deviation, both winsorised.
        allowed: A booleans. The `actions` that a policy may take; `available` includes them.
        candidates, items: None for fixed actions. For requests, whose actions are their slots, the
            candidates of each row, and the labels that a policy may show unless it may show any.
        order: n. The row of the log that each row here came from.
    """

    def __init__(
        self,
        logs: Logs,
        *,
        utilities: Sequence[Utility] | None = None,
        limited: Collection[str] = (),
        actions: Iterable[Hashable] | None = None,
        seed: int | None = 0,
        device: torch.device | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.order = rng.permutation(len(logs))
        # These n×A tables stay in the log's order: a shuffled copy could take gigabytes.
        self._distribution = logs.distribution
        self._available, self._supported = logs.available, logs.supported
        self.seed = int(rng.integers(2**31))
        self.device, self.dtype = device, dtype
        self.n, self.n_actions = len(logs), logs.n_actions
        self.action_features, self.encoding = logs.action_features, logs.encoding
        self.labels = pd.to_numeric(list(map(str, logs.action_names)), errors="coerce")
        self.has_distribution = logs.distribution is not None
        contexts: Any = logs.select_contexts(self.order)
        self.contexts: np.ndarray = contexts
        self.actions = logs.actions[self.order]
        self.propensities = logs.logged_propensities[self.order]
        self.groups = None if logs.groups is None else logs.groups[self.order]
        self.weights = None
        if logs.weights is not None and np.ptp(logs.weights):
            # Single precision removes the rounding errors by which the weights' scale would matter.
            relative = (logs.weights / logs.weights.mean()).astype(np.float32)
            self.weights = relative[self.order].astype(float)
        self.clusters = Clusters(self.n, self.groups, self.weights)
        self.candidates, self.items = logs.candidates and logs.candidates[self.order], None
        if logs.candidates is not None:
            self.items, actions = _allowed_items(logs.candidates, actions), None
            self.labels = np.array([np.nan])
        self.allowed, self.utilities = _allowed_actions(logs, actions), utilities
        kept = [j for j, name in enumerate(logs.names) if utilities is None or name in limited]
        self._kept, self._signs = kept, logs.signs[kept]
        costs = [logs.cost_terms[logs.names[j]] for j in kept if logs.names[j] in logs.cost_terms]

        def estimated_gains(rewards: np.ndarray) -> np.ndarray:
            gains = self.gains_of(rewards)[:, : -len(costs) or None]
            return np.where(varies(gains), gains, gains[0])[self.order]

        self.gains = self.logged_gains = estimated_gains(logs.rewards)
        if not np.array_equal(cleaned := cleaned_rewards(logs), logs.rewards):
            self.gains = estimated_gains(cleaned)
        self.known = KnownGains(costs, self.n_actions)
        self.names = [None] * len(utilities or ()) + [logs.names[j] for j in kept]
        self.signs = np.r_[np.ones(len(utilities or ())), self._signs]
        if self.gains.shape[1] == 0:
            raise ValueError("logs have only known costs: there is no objective to estimate")
        features = self.known.features(contexts).T
        self.known_gains = self.known.weights @ self.clusters.means(features)
        known = self.known(contexts[:FILLED_ROWS])
        scales = [centre_and_spread(values, self.weights) for values in self.gains.T]
        scales += [centre_and_spread(values.ravel()) for values in known]
        self.centre, self.spread = np.transpose(scales)

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def gains_of(self, rewards: np.ndarray) -> np.ndarray:
        """Convert k reward vectors in the user's units, with their costs, to k×m gains."""
        gains = rewards[..., self._kept] * self._signs
        if self.utilities is None:
            return gains
        return np.hstack([_utility_columns(self.utilities, rewards), gains])

    def minibatch(self, at_most: int, rng: np.random.Generator) -> slice:
        """Split the rows into equal parts of `at_most` rows, and draw one of them."""
        parts = -(-self.n // at_most)
        part = int(rng.integers(parts))
        return slice(part * self.n // parts, (part + 1) * self.n // parts)

    def tensor(self, array: ArrayLike) -> Tensor:
        """Make a contiguous copy on the device. Floats get the working precision."""
        array = np.array(array, order="C")
        dtype = self.dtype if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self.device)

    def table(self, name: str, rows_of: Callable[[slice], Tensor]) -> Tensor:
        """Build a …×n tensor from slices that `rows_of` gives, unless it would be too large."""
        first = rows_of(slice(0, 1))
        self.check_size(name, first.numel())
        table = first.new_empty(*first.shape[:-1], self.n, device=self.device)
        step = max(1, min(FILLED_ROWS, PIECE // first.numel()))
        for start in range(0, self.n, step):
            table[..., start : start + step] = rows_of(slice(start, start + step))
        return table

    def check_size(self, name: str, per_row: int) -> None:
        """Refuse a table with `per_row` numbers for each row that would not fit."""
        if per_row * self.n > MAX_CELLS:
            raise ValueError(
                f"the problem is too large: {name} would take {self.n:,} rows × {per_row:,} = "
                f"{per_row * self.n:,} numbers, and the limit is {MAX_CELLS:,}; "
                "use fewer rows, actions or objectives"
            )

    @property
    def described_actions(self) -> np.ndarray:
        """A×q: the action features, or one-hot codes where the logs have none."""
        given = self.action_features
        return np.eye(self.n_actions) if given is None else given.copy()

    def distribution(self, rows: slice) -> np.ndarray:
        """Give the logger's rows×A probabilities. This requires `has_distribution`."""
        assert self._distribution is not None
        return self._distribution[self.order[rows]]

    @cached_property
    def cost_columns(self) -> Tensor:
        """u×n: the contexts that are costs."""
        return self.tensor(unloaded_contexts(self)[:, self.known.columns].T)

    @cached_property
    def weight_tensor(self) -> Tensor | None:
        """n: the `weights`."""
        return None if self.weights is None else self.tensor(self.weights)

    @cached_property
    def available(self) -> Tensor | None:
        """A×n: the actions that a policy may take, or None where all always are."""
        if self.allowed.all():
            return self._mask(self._available)
        offered = np.ones((self.n, 1), bool) if self._available is None else self._available
        return self._mask(offered & self.allowed)

    @cached_property
    def supported(self) -> Tensor | None:
        """A×n: the actions that the logger could take, or None where it could take any."""
        return self._mask(self._supported)

    def _mask(self, mask: np.ndarray | None) -> Tensor | None:
        return None if mask is None or mask.all() else self.tensor(mask[self.order].T)

    @property
    def observations(self) -> Observations:
        """The rows as a reward model takes them."""
        first = slice(0, min(LOGGER_ROWS, BLOCK_CELLS // self.n_actions))
        rows = self.order[first]
        return Observations(
            unloaded_contexts(self),
            self.actions,
            self.gains,
            self.propensities,
            self.signs[: self.gains.shape[1]],
            self.clusters.codes,
            self.action_features,
            self.distribution(first) if self.has_distribution else None,
            ~self._supported[rows] & (True if self._available is None else self._available[rows]),
            self.encoding.coded,
            self.weights,
            labels=self.labels if np.isfinite(self.labels).all() else None,
        )


def _allowed_actions(logs: Logs, actions: Iterable[Hashable] | None) -> np.ndarray:
    """Convert the labels in `actions` to A booleans, and check that every row keeps an action."""
    if actions is None:
        return np.ones(logs.n_actions, dtype=bool)
    known, allowed = Labels(logs.action_names), np.zeros(logs.n_actions, dtype=bool)
    for label in several(actions):
        if (position := known.find(label)) is None:
            raise ValueError(
                f"actions: {label!r} is not among those of the logs, {listed(logs.action_names)}"
            )
        allowed[position] = True
    if not allowed.any():
        raise ValueError("actions must name at least one action")
    if logs.available is not None and not (kept := logs.available[:, allowed].any(1)).all():
        raise ValueError(f"actions: none of them is available in {logs.place(int(kept.argmin()))}")
    return allowed


def _allowed_items(candidates: Candidates, actions: Iterable[Hashable] | None) -> list | None:
    """List the labels in `actions`. They may include items that no log has seen yet."""
    if actions is None:
        return None
    labels = distinct(pd.Series(several(actions), dtype=object))
    if (codes(candidates.items, labels) < 0).all():
        raise ValueError(f"actions: none of [{listed(labels)}] is a candidate in the logs")
    return labels


def _utility_columns(utilities: Sequence[Utility], rewards: np.ndarray) -> np.ndarray:
    if not isinstance(utilities, Sequence) or not utilities or not all(map(callable, utilities)):
        raise ValueError("utilities must be a list of one or more functions of the reward vector")
    columns = [utility_values(u, rewards, f"utilities[{j}]") for j, u in enumerate(utilities)]
    for j, column in enumerate(columns):
        if not np.isfinite(column).all():
            raise ValueError(f"utilities[{j}] is not finite in row {np.isfinite(column).argmin()}")
    return np.column_stack(columns)
