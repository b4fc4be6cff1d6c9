"""A test of whether context helps: whether any candidate beats the best context-free policy.

Under the null hypothesis no candidate gains on its context-free rival, so no weighted mean of the
candidates' gains is positive. The main test is on one such mean. Each candidate is weighted by the
share of its decisions that context changes, which does not depend on the held-out outcomes. The
rest of the error goes to tests of the single candidates, which find one good candidate among poor
ones. Each of the two families has a max-t correction.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.joint import max_t_level

POOL_SHARE = 0.85
"""The share of the error that the test of the pooled gains gets."""
POWER = 0.8
"""The power for which the required number of rows is calculated."""


def heterogeneity_test(
    pools: Mapping[Objective, MeanSummary],
    total_weight: float,
    singles: Sequence[MeanSummary],
    rows: int,
    error: float,
) -> tuple[bool, pd.DataFrame]:
    """Test for a gain from context, and say how large a log would show one.

    Args:
        pools: for each objective, the weighted sum of the candidates' gains.
        total_weight: the sum of the weights, which turns that sum into a mean.
        singles: each candidate's gain on each objective.
        rows: the number of rows behind these summaries.
        error: the probability of a false positive.

    Returns:
        Whether a gain is shown, and a table by objective. Its `diff` is the mean gain in the user's
        sign; `plausible` is that gain or one standard error, whichever is larger; and `rows` is the
        size of a log in which the test would find the plausible gain with probability `POWER`.
    """
    share = POOL_SHARE if len(singles) > len(pools) else 1.0
    shown = _any_positive(list(pools.values()), share * error)
    shown = shown or (share < 1 and _any_positive(singles, (1 - share) * error))
    table = {}
    for objective, pool in pools.items():
        statistic = pool.below[0]
        plausible = max(pool.value, statistic.standard_error)
        margin = pool.value - statistic.lower_bound(share * error / len(pools))
        detectable = margin + ndtri(POWER) * statistic.standard_error
        needed = rows * (detectable / plausible) ** 2 if plausible else np.inf
        mean = objective.sign * pool.value / total_weight
        table[objective.name] = mean, plausible / total_weight, needed
    columns = ["diff", "plausible", "rows"]
    return shown, pd.DataFrame.from_dict(table, "index", float, columns).rename_axis("objective")


def _any_positive(summaries: Sequence[MeanSummary], error: float) -> bool:
    alpha = max_t_level([each.below[0] for each in summaries], error)
    return any(each.lower(alpha) > 0 for each in summaries)
