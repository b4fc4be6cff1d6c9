"""Tests of whether the latest rows of a log are like the rest, in policies' gains and in contexts.

The rows form nested windows that all end now: the whole log, its latest third, and its latest
ninth. A log with several loggers and no times has one inner window, the current logger's rows.
Each window is compared with the one around it. Where a gain differs, the estimates for its
objective become those of the inner window, and the intervals are widened to hold for both.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymoo_offpolicy.evaluation.blocks import RowSubset
from pymoo_offpolicy.evaluation.estimands import (
    PolicyEstimand,
    Summaries,
    Value,
)
from pymoo_offpolicy.evaluation.first_pass import FirstPass, Subsample
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.bounds import sketches_of
from pymoo_offpolicy.stats.joint import max_t_level_of_sketches
from pymoo_offpolicy.tables.encoding import Encoding

LATEST_SHARE, LEAST_SHARE = 1 / 3, 0.02
"""The share of a window's rows that the next one holds, and the least share of the whole log."""
TIME_ALARMS, OTHER_ALARMS = 0.03, 0.002
"""The probability of a false alarm about gains over time, shared evenly among the windows; and that
of each other test: of gains between loggers, of known costs, and of contexts."""
RANKED_CELLS = 2**20
"""The most values of contexts that are ranked."""


class Shift(NamedTuple):
    """An estimate that is `overall` in the whole log, but `latest` in the `rows` that are named."""

    policy: Hashable
    objective: str
    kind: str
    overall: float
    latest: float
    rows: str


def latest_windows(logs: Logs, first_pass: FirstPass) -> list[RowSubset]:
    """List the inner windows, from the largest to the smallest."""
    if starts := window_starts(first_pass.subsample.times):
        return [
            RowSubset(f"the rows from {logs.time_label(start)} on", partial(_since, start))
            for start in starts
        ]
    if len(first_pass.loggers) > 1:
        name = first_pass.current
        return [RowSubset(f"the rows of {name}", partial(_written_by, name))]
    return []


def _since(time: float, block: Logs) -> np.ndarray:
    return np.asarray(block.times) >= time


def _written_by(logger: str, block: Logs) -> np.ndarray:
    loggers = block.loggers
    return np.repeat([name == logger for name in loggers], list(map(len, loggers.values())))


def window_starts(times: np.ndarray) -> tuple[float, ...]:
    """Give the `times` at which the latest third and the latest ninth of the rows begin.

    If the last third of the time span has fewer rows than a ninth, it takes the ninth's place.
    There are no windows if all the times are equal.

    >>> window_starts(np.arange(90.0)), window_starts(np.repeat([0.0, 1, 2, 9], [60, 20, 15, 5]))
    ((60.0, 80.0), (1.0, 9.0))
    """
    values, counts = np.unique(times, return_counts=True)
    later = 1 - counts.cumsum()[:-1] / len(times)
    if not len(later):
        return ()
    recent = np.mean(times >= values[-1] - LATEST_SHARE * np.ptp(values))
    shares = LATEST_SHARE, np.clip(recent, LEAST_SHARE, LATEST_SHARE**2)
    return tuple(sorted({float(values[1 + np.abs(later - share).argmin()]) for share in shares}))


