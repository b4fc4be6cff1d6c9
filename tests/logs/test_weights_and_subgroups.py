import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs
from pymoo_offpolicy.logs import blocks
from pymoo_offpolicy.tables import parts

OPTIONS = {"context": "u", "action": "offer", "propensity": 0.5, "maximize": "y"}
OPTIONS |= {"weight": "w", "subgroups": ["sex", "site"]}


def table(seed=0, n=300):
    rng = np.random.default_rng(seed)
    u = rng.random(n)
    frame = pd.DataFrame({"u": u, "offer": rng.integers(2, size=n), "y": rng.random(n)})
    sex = np.select([u < 0.4, u < 0.5, u < 0.9], ["f", " F", "m"], None)
    return frame.assign(w=1 + u, sex=sex, site=seed)


def test_they_follow_their_rows_through_scans_joins_and_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 250)
    table(1).to_csv(path := tmp_path / "second.csv")
    logs = Logs.concat([Logs.from_frame(table(), **OPTIONS), Logs.scan(path, **OPTIONS)])
    assert logs.subgroup_names == {"sex": ["f", "m", None], "site": [0, 1]}
    test = logs.split(seed=0)[1].sample()
    u = test.contexts[:, 0]
    np.testing.assert_allclose(test.weights, 1 + u)
    np.testing.assert_array_equal(test.subgroups["sex"], np.digitize(u, [0.5, 0.9]))
    assert [set(own.subgroups["site"]) for own in test.loggers.values()] == [{0}, {1}]
    assert test.encoding.columns == ["u"]


def test_arrays_take_weights():
    assert Logs([0, 1], [0, 1], [1, 0], 0.5, weights=[2, 5]).weights.tolist() == [2, 5]
    with pytest.raises(ValueError, match="weights has 1 rows"):
        Logs([0, 1], [0, 1], [1, 0], 0.5, weights=[2])


def test_rows_of_weight_zero_do_not_count_and_may_have_empty_cells(tmp_path, monkeypatch):
    assert Logs([0, 1, 2], [0, 1, 1], [1, 0, 1], 0.5, weights=[2, 0, 5]).weights.tolist() == [2, 5]
    whole = table()
    whole.loc[(whole.u < 0.3) | (whole.index < 100), ["w", "y", "offer"]] = 0, np.nan, np.nan
    expected, arrays = whole[whole.w > 0], {"available": np.ones((300, 2), bool)}
    whole.to_csv(path := tmp_path / "survey.csv", index=False)
    monkeypatch.setattr(parts, "PIECE", 500)
    for logs in (
        Logs.from_frame(whole, **OPTIONS),
        Logs.from_frame(whole, **OPTIONS | arrays | {"propensity": {1: np.full(300, 0.5)}}),
        Logs.scan(path, **OPTIONS).sample(),
    ):
        np.testing.assert_allclose(np.sort(logs.weights), np.sort(expected.w))
        assert logs.rewards.sum() == pytest.approx(expected.y.sum())
    with pytest.raises(ValueError, match=r"weight, column 'w', row 299: -1\.0 is negative"):
        Logs.from_frame(
            whole.assign(w=np.r_[whole.w[:-1], -1], y=0.5, offer=whole.index % 2), **OPTIONS
        )


def test_a_request_of_weight_zero_does_not_count():
    rows = pd.DataFrame({"request": np.arange(8) // 2, "item": [0, 1] * 4, "y": np.arange(8)})
    rows = rows.assign(shown=[1, 0, 0, 1] * 2, w=rows.request)
    columns = {"request": "request", "action": "item", "slot": "shown", "maximize": "y"}
    logs = Logs.from_frame(rows, **columns, context=[], propensity=0.5, weight="w")
    assert sorted(logs.rewards[:, 0]) == [3, 4, 7]


def test_the_label_that_reports_give_to_missing_values_joins_them():
    labelled = table().assign(sex=lambda frame: frame.sex.replace("m", "(missing)"))
    assert Logs.from_frame(labelled, **OPTIONS).subgroup_names["sex"] == ["f", None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight": "site"}, "weight: it is 0 in every row"),
        ({"weight": np.ones(300)}, "weight: give the name of a column, not a ndarray"),
        ({"subgroups": "offer"}, "subgroups: 'offer' is the action or an outcome"),
        ({"subgroups": "u"}, "300 values, and the limit is 100"),
        ({"weight": None}, "weight must be given for all parts"),
        ({"subgroups": "sex"}, "its subgroups are 'sex', and"),
    ],
)
def test_bad_input_is_named(changes, message):
    last = Logs.from_frame(table(1), **OPTIONS)
    with pytest.raises(ValueError, match=message):
        Logs.concat([Logs.from_frame(table(), **OPTIONS | changes), last])
