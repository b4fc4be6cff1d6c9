from dataclasses import dataclass

import numpy as np
import pytest

from pymoo_offpolicy import Logs, evaluate
from pymoo_offpolicy.evaluation import sequential
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome
from pymoo_offpolicy.reports.evaluation import report_on

N = 3000


@dataclass(frozen=True)
class Above:
    """Treats where one feature is positive."""

    feature: int
    actions: int = 2

    def predict_proba(self, contexts):
        return np.eye(self.actions)[1 * (np.asarray(contexts)[:, self.feature] > 0)]


def draw(seed=0, slope=1.0, lift=0.5, sign=1, propensities=0.5, n=N, **options):
    """The baseline depends on the first feature, and the effect on the second, by this `slope`."""
    rng = np.random.default_rng(seed)
    x, taken = rng.normal(size=(n, 3)), rng.integers(2, size=n)
    y = sign * (2 * x[:, 0] + taken * (lift + slope * x[:, 1]) + rng.normal(size=n))
    options = {"costs": {"c": [0, 1]}, "maximize": sign > 0} | options
    return Logs(x, taken, y, propensities, **options)


def with_a_third_action():
    rng = np.random.default_rng(1)
    x, taken = rng.normal(size=(N, 3)), rng.integers(3, size=N)
    return Logs(x, taken, 2 * x[:, 0] + rng.normal(size=N), 1 / 3, costs={"c": [0, 1, 2]})


def report(logs, feature=2, split=True, **options):
    """Report as `learn` does, on a candidate that by default heeds a feature without effect."""
    training, held_out = logs.split(seed=0)
    config = EvaluationConfig(held_out, training=training, split=split, **options)
    return report_on({"p": Above(feature, logs.n_actions)}, config)


def words(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sign": -1},
        {"costs": None, "lift": 0},
        {"groups": np.arange(N) // 3},
        {"weights": 1 + np.arange(N) % 3},
    ],
    ids=["plain", "minimised", "no costs", "groups", "weights"],
)
def test_training_rows_show_a_gain_that_no_candidate_has(options):
    found = report(draw(**options))
    assert found.context_helped
    assert found.context_rows == N
    assert found.blind.diff_lower[0] < 0 < found.blind.diff_upper[0]
    assert found.pooled["diff"].iloc[0] * options.get("sign", 1) > 0.05
    assert "2,100 training rows. No single candidate's gain is shown" in words(found)


def test_a_clear_answer_needs_no_training_rows():
    found = report(draw(), feature=1)
    assert (found.context_helped, found.context_rows) == (True, 900)
    assert "on 900 rows. The gain is surest for p" in words(found)


@pytest.mark.parametrize(
    "make",
    [
        lambda: report(draw(times=np.arange(N))),
        lambda: report(draw(propensities="estimate")),
        lambda: report(draw(), split=False),
        lambda: report(draw(costs={"c": [0, "x1"]})),
        lambda: evaluate(Above(2), draw()),
        lambda: report(Logs.concat([draw(), with_a_third_action()])),
    ],
    ids=["older", "estimated", "separate test", "costs by row", "evaluate", "a new action"],
)
def test_training_rows_that_cannot_serve_are_not_used(make):
    found = make()
    assert (found.context_helped, found.context_rows) == (False, found.rows)


def test_a_constant_effect_on_a_strong_baseline_is_seldom_taken_for_a_gain():
    assert sum(report(draw(seed, 0, n=600), feature=0).context_helped for seed in range(40)) <= 4


def test_a_gain_through_an_action_that_is_not_allowed_does_not_count():
    rng = np.random.default_rng(0)
    x, taken = rng.normal(size=(N, 3)), rng.integers(3, size=N)
    logs = Logs(x, taken, 2 * (taken == 2) * x[:, 1] + rng.normal(size=N), 1 / 3)
    assert report(logs).context_helped
    assert not report(logs, allowed=np.array([True, True, False])).context_helped


def test_a_rule_is_not_swayed_by_the_actions_of_its_own_fold_or_of_later_ones():
    logs, costs = draw(), np.tile([0.0, 1], (N, 1))
    clusters = logs._block.clusters
    folds, objective = clusters.folds(sequential.FOLDS), report(logs).objectives[0]
    y, tables = logs.rewards[:, 0], []
    for actions in logs.actions, np.where(folds < 6, logs.actions, 1 - logs.actions):
        outcome = EstimatedOutcome.of(objective, y, actions, clusters)
        block = Logs(logs.contexts, actions, y, 0.5)
        tables.append(sequential._sequential_policy(block, outcome, folds, costs))
    same = (tables[0] == tables[1]).all(axis=1)
    assert same[(folds >= sequential.WARM_UP) & (folds <= 6)].all()
    assert not same[folds == 9].all()


def test_a_long_log_lends_a_sample_of_its_training_rows(monkeypatch):
    monkeypatch.setattr(sequential, "MOST_ROWS", 1000)
    found = report(draw())
    assert found.context_helped
    assert found.context_rows == 1900


def test_treating_more_in_the_more_precise_loggers_contexts_is_no_gain():
    rng, parts = np.random.default_rng(0), []
    for centre, chance in (-1, 0.1), (1, 0.5):
        x, taken = rng.normal(centre, size=(N, 3)), 1 * (rng.random(N) < chance)
        y = x[:, 0] + 2 * taken + rng.normal(size=N)
        parts.append(Logs(x, taken, y, {0: 1 - chance, 1: chance}, costs={"c": [0, 1]}))
    found = report(Logs.concat(parts), feature=0)
    assert (found.context_helped, found.context_rows) == (False, 2 * N)
    assert found.blind["diff"][0] == pytest.approx(0, abs=0.1)
