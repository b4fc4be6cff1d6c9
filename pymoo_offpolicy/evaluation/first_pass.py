"""The first pass over a log's blocks: its loggers, its tails, and a subsample to fit models on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from pymoo_offpolicy.evaluation.design import compact
from pymoo_offpolicy.evaluation.objectives import tails_of
from pymoo_offpolicy.evaluation.subgroups import Subgroup, subgroup_sizes
from pymoo_offpolicy.logs import Logs, Provenance
from pymoo_offpolicy.logs.blocks import BLOCK_CELLS
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.tails import Tails

SUBSAMPLE_ROWS = 45_000
"""The most rows of the subsample. It also has no more cells than a block."""
MOST_CONSTANTS = 64
"""The most constant actions that are evaluated, since each costs a pass over the rows."""


class Subsample(NamedTuple):
    """Rows drawn at random, in random order but with those of a cluster next to each other.

    `units` numbers the clusters, `folds` gives each row's fold for cross-fitting, and `weights` are
    the sampling weights, or ones.
    """

    contexts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    times: np.ndarray
    loggers: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, block: Logs, share: float) -> Self:
        """Draw this `share` of the rows of a `block`."""
        n, clusters, loggers = len(block), Clusters(len(block), block.groups), block.loggers
        rows = np.random.default_rng(1).choice(n, min(n, int(np.ceil(share * n))), replace=False)
        _, first, unit = np.unique(clusters.codes[rows], return_index=True, return_inverse=True)
        order = first[unit].argsort(kind="stable")
        rows, stops = rows[order], np.cumsum([len(own) for own in loggers.values()])
        return cls(
            block.select_contexts(rows).load(),
            block.actions[rows],
            block.rewards[rows],
            np.concatenate([own.logged_propensities for own in loggers.values()])[rows],
            unit[order],
            clusters.folds()[rows],
            np.zeros(len(rows)) if block.times is None else block.times[rows],
            np.array(list(loggers), object)[stops.searchsorted(rows, "right")],
            np.ones(len(rows)) if block.weights is None else block.weights[rows],
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join `parts` that have no cluster in common."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(each.units.max() + 1 for each in parts[:-1])])
        parts = [p._replace(units=p.units + start) for p, start in zip(parts, starts, strict=True)]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def units_of(self, rows: np.ndarray) -> Clusters:
        """Give the clusters of the `rows` where the booleans are true."""
        weights = self.weights if np.ptp(self.weights) else None
        return Clusters(len(self.units), self.units, weights).take(rows)


class LoggerRecord(NamedTuple):
    """One logger's rows in a log.

    Attributes:
        everywhere: whether it could take each action (A) in every row.
        taken: whether it ever took each action (A).
        subgroups: the number of its clusters in each subgroup.
    """

    rows: int
    provenance: Provenance
    everywhere: np.ndarray
    taken: np.ndarray
    subgroups: Counter[Subgroup]


@dataclass(frozen=True)
class FirstPass:
    """What must be known of a whole log before any of its blocks is scored.

    Attributes:
        first_block: the `fingerprint` of its first block.
        groups: their number, or 0 if the rows are independent.
        loggers: by name, with the current one last.
        offered: whether each action (A) is among the `choices_of` every row.
        uneven: whether those choices differ from row to row.
        timed: whether the rows have times.
        tails: for each block, those of each objective.
        totals: 2×A×m, the sums of each action's rewards over its propensities, and of 1 over them.
    """

    first_block: bytes
    groups: int
    loggers: dict[str, LoggerRecord]
    offered: np.ndarray
    uneven: bool
    timed: bool
    tails: list[list[Tails]]
    totals: np.ndarray
    subsample: Subsample

    @classmethod
    def of(cls, logs: Logs) -> Self:
        rows = min(SUBSAMPLE_ROWS, BLOCK_CELLS // max(logs.encoding.width, 1))
        blocks = logs.map_blocks(partial(_of_block, rows / len(logs)))
        # A block may lack some loggers, so their order is pieced together from all blocks.
        order = TopologicalSorter({name: [] for each in blocks for name in each.loggers})
        for earlier, later in (pair for each in blocks for pair in pairwise(each.loggers)):
            order.add(later, earlier)
        loggers = {}
        for name in order.static_order():
            own = [each.loggers[name] for each in blocks if name in each.loggers]
            counts, _, everywhere, taken, sizes = zip(*own, strict=True)
            loggers[name] = LoggerRecord(
                sum(counts),
                own[0].provenance,
                np.all(everywhere, axis=0),
                np.any(taken, axis=0),
                sum(sizes, Counter()),
            )
        return cls(
            first_block=blocks[0].first_block,
            groups=sum(each.groups for each in blocks),
            loggers=loggers,
            offered=np.all([each.offered for each in blocks], axis=0),
            uneven=any(each.uneven for each in blocks),
            timed=blocks[0].timed,
            tails=[tails for each in blocks for tails in each.tails],
            totals=np.sum([each.totals for each in blocks], axis=0),
            subsample=Subsample.concat([each.subsample for each in blocks]),
        )

    @property
    def current(self) -> str:
        """The name of the logger that is in use now."""
        return list(self.loggers)[-1]

    @property
    def constants(self) -> np.ndarray:
        """The indices of the actions that some logger took, and could take in every row."""
        usable = np.any([each.everywhere & each.taken for each in self.loggers.values()], axis=0)
        return np.flatnonzero(usable & self.offered)

    def precedes(self, other: Self) -> bool:
        """Say whether these rows are older than the `other`'s, as after a split by time.

        A split that keeps long-lived groups whole is random, and its two sides cover one period.
        """
        return bool(np.quantile(self.subsample.times, 0.75) < np.median(other.subsample.times))

    def leading_constants(self, logs: Logs) -> np.ndarray:
        """Screen the `constants` down to `MOST_CONSTANTS`, by self-normalised importance sampling.

        An action's rank is the number of actions that are better on an outcome and no worse on any
        known cost, for the outcome on which that number is least.
        """
        if len(constants := self.constants) <= MOST_CONSTANTS:
            return constants
        sums, weights = self.totals[:, constants]
        gains, known = sums / weights * logs.signs, np.isin(logs.names, list(logs.cost_terms))
        gains[:, known] = gains[:, known].astype(np.float32)  # Equal costs must compare as equal.
        beaten = [(gains[(gains >= g)[:, known].all(axis=1)] > g)[:, ~known].sum(0) for g in gains]
        ranks = np.min(beaten, axis=1, initial=len(constants))
        return constants[np.sort(ranks.argsort(kind="stable")[:MOST_CONSTANTS])]


def fingerprint(block: Logs) -> bytes:
    """Give enough of a block to tell it from the other blocks of its log."""
    return len(block).to_bytes(8) + block.actions[:256].tobytes()


def choices_of(block: Logs) -> np.ndarray:
    """Give the actions that a context-free policy may take in each row, as a table of booleans.

    With one logger they are those that it could take, and with several, those that were on offer.
    """
    table = block.available if len(block.provenance.parts) > 1 else block.supported
    return np.ones((1, block.n_actions), bool) if table is None else compact(table)


def _of_block(sampled: float, block: Logs) -> FirstPass:
    A, choices = block.n_actions, choices_of(block)
    weights = (1 if block.weights is None else block.weights) / block.logged_propensities
    loggers = {
        name: LoggerRecord(
            len(own),
            own.provenance,
            np.all(own.supported, axis=0),
            np.isin(range(A), own.actions),
            subgroup_sizes(own),
        )
        for name, own in block.loggers.items()
    }
    sums = np.transpose([np.bincount(block.actions, weights * y, A) for y in block.rewards.T])
    return FirstPass(
        first_block=fingerprint(block),
        groups=0 if block.groups is None else len(Clusters(len(block), block.groups)),
        loggers=loggers,
        offered=np.all(choices, axis=0),
        uneven=len(choices) > 1,
        timed=block.times is not None,
        tails=[tails_of(block)],
        totals=np.array(np.broadcast_arrays(sums, np.bincount(block.actions, weights, A)[:, None])),
        subsample=Subsample.of(block, sampled),
    )
