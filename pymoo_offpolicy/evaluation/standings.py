"""Putting candidates and constant actions on an equal footing, so that they can be ranked.

`learn` estimates the constant actions on all rows, and its candidates on the held-out rows alone.
Their bounds decide whether each meets a limit. A ranking by those bounds would favour a constant
action merely for being better known.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.estimands import Value
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.passes import EvaluationPasses
from pymoo_offpolicy.stats.intervals import Interval

CONSTANT_SHARE = 1 - 1e-6
"""A policy that gives one action this share of its probability is that constant action."""


def standings(
    passes: EvaluationPasses, objectives: Sequence[Objective], alpha: float
) -> pd.DataFrame:
    """Give each policy an estimate and bounds on each objective, which serve only to rank it.

    Every margin is that of the held-out rows, at the level `alpha` of a candidate's bound. For the
    constant actions that level is divided by their number, to offset the winner's curse: a
    candidate was picked on other rows, but the best constant is picked by these estimates.

    The training rows move each constant's estimate of an outcome by some amount. Every policy's
    estimate is moved by the mean of those amounts under its own shares of the actions. This control
    variate removes the luck that a candidate had with its actions in the held-out rows.
    """
    drifted, rows = {each.objective for each in passes.shifts}, []
    levels = {each.name: alpha for each in passes.candidates}
    levels |= {each.name: alpha / passes.tried for each in passes.constants}
    for objective in objectives:
        held_out = passes.summaries if objective.name in drifted else passes.held_out
        moves = sum(
            (passes.summaries[value].value - held_out[value].value) * _shares(passes, value.policy)
            for value in (Value(each.name, objective) for each in passes.constants)
            if not objective.known
        )
        for name, level in levels.items():
            interval = np.array(held_out[Value(name, objective)].interval(level))
            rows.append((name, objective.name, *interval + np.sum(moves * _shares(passes, name))))
    return pd.DataFrame(rows, columns=["policy", "objective", *Interval._fields])


def constant_candidates(passes: EvaluationPasses) -> dict[Hashable, Hashable]:
    """Map the name of each candidate that always takes one action to that constant's name."""
    return {
        candidate.name: constant.name
        for candidate in passes.candidates
        for constant in passes.constants
        if _shares(passes, candidate.name) @ _shares(passes, constant.name) > CONSTANT_SHARE
    }


def _shares(passes: EvaluationPasses, name: Hashable) -> np.ndarray:
    actions = passes.totals[name].actions
    return actions / actions.sum()
