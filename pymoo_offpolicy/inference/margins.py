"""The room that a limit needs in training, so that a held-out bound will meet it."""

import numpy as np
from scipy.special import ndtri

from pymoo_offpolicy.inference.design import Design, logging_distribution
from pymoo_offpolicy.inference.findings import TABLE_SHARE
from pymoo_offpolicy.inference.intervals import Summary
from pymoo_offpolicy.inference.objectives import measures_of
from pymoo_offpolicy.inference.outcomes import outcomes_of
from pymoo_offpolicy.inference.scores import Contrast, Scorer
from pymoo_offpolicy.logs import Logs

SUCCESS = 0.93
"""How often the held-out bound should meet the limit: 9 in 10, and a little for what is guessed."""
INDEPENDENT = 0.7
"""The effective share of a table's bounds, as the maximum-t correction finds it for a front."""


def room(
    probabilities: np.ndarray,
    train: Logs,
    held_out: int,
    *,
    K: int = 5,
    confidence: float = 0.95,
    against_logging: bool = False,
) -> np.ndarray:
    """2×m: how far below and above its training estimate each held-out bound of a policy may lie.

    That is the margin that a report on K policies would give on `held_out` rows, and an allowance
    for the two samples to differ. It is infinite for an open side. The policy has these n×A
    `probabilities` on `train`; how much its fitting flatters an estimated outcome is not counted.
    """
    design, factor = Design.of(train), held_out / len(train)
    policy = Scorer(np.asfortranarray(probabilities, float), design)
    scores = Contrast(policy, Scorer(None, design)) if against_logging else policy
    estimated = len(train.names) - len(train.costs)
    bounds = 2 * (K * len(train.names) + (K + 1) * estimated)
    alpha, margins = TABLE_SHARE * (1 - confidence) / (INDEPENDENT * bounds), []
    for outcome in outcomes_of(train, design, measures_of(train), curved=False):
        summary = Summary.of((scores(outcome), design.units))
        margins.append(
            [
                sign * summary.value
                - side.resized(factor).bound(alpha)
                + ndtri(SUCCESS) * side.standard_error * np.sqrt(1 + 1 / factor)
                for sign, side in zip((1, -1), summary.sides, strict=True)
            ]
        )
    return np.transpose(margins).clip(0)


def logging_costs(logs: Logs) -> dict[str, float]:
    """The logger's known costs, as a report computes them."""
    table = logging_distribution(logs)
    if table is None:
        return {name: float(logs.rewards[:, logs.names.index(name)].mean()) for name in logs.costs}
    return {name: float((table * each).sum(axis=1).mean()) for name, each in logs.costs.items()}