def allow_for_drift(
    overall: Summaries,
    steps: Sequence[tuple[Summaries, Summaries, str]],
    watched: Sequence[PolicyEstimand],
    *,
    timed: bool,
) -> tuple[Summaries, list[Shift]]:
    """Test each window, and revise the `overall` summaries of every objective that has changed.

    The values of an estimated outcome then become the inner window's alone. Otherwise the level of
    earlier rows would decide which policy has the best bound. The value of a known cost is revised
    only for the policies whose own cost has changed, which `margins` can foresee.

    Args:
        overall: the summaries on all rows.
        steps: the summaries in an outer window, those in the window inside it, and its label.
        watched: the estimands to test, which are gains in outcomes and values of known costs.
        timed: whether the windows are stretches of time.

    Returns:
        The revised summaries, and the estimates that differ, with the latest window's first.
    """
    summaries, shifts = dict(overall), list[Shift]()
    for outer, inner, label in steps:
        gains = [e for e in watched if e in outer and not e.objective.known]
        costs = [e for e in watched if e in outer and e.objective.known]
        changed = _differing(
            outer, inner, gains, TIME_ALARMS / len(steps) if timed else OTHER_ALARMS
        )
        changed += _differing(outer, inner, costs, OTHER_ALARMS)
        shifts[:0] = [
            Shift(e.policy, e.objective.name, e.kind, overall[e].value, inner[e].value, label)
            for e in changed
        ]
        objectives = {each.objective for each in changed}
        for estimand in outer:
            value, known = isinstance(estimand, Value), estimand.objective.known
            revised = estimand.objective in objectives
            if known and isinstance(estimand, Value):
                revised = replace(estimand, subgroup=None) in changed
            if revised and (latest := inner[estimand]).weight:
                alone = value and not known
                summaries[estimand] = latest if alone else summaries[estimand].spanning(latest)
    return summaries, shifts


def _differing(
    outer: Summaries, inner: Summaries, estimands: Iterable[PolicyEstimand], error: float
) -> list[PolicyEstimand]:
    """List the `estimands` that differ in the `inner` window, by a max-t test at level `error`.

    One window's lower statistic is compared with the other's upper one, so weak overlap cannot pass
    for a change. The standard error allows for the rows that the windows share, and for one extreme
    row that the inner one may lack. The most significant estimand comes first.
    """
    statistics, sketches, tested = [], [], []
    for estimand in estimands:
        if not (outer[estimand].weight and inner[estimand].weight):
            continue
        for whole, part in zip(outer[estimand].sides, inner[estimand].sides[::-1], strict=True):
            # One of the two is negated, so their sum is the difference between the windows.
            sketch = sketches_of([whole, part]).sum(axis=0)
            spread = np.linalg.norm(sketch)
            if spread > 1e-9 * abs(whole.mean) and np.isfinite(part.influence):
                statistics.append((whole.mean + part.mean) / np.hypot(spread, part.influence))
                sketches.append(sketch)
                tested.append(estimand)
    length = max(map(len, sketches), default=0)
    table = np.array([np.pad(each, (0, length - len(each))) for each in sketches])
    threshold = -ndtri(max_t_level_of_sketches(table, error))
    order = np.argsort(statistics)[::-1]
    return list(dict.fromkeys(tested[i] for i in order if statistics[i] > threshold))


def moved_columns(
    held_out: FirstPass, earlier: FirstPass | None, encoding: Encoding
) -> tuple[Any, ...]:
    """Name the context columns whose location or spread differs in the latest rows.

    Those are the `held_out` rows if there are `earlier` ones, and otherwise the largest inner
    window. The tests are rank tests of the Wilcoxon and Ansari-Bradley kinds, with cluster-robust
    variances and a Bonferroni correction.
    """
    sample = held_out.subsample
    if earlier is not None:
        sample = Subsample.concat([sample, earlier.subsample])
        late = np.arange(len(sample.times)) < len(held_out.subsample.times)
    elif starts := window_starts(sample.times):
        late = sample.times >= starts[0]
    else:
        late = sample.loggers == held_out.current
    if late.all():
        return ()
    rows = slice(None, None, max(1, sample.contexts.size // RANKED_CELLS))
    late, clusters = late[rows], sample.units[rows]
    ranks = pd.DataFrame(sample.contexts[rows]).rank(pct=True)
    weights = sample.weights[rows] / sample.weights[rows].mean()
    ranks -= weights @ ranks / len(late)
    signals = pd.concat([ranks, ranks.abs() - weights @ ranks.abs() / len(late)], axis=1)
    contrast = weights * (late - np.mean(weights * late))
    totals = signals.mul(contrast, axis=0).groupby(clusters).sum().to_numpy()
    spreads = np.linalg.norm(totals, axis=0)
    threshold = -ndtri(OTHER_ALARMS / max(2 * len(spreads), 1))
    moved = (np.abs(totals.sum(axis=0)) > threshold * spreads + 1e-9).reshape(2, -1).any(axis=0)
    return tuple(column.name for column, features in encoding.layout if moved[features].any())
