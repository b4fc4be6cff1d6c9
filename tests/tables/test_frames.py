"""What has labels goes by its labels, in any library and any type."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pymoo_offpolicy import Logs
from pymoo_offpolicy.tables.masks import availability

FRAME = pd.DataFrame(
    {"u": [0.5, 1.5, None, 2], "town": list("xyyx"), "offer": list("abab"), "y": [1, 0, 0, 1]}
)
LIBRARIES = [
    pl.from_pandas,
    pa.table,
    pa.RecordBatch.from_pandas,
    lambda t: pl.from_pandas(t).lazy(),
]


def logs_of(frame, **changes):
    options = {"context": ["u", "town"], "action": "offer", "propensity": 0.5, "maximize": "y"}
    return Logs.from_frame(frame, **options | changes)


@pytest.mark.parametrize("convert", LIBRARIES)
def test_any_library_gives_the_same_logs_and_is_served_by_name(convert):
    logs, expected = logs_of(convert(FRAME)), logs_of(FRAME)
    assert logs.encoding == expected.encoding
    served = logs.encoding.transform(convert(FRAME.iloc[:, ::-1]))
    np.testing.assert_array_equal(served, expected.contexts)
    mask = convert(pd.DataFrame({"b": [False], "a": [True]}))
    assert availability(mask, None, 1, ["a", "b"]).tolist() == [[True, False]]


def test_contexts_are_given_back_in_their_library():
    given = pl.from_pandas(FRAME)
    assert logs_of(given).given_contexts.equals(given.select("u", "town"))
    assert Logs(given[["u"]], given["offer"], given["y"], 0.5).action_names == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("u", FRAME.u.astype("Float32")),
        ("u", FRAME.u.astype("Sparse[float]")),
        ("u", pa.array([Decimal("0.50"), Decimal("1.50"), None, Decimal(2)])),
        ("u", pd.Series([Decimal("0.50"), Decimal("1.50"), None, Decimal(2)])),
        ("town", pa.array([b"x", b"y", b"y", b"x"])),
        ("town", pa.array(list("xyyx")).dictionary_encode()),
        ("town", pa.array(list("xyyx"), pa.string_view())),
        ("town", pd.Categorical(list("xyyx"), list("zyx"))),
        ("offer", pa.array([b"a", b"b"] * 2).dictionary_encode()),
        ("y", pa.array([True, False, False, True])),
        ("y", FRAME.y.astype("boolean")),
        ("y", FRAME.y.astype("category")),
        ("y", FRAME.y.astype("Sparse[int]")),
    ],
)
def test_every_usual_type(name, cells):
    if isinstance(cells, pa.Array):
        logs = logs_of(pa.table(FRAME).drop([name]).append_column(name, cells))
    else:
        logs = logs_of(FRAME.assign(**{name: cells}))
    expected = logs_of(FRAME)
    assert (logs.encoding, logs.action_names) == (expected.encoding, ["a", "b"])
    np.testing.assert_array_equal(
        np.c_[logs.contexts, logs.rewards], np.c_[expected.contexts, FRAME.y]
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([{"a": 1}, {"a": 2}] * 2, "a column of its own"),
        ([date(2025, 1, 1)] * 4, "dates"),
        ([None] * 4, "missing"),
    ],
)
def test_other_types_are_refused_with_the_remedy(cells, message):
    for frame in FRAME.assign(u=cells), pa.table(FRAME.assign(u=cells)):
        with pytest.raises(ValueError, match=f"'u'.*{message}"):
            logs_of(frame)


@pytest.mark.parametrize("kind", ["float32", "Float32", "float32[pyarrow]"])
def test_labels_in_single_precision_gain_no_digits(kind):
    doses = FRAME.assign(offer=pd.Series([0.1, 0.3] * 2, dtype=kind))
    assert logs_of(doses, costs={"c": {0.3: 3, 0.1: 1}}).action_names == [0.1, 0.3]


def test_a_stored_index_is_a_column_on_request_and_no_context_otherwise():
    stored = pa.table(FRAME.set_index("town"))
    assert logs_of(stored, context="u", group="town").groups.tolist() == [0, 1, 1, 0]
    shuffled = pa.table(FRAME[["u"]].iloc[[2, 0, 1, 3]])
    assert Logs(shuffled, FRAME.offer, FRAME.y, 0.5).encoding.columns == ["u"]


@pytest.mark.parametrize("argument", ["actions", "rewards", "propensities", "groups", "available"])
def test_indexes_that_disagree_are_refused(argument):
    given = {
        "contexts": FRAME[["u"]],
        "actions": FRAME.offer,
        "rewards": FRAME.y,
        "propensities": pd.Series([0.5] * 4),
        "groups": FRAME.town,
        "available": pd.DataFrame(True, FRAME.index, ["a", "b"]),
    }
    assert len(Logs(**given)) == 4
    with pytest.raises(ValueError, match=f"{argument} and contexts differ in their index"):
        Logs(**given | {argument: given[argument][::-1]})


def test_a_mask_must_have_the_rows_of_the_contexts_and_the_names_of_the_actions():
    mask = pd.DataFrame(True, FRAME.index, ["a", "b"])
    with pytest.raises(ValueError, match="index"):
        availability(mask[::-1], FRAME, 4, ["a", "b"])
    with pytest.raises(ValueError, match="'may_a', 'may_b' are not the actions"):
        availability(mask.add_prefix("may_"), FRAME, 4, ["a", "b"])
    assert availability({"b": "no", "a": "yes"}, FRAME, 1, ["a", "b"]).tolist() == [[True, False]]


def test_a_mask_by_action_must_have_the_rows_of_the_contexts():
    may = pd.Series([True, True, True, False])
    assert availability({"b": may, "a": True}, FRAME, 4, ["a", "b"])[3].tolist() == [True, False]
    for contexts in FRAME, dict(FRAME):
        with pytest.raises(ValueError, match=r"available\['b'\] and contexts.* differ in their"):
            availability({"a": True, "b": may[::-1]}, contexts, 4, ["a", "b"])


@pytest.mark.parametrize(
    "records",
    [
        lambda t: list(t.itertuples()),
        lambda t: [row for _, row in t.iterrows()],
        lambda t: list(t.to_records(index=False)),
        lambda t: tuple(t.to_dict("records")),
    ],
)
def test_rows_whose_cells_have_names_go_by_them(records):
    logs, rows = logs_of(FRAME), records(FRAME[["town", "u"]])
    np.testing.assert_array_equal(logs.encoding.transform(rows), logs.contexts)
    np.testing.assert_array_equal(logs.encoding.transform(rows[1]), logs.contexts[1:2])
    assert logs_of(records(FRAME)).encoding == logs.encoding


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_directions_go_by_name(form):
    given = FRAME[["u"]], FRAME.offer, np.eye(4, 2), 0.5
    logs = Logs(*given, names=["gain", "loss"], maximize=form({"loss": False, "gain": True}))
    assert logs.maximize == (True, False)
    with pytest.raises(ValueError, match="maximize: 'loss', 'gain' are not the names 'y1', 'y2'"):
        Logs(*given, maximize=form({"loss": False, "gain": True}))


def test_integers_that_arrow_cannot_hold():
    frame = pl.from_pandas(FRAME).with_columns(pl.col("y").cast(pl.Int128))
    assert logs_of(frame).rewards[:, 0].tolist() == [1, 0, 0, 1]
