"""Imitations of earlier loggers, through which their rows bear on a comparison with today's.

No interval's coverage rests on how close they are, and they see no outcome.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.first_pass import FirstPass
from pymoo_offpolicy.evaluation.regression import Regression
from pymoo_offpolicy.logs import Logs

MOST_LOGGERS, TREES = 3, 20
"""Only so many, those with the most rows, are imitated by context, since each costs a table."""


@dataclass(frozen=True)
class Habits:
    """By logger, `models` of the logarithm of its propensities. The others keep their shares."""

    models: dict[str, Regression] = field(default_factory=dict)

    @classmethod
    def fit(cls, logs: Logs, first_pass: FirstPass) -> "Habits":
        earlier = sorted(
            list(first_pass.loggers)[:-1], key=lambda name: -first_pass.loggers[name].rows
        )
        subsample, models = first_pass.subsample, {}
        for name in earlier[:MOST_LOGGERS]:
            if (rows := subsample.loggers == name).any():
                models[name] = Regression.fit(
                    subsample.contexts[rows],
                    subsample.actions[rows],
                    np.log(subsample.propensities[rows]),
                    subsample.units_of(rows),
                    n_actions=logs.n_actions,
                    coded=logs.encoding.coded,
                    trees=TREES * logs.n_actions,
                )
        return cls(models)

    def table(self, name: str, design: Design, block: Logs) -> np.ndarray:
        """n×A or 1×A for a whole `block`, in which the logger of this `name` has this `design`."""
        had, table = design.supported.any(axis=0), design.distribution
        if table is None or len(table) > 1:
            table = np.bincount(design.actions, minlength=design.n_actions)[None]
            if name in self.models:
                table = softmax(self.models[name](block.contexts).effects.astype(float), axis=1)
        table = table * had
        if block.available is not None:
            table = (table + 1e-12) * block.available
        return np.asfortranarray(table / table.sum(axis=1, keepdims=True))
