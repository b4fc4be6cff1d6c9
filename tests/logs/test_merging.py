import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs
from pymoo_offpolicy.logs import blocks

COSTS = {"none": 0, "mail": 1, "call": 5}


def table(seed, chances, towns="xy", n=400):
    rng = np.random.default_rng(seed)
    offer = rng.choice(list(chances), n, p=list(chances.values()))
    frame = pd.DataFrame(
        {"u": rng.normal(size=n), "town": rng.choice(list(towns), n), "offer": offer}
    )
    return frame.assign(
        p=frame.offer.map(chances),
        y=rng.random(n),
        who=range(n),
        day=seed * 10 + np.arange(n) // 40,
    )


FIRST, SECOND = table(1, {"none": 0.5, "mail": 0.5}), table(2, {"none": 0.2, "call": 0.8}, "yz")
OPTIONS = {"context": ["u", "town"], "action": "offer", "propensity": "p", "maximize": "y"}


def logs_of(frame, **changes):
    costs = {"c": {offer: COSTS[offer] for offer in frame.offer.unique()}}
    return Logs.from_frame(frame, **OPTIONS | {"costs": costs} | changes)


def test_parts_may_differ_in_their_actions_and_categories():
    logs = Logs.concat([logs_of(FIRST), logs_of(SECOND, context=["town", "u"])])
    both = pd.concat([FIRST, SECOND])
    assert np.array(logs.action_names)[logs.actions].tolist() == both.offer.tolist()
    np.testing.assert_array_equal(logs.contexts, logs.encoding.transform(both))
    np.testing.assert_array_equal(logs.rewards, np.c_[both.y, both.offer.map(COSTS)])
    np.testing.assert_array_equal(logs.propensities, both.p)
    first, second = logs.loggers.values()
    assert (first.supported[0].tolist(), second.supported[0].tolist()) == ([0, 1, 1], [1, 0, 1])
    # The rows that had an action stand in for those that did not.
    assert logs.supported.all()
    weights = np.bincount(logs.actions, 1 / logs.logged_propensities) / len(logs)
    np.testing.assert_allclose(weights, 1, atol=0.15)


def test_constant_loggers_are_mixed():
    parts = logs_of(FIRST, propensity=0.5), logs_of(SECOND, propensity={"none": 0.2})
    np.testing.assert_allclose(Logs.concat(parts).distribution[0], [0.4, 0.25, 0.35])


def test_a_customer_stays_on_one_side_and_each_part_is_recognised():
    first = logs_of(FIRST, group="who")
    logs = Logs.concat([first, logs_of(SECOND.astype({"who": str}), group="who")])
    assert logs.groups.max() == 399
    train, test = logs.split(seed=0)
    assert [len(part) for part in test.loggers.values()] == [120, 120]
    assert not train.provenance.overlaps(test.provenance)
    assert train.provenance.overlaps(first.provenance)
    assert [first.provenance.overlaps(p.provenance) for p in test.loggers.values()] == [True, False]
    assert train.provenance.overlaps(logs_of(pd.concat([FIRST, SECOND])).provenance)


@pytest.mark.parametrize(
    ("labels", "order", "options"),
    [
        (("v9", "v10"), "u", {}),
        (("v1.9", "v1.10"), "u", {}),
        (("model 2.9.1", "model 2.10"), "u", {}),
        (("old", "new"), "day", {}),
        (("old", "new"), "u", {"time": "day"}),
        (("30 Dec 2024", "2 Jan 2025"), "u", {}),
    ],
)
def test_a_column_of_loggers_puts_the_current_one_last(labels, order, options):
    frame = pd.concat([FIRST.assign(by=labels[0]), SECOND.assign(by=labels[1])]).sort_values(order)
    assert tuple(logs_of(frame, logger="by", **options).loggers) == labels


