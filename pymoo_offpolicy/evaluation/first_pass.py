"""A first look at a log, block by block: who wrote it, how far its values go, and a sample."""

from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.objectives import tails_of
from pymoo_offpolicy.logs import Logs, Provenance
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.tails import Tails

PILOT_ROWS, PILOT_CELLS = 45_000, 2**24
"""The most rows on which forecasts are fitted, and the most rows times features."""
MOST_CONSTANTS = 64
"""Each constant action costs a pass over the rows, so of more only the leading ones are judged."""


class Subsample(NamedTuple):
    """Some rows drawn at random, with those of a unit together."""

    contexts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    units: np.ndarray
    folds: np.ndarray
    times: np.ndarray
    loggers: np.ndarray

    def units_of(self, rows: np.ndarray) -> Clusters:
        """Those of the `rows` where the booleans are true."""
        return Clusters(int(rows.sum()), pd.factorize(self.units[rows])[0])


class LoggerRecord(NamedTuple):
    """One of a log's loggers, in a block or in all.

    Attributes:
        everywhere, taken: A, the actions that it could take in every row, and those that it took.
    """

    rows: int
    provenance: Provenance
    everywhere: np.ndarray
    taken: np.ndarray


class _Look(NamedTuple):
    mark: bytes
    groups: int
    writers: dict[str, LoggerRecord]
    offered: np.ndarray
    uneven: bool
    timed: bool
    tails: list[Tails]
    totals: np.ndarray
    subsample: Subsample


@dataclass(frozen=True)
class FirstPass:
    """All that must be known of a whole log before any of its blocks is scored.

    Attributes:
        first: the `mark_of` its first block.
        groups: their number, or None where the rows are independent.
        writers: its loggers by name, the current one last.
        constants: the actions that some logger took, and could take in every row; or if there are
            very many such that were `tried`, the leading ones.
        uneven: whether what a policy may do differs from row to row.
        tails: those of each block.
    """

    rows: int
    first: bytes
    groups: int | None
    loggers: dict[str, LoggerRecord]
    constants: np.ndarray
    tried: int
    uneven: bool
    timed: bool
    tails: list[list[Tails]]
    subsample: Subsample

    @classmethod
    def of(cls, logs: Logs) -> "FirstPass":
        most = min(PILOT_ROWS, PILOT_CELLS // max(logs.encoding.width, 1))
        looks = logs.map_blocks(partial(_look, most / len(logs)))
        order = TopologicalSorter({name: [] for look in looks for name in look.writers})
        for look in looks:
            for earlier, later in pairwise(look.writers):
                order.add(later, earlier)
        writers = {}
        for name in order.static_order():
            own = [look.writers[name] for look in looks if name in look.writers]
            rows, _, everywhere, taken = zip(*own, strict=True)
            writers[name] = LoggerRecord(
                sum(rows), own[0].provenance, np.all(everywhere, axis=0), np.any(taken, axis=0)
            )
        constants = np.any([each.everywhere & each.taken for each in writers.values()], axis=0)
        offered = np.all([look.offered for look in looks], axis=0)
        tried = np.flatnonzero(constants & offered)
        sums, weights = np.sum([look.totals for look in looks], axis=0)[:, tried]
        starts = np.cumsum([0, *(look.subsample.units.max() + 1 for look in looks[:-1])])
        subsamples = [
            look.subsample._replace(units=look.subsample.units + start)
            for look, start in zip(looks, starts, strict=True)
        ]
        return cls(
            rows=len(logs),
            first=looks[0].mark,
            groups=sum(look.groups for look in looks) or None,
            loggers=writers,
            constants=tried[_leading(sums / weights, logs)],
            tried=len(tried),
            uneven=any(look.uneven for look in looks),
            timed=looks[0].timed,
            tails=[look.tails for look in looks],
            subsample=Subsample(*map(np.concatenate, zip(*subsamples, strict=True))),
        )

    @property
    def current(self) -> str:
        return list(self.loggers)[-1]


def mark_of(block: Logs) -> bytes:
    """Enough of a block to tell it from the others of its log."""
    return len(block).to_bytes(8) + block.actions[:256].tobytes()


def choices_of(block: Logs) -> np.ndarray:
    """n×A or 1×A: what a policy that ignores the context may do in each row.

    That is what a lone logger could do, and among several it is what was on offer.
    """
    table = block.available if len(block.provenance.parts) > 1 else block.supported
    if table is None:
        return np.ones((1, block.n_actions), bool)
    return table[:1] if table.strides[0] == 0 or (table == table[0]).all() else table


def _totals(block: Logs) -> np.ndarray:
    """2×A×m: the weighted sums of each action's rewards, and the sums of their weights."""
    weights, A = 1 / block.logged_propensities, block.n_actions
    sums = np.transpose([np.bincount(block.actions, weights * y, A) for y in block.rewards.T])
    return np.array(np.broadcast_arrays(sums, np.bincount(block.actions, weights, A)[:, None]))


def _leading(means: np.ndarray, logs: Logs) -> np.ndarray:
    """Of actions with these A×m `means`, those that the fewest beat on an outcome at their cost."""
    if len(means) <= MOST_CONSTANTS:
        return np.arange(len(means))
    gains, known = means * logs.signs, np.isin(logs.names, list(logs.cost_terms))
    gains[:, known] = gains[:, known].astype(np.float32)
    beaten = [
        (gains[(gains >= own)[:, known].all(axis=1)] > own)[:, ~known].sum(axis=0) for own in gains
    ]
    ranks = np.min(beaten, axis=1, initial=len(means))
    return np.sort(ranks.argsort(kind="stable")[:MOST_CONSTANTS])


def _look(sampled: float, block: Logs) -> _Look:
    units, loggers, n = Clusters(len(block), block.groups), block.loggers, len(block)
    writers = {
        name: LoggerRecord(
            len(own),
            own.provenance,
            np.all(own.supported, axis=0),
            np.bincount(own.actions, minlength=own.n_actions) > 0,
        )
        for name, own in loggers.items()
    }
    rng = np.random.default_rng(1)
    rows = rng.choice(n, min(n, int(np.ceil(sampled * n))), replace=False)
    _, first, unit = np.unique(units.codes[rows], return_index=True, return_inverse=True)
    order = first[unit].argsort(kind="stable")
    rows, stops = rows[order], np.cumsum([len(own) for own in loggers.values()])
    subsample = Subsample(
        block.contexts[rows],
        block.actions[rows],
        block.rewards[rows],
        np.concatenate([own.logged_propensities for own in loggers.values()])[rows],
        unit[order],
        units.folds()[rows],
        np.zeros(len(rows)) if block.times is None else block.times[rows],
        np.array(list(loggers), object)[stops.searchsorted(rows, "right")],
    )
    choices = choices_of(block)
    return _Look(
        mark_of(block),
        0 if block.groups is None else len(units),
        writers,
        np.all(choices, axis=0),
        len(choices) > 1,
        block.times is not None,
        tails_of(block),
        _totals(block),
        subsample,
    )
