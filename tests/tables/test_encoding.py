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
        (ROW | {"age": "old"}, "column 'age', row 0: 'old' is not a plain number"),
        (ROW | {"age": np.inf}, "infinite"),
        (np.arange(8.0), "has 8 columns, and training had 4"),
        (pd.DataFrame([ROW]).iloc[:, [0, 0, 1, 2, 3]], "2 columns are called 'age'"),
    ],
)
def test_what_cannot_be_read_is_not_served(encoding, row, message):
    with pytest.raises(ValueError, match=message):
        encoding.transform(row)


def test_an_encoding_of_arrays_goes_by_width():
    encoding = Encoding.fit(np.zeros((5, 2)))
    for row in ([1, 2], np.array([[1, 2]]), pd.DataFrame({"b": [1], "a": [2]})):
        assert encoding.transform(row).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="has 3 columns"):
        encoding.transform(np.zeros((4, 3)))
    with pytest.warns(UserWarning, match="1 in 'x2'"):
        assert encoding.transform(np.array([1, np.nan])).tolist() == [[1, 0]]


def test_unknown_values_are_counted_and_the_rest_of_the_row_is_kept(encoding):
    changes = {"town": "Hull"}, {"town": " ", "visits": None}, {"tier": 9}, {"age": None}, {}
    with pytest.warns(UserWarning, match="3 of 5 rows.*1 in 'visits'.*2 in 'town', such as 'Hull'"):
        encoded = encoding.transform([ROW | change for change in changes])
    assert encoded.tolist() == [
        [35, 0, 2, 0, 0, 1, 0, 0],
        [35, 0, 2.5, 0, 0, 1, 0, 0],
        [35, 0, 2, 0, 1, 0, 0, 1],
        [40, 1, 2, 0, 1, 1, 0, 0],
        [35, 0, 2, 0, 1, 1, 0, 0],
    ]


def test_a_row_is_encoded_alike_alone_and_in_a_batch(encoding):
    batch = pd.concat([TRAINING] * 10, ignore_index=True)
    alone = [encoding.transform(batch[i : i + 1])[0] for i in range(4)]
    np.testing.assert_array_equal(alone, encoding.transform(batch)[:4])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%b %d, %Y",
        "%A, %d %B %Y",
        "%d-%b-%y",
        "%Y-%m",
    ],
)
def test_dates_are_recognised_in_text(form):
    days = pd.DataFrame({"day": pd.date_range("2025-01-20", periods=20).strftime(form)})
    with pytest.raises(ValueError, match="'day': dates"):
        Encoding.fit(days)
    assert not Encoding.fit(days, categorical="day").numeric_columns


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "07", "7"],
        ["02134", "K1A0B1"],
        ["038.9", "041.1", "250.1"],
        ["a1.2.10", "v2"],
        ["March", "May"],
        ["junior-12", "marketing 2024"],
        ["N", "NO", "S"],
        ["F", "N", "T", "Y"],
        ["F", "N"],
        ["F", "M", "No"],
    ],
)
def test_labels_that_look_like_something_else_stay_apart(labels):
    assert Encoding.fit(pd.DataFrame({"x": labels})).feature_names == [f"x={v}" for v in labels]


def test_codes_are_found_after_a_program_has_dropped_their_zeros():
    encoding = Encoding.fit(pd.DataFrame({"zip": ["02134", "10001"]}))
    assert encoding.transform({"zip": [10001, 2134.0]}).tolist() == [[0, 1], [1, 0]]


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


def test_true_and_one_are_yes_among_other_answers():
    encoding = Encoding.fit(pd.DataFrame({"x": ["yes", "no", "unknown"]}))
    served = encoding.transform(pd.DataFrame({"x": [True, "0"]}))
    assert [encoding.feature_names[j] for j in served.argmax(1)] == ["x=yes", "x=no"]
