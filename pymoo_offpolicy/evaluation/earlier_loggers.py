"""Behaviour-policy models of the earlier loggers, which link their rows to the current logger's.

The assumption is that a change of logger may shift the level of an outcome, but not the effects of
the actions: E[y | x, a, logger] = m(x, a) + c(logger), with the same distribution of contexts x.
Then a difference between two policies is the same in every logger's rows, and for any policy b,

    V(π) − V(current logger) = [V(π) − V(b)] + [V(b) − V(current logger)],

where the earlier rows estimate the first bracket and the current rows the second (see `bridging`).
If the effects did change, the result mixes the old and the new ones; `drift` tests for that.

The comparator b is a model of the earlier logger, since the weights of such a policy are near 1 in
that logger's rows. It cancels in the sum, so its accuracy affects only an interval's width. It is a
regression of the log propensities on the context, and sees no outcome.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import softmax

from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.first_pass import FirstPass
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.evaluation.rankings import table_of
from pymoo_offpolicy.evaluation.regression import NuisanceModel
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import CHUNK

MOST_LOGGERS = 3
"""Only the loggers with the most rows get a model of the context, since each costs an n×A table."""
TREES = 20
"""The most boosted trees for each action."""


@dataclass(frozen=True)
class EarlierLoggers:
    """`models` of the log propensities, by logger. One without a model has its action shares."""

    models: dict[str, NuisanceModel] = field(default_factory=dict)

    @classmethod
    def fit(cls, logs: Logs, first_pass: FirstPass) -> Self:
        earlier = sorted(
            list(first_pass.loggers)[:-1], key=lambda name: -first_pass.loggers[name].rows
        )
        subsample, models = first_pass.subsample, {}
        for name in earlier[:MOST_LOGGERS]:
            if (rows := subsample.loggers == name).any():
                models[name] = NuisanceModel.fit(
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
        """Give the modelled probabilities of the logger `name` in every row of a `block`.

        The result is n×A, or 1×A if all rows are alike. The `design` is that of the logger's rows.
        """
        if block.candidates is not None:
            return self._of_candidates(name, block)
        used, table = design.supported.any(axis=0), design.distribution
        if table is None or len(table) > 1:
            table = design.shares[None]
            if name in self.models:
                table = softmax(self.models[name](block.contexts).effects.astype(float), axis=1)
        table = table * used
        if block.available is not None:
            table = (table + 1e-12) * block.available
        return np.asfortranarray(table / table.sum(axis=1, keepdims=True))

    def _of_candidates(self, name: str, block: Logs) -> np.ndarray:
        """Give the table for requests. A logger without a model ranks uniformly at random."""
        assert block.candidates is not None
        requests, layout = block.candidates.compact().requests, Layout.of(block)
        logits = np.zeros((len(requests.items), block.n_actions))
        for start in range(0, len(logits), CHUNK) if name in self.models else ():
            level, effects = self.models[name](requests.inputs(rows := slice(start, start + CHUNK)))
            logits[rows] = level[:, None] + effects
        odds = np.exp(table_of(logits, block))
        return odds / layout.spread(layout.summed(odds[:, 0]))[:, None]
