"""Where a report's bounds on a policy will lie, judged without a held-out action or outcome."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pymoo_offpolicy.inference.candidates import LOGGING
from pymoo_offpolicy.inference.design import Design, logging_distribution
from pymoo_offpolicy.inference.findings import TABLE_SHARE, Question
from pymoo_offpolicy.inference.intervals import Summary
from pymoo_offpolicy.inference.objectives import measures_of
from pymoo_offpolicy.inference.outcomes import Outcome, outcomes_of
from pymoo_offpolicy.inference.probabilities import action_probabilities
from pymoo_offpolicy.inference.scores import Contrast, Scorer
from pymoo_offpolicy.logs import Logs

SUCCESS = 0.9
"""How often, at the least, the held-out bound of a policy at a limit should meet it."""
NO_DEARER = 0.99
"""The same for costs against the logger's, where a little more room gives up next to no gain."""


class Margins:
    """For a report on K policies and some `further` measures, whose table has this `share`.

    A margin is how far a bound lies above (`side` 1) or below (−1) the estimate that it comes with.
    It is infinite for an open side. The chance that a bound fails is taken as Bonferroni's, which
    the report's own is never below.

    Attributes:
        known: The objectives that are computed, in training and in the report.
    """

    def __init__(self, question: Question, K: int, *, further: int = 0, share: float = 1.0) -> None:
        assert question.training is not None
        self._train, self._test = _Part(question.training), _Part(question.logs)
        self._rows = len(question.logs)
        self.known = question.training.cost_terms.keys() & question.logs.cost_terms.keys()
        # Each row of the table has a value and one or two differences, each with two sides.
        differences = 1 + (str(question.baseline) != LOGGING)
        bounds = 2 * (1 + differences) * (K + 1) * (len(question.logs.names) + further)
        error = 1 - question.confidence
        self._alpha = share * TABLE_SHARE * error / bounds if question.joint else error / 2

    def of_cost(self, policy: Any, name: str, side: int) -> tuple[float, float]:
        """The report's estimate of a known cost, and its margin. Both rest on contexts alone."""
        outcome, design = self._test.outcome(name), self._test.design
        scores = Scorer(action_probabilities(policy, self._test.logs), design)(outcome)
        estimate, lower, upper = Summary.of((scores, design.units)).interval(self._alpha)
        return estimate, upper - estimate if side > 0 else estimate - lower

    def of_outcome(self, table: np.ndarray, name: str, side: int) -> tuple[float, float]:
        """The worst that the report's estimate is likely to be, and its margin.

        They are for a policy with this n×A `table` of probabilities in the training rows.
        """
        summary = self._summary(Scorer(np.asfortranarray(table), self._train.design), name)
        allowance, margin = self._forecast(summary, side, SUCCESS)
        return summary.value + side * allowance, margin

    def logging_costs(self) -> dict[str, float]:
        """The known costs of the held-out rows' logger if its distribution is known, else ours."""
        logs = self._test.logs
        if (table := logging_distribution(logs)) is None:
            logs = self._train.logs
            costs = dict(zip(logs.names, logs.rewards.T, strict=True))
        else:
            costs = {name: (table * each).sum(axis=1) for name, each in logs.costs.items()}
        return {name: float(costs[name].mean()) for name in logs.names if name in self.known}

    def against_logging(self, table: np.ndarray) -> dict[str, float]:
        """How far each known cost should stay below the logger's, for a bound to show it."""
        design = self._train.design
        change = Contrast(Scorer(np.asfortranarray(table), design), Scorer(None, design))
        return {n: sum(self._forecast(self._summary(change, n), 1, NO_DEARER)) for n in self.known}

    def power(self, gains: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        """The chances that bounds show these `gains`, whose scores have these `deviations`."""
        errors = deviations.clip(np.finfo(np.float32).tiny) / np.sqrt(self._rows)
        return ndtr(gains / errors + ndtri(self._alpha))

    def _summary(self, scorer: Scorer | Contrast, name: str) -> Summary:
        return Summary.of((scorer(self._train.outcome(name)), self._train.design.units))

    def _forecast(self, summary: Summary, side: int, success: float) -> tuple[float, float]:
        """An allowance for the two logs to differ, and the margin on a log of the held-out size."""
        factor = self._rows / len(self._train.logs)
        seen = summary.above if side > 0 else summary.below[0]
        allowance = ndtri(success) * seen.standard_error * np.sqrt(1 + 1 / factor)
        bound = seen.resized(factor).bound(self._alpha)
        return float(allowance), max(-side * summary.value - bound, 0.0)


class _Part:
    """The training or the held-out logs, with what scores need of them, made on first use."""

    def __init__(self, logs: Logs) -> None:
        self._whole, self._outcomes = logs, dict[str, Outcome]()

    @cached_property
    def logs(self) -> Logs:
        """All of them, or a sample of those on disk."""
        return self._whole.sample()

    @cached_property
    def design(self) -> Design:
        return Design.of(self.logs)

    def outcome(self, name: str) -> Outcome:
        if name not in self._outcomes:
            measure = {key: f for key, f in measures_of(self.logs).items() if key.name == name}
            (self._outcomes[name],) = outcomes_of(self.logs, self.design, measure, curved=False)
        return self._outcomes[name]
