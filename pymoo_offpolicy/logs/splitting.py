"""Which rows of a log are held out."""

from typing import Any, NamedTuple

import numpy as np

from pymoo_offpolicy.logs.blocks import Block

LEEWAY = 0.2
"""The held-out rows may be this share more or fewer, so that no day lies on both sides."""
STRADDLING = 0.01
"""A split by time may leave out at most this share of the later rows, whose groups began before."""


class Cut(NamedTuple):
    """Holds out the clusters that begin after `time`, and a random `share` of those at it.

    With a `time` of None, it holds out that share of all clusters.
    """

    time: float | None
    share: float

    @classmethod
    def of(cls, block: Block, holdout: float, rng: Any) -> tuple["Cut", np.ndarray]:
        """Hold out whole clusters of a `block`. Give the rule for other blocks, and n booleans.

        The latest clusters are held out if they make up the latest period. If groups persist over
        time, any choice by time would favour some kind of group, such as the customers who stayed
        or those who are new. The groups are then drawn at random, each with all of its rows.
        """
        if not (isinstance(holdout, float | np.floating) and 0 < holdout < 1):
            raise ValueError(f"holdout must be a share between 0 and 1, not {holdout!r}")
        clusters, times = block.clusters, block.rows.times
        if len(clusters) < 2:
            raise ValueError(f"cannot split logs of one {'row' if block.size < 2 else 'group'}")
        order = rng.permutation(len(clusters))
        if times is not None:
            starts = _starts(block)
            latest = order[np.argsort(-starts[order], kind="stable")]
            held = _leading(block, latest, holdout, np.diff(starts[latest]) != 0)
            starts = starts[clusters.codes]
            time = starts[held].min()
            if (times[~held] > time).sum() <= STRADDLING * held.sum():
                return cls(time, held[starts == time].mean()), held
        held = _leading(block, order, holdout, True)
        return cls(None, held.mean()), held

    def held(self, block: Block, seed: int) -> np.ndarray:
        """Give n booleans for another block of the same log."""
        held = np.random.default_rng(seed).random(len(block.clusters)) < self.share
        if self.time is not None:
            starts = _starts(block)
            held = (starts > self.time) | (starts == self.time) & held
        return held[block.clusters.codes]


def _leading(block: Block, order: np.ndarray, share: float, preferred: Any) -> np.ndarray:
    """Mark the rows of the first clusters in `order`, which hold about this `share` of the rows.

    The cut is made at one of the `preferred` places between two clusters, if one is near enough.
    """
    misses = abs(block.clusters.sizes[order[:-1]].cumsum() - share * block.size)
    near = preferred & (misses <= LEEWAY * share * block.size)
    count = 1 + (np.where(near, misses, np.inf) if near.any() else misses).argmin()
    return np.isin(block.clusters.codes, order[:count], kind="table")


def _starts(block: Block) -> np.ndarray:
    """Give the time of each cluster's first row."""
    assert block.rows.times is not None
    starts = np.full(len(block.clusters), np.inf)
    np.minimum.at(starts, block.clusters.codes, block.rows.times)
    return starts
