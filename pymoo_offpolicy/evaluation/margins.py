"""Predictions of a report's bounds, made without looking at a held-out action or outcome.

`learn` uses them to tighten its limits, so that the report's bounds will meet the user's.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pymoo_offpolicy.evaluation.blocks import Nuisances
from pymoo_offpolicy.evaluation.candidates import LOGGING, Candidate
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.design import logging_distribution
from pymoo_offpolicy.evaluation.drift import allow_for_drift, latest_windows
from pymoo_offpolicy.evaluation.estimands import Summaries, Value
from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.evaluation.first_pass import FirstPass
from pymoo_offpolicy.evaluation.objectives import measures_from
from pymoo_offpolicy.evaluation.outcome_model import OutcomeModel
from pymoo_offpolicy.evaluation.strata import StratifiedSample
from pymoo_offpolicy.evaluation.tabulation import TABLE_SHARE
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.intervals import MeanSummary

SUCCESS = 0.9
"""The probability with which the held-out bound of a policy at a tightened limit should meet it."""
NO_DEARER = 0.99
"""The same for known costs, where a little more tightening loses almost no gain."""
HELD_OUT_ROWS = 300_000
"""The held-out rows of scanned logs on which a known cost is computed, to 0.2% of its spread."""


class Margins:
    """Predicts the margins of a report on K policies that were learned from the `fitted` logs.

    A margin is the distance from an estimate to its upper bound (`side` 1) or its lower bound (−1),
    and is infinite if that bound is. The predictions use a Bonferroni correction, which is never
    less strict than the report's max-t correction.

    Args:
        further: the number of utilities that the report measures besides the objectives.
        share: the share of the probability of an error that its intervals get.

    Attributes:
        known: the names of the objectives that are known costs in both logs.
    """

    def __init__(
        self,
        config: EvaluationConfig,
        fitted: Logs,
        K: int,
        *,
        further: int = 0,
        share: float = 1.0,
    ) -> None:
        test = config.logs.sample(HELD_OUT_ROWS) if config.logs.on_disk else config.logs
        self._train = _QuickEstimates(fitted)
        self._test = _QuickEstimates(test, self._train if config.split else None)
        self._whole, self._rows = config.logs, len(config.logs)
        self.known = fitted.cost_terms.keys() & config.logs.cost_terms.keys()
        # Each row of the table has a value and one or two differences, each with two sides.
        differences = 1 + (str(config.baseline) != LOGGING)
        bounds = 2 * (1 + differences) * (K + 1) * (len(config.logs.names) + further)
        error = 1 - config.confidence
        self._alpha = share * TABLE_SHARE * error / bounds if config.joint else error / 2

    def of_cost(self, policy: Any, name: str, side: int) -> tuple[float, float]:
        """Compute the report's estimate of a known cost, and its margin, from held-out contexts."""
        table = Candidate(policy.name, policy).table(self._test.logs)
        assert table is not None
        summary = self._test.revised_cost(name, table)
        estimate, lower, upper = summary.interval(self._alpha)
        margin = upper - estimate if side > 0 else estimate - lower
        # If this was a sample, all the rows give a narrower margin and a slightly different mean.
        seen = len(self._test.logs) / self._rows
        allowance = ndtri(NO_DEARER) * summary.sides[side > 0].standard_error * np.sqrt(1 - seen)
        return estimate, margin * np.sqrt(seen) + allowance

    def of_outcome(self, table: np.ndarray, name: str, side: int) -> tuple[float, float]:
        """Predict the worst that the report's estimate is likely to be, and its margin.

        They are for a policy with this n×A `table` of probabilities in the training rows.
        """
        summary = self._train.summary(name, table)
        allowance, margin = self._forecast(summary, side, SUCCESS)
        return summary.value + side * allowance, margin

    def logging_costs(self) -> dict[str, float]:
        """Give the current logger's mean known costs.

        They come from the held-out rows if its distribution is known, so that no held-out action is
        read, or if it wrote no training rows. Otherwise they come from the training rows.
        """
        current = self._test.first_pass.current
        known = logging_distribution(self._test.logs.loggers[current]) is not None
        part = self._test if known or current != self._train.first_pass.current else self._train
        names = [name for name in part.logs.names if name in self.known]
        if part is self._train or len(part.logs) == self._rows:
            return {name: part.logging(name) for name in names}
        costs, rows = zip(
            *self._whole.map_blocks(partial(_logging_costs, names, current)), strict=True
        )
        return dict(zip(names, np.average(costs, axis=0, weights=rows).tolist(), strict=True))

    def against_logging(self, table: np.ndarray) -> dict[str, float]:
        """Predict how far each known cost must lie below the logger's for a bound to show it."""
        changes = {n: self._train.summary(n, table, change=True) for n in self.known}
        return {name: sum(self._forecast(each, 1, NO_DEARER)) for name, each in changes.items()}

    def power(self, gains: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """Give the power to show each of the `gains`, from the standard `deviations` of scores."""
        errors = deviations.clip(np.finfo(np.float32).tiny) / np.sqrt(self._rows)
        return ndtr(gains / errors + ndtri(self._alpha))

    def _forecast(self, summary: MeanSummary, side: int, success: float) -> tuple[float, float]:
        """Give a one-sided prediction bound on how far the held-out estimate lies from this one,
        and the margin in a log of the held-out size."""
        factor = self._rows / len(self._train.logs)
        seen = summary.sides[side > 0]
        allowance = ndtri(success) * seen.standard_error * np.sqrt(1 + 1 / factor)
        bound = seen.resized(factor).lower_bound(self._alpha)
        return float(allowance), max(-side * summary.value - bound, 0.0)


def _logging_costs(names: list[str], current: str, block: Logs) -> tuple[list[float], int]:
    """Give the last logger's known costs in a block, and its rows if it is the `current` one."""
    rows = len(block.loggers[current]) if current in block.loggers else 0
    return list(map(_QuickEstimates(block).logging, names)), rows


class _QuickEstimates:
    """Estimates on the training or the held-out logs, with linear models fitted on first use.

    As in the report, the objectives' ranges cover the `other` part of the same log too.
    """

    def __init__(self, logs: Logs, other: "_QuickEstimates | None" = None) -> None:
        self.logs, self._other, self._samples = logs, other, dict[str, StratifiedSample]()

    def summary(self, name: str, table: np.ndarray | None, *, change: bool = False) -> MeanSummary:
        """Summarise a policy's value on one objective, or its `change` from the logger."""
        sample = self._sample(name)
        policy = PolicyEstimator(None if table is None else np.asfortranarray(table), sample)
        return sample.summary((policy.change if change else policy.value)(sample.outcomes[0]))

    def revised_cost(self, name: str, table: np.ndarray) -> MeanSummary:
        """Summarise a policy's known cost, widened as in the report if the latest rows differ."""
        whole, windows = self._sample(name), latest_windows(self.logs, self.first_pass)
        samples = [whole, *(whole.within(each.select(self.logs)) for each in windows)]
        cost = whole.outcomes[0]
        value = Value(None, cost.objective)
        nested: list[Summaries] = [
            {value: each.summary(PolicyEstimator(table, each).value(cost))} for each in samples
        ]
        steps = [(nested[k], nested[k + 1], each.label) for k, each in enumerate(windows)]
        return allow_for_drift(nested[0], steps, [value], timed=False)[0][value]

    def logging(self, name: str) -> float:
        return self.summary(name, None).value

    @cached_property
    def first_pass(self) -> FirstPass:
        return FirstPass.of(self.logs)

    def _sample(self, name: str) -> StratifiedSample:
        if name not in self._samples:
            logs, first = self.logs, self.first_pass
            tails = first.tails + (self._other.first_pass.tails if self._other else [])
            measures = {o: f for o, f in measures_from(logs, tails).items() if o.name == name}
            model = OutcomeModel.fit(logs, measures, logs, first.subsample, linear=True)
            nuisances = Nuisances(len(logs), model, first.current, len(first.loggers) > 1)
            self._samples[name] = nuisances.sample(logs)
        return self._samples[name]
