"""Rewards so far from all others that they are codes or errors, such as 999999 for "unknown"."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from pymoo_offpolicy.logs.rows import Rows

Log = TypeVar("Log", bound=Rows)

# A few values are absurd beyond a gap of the first factor. Up to a share of the rows are so beyond
# the second: so many are more often a real jackpot.
FEW, GAP, MOST_SHARE, WIDE_GAP = 10, 10.0, 0.01, 1e4
# Up to that share, these codes need only the first gap, on their own side. Shorter ones are prices.
CODES = np.r_[10.0 ** np.arange(5, 16) - 1, 1 - 10.0 ** np.arange(3, 16)]
# The chance that a Pareto tail has a gap which passes for absurd, and the fewest values from which
# the weight of that tail is read.
LEVEL, TAIL_VALUES = 1e-3, 10


class AbsurdReward(NamedTuple):
    """`row` counts from 0 in the table that was given, and `place` says where that is in words."""

    objective: str
    row: int
    place: str
    value: float


def absurd(values: np.ndarray) -> np.ndarray:
    """The positions of the absurd ones among n values.

    They lie beyond a gap that even the tail of the others cannot explain, taken as Pareto's with
    Hill's index, and they hold most of the variance. Or they are a code of nines.

    >>> absurd(np.array([0, 1, 1, -999, 0] * 2 + [0, 1] * 50))
    array([3, 8])
    >>> absurd(np.random.default_rng(0).pareto(1.2, 10_000))
    array([], dtype=int64)
    """
    found = np.zeros(len(values), bool)
    found[_beyond_a_gap(values)] = True
    found[~found] = _nines(values[~found])
    return np.flatnonzero(found)


def _beyond_a_gap(values: np.ndarray) -> np.ndarray:
    distances = np.abs(values - np.median(values))
    sizes = distances[distances > 0]
    tail = max(TAIL_VALUES, math.isqrt(len(sizes)))
    most = min(max(FEW, int(MOST_SHARE * len(values))), len(values) // 10, len(sizes) - tail - 1)
    if most < 1:
        return np.zeros(0, np.int64)
    top = np.sort(np.partition(sizes, -most - tail - 1)[-most - tail - 1 :])[::-1]
    logs = np.log(top)
    for k in np.flatnonzero(logs[:most] - logs[1 : most + 1] >= math.log(GAP))[::-1] + 1:
        gap, heaviness = logs[k - 1] - logs[k], (logs[k : k + tail] - logs[k + tail]).mean()
        wide = k <= FEW or gap >= math.log(WIDE_GAP)
        unexplained = k * gap > heaviness * math.log(k * k / LEVEL)
        if wide and unexplained and k > np.square(sizes[sizes <= top[k]] / top[k - 1]).sum():
            return np.flatnonzero(distances > top[k])
    return np.zeros(0, np.int64)


def _nines(values: np.ndarray) -> np.ndarray:
    """n booleans: a rare code at either end, unless it could be a refund or the only event."""
    found = np.zeros(len(values), bool)
    for sign, end in (-1, values.min()), (1, values.max()):
        if end in CODES and (own := values == end).mean() <= MOST_SHARE and -end not in values:
            others, median = values[~own], np.median(values)
            if np.ptp(others) and abs(end - median) >= GAP * (sign * (others - median)).max():
                found |= own
    return found


def plausible_rewards(logs: Rows) -> np.ndarray:
    """The n×m rewards, with their objective's median in place of any that is absurd."""
    rewards = np.array(logs.rewards)
    for j, rows in _cells(logs):
        rewards[rows, j] = np.median(logs.rewards[:, j])
    return rewards


def plausible(logs: Log) -> Log:
    """The same logs with their `plausible_rewards`, or a sample of logs that are on disk."""
    rows = logs.sample()
    return rows._with_rewards(plausible_rewards(rows))


def absurd_rewards(logs: Rows) -> list[AbsurdReward]:
    """Each absurd reward, with its place in the user's table."""
    return [
        AbsurdReward(logs.names[j], int(logs.positions[row]), logs.place(row), float(value))
        for j, rows in _cells(logs)
        for row, value in zip(rows, logs.rewards[rows, j], strict=True)
    ]


def _cells(logs: Rows) -> list[tuple[int, np.ndarray]]:
    """Objectives, each with its absurd rows. Bounds vouch for every value within them."""
    free = [j for j, name in enumerate(logs.names) if name not in logs.bounds | logs.cost_terms]
    return [(j, rows) for j in free if len(rows := absurd(logs.rewards[:, j]))]
