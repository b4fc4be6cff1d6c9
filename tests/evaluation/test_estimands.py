"""A new estimand, or a new subset of the rows, needs no change to the pipeline."""

from dataclasses import dataclass

import numpy as np
import pytest

from pymoo_offpolicy import Logs
from pymoo_offpolicy.evaluation.blocks import BlockScorer, BlockScores, Nuisances, RowSubset
from pymoo_offpolicy.evaluation.candidates import constant_policies
from pymoo_offpolicy.evaluation.estimands import Value
from pymoo_offpolicy.evaluation.objectives import Objective, measures_of
from pymoo_offpolicy.evaluation.outcome_model import OutcomeModel


@dataclass(frozen=True)
class MeanValue:
    policies: tuple
    objective: Objective

    def scores(self, comparisons, outcome):
        return comparisons.policy.value(outcome) * (1 / len(self.policies))


def test_an_estimand_of_two_policies_is_scored_on_all_rows_and_on_a_subset():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(2000, 1)), rng.integers(2, size=2000)
    y = (x[:, 0] > 0) + actions + rng.normal(size=2000)
    logs = Logs(x, actions, y, 0.5)
    (objective,) = measures = measures_of(logs)
    nuisances = Nuisances(2000, OutcomeModel(measures, {}, None), "logger-1", several=False)
    mean, second = MeanValue(("always 0", "always 1"), objective), Value("always 1", objective)
    subset = RowSubset("positive", lambda block: block.contexts[:, 0] > np.median(logs.contexts))
    scorer = BlockScorer(nuisances, constant_policies([0, 1], ()), [mean, second], subsets=[subset])
    whole, part = BlockScores.merged(logs.map_blocks(scorer)).summaries

    # The two policies' weights average to 1 in every row, so their mean value is the mean outcome.
    rows = x[:, 0] > np.median(x)
    for summary, values in (whole[mean], y), (part[mean], y[rows]):
        assert summary.value == pytest.approx(values.mean())
        error = values.std() / np.sqrt(len(values))
        assert summary.below[0].standard_error == pytest.approx(error, rel=0.05)
    _, lower, upper = part[second].interval(0.005)
    assert lower < 2 < upper < 2.3
