import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, evaluate, learn
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.reports.evaluation import report_on


def days(effect, *, n=6000, seed=0, level=0.0, move=0.0):
    """Ninety days in which a call changes the outcome by `effect` of the day."""
    rng = np.random.default_rng(seed)
    day, call = rng.integers(90, size=n), rng.integers(2, size=n)
    frame = pd.DataFrame(
        {
            "age": rng.normal(size=n) * (1 + move * (day >= 60)),
            "town": rng.choice(["Bath", "York"], n),
            "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"),
            "call": call,
            "y": call * effect(day) + level * np.sin(day / 9) + rng.normal(size=n),
        }
    )
    options = {"action": "call", "propensity": 0.5, "maximize": "y", "time": "day"}
    return Logs.from_frame(frame, context=["age", "town"], **options)


class Calling:
    def predict_proba(self, contexts):
        return np.tile([0, 1], (len(contexts), 1))


def reversing(day):
    return np.where(day < 60, 0.6, -0.3)


def words(report):
    return " ".join(repr(report).split())


def test_a_reversed_effect_is_no_win():
    report = evaluate({"call": Calling()}, days(reversing))
    row = report.table.iloc[0]
    assert report.steady is False
    assert row.diff_lower < -0.15 < 0.15 < row.diff_upper
    assert row["diff"] == pytest.approx(-0.15, abs=0.07)
    assert "Yes." not in words(report)
    assert "in the rows from 2025-03-0" in words(report)
    assert report.select(maximize="y").name == "always 0"
    with pytest.raises(ValueError, match="no policy meets"):
        report.select(maximize="y", no_worse_than_logging="y")


def test_nor_is_it_one_for_a_constant_action_that_all_rows_judge():
    report = learn(days(reversing), K=1, seed=0)
    assert report.steady is False
    assert (report.options.diff_lower < 0).all()
    assert report.select(maximize="y").name == "always 0"


def test_a_steady_gain_stays_a_win_through_the_seasons():
    report = evaluate({"call": Calling()}, days(lambda day: 0.3, level=1.0))
    assert (report.steady, report.moved) == (True, ())
    assert report.select(maximize="y", no_worse_than_logging="y") is report.policies["call"]


def test_a_column_that_spread_out_is_named():
    report = evaluate([Calling()], days(lambda day: 0.3, move=0.3))
    assert (report.steady, report.moved) == (True, ("age",))
    assert "The contexts have moved, in age." in words(report)


def test_without_times_nothing_is_said(world):
    for times in None, np.zeros(300):
        report = evaluate([world.targeted], world.draw(300, times=times))
        assert report.steady is None
        assert "steady" not in repr(report)


def by_day(day, effect, level=0.0, seed=0):
    rng = np.random.default_rng(seed)
    call = rng.integers(2, size=len(day))
    y = call * effect + level + rng.normal(size=len(day))
    return Logs(rng.normal(size=(len(day), 1)), call, y, 0.5, names=["y"], times=day)


@pytest.mark.parametrize(
    ("day", "end"),
    [(np.linspace(0, 90, 12_000), 80), (90 - 90 * np.cbrt(np.linspace(1, 0, 12_000)), 60)],
    ids=["late", "where rows have grown scarce"],
)
def test_a_reversal_in_few_rows_is_no_win(day, end):
    report = evaluate([Calling()], by_day(day, np.where(day < end, 0.8, -0.4)))
    assert report.steady is False
    assert report.table["diff"][0] == pytest.approx(-0.2, abs=0.1)
    assert "Yes." not in words(report)


def test_a_rising_level_neither_hides_a_reversal_from_select_nor_widens_a_difference():
    day = np.linspace(0, 90, 6000)
    flat, rising = (evaluate([Calling()], by_day(day, reversing(day), k * day)) for k in (0, 0.05))
    assert rising.select(maximize="y").name == "always 0"
    assert rising.table.diff_upper[0] == pytest.approx(flat.table.diff_upper[0], abs=0.015)


def test_constant_actions_are_valued_at_the_time_of_the_candidates():
    day = np.linspace(0, 100, 4000)
    report = learn(by_day(day, 0.0, level=2.0 * (day < 70)), K=1, seed=0)
    assert report.constants.y.tolist() == pytest.approx([0, 0], abs=0.12)
    with pytest.raises(ValueError, match="no policy meets"):
        report.select(maximize="y", at_least={"y": 1})


def test_a_logger_that_served_only_for_learning_is_named():
    day = np.arange(1000.0)
    parts = {"may": by_day(day, 0.3), "june": by_day(1000 + day, 0.3, seed=1)}
    report = learn(Logs.concat(parts), K=1, seed=0)
    assert report.rows_used.loc["policy-1"].to_dict() == {"may": 0, "june": 600}
    assert "The rows of may served for learning" in words(report)


def test_contexts_are_seen_to_move_where_persistent_groups_are_held_out_at_random():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(30.0), 100)
    x = rng.normal(size=(3000, 1)) + (day[:, None] >= 20)
    groups = np.tile(np.arange(100), 30)
    logs = Logs(x, rng.integers(2, size=3000), rng.random(3000), 0.5, times=day, groups=groups)
    train, test = logs.split(seed=0)
    assert test.times.min() == 0
    report = report_on({"call": Calling()}, EvaluationConfig(test, training=train, split=True))
    assert report.moved == ("x1",)


def test_a_trial_that_ended_before_the_held_out_rows_is_not_the_current_logger():
    parts = {
        "usual": by_day(np.arange(1000.0), 0.3),
        "trial": by_day(np.linspace(500, 600, 200), 0.3, seed=1),
    }
    train, test = Logs.concat(parts).split(seed=0)
    report = report_on({"call": Calling()}, EvaluationConfig(test, training=train, split=True))
    assert report.rows_used.loc["logging"].to_dict() == {"trial": 0, "usual": len(test)}
    assert report.constant_table["diff"].tolist() == pytest.approx([-0.15, 0.15], abs=0.08)
