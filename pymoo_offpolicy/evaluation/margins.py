"""Where a report's bounds on a policy will lie, judged without a held-out action or outcome."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pymoo_offpolicy.evaluation.blocks import Block, Plan
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.design import logging_distribution
from pymoo_offpolicy.evaluation.first_pass import FirstPass
from pymoo_offpolicy.evaluation.forecasting import Forecaster
from pymoo_offpolicy.evaluation.intervals import Summary
from pymoo_offpolicy.evaluation.loggers import Estimate, Judged
from pymoo_offpolicy.evaluation.objectives import measures_from
from pymoo_offpolicy.evaluation.probabilities import action_probabilities
from pymoo_offpolicy.evaluation.result import TABLE_SHARE
from pymoo_offpolicy.logs import Logs

SUCCESS = 0.9
"""How often, at the least, the held-out bound of a policy at a limit should meet it."""
NO_DEARER = 0.99
"""The same for costs against the logger's, where a little more room gives up next to no gain."""
HELD_OUT_ROWS = 300_000
"""Of scanned logs, the rows on which a known cost is forecast, to 0.2% of its spread."""


class Margins:
    """For a report on K policies and some `further` measures, whose table has this `share`.

    A margin is how far a bound lies above (`side` 1) or below (−1) the estimate that it comes with.
    It is infinite for an open side. The chance that a bound fails is taken as Bonferroni's, which
    the report's own is never below.

    Attributes:
        known: The objectives that are computed, in training and in the report.
    """

    def __init__(
        self,
        question: EvaluationConfig,
        fitted: Logs,
        K: int,
        *,
        further: int = 0,
        share: float = 1.0,
    ) -> None:
        test = question.logs.sample(HELD_OUT_ROWS) if question.logs.on_disk else question.logs
        self._train, self._test = _Part(fitted), _Part(test)
        self._whole, self._rows = question.logs, len(question.logs)
        self.known = fitted.cost_terms.keys() & question.logs.cost_terms.keys()
        # Each row of the table has a value and one or two differences, each with two sides.
        differences = 1 + (str(question.baseline) != LOGGING)
        bounds = 2 * (1 + differences) * (K + 1) * (len(question.logs.names) + further)
        error = 1 - question.confidence
        self._alpha = share * TABLE_SHARE * error / bounds if question.joint else error / 2

    def of_cost(self, policy: Any, name: str, side: int) -> tuple[float, float]:
        """The report's estimate of a known cost, and its margin. Both rest on contexts alone."""
        table = action_probabilities(policy, self._test.logs)
        summary = self._test.summary(name, table, attrgetter("value"))
        estimate, lower, upper = summary.interval(self._alpha)
        margin = upper - estimate if side > 0 else estimate - lower
        # All rows have a narrower margin than a sample of them, and another estimate.
        seen = len(self._test.logs) / self._rows
        allowance = ndtri(NO_DEARER) * summary.sides[side > 0].standard_error * np.sqrt(1 - seen)
        return estimate, margin * np.sqrt(seen) + allowance

    def of_outcome(self, table: np.ndarray, name: str, side: int) -> tuple[float, float]:
        """The worst that the report's estimate is likely to be, and its margin.

        They are for a policy with this n×A `table` of probabilities in the training rows.
        """
        summary = self._train.summary(name, table, attrgetter("value"))
        allowance, margin = self._forecast(summary, side, SUCCESS)
        return summary.value + side * allowance, margin

    def logging_costs(self) -> dict[str, float]:
        """The current logger's known costs: in the held-out rows if its distribution is known or
        it wrote no others, and else in ours."""
        current = self._test.first_pass.current
        known = logging_distribution(self._test.logs.loggers[current]) is not None
        part = self._test if known or current != self._train.first_pass.current else self._train
        names = [name for name in part.logs.names if name in self.known]
        if part is self._train or len(part.logs) == self._rows:
            return {name: part.logging(name) for name in names}
        costs, rows = zip(*self._whole.map_blocks(partial(_logging_costs, names)), strict=True)
        return dict(zip(names, np.average(costs, axis=0, weights=rows).tolist(), strict=True))

    def against_logging(self, table: np.ndarray) -> dict[str, float]:
        """How far each known cost should stay below the logger's, for a bound to show it."""
        changes = {n: self._train.summary(n, table, attrgetter("change")) for n in self.known}
        return {name: sum(self._forecast(each, 1, NO_DEARER)) for name, each in changes.items()}

    def power(self, gains: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """The chances that bounds show these `gains`, whose scores have these `deviations`."""
        errors = deviations.clip(np.finfo(np.float32).tiny) / np.sqrt(self._rows)
        return ndtr(gains / errors + ndtri(self._alpha))

    def _forecast(self, summary: Summary, side: int, success: float) -> tuple[float, float]:
        """An allowance for the two logs to differ, and the margin on a log of the held-out size."""
        factor = self._rows / len(self._train.logs)
        seen = summary.sides[side > 0]
        allowance = ndtri(success) * seen.standard_error * np.sqrt(1 + 1 / factor)
        bound = seen.resized(factor).lower_bound(self._alpha)
        return float(allowance), max(-side * summary.value - bound, 0.0)


def _logging_costs(names: list[str], block: Logs) -> tuple[list[float], int]:
    """Those in one block, and the current logger's rows in it."""
    return list(map(_Part(block).logging, names)), len(list(block.loggers.values())[-1])


class _Part:
    """The training or the held-out logs, with what scores need of them, made on first use."""

    def __init__(self, logs: Logs) -> None:
        self.logs, self._blocks = logs, dict[str, Block]()

    def summary(self, name: str, table: np.ndarray, kind: Callable[[Judged], Estimate]) -> Summary:
        """That of one `kind` of estimate, for the policy with this n×A `table`."""
        block = self._block(name)
        estimate = kind(Judged(np.asfortranarray(table), block.panels[0]))
        return block.summary(estimate(block.outcomes[0]))

    def logging(self, name: str) -> float:
        block = self._block(name)
        return block.panels[0].logging(block.outcomes[0]).value

    @cached_property
    def first_pass(self) -> FirstPass:
        return FirstPass.of(self.logs)

    def _block(self, name: str) -> Block:
        if name not in self._blocks:
            logs, first_pass = self.logs, self.first_pass
            measures = {
                o: f for o, f in measures_from(logs, first_pass.tails).items() if o.name == name
            }
            forecaster = Forecaster.fit(logs, measures, logs, first_pass.subsample, curved=False)
            plan = Plan(len(logs), forecaster, first_pass.current, len(first_pass.loggers) > 1)
            self._blocks[name] = Block(plan, logs)
        return self._blocks[name]
