import json

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.logs import Encoding

TRAINING = pd.DataFrame(
    {
        "age": [30, 40, np.nan, 60],
        "visits": [1, 2, 3, 4],
        "town": ["Bath", "York ", "bath", "Bath"],
        "tier": pd.Categorical([1, 2, None, 1]),
    }
)
ROW = {"age": 35, "visits": 2, "town": "York", "tier": 1}


@pytest.fixture
def encoding():
    return Encoding.from_dict(json.loads(json.dumps(Encoding.fit(TRAINING).to_dict())))


def test_categories_and_missing_values_become_indicators(encoding):
    encoded = dict(
        zip(encoding.feature_names, encoding.transform(TRAINING).T.tolist(), strict=True)
    )
    assert encoded == {
        "age": [30, 40, 40, 60],
        "age is missing": [0, 0, 1, 0],
        "visits": [1, 2, 3, 4],
        "town=Bath": [1, 0, 1, 1],
        "town=York": [0, 1, 0, 0],
        "tier=1": [1, 0, 0, 1],
        "tier=2": [0, 1, 0, 0],
        "tier is missing": [0, 0, 1, 0],
    }


@pytest.mark.parametrize(
    "row",
    [
        ROW,
        [ROW],
        pd.Series(ROW),
        list(ROW.values()),
        np.array(list(ROW.values())),
        pd.DataFrame([ROW | {"extra": "?"}]).iloc[:, ::-1],
        ROW | {"town": " YORK", "tier": "1", "age": "35"},
        ROW | {"tier": 1.0},
        {name.upper(): [value] for name, value in ROW.items()},
        np.array([35.0, 0, 2, 0, 1, 1, 0, 0]),
    ],
)
def test_one_row_in_any_form(encoding, row):
    assert encoding.transform(row).tolist() == [[35, 0, 2, 0, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"age": 1, "visit": 2}, "no column 'visits'; did you mean 'visit'"),
        (ROW | {"town": "Hull"}, "column 'town', row 0: 'Hull' is a category not seen"),
        (ROW | {"town": " "}, "column 'town', row 0.*no value was missing in training"),
        (ROW | {"visits": None}, "column 'visits', row 0.*no value was missing in training"),
        (ROW | {"age": "old"}, "column 'age', row 0: 'old' is not a plain number"),
        (ROW | {"age": np.inf}, "infinite"),
        (np.arange(8.0), "has 8 columns, and training had 4"),
        (pd.DataFrame([ROW]).iloc[:, [0, 0, 1, 2, 3]], "2 columns are called 'age'"),
    ],
)
def test_nothing_unseen_is_served(encoding, row, message):
    with pytest.raises(ValueError, match=message):
        encoding.transform(row)


def test_an_encoding_of_arrays_goes_by_width():
    encoding = Encoding.fit(np.zeros((5, 2)))
    for row in ([1, 2], np.array([[1, 2]]), pd.DataFrame({"b": [1], "a": [2]})):
        assert encoding.transform(row).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="has 3 columns"):
        encoding.transform(np.zeros((4, 3)))
    with pytest.raises(ValueError, match="column 1, row 0: nan is missing"):
        encoding.transform(np.array([1, np.nan]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3", "?"], r"row 3: '\?' is not a plain number"),
        (["$1,200", "$30", "$4"], "row 0.*not a plain number"),
        ([f"{50 + i % 30}kg" for i in range(90)], "row 0: '50kg' is not a plain number"),
        (["never"] * 20 + list(range(10)), "row 0: 'never' is not a plain number"),
        ([f"user-{i}" for i in range(100)], "look like ids"),
        (pd.date_range("2024-01-01", periods=3), "dates"),
        ([None, None], "every value is missing"),
    ],
)
def test_columns_that_are_no_categories_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        Encoding.fit(pd.DataFrame({"x": cells}))


def test_numbers_are_categories_on_request():
    encoding = Encoding.fit(pd.DataFrame({"rooms": ["1", "2", "3+"]}), categorical=["rooms"])
    assert encoding.transform({"rooms": 2}).tolist() == [[0, 1, 0]]


def test_a_few_numbers_with_letters_are_labels():
    assert Encoding.fit(pd.DataFrame({"class": ["1st", "2nd"]})).numeric_columns == []


@pytest.mark.parametrize("contexts", [TRAINING, np.zeros((3, 2))])
def test_a_categorical_column_must_exist(contexts):
    with pytest.raises(ValueError, match="categorical: 'zip' is not among"):
        Encoding.fit(contexts, categorical=["zip"])
