import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from pymoo_offpolicy import Logs, learn
from pymoo_offpolicy.problem import valuation

QUICK = {"model": "ridge", "termination": ("n_gen", 5), "seed": 1}
BUDGET = {"calls": 0.3}


def bounds(report, objective):
    return report.table[report.table.objective == objective].set_index("policy").drop("logging")


@pytest.mark.parametrize(
    ("options", "unused"),
    [
        ({}, 0.01),
        ({"K": 1}, 0.01),
        ({"joint": False}, 0.01),
        ({"policy": "tree"}, 0.03),
        ({"policy": "per-action"}, 0.02),
        ({"algorithm": "sweep"}, 0.01),
        ({"algorithm": "nsga2"}, 0.01),
        ({"algorithm": "smsemoa"}, 0.01),
        ({"criterion": "esr"}, 0.015),
    ],
)
def test_the_bound_of_one_policy_lies_just_within_a_budget(calls, options, unused):
    report = learn(calls(), at_most=BUDGET, **QUICK | options)
    chosen = report.select(maximize="sales", at_most=BUDGET)
    upper = bounds(report, "calls").upper
    assert 0.3 - unused < upper[chosen.name] == upper.max() <= 0.3


def test_limits_on_outcomes_leave_room_on_either_side(calls):
    limits = {"at_most": {"harm": 0.15}, "at_least": {"sales": 0.1}}
    report = learn(calls(harm=True), **limits, **QUICK)
    harm, sales = bounds(report, "harm"), bounds(report, "sales")
    passing = (harm.upper <= 0.15) & (sales.lower >= 0.1)
    assert ((0.15 - harm.upper) / (harm.upper - harm.estimate))[passing].min() < 1.5
    assert ((sales.lower - 0.1) / (sales.estimate - sales.lower))[passing].min() < 1.5


def test_candidates_span_what_is_feasible_where_a_rare_outcome_has_a_wide_margin():
    """Calling everyone does a harm of 0.015, but only calling few is sure to be shown safe."""
    rng, n = np.random.default_rng(0), 6000
    x, call = rng.random((n, 1)), rng.integers(2, size=n)
    rewards = np.c_[call + rng.normal(size=n), rng.random(n) < 0.003 + 0.012 * call]
    logs = Logs(x, call, rewards, 0.5, names=["sales", "harm"], maximize=[True, False])
    shares = learn(logs, at_most={"harm": 0.025}, **QUICK).shares.drop("logging")[1]
    assert shares.min() < 0.5
    assert shares.max() > 0.9


def test_held_out_actions_and_outcomes_do_not_reach_the_policies(calls):
    limits, train = {"at_most": BUDGET | {"harm": 0.1}}, calls(harm=True)
    tests = [calls(2000, seed=1, harm=True, turned=turned) for turned in (False, True)]
    first, second = (learn(train, test=test, **limits, **QUICK).policies for test in tests)
    for ours, theirs in zip(first.values(), second.values(), strict=True):
        np.testing.assert_array_equal(ours.parameters, theirs.parameters)


def test_a_budget_is_kept_where_the_contexts_have_moved(calls):
    later = calls(2000, seed=1)
    options = {"names": ["sales"], "costs": {"calls": [0, 1]}}
    test = Logs(later.contexts**0.5, later.actions, later.rewards[:, 0], 0.5, **options)
    report = learn(calls(), test=test, at_most=BUDGET, **QUICK)
    assert 0.25 < bounds(report, "calls").upper.max() <= 0.3


@pytest.mark.parametrize(("budget", "spent"), [(0, 0), (1, 0.8)])
def test_a_budget_of_nothing_or_of_everything(calls, budget, spent):
    logs, limit = calls(), {"calls": budget}
    chosen = learn(logs, at_most=limit, **QUICK).select(maximize="sales", at_most=limit)
    assert chosen.predict_proba(logs.contexts)[:, 1].mean() == pytest.approx(spent, abs=0.04)


def test_where_an_outcome_has_no_room_a_cost_keeps_its_own(calls):
    report = learn(calls(), at_most=BUDGET, at_least={"sales": 0.16}, **QUICK)
    assert bounds(report, "sales").lower.max() < 0.16
    spent = bounds(report, "calls").iloc[0]
    assert 0 <= 0.3 - spent.upper < (spent.upper - spent.estimate) / 2


def test_the_nearest_miss_is_named(calls):
    with pytest.raises(
        ValueError, match=r"nearest miss: its estimate of sales is 0\.3.*below 0.5$"
    ):
        learn(calls(), at_least={"sales": 0.5}, **QUICK)


def test_a_search_on_some_rows_of_a_long_log_keeps_both_promises(calls, monkeypatch):
    monkeypatch.setattr(valuation, "ENOUGH_BATCHES", 1)
    report = learn(calls(100_000), at_most={"calls": 0.7}, **QUICK)
    calls = bounds(report, "calls")
    assert 0.697 < calls.upper.max() <= 0.7
    assert calls.diff_upper[calls.diff_upper <= 0].max() > -0.02


def test_the_routing_example_keeps_its_budget_on_later_questions(public_data, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["routing.py", str(public_data("llm_routing.csv"))])
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "routing.py"))
    assert 0.25 < found["spent"] < 0.3
    assert found["correct"] > found["blind"] + 0.03


@pytest.mark.parametrize(
    ("skew", "rise", "share"), [(1, 0, 0.1), (2, 0, 0.02), (0.1, 2, 0.3), (1, 3, 0.1)]
)
def test_most_of_a_small_budget_is_spent_on_skewed_or_rising_prices(skew, rise, share):
    rng, n = np.random.default_rng(0), 10_000
    time, call = np.arange(n) / n, rng.integers(2, size=n)
    x = np.c_[rng.lognormal(0, skew, n) * (1 + rise * time), rng.random(n)]
    options = {"names": ["sales"], "costs": {"spent": [0, "x1"]}, "times": time if rise else None}
    logs = Logs(x, call, call * (1 + x[:, 1]) + rng.normal(0, 0.3, n), 0.5, **options)
    latest = x[-3000:]
    budget = {"spent": share * latest[:, 0].mean()}
    chosen = learn(logs, at_most=budget, **QUICK).select(maximize="sales", at_most=budget)
    assert 0.75 < np.mean(chosen.predict_proba(latest)[:, 1] * latest[:, 0]) / budget["spent"] <= 1
