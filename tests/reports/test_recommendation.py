import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, evaluate, learn
from pymoo_offpolicy._util.limits import as_limits
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.reports.evaluation import report_on
from pymoo_offpolicy.reports.numbers import figure

QUICK = {"K": 3, "model": "ridge", "termination": ("n_gen", 3), "seed": 1}


def opening(report):
    return " ".join(str(report).split("\n\n")[0].split())


def effect(report, rival):
    """The figures with which the opening compares the recommended policy with a `rival`."""
    pattern = rf"Against {rival}[^:]*: It changes sales by (\S+) \[(\S+), (\S+)\] per decision"
    return [float(each) for each in re.search(pattern, opening(report)).groups()]


@pytest.fixture(scope="module")
def logs():
    """The logger calls half of the customers, and a call gains x in sales for uniform x."""
    rng, n = np.random.default_rng(0), 8000
    x, call = rng.random((n, 1)), rng.integers(2, size=n)
    sales = call * x[:, 0] + rng.normal(0, 0.2, n)
    options = {"names": ["sales"], "action_names": ["wait", "call"], "costs": {"calls": [0, 1]}}
    return Logs(x, call, sales, 0.5, **options)


def test_a_logger_that_breaks_the_limits_gives_way_to_context_free_policies(logs, tmp_path):
    report = learn(logs, at_most={"calls": 0.3}, **QUICK)
    assert report.recommended is report.select(maximize="sales", at_most={"calls": 0.3})
    text, called = opening(report), report.shares.call[report.recommended.name]
    assert f"Run {report.recommended.name}." in text
    assert "calls at most 0.3" in text
    assert "Against the logging policy" not in text
    gain = called * (1 - called / 2)
    for rival, truth in ("always wait", gain), ("the best context-free policy", gain - 0.15):
        _, lower, upper = effect(report, rival)
        assert 0 < lower < truth < upper
    total = re.search(r"which is (\S+) \[\S+, \S+\] in 1,000 decisions", text)[1]
    assert float(total) == pytest.approx(1000 * effect(report, "always wait")[0], abs=6)
    assert report.table.set_index(["policy", "objective"])["diff"]["logging", "sales"] == 0

    report.to_csv(tmp_path / "report.csv")
    saved = pd.read_csv(tmp_path / "report.csv")
    assert set(saved.policy) == {*report.policies, *report.constant_policies, "logging"}


def test_a_baseline_or_a_logger_within_the_limits_is_the_comparison(logs):
    assert effect(learn(logs, at_most={"calls": 0.7}, **QUICK), "the logging policy")[1] > 0
    report = learn(logs, at_most={"calls": 0.3}, baseline="call", **QUICK)
    assert effect(report, "always call")[2] < 0
    assert "always wait" not in opening(report)


def test_a_floor_on_the_first_objective_is_met_at_the_least_cost(logs):
    report = learn(logs, at_least={"sales": 0.2}, **QUICK)
    assert report.recommended is report.select(minimize="calls", at_least={"sales": 0.2})


def test_without_limits_it_beats_the_logger_at_no_more_cost(logs):
    report = learn(logs, **QUICK)
    no_worse = ["sales", "calls"]
    assert report.recommended is report.select(maximize="sales", no_worse_than_logging=no_worse)


def test_where_nothing_can_be_recommended_the_report_says_what_to_do(logs, world):
    unreachable = learn(logs, at_least={"sales": 0.485}, **QUICK)
    assert unreachable.recommended is None
    assert re.search("Run none of these yet.*nearest miss.*Relax that limit", opening(unreachable))

    dearer = evaluate({"all": world.always(1, 2)}, logs)
    assert dearer.recommended is None
    assert re.search("Keep the logging policy.*accept a loss on calls", opening(dearer))

    flat = evaluate({"p": world.targeted}, world.draw(means=lambda x, a: np.full(len(x), 0.5)))
    assert flat.recommended is None
    assert re.search("Keep the logging policy.*log more decisions", opening(flat))


def test_context_is_credited_only_to_policies_that_use_it(world):
    report = evaluate({"some": world.targeted, "fixed": world.always(1)}, world.draw())
    (section,) = (each for each in report.sections() if each.title == "What context adds")
    assert [row[1].text for row in section.table[1:]] == ["some"]


def test_a_sketch_that_is_little_better_than_chance_is_left_out(world):
    scattered = world.Rule(lambda x: (1e4 * x[:, 0]).astype(int) % 3)
    text = " ".join(str(evaluate({"p": scattered}, world.draw())).split())
    assert "No short rule describes it well." in text
    assert "sketch" not in text


@pytest.mark.parametrize("decimals", [0, 2, 4])
def test_a_printed_number_keeps_its_sign_and_two_digits(decimals):
    rng = np.random.default_rng(0)
    for value in rng.normal(size=300) * 10.0 ** rng.integers(-12, 7, 300):
        printed = float(figure(value, decimals, signed=True).replace(",", ""))
        assert printed == pytest.approx(value, rel=0.05, abs=0)


def test_a_better_action_that_is_too_near_the_limit_is_named(world):
    rng, n = np.random.default_rng(0), 3000
    treat = np.arange(n) % 2
    cure, harm = rng.random(n) < 0.2 + 0.4 * treat, treat * (np.arange(n) % 20 == 1)
    options = {"names": ["cure", "harm"], "maximize": [True, False]}
    logs = Logs(rng.random((n, 1)), treat, np.c_[cure, harm], 0.5, **options)
    report = evaluate({"never": world.Rule(lambda x: np.zeros(len(x), int), 2)}, logs)
    report = replace(report, limits=tuple(as_limits(logs.names, {"harm": 0.105}, None)))
    assert report.recommended_name == "never"
    assert "By its estimates, always 1 also meets the limits and is better" in opening(report)


def test_a_candidate_that_is_a_constant_action_has_that_actions_figures(logs):
    report = learn(logs, **QUICK)
    figures = report.options.set_index(["policy", "objective"])
    pd.testing.assert_frame_equal(
        figures.loc[report.shares.wait.idxmax()], figures.loc["always wait"]
    )


def test_luck_with_its_actions_in_the_held_out_rows_does_not_lift_a_candidate(world):
    """The last action gains 0.2 in the held-out rows, but loses 0.1 in ten times as many."""

    def part(n, seed, gain):
        return world.draw(n, seed=seed, means=lambda x, actions: 0.5 + gain * (actions == 2))

    config = EvaluationConfig(part(3000, 0, 0.2), training=part(30_000, 1, -0.1), split=True)
    report = report_on({"last": world.Rule(lambda x: 1 + (x[:, 0] > -0.5))}, config)
    assert report.table.lower[0] > report.constant_table.upper.max()
    assert report.standings.estimate[0] == pytest.approx(0.445, abs=0.02)
    assert report.select(maximize="y1").name in ("always 0", "always 1")


def test_a_constant_action_does_not_win_by_being_known_from_more_rows(world):
    def means(x, actions):
        return 0.5 + 0.03 * np.sign(x[:, 0]) * (actions - 1)

    held_out, training = world.draw(2000, means=means), world.draw(60_000, seed=1, means=means)
    report = report_on(
        {"p": world.targeted}, EvaluationConfig(held_out, training=training, split=True)
    )
    assert report.table.lower[0] < report.constant_table.lower.max()
    assert report.select(maximize="y1") is world.targeted
