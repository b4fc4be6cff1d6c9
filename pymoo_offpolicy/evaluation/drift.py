"""Whether the latest rows of a log are like the rest: in what policies gain, and in contexts."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymoo_offpolicy.evaluation.blocks import Key, Summaries
from pymoo_offpolicy.evaluation.first_pass import Subsample
from pymoo_offpolicy.stats.bounds import sketches_of
from pymoo_offpolicy.stats.joint import max_t_level_of_sketches
from pymoo_offpolicy.tables.encoding import Encoding

LATEST_SHARE, LEAST_SHARE = 1 / 3, 0.02
GAIN_ALARMS, CONTEXT_ALARMS, OTHER_ALARMS = 0.025, 0.005, 0.001
"""The chances of a false alarm in a steady log. The last is for what no time was given to test."""
CLOSER_ALARMS = 0.005, 0.05
"""The same for the very latest rows against the latest: at first, and once a gain has changed."""
GAINS = "change", "diff", "context"
RANKED_CELLS = 2**20


def latest_times(times: np.ndarray) -> tuple[float, ...]:
    """Where the latest third of the `times` begins, and its own latest third; none if all are one.

    Where rows have grown scarce, the second is the last third of the time that they span.

    >>> latest_times(np.arange(90.0)), latest_times(np.repeat([0.0, 1, 2, 9], [60, 20, 15, 5]))
    ((60.0, 80.0), (1.0, 9.0))
    """
    values, counts = np.unique(times, return_counts=True)
    later = 1 - counts.cumsum()[:-1] / len(times)
    if not len(later):
        return ()
    recent = np.mean(times >= values[-1] - LATEST_SHARE * np.ptp(values))
    shares = LATEST_SHARE, np.clip(recent, LEAST_SHARE, LATEST_SHARE**2)
    return tuple(sorted({float(values[1 + np.abs(later - share).argmin()]) for share in shares}))


def differing(
    overall: Summaries, latest: Summaries, keys: Collection[Key], error: float
) -> list[Key]:
    """Those of the `keys` that differ in the `latest` rows, which are among the `overall` ones.

    The clearest comes first. Each bound's doubt counts against a difference, and so does a row that
    the latest ones may lack. If none differs, any is named with the chance `error`.
    """
    scores, sketches, tested = [], [], []
    for key in keys:
        if not (overall[key].weight and latest[key].weight):
            continue
        for whole, part in zip(overall[key].sides, latest[key].sides[::-1], strict=True):
            sketch = sketches_of([whole, part]).sum(axis=0)
            spread = np.linalg.norm(sketch)
            if spread > 1e-9 * abs(whole.mean) and np.isfinite(part.influence):
                scores.append((whole.mean + part.mean) / np.hypot(spread, part.influence))
                sketches.append(sketch)
                tested.append(key)
    length = max(map(len, sketches), default=0)
    table = np.array([np.pad(each, (0, length - len(each))) for each in sketches])
    threshold = -ndtri(max_t_level_of_sketches(table, error))
    return list(dict.fromkeys(tested[i] for i in np.argsort(scores)[::-1] if scores[i] > threshold))


def spanned(overall: Summaries, latest: Summaries, changed: Collection[Key]) -> Summaries:
    """The `overall` summaries, of which those that the `changed` put in question span the `latest`.

    A change in a gain or a cost concerns all of its objective. One in an outcome's level concerns
    only the values, since differences are taken within the same rows. An outcome's values are the
    latest alone, or the level of earlier rows would decide which policy has the best bound.
    """
    levels = {key.objective for key in changed}
    gains = {key.objective for key in changed if key.kind != "value" or key.objective.known}
    summaries = dict(overall)
    for key, summary in latest.items():
        if summary.weight and key.objective in (levels if key.kind == "value" else gains):
            alone = key.kind == "value" and not key.objective.known
            summaries[key] = summary if alone else overall[key].spanning(summary)
    return summaries


def moved_columns(subsample: Subsample, late: np.ndarray, encoding: Encoding) -> tuple[Any, ...]:
    """The columns whose ranks differ in level or spread in the `late` rows (booleans)."""
    rows = slice(None, None, max(1, subsample.contexts.size // RANKED_CELLS))
    late, units = late[rows], subsample.units[rows]
    ranks = pd.DataFrame(subsample.contexts[rows]).rank(pct=True)
    ranks -= ranks.mean()
    signals = pd.concat([ranks, ranks.abs() - ranks.abs().mean()], axis=1)
    totals = signals.mul(late - late.mean(), axis=0).groupby(units).sum().to_numpy()
    spreads = np.linalg.norm(totals, axis=0)
    threshold = -ndtri(CONTEXT_ALARMS / max(2 * len(spreads), 1))
    moved = (np.abs(totals.sum(axis=0)) > threshold * spreads + 1e-9).reshape(2, -1).any(axis=0)
    return tuple(column.name for column, features in encoding.layout if moved[features].any())
