import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, evaluate, learn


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