def test_files_are_loggers(tmp_path):
    paths = [tmp_path / "may.csv", tmp_path / "june.parquet"]
    FIRST.to_csv(paths[0]), SECOND.to_parquet(paths[1])
    logs = Logs.read(paths, costs={"c": COSTS}, **OPTIONS)
    assert list(logs.loggers) == list(map(str, paths))
    assert len(Logs.concat([logs, logs_of(table(3, {"none": 0.5, "mail": 0.5}))]).loggers) == 3


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: logs_of(FIRST), "share rows"),
        (
            lambda: logs_of(pd.concat([FIRST[:200], table(4, {"none": 0.5, "mail": 0.5})[200:]])),
            "repeats decisions",
        ),
        (lambda: logs_of(SECOND, context="u"), "logger-1: its contexts are"),
        (lambda: logs_of(SECOND, maximize=(), minimize="y"), "its objectives are"),
        (lambda: logs_of(SECOND, time="day"), "time must be given for all"),
        (
            lambda: logs_of(
                pd.concat([FIRST.assign(by="a"), SECOND.assign(by="b")]).sort_values("u"),
                logger="by",
            ),
            "which of",
        ),
    ],
)
def test_parts_that_cannot_be_joined(other, message):
    with pytest.raises(ValueError, match=message):
        Logs.concat([logs_of(FIRST), other()])


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y"])
def test_the_latest_whole_days_are_held_out(form):
    dates = pd.Timestamp("2024-12-18") + pd.to_timedelta(FIRST.day, "D")
    frame = FIRST.assign(day=dates.dt.strftime(form) if form else FIRST.day).sort_values("u")
    train, test = logs_of(frame, time="day").split(0.28, seed=0)
    assert (len(test), train.times.max() < test.times.min()) == (120, True)
    assert test.time_label(test.times.max()) == ("2025-01-06" if form else "19")


def test_groups_that_last_a_day_are_held_out_by_time():
    logs = logs_of(FIRST.assign(who=np.arange(400) // 2), time="day", group="who")
    train, test = logs.split(0.2, seed=0)
    assert (train.times.max(), test.times.min(), len(test)) == (17, 18, 80)


@pytest.mark.parametrize("starts", [1, 12], ids=["one cohort", "a cohort each month"])
def test_groups_that_persist_are_held_out_at_random_and_not_for_surviving(starts):
    rng = np.random.default_rng(0)
    start, lifetime = rng.integers(starts, size=4000), rng.geometric(0.3, 4000)
    who, age = np.nonzero(np.arange(12) < np.minimum(lifetime, 12 - start)[:, None])
    renewed, actions = age + 1 < lifetime[who], rng.integers(2, size=len(who))
    logs = Logs(age, actions, renewed, 0.5, groups=who, times=start[who] + age)
    test = logs.split(seed=0)[1]
    assert test.rewards.mean() == pytest.approx(0.7, abs=0.025)
    assert test.contexts.mean() == pytest.approx(logs.contexts.mean(), rel=0.1)


def test_the_order_of_day_and_month_is_settled_over_all_loggers_and_files(tmp_path):
    first, second = FIRST.assign(day="03/02/2025", by="a"), SECOND.assign(day="25/02/2025", by="b")
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    first.to_csv(paths[0]), second.to_csv(paths[1])
    for logs in (
        logs_of(pd.concat([second, first]), logger="by", time="day"),
        Logs.read(paths, time="day", **OPTIONS),
        Logs.scan(paths, time="day", **OPTIONS).sample(),
    ):
        assert [logs.time_label(time) for time in logs.times[[0, -1]]] == [
            "2025-02-03",
            "2025-02-25",
        ]


def test_a_number_that_may_be_a_version_or_a_fraction_orders_no_loggers():
    with pytest.raises(ValueError, match="nothing shows which"):
        logs_of(pd.concat([FIRST.assign(by="1.9"), SECOND.assign(by="1.10")]), logger="by")


def test_a_row_is_placed_in_its_own_file(tmp_path):
    paths = [tmp_path / "may.csv", tmp_path / "june.csv"]
    FIRST.to_csv(paths[0]), SECOND.to_csv(paths[1])
    assert Logs.read(paths, **OPTIONS).place(403) == f"row 3 (line 5) of {paths[1]}"


def test_a_date_that_can_be_read_in_two_ways_is_refused():
    with pytest.raises(ValueError, match="day or the month first"):
        logs_of(FIRST.assign(day=["01/02/2025", "02/01/2025"] * 200), time="day")


def test_blocks_are_fair_samples_of_whole_groups(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 150)
    logs = logs_of(FIRST.sort_values("offer").assign(who=lambda d: d.who // 2), group="who")
    found = logs.map_blocks(
        lambda block: (len(block), block.groups.max() + 1, block.actions.mean())
    )
    rows, groups, shares = np.transpose(found)
    assert (len(found), rows.sum(), groups.sum()) == (3, 400, 200)
    np.testing.assert_allclose(shares, 0.5, atol=0.15)


def test_costs_by_row_are_kept():
    priced = {"costs": {"c": {"none": 0, "mail": "u"}}}
    second = table(3, {"none": 0.3, "mail": 0.7})
    logs = Logs.concat([logs_of(FIRST, **priced), logs_of(second, context=["town", "u"], **priced)])
    both = pd.concat([FIRST, second])
    np.testing.assert_array_equal(logs.rewards[:, 1], both.u * (both.offer == "mail"))
