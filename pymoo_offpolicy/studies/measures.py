"""The measures of a run, and the quality indicators that are computed from its stored values."""

from collections.abc import Callable, Mapping
from typing import Any

import moocore
import numpy as np

Indicator = Callable[[np.ndarray, np.ndarray], float]
"""Maps the k×m true values of some policies and the N×m true front, both with the signs of
pymoo's F, to a number for which lower is better. `moocore.igd` is an example."""

INDICATORS: dict[str, Indicator] = {
    "igd_plus": moocore.igd_plus,
    "additive_epsilon": moocore.epsilon_additive,
}
# These are one hypervolume over different divisors, and the only scores for which higher is better.
HYPERVOLUMES = "share", "paper_share", "hypervolume"
DIAGNOSTICS = "policies", "optimistic", "evaluations", "seconds"
HEADINGS = {"igd_plus": "IGD+", "additive_epsilon": "additive epsilon"}
DESCRIPTIONS = HEADINGS | {
    "share": "share of the best K policies' hypervolume",
    "paper_share": "hypervolume over that of 10,000 random policies",
}


def with_indicators(
    scores: Mapping[str, Any], front: np.ndarray | None, indicators: Mapping[str, Indicator]
) -> dict[str, Any]:
    """Return `scores` with each indicator of their feasible `true_values`, if those are stored.

    A set without a feasible policy counts as the reference point, which is the worst possible.
    """
    if front is None or "true_values" not in scores:
        return dict(scores)
    values = np.reshape(scores["true_values"], (-1, front.shape[1]))
    feasible = values[np.array(scores["feasible"], dtype=bool)]
    true_F = -feasible if len(feasible) else np.zeros((1, front.shape[1]))
    return {**scores, **{name: float(each(true_F, -front)) for name, each in indicators.items()}}
