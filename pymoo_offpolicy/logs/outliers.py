"""The rewards of a log that are outliers: where they are, and the log without them."""

from typing import NamedTuple, TypeVar

import numpy as np

from pymoo_offpolicy.logs.base import BaseLogs
from pymoo_offpolicy.stats.outliers import outliers

Log = TypeVar("Log", bound=BaseLogs)


class Outlier(NamedTuple):
    """An outlier. `row` counts from 0 in the user's table, and `place` says where that is."""

    objective: str
    row: int
    place: str
    value: float


def cleaned_rewards(logs: BaseLogs) -> np.ndarray:
    """Give the rewards (n×m), with each outlier replaced by the median of its objective."""
    rewards = np.array(logs.rewards)
    for j, rows in _outlying_rows(logs):
        rewards[rows, j] = np.median(np.delete(rewards[:, j], rows))
    return rewards


def without_outliers(logs: Log) -> Log:
    """Give the same logs with their `cleaned_rewards`. Of logs on disk, give a sample."""
    rows = logs.sample()
    return rows._with_rewards(cleaned_rewards(rows))


def outlying_rewards(logs: BaseLogs) -> list[Outlier]:
    """List each outlier among the rewards, with its place in the user's table."""
    return [
        Outlier(logs.names[j], int(logs.positions[row]), logs.place(row), float(value))
        for j, rows in _outlying_rows(logs)
        for row, value in zip(rows, logs.rewards[rows, j], strict=True)
    ]


def _outlying_rows(logs: BaseLogs) -> list[tuple[int, np.ndarray]]:
    """Pair each objective's index with the rows of its outliers.

    Known costs and objectives with declared bounds are not searched.
    """
    free = [j for j, name in enumerate(logs.names) if name not in logs.bounds | logs.cost_terms]
    return [(j, np.flatnonzero(outliers(logs.rewards[:, j]))) for j in free]
