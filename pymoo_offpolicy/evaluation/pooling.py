"""One test of whether context helps, pooled over the candidates.

Where context helps nowhere, no candidate gains on its blind rival, and nor does their mean. In that
mean each counts by the share of its decisions that context changes, which no outcome affects.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymoo_offpolicy.evaluation.intervals import Summary
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.stats.joint import max_t_level

POOL_SHARE = 0.85
"""The pool's share of the error. The rest finds a good candidate among others that drag it down."""
POWER = 0.8


def pooled_test(
    pools: Mapping[Objective, Summary], singles: Sequence[Summary], rows: int, error: float
) -> tuple[bool, pd.DataFrame]:
    """Whether the `pools` of gains on so many `rows`, or any of the `singles`, show a gain.

    Also by objective: the candidates' mean `diff` from their rivals, a gain that is `plausible`,
    and the `rows` that would show that one four times in five.
    """
    share = POOL_SHARE if len(singles) > len(pools) else 1.0
    shown = _any_gain(list(pools.values()), share * error)
    shown = shown or (share < 1 and _any_gain(singles, (1 - share) * error))
    table = {}
    for objective, pool in pools.items():
        spread = pool.below[0].standard_error
        plausible = max(pool.value, spread)
        margin = (
            pool.value
            - pool.below[0].lower_bound(share * error / len(pools))
            + ndtri(POWER) * spread
        )
        needed = rows * (margin / plausible) ** 2 if plausible else np.inf
        table[objective.name] = objective.sign * pool.value, plausible, needed
    columns = ["diff", "plausible", "rows"]
    return shown, pd.DataFrame.from_dict(table, "index", float, columns).rename_axis("objective")


def _any_gain(summaries: Sequence[Summary], error: float) -> bool:
    alpha = max_t_level([each.below[0] for each in summaries], error)
    return any(each.lower(alpha) > 0 for each in summaries)
