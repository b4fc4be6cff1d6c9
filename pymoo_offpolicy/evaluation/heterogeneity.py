"""A test of whether context helps: whether some policy beats the best context-free policy.

Under the null hypothesis no policy gains, on any outcome, on the best context-free policy whose
known costs are no higher. So no weighted mean of such gains is positive. The test takes two looks,
which share its error by Bonferroni's inequality.

The first look is at the held-out rows. It tests the candidates' mean gain, in which each is
weighted by the share of its decisions that context changes, and also the candidates singly, to find
a good one among poor ones. If it shows nothing, the second look tests the mean of that gain and of
the one from `sequential` validation on the training rows. No weight depends on a judged outcome.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymoo_offpolicy.evaluation.estimands import GainOverRival, PooledGain
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.passes import EvaluationPasses
from pymoo_offpolicy.evaluation.sequential import can_validate, sequential_gains
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.joint import max_t_level

FIRST_SHARE = 0.2
"""The share of the error that the first look gets, where there can be a second."""
POOL_SHARE = 0.85
"""The share of the first look's error that the test of the pooled gains gets."""
POWER = 0.8
"""The power for which the required number of rows is calculated."""


class HeterogeneityTest(NamedTuple):
    """Whether a gain is `shown`, a `table` by objective, and how many `training_rows` were used.

    The table's `diff` is the mean gain in the user's sign; `plausible` is that gain or one standard
    error, whichever is larger; and `rows` is the number of held-out rows with which the test would
    find the plausible gain with probability `POWER`.
    """

    shown: bool
    table: pd.DataFrame
    training_rows: int


def heterogeneity_test(passes: EvaluationPasses, rows: int) -> HeterogeneityTest:
    """Test for a gain from context, in `passes` over so many held-out `rows`."""
    names = tuple(each.name for each in passes.candidates)
    uses = {name: passes.totals[name].context_use / passes.totals[name].rows for name in names}
    personal, total = [name for name in names if uses[name]], sum(uses.values())
    objectives = passes.estimated if personal else []
    pools = {o: passes.least(PooledGain(names, o, 0)) for o in objectives}
    singles = [passes.least(GainOverRival(name, o, 0)) for name in personal for o in objectives]
    error, twice = 1 - passes.config.confidence, bool(pools) and can_validate(passes)
    first = error * (FIRST_SHARE if twice else 1)
    level, used = first * (POOL_SHARE if len(personal) > 1 else 1), 0
    shown = _any_positive(list(pools.values()), level)
    shown = shown or (level < first and _any_positive(singles, first - level))
    if twice and not shown:
        gains, used = sequential_gains(passes, total)
        pools |= {o: _combined(o, pools[o], gain) for o, gain in gains.items()}
        shown = _any_positive(list(pools.values()), level := error - first)
    table = {o.name: _figures(o, pool, level / len(pools)) for o, pool in pools.items()}
    frame = pd.DataFrame.from_dict(table, "index", float, ["diff", "plausible", "rows"])
    frame = (frame / [total, total, 1 / rows]).rename_axis("objective")
    return HeterogeneityTest(shown, frame, used)


def _combined(objective: Objective, held_out: MeanSummary, training: MeanSummary) -> MeanSummary:
    """Average two gains by their rows. Each is a minimum over rivals.

    Where the outcome's range is extrapolated, the extra cluster of Gaffke's bound lies no further
    out than the furthest that was seen on either side. A gain from context has both tails of
    the outcome on both sides, and their extrapolation would leave the test no power on revenue.
    """
    pairs = [
        MeanSummary.merged(replace(held_out, below=(ours,)), replace(training, below=(theirs,)))
        for ours, theirs in product(held_out.below, training.below)
    ]
    combined = MeanSummary.minimum(pairs, 1)
    if not objective.approximate or np.isinf(objective.ends).any():
        return combined
    below = [
        replace(each, support_bound=max(each.support_bound, -np.abs(each.deviations).max()))
        for each in combined.below
    ]
    return replace(combined, below=tuple(below))


def _figures(objective: Objective, pool: MeanSummary, alpha: float) -> tuple[float, float, float]:
    """Give the gain, a plausible one, and the factor by which the log must grow to show that."""
    statistic = pool.below[0]
    plausible = max(pool.value, statistic.standard_error)
    detectable = pool.value - statistic.lower_bound(alpha) + ndtri(POWER) * statistic.standard_error
    factor = (detectable / plausible) ** 2 if plausible else np.inf
    return objective.sign * pool.value, plausible, factor


def _any_positive(summaries: list[MeanSummary], error: float) -> bool:
    alpha = max_t_level([each.below[0] for each in summaries], error)
    return any(each.lower(alpha) > 0 for each in summaries)
