"""One test of whether context helps, pooled over the candidates."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pymoo_offpolicy.inference.intervals import Summary
from pymoo_offpolicy.inference.joint import error_of_each
from pymoo_offpolicy.inference.objectives import Objective
from pymoo_offpolicy.inference.scores import Scores
from pymoo_offpolicy.logs.units import Units

POOL_SHARE = 0.85
"""The pool's share of the error. The rest finds a good candidate among others that drag it down."""
POWER = 0.8


class PooledTest:
    """Where context helps nowhere, no candidate gains on its blind rival, and nor does their mean.

    Each counts by the share of its decisions that context changes, which no outcome affects.
    """

    def __init__(self, units: Units, error: float) -> None:
        self._units, self._error = units, error
        self._pools: dict[Objective, Scores] = {}
        self._weights: dict[Objective, float] = defaultdict(float)
        self._singles: list[Summary] = []

    def add(
        self,
        objective: Objective,
        gains: Sequence[Scores],
        summaries: Sequence[Summary],
        use: float,
    ) -> None:
        """Take a candidate's gain over the rival that is hardest to beat at this test's level."""
        if use < 1e-9:
            return
        hardest = int(np.argmin([each.below[0].bound(self._error / 2) for each in summaries]))
        gain, pool = gains[hardest] * use, self._pools.get(objective)
        self._pools[objective] = gain if pool is None else pool + gain
        self._weights[objective] += use
        self._singles.append(summaries[hardest])

    def result(self) -> tuple[bool, pd.DataFrame]:
        """Whether it is shown; and by objective, the candidates' mean `diff` from their rivals,
        a gain that is `plausible`, and the `rows` that would show that one four times in five."""
        pools = {
            objective: Summary.of((pool * (1 / self._weights[objective]), self._units))
            for objective, pool in self._pools.items()
        }
        share = POOL_SHARE if len(self._singles) > len(pools) else 1.0
        shown = _any_gain(list(pools.values()), share * self._error)
        shown = shown or (share < 1 and _any_gain(self._singles, (1 - share) * self._error))
        rows = {}
        for objective, pool in pools.items():
            side = pool.below[0]
            plausible = max(pool.value, side.standard_error)
            alpha = share * self._error / len(pools)
            margin = pool.value - side.bound(alpha) + ndtri(POWER) * side.standard_error
            needed = self._units.rows * (margin / plausible) ** 2 if plausible else np.inf
            rows[objective.name] = objective.sign * pool.value, plausible, needed
        columns = ["diff", "plausible", "rows"]
        return shown, pd.DataFrame.from_dict(rows, "index", float, columns).rename_axis("objective")


def _any_gain(summaries: Sequence[Summary], error: float) -> bool:
    sides = [each.below[0] for each in summaries]
    alpha = error_of_each(sides, error)
    return any(side.bound(alpha) > 0 for side in sides)
