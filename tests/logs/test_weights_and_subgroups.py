import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs
from pymoo_offpolicy.logs import blocks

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


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight": "site"}, "weight, column 'site', row 0: 0 is not positive"),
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
