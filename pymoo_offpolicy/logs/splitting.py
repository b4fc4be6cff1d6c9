"""Which rows are held out, and which block of a long log each row falls in."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.tables.cells import as_text

# The most rows of a block, and rows × (actions + features): its work then takes about 400 MB.
BLOCK_ROWS, BLOCK_CELLS = 2**19, 2**24
# The held-out rows may be this share more or fewer, so that no day lies on both sides.
LEEWAY = 0.2


def held_out(units: Clusters, times: np.ndarray | None, holdout: float, seed: Any) -> np.ndarray:
    """Give n booleans: whole units, at random, or those whose last row is the latest."""
    if not (isinstance(holdout, float | np.floating) and 0 < holdout < 1):
        raise ValueError(f"holdout must be a share between 0 and 1, not {holdout!r}")
    if len(units) < 2:
        raise ValueError(f"cannot split logs of one {'row' if units.groups is None else 'group'}")
    order, between = np.random.default_rng(seed).permutation(len(units)), True
    if times is not None:
        last = _last_times(units, times)
        order = order[np.argsort(-last[order], kind="stable")]
        between = np.diff(last[order]) != 0
    misses = abs(units.sizes[order[:-1]].cumsum() - holdout * units.rows)
    clean = between & (misses <= LEEWAY * holdout * units.rows)
    count = 1 + (np.where(clean, misses, np.inf) if clean.any() else misses).argmin()
    return np.isin(units.codes, order[:count], kind="table")


class Cut(NamedTuple):
    """Holds out the units whose last row is after `time`, and this `share` of those at it."""

    time: float
    share: float

    @classmethod
    def of(cls, units: Clusters, times: np.ndarray | None, held: np.ndarray) -> "Cut":
        """Give the rule by which these rows were `held_out`, to apply it to other blocks."""
        last = _last_times(units, times)[units.codes]
        return cls(time := last[held].min(), held[last == time].mean())

    def held(self, units: Clusters, times: np.ndarray | None, seed: Any) -> np.ndarray:
        last = _last_times(units, times)
        drawn = np.random.default_rng(seed).random(len(units)) < self.share
        return ((last > self.time) | (last == self.time) & drawn)[units.codes]


def _last_times(units: Clusters, times: np.ndarray | None) -> np.ndarray:
    last = np.full(len(units), -np.inf)
    if times is not None:
        np.maximum.at(last, units.codes, times)
    return last


def count_blocks(rows: int, n_actions: int, features: int) -> int:
    return -(-rows // min(BLOCK_ROWS, BLOCK_CELLS // (n_actions + features)))


def hashes(positions: np.ndarray, groups: pd.Series | None) -> np.ndarray:
    """Hash each row's group, or else its position. Its block is that modulo the count."""
    if groups is None:
        return pd.util.hash_array(positions)
    codes, labels = pd.factorize(groups)
    # Whether a label is written with these ends depends on the others in its part of the log.
    text = group_text(pd.Series(labels)).str.replace(r"(\.0| 00:00:00)$", "", regex=True)
    return pd.util.hash_array(text.to_numpy(object), categorize=False)[codes]


def group_text(labels: pd.Series) -> pd.Series:
    """Spell groups' labels alike, whether they were read as whole numbers, floats or text."""
    return as_text(labels.convert_dtypes())
