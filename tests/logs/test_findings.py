"""Each way in which a table can contradict its propensities, beside the honest table like it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pymoo_offpolicy import Logs

N = 6000


def trial(chance=0.5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=N)
    e = chance(x) if callable(chance) else np.broadcast_to(chance, N)
    t = 1 * (rng.random(N) < e)
    frame = pd.DataFrame({"x": x, "e": e, "t": t, "p": np.where(t, e, 1 - e)})
    return frame.assign(y=x + rng.normal(size=N), luck=rng.random(N))


def logs_of(frame, **changes):
    options = {"context": ["x"], "action": "t", "propensity": 0.5, "maximize": "y"}
    return Logs.from_frame(frame, **options | changes)


@pytest.mark.parametrize("context", [["x"], []])
@pytest.mark.parametrize("chance", [0.85, 0.1, lambda x: expit(0.6 * x), lambda x: expit(x - 1)])
def test_the_chance_of_treatment_in_every_row(chance, context):
    frame = trial(chance)
    with pytest.raises(ValueError, match=r"column 'e'.*propensity=\{1: 'e'\}"):
        logs_of(frame, propensity="e", context=context)
    for right in {1: "e"}, "p":
        np.testing.assert_allclose(logs_of(frame, propensity=right).logged_propensities, frame.p)


LEAKS = {
    "rare flag": lambda d: 1 * (d.t * d.luck > 0.97),
    "shift": lambda d: d.luck + 0.05 * d.t,
    "spread": lambda d: (d.luck - 0.5) * (1 + 0.3 * d.t),
    "missing": lambda d: d.x.mask(d.t * d.luck > 0.95),
    "category": lambda d: np.where(d.t * d.luck > 0.95, "app", np.where(d.x > 0, "web", "shop")),
}


@pytest.mark.parametrize("propensity", [0.5, "p"])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_context_recorded_after_the_decision(leak, propensity):
    frame = trial().assign(late=LEAKS[leak])
    with pytest.raises(ValueError, match=r"through 'late'\. Leave out"):
        logs_of(frame, context=["x", "late"], propensity=propensity)
    assert len(logs_of(frame, context=["x", "late"], innocent="late")) == len(logs_of(frame))


def test_an_estimate_leaves_an_action_unsupported_where_it_never_occurs():
    frame = trial().assign(late=LEAKS["rare flag"])
    supported = logs_of(frame, context=["x", "late"], propensity="estimate").supported
    np.testing.assert_array_equal(supported[:, 0], frame.late == 0)


@pytest.mark.parametrize("propensity", [0.5, "estimate"])
@pytest.mark.parametrize("label", [int, "c{:04}".format])
@pytest.mark.parametrize("repeats", [2, 100])
def test_customers_repeat_with_one_action(repeats, label, propensity):
    frame = trial()[: 3000 // repeats].assign(who=lambda d: d.index.map(label))
    frame = pd.concat([frame] * repeats, ignore_index=True)
    with pytest.raises(ValueError, match="group='who'"):
        logs_of(frame, propensity=propensity)
    assert logs_of(frame, group="who").groups.max() == 3000 // repeats - 1


DAY = np.arange(N) // 100
DATES = pd.Timestamp("2025-01-01") + pd.to_timedelta(DAY, "D")


@pytest.mark.parametrize(
    ("when", "shuffled", "propensity"),
    [
        (DAY, False, "estimate"),
        (-DAY / 7, False, {1: 0.4}),
        (DATES, True, {1: 0.4}),
        (DATES.strftime("%d/%m/%Y"), True, {1: 0.4}),
        (DATES.strftime("%Y%m%d").astype(int), True, {1: 0.4}),
    ],
)
def test_shares_that_change_with_time(when, shuffled, propensity):
    frame = trial(np.where(DAY < 30, 0.25, 0.55)).assign(when=when)
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    with pytest.raises(ValueError, match=r"change with the time in .*'when'"):
        logs_of(frame, propensity=propensity)
    assert len(logs_of(frame, propensity="p")) == N


@pytest.mark.parametrize("order", ["t", "y", "opened", "spend"])
def test_unused_outcomes_and_sorted_tables_raise_no_alarm(order):
    frame, rng = trial(), np.random.default_rng(1)
    frame = frame.assign(
        y=frame.y + frame.t,
        opened=1 * (frame.t * frame.luck > 0.5),
        spend=(frame.t * frame.luck > 0.6) * rng.integers(1, 300, N),
        minutes=rng.integers(100, size=N) + 100 * frame.t,
        sent=DATES.where(frame.t == 1),
        customer=rng.integers(300, size=N),
    )
    assert len(logs_of(frame.sort_values(order).assign(row=np.arange(N)))) == N


RAMP = trial(np.where(DAY < 30, 0.25, 0.55)).drop(columns="e")


@pytest.mark.parametrize(
    "frame",
    [
        RAMP.set_index(DATES),
        RAMP.set_index(DATES.to_period("D")).sample(frac=1, random_state=0),
        RAMP.assign(since=DATES - DATES[0]),
        RAMP.assign(second=DAY >= 30),
        RAMP.assign(wave=1 * (DAY >= 45)),
        RAMP.assign(when=DATES.month_name()),
        RAMP.assign(t=1 * (DAY >= 30), day=DAY),
        RAMP.assign(valid_from=np.where(DAY == 3, "9999-12-31", DATES.strftime("%Y-%m-%d"))),
    ],
)
def test_time_in_other_forms(frame):
    with pytest.raises(ValueError, match="change with the time in"):
        logs_of(frame, propensity={1: frame.t.mean()})


def test_an_index_and_a_context_can_be_innocent_in_any_letter_case():
    frame = RAMP.set_index(DATES).assign(late=LEAKS["rare flag"])
    options = {"context": ["x", "late"], "propensity": {1: 0.4}}
    assert len(logs_of(frame, **options, innocent=["index", "LATE"])) == N


@pytest.mark.parametrize("kind", ["numbered by action", "guests", "only the context is shared"])
def test_customers_repeat_among_other_patterns(kind):
    who = np.random.default_rng(1).integers(300, size=N)
    frame, own = trial(), trial(seed=2).iloc[who].reset_index()
    frame["y"] += own.x / 2
    if kind == "guests":
        guest = frame.luck < 0.4
        frame = frame.assign(who=np.where(guest, -1, who), t=frame.t.where(guest, own.t))
    elif kind == "numbered by action":
        frame = frame.assign(who=who, t=1 * (who >= 150))
    else:
        frame = own.drop(columns=["index", "luck"]).assign(who=who, y=frame.luck)
    with pytest.raises(ValueError, match="group='who'"):
        logs_of(frame)


def test_what_follows_from_the_action_is_no_time_and_no_id():
    frame, rng = trial(), np.random.default_rng(1)
    frame = frame.assign(
        revenue=rng.gamma(2, 10 + 5 * frame.t),
        next_visit=DATES + pd.to_timedelta(rng.exponential(10 + 30 * frame.t).round(), "D"),
        cents=rng.integers(1, 100, N) * (100 - 9 * frame.t),
        twice=(30 * frame.y).round() * 2 + frame.t,
        creative=[f"{t}-{k}" for t, k in zip(frame.t, rng.integers(60, size=N), strict=True)],
        site=rng.integers(3, size=N),
    )
    filtered = frame.sort_values(["site", "t"]).assign(row=np.arange(N)).query("luck < 0.3")
    for table in frame.sort_values("revenue"), filtered:
        assert len(logs_of(table)) == len(table)


@pytest.mark.parametrize("chance", [0.85, 0.3, lambda x: expit(0.2 * x)])
def test_the_chance_of_any_treatment_among_several(chance):
    frame = trial(chance).assign(t=lambda d: d.t * (1 + (d.luck > 0.5)))
    with pytest.raises(ValueError, match=r"column 'e'.*the chance of any action but 0"):
        logs_of(frame, propensity="e")


def test_a_chance_of_treatment_that_reaches_zero():
    with pytest.raises(ValueError, match=r"propensity=\{1: 'e'\}"):
        logs_of(trial(lambda x: (0.5 + 0.4 * x).clip(0, 1)), propensity="e")


def test_a_chance_of_treatment_near_one_half_shows_without_any_context():
    with pytest.raises(ValueError, match=r"propensity=\{1: 'e'\}"):
        logs_of(trial(lambda x: expit(0.25 * x)), propensity="e", context=[])
