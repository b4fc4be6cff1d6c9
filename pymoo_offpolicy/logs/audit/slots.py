"""The audit of a log of requests: in each slot, simple rankings must have a mean weight of 1.

The rankings pick evenly among all of a request's candidates, among those above or below its mean
of one feature, and among the items that other requests showed more often than claimed.
"""

import warnings
from collections.abc import Collection, Hashable, Iterator
from functools import partial

import numpy as np

from pymoo_offpolicy.logs.audit.decisions import ROUNDING, mean_exceeds
from pymoo_offpolicy.logs.audit.weights import falls_short
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.logs.rows import Rows
from pymoo_offpolicy.tables.labels import folded
from pymoo_offpolicy.tables.requests import RequestEncoding

MOST_CELLS = 2**21
"""The features and items are tested on a sample with about so many cells in each slot."""

ADVICE = "Give each shown candidate's own chance in its slot"


def check_slots(rows: Rows, encoding: RequestEncoding, innocent: Collection[Hashable]) -> None:
    """Refuse propensities that are too small, and warn of ones that may be too large."""
    assert rows.candidates is not None
    p, slots, clusters = rows.propensities.logged, np.unique(rows.actions), rows.clusters()
    if p.min() > 0.999:
        raise ValueError(
            "propensities: all are 1, or nearly: the logger is deterministic, "
            "so the logs say nothing of what other candidates would have done"
        )
    counts, uniform = clusters.weighted(np.ones(len(p))), 1 / (p * rows.candidates.sizes)
    tests = len(slots) * (2 + 2 * encoding.features.width)
    for slot in slots:
        own = np.random.default_rng(0).permutation(np.flatnonzero(rows.actions == slot))
        where = f"the propensities contradict what was shown in slot {slot + 1}"
        mean = np.average(uniform[own], weights=counts[own])
        if mean_exceeds(
            uniform[own], ROUNDING, clusters.take(own).groups, counts[own], tests=tests
        ):
            raise ValueError(
                f"{where}: they are too small, by a factor of about {mean:.3g}. {ADVICE}, not that "
                "of the whole ranking, and a row for every candidate that could have been shown"
            )
        cells = rows.candidates.sizes[own].cumsum() * (1 + encoding.features.width)
        own = own[: 1 + cells.searchsorted(MOST_CELLS)]
        units, exempt = clusters.take(own), set(map(folded, innocent))
        exceeds = partial(mean_exceeds, groups=units.groups, weights=counts[own], tests=tests)
        known = units.folds(2) == 0
        for which, chances in _rankings(rows.candidates[own], p[own], known, encoding, exempt):
            if exceeds(weights := chances / p[own], ROUNDING):
                raise ValueError(
                    f"{where}: {which} were shown {units.mean(weights):.3g} times as often as they "
                    f"allow. {ADVICE}, and leave out any feature that was recorded afterwards"
                )
    if falls_short(uniform, clusters.groups, counts):
        warnings.warn(
            f"the propensities account for only {clusters.mean(uniform):.0%} of the candidates, "
            "so reports will give wide bounds. Either the others had no chance of being shown, or "
            f"the propensities are too large. {ADVICE}, not its chance of being shown in any",
            stacklevel=1,
        )


def _rankings(
    own: Candidates, p: np.ndarray, known: np.ndarray, encoding: RequestEncoding, exempt: set[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Describe what each ranking picks, and give its chances (n) of the shown candidates.

    The decisions are of one slot. The popular items are found in the `known` ones (n booleans),
    where the ranking by popularity follows the logger, so that it is tested on the others alone.
    """
    entries, sizes = own.entries, own.sizes
    starts, shown = sizes.cumsum() - sizes, entries == own.shown.repeat(sizes)

    def above_mean(values: np.ndarray) -> np.ndarray:
        above = values > (np.add.reduceat(values, starts) / sizes).repeat(sizes)
        count = np.add.reduceat(above, starts, dtype=int)
        return np.where(count, above[shown] / count.clip(1), 1 / sizes)

    for column, features in encoding.features.layout:
        if not column.coded and folded(column.name) not in exempt:
            tested = own.requests.features[entries, features].T
            for feature, values in zip(column.features, tested, strict=True):
                yield f"candidates with a high {feature.name!r}", above_mean(values)
                yield f"candidates with a low {feature.name!r}", above_mean(-values)
    items = own.requests.items[entries]
    excess = np.bincount(items, (shown / p.repeat(sizes) - 1) * known.repeat(sizes))
    yield "some items", np.where(known, p, above_mean(excess[items]))
