"""A column of vectors is a context as it stands."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pymoo_offpolicy import Logs, learn, load_policy
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.logs import Encoding

VECTORS = np.random.default_rng(0).normal(size=(1200, 12)).astype(np.float32)
FRAME = pd.DataFrame({"text": list(VECTORS), "age": np.arange(1200.0) % 50})
ENCODED = np.c_[VECTORS, FRAME.age]
FIXED = pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 12)
OPTIONS = {"context": ["text", "age"], "action": "model", "propensity": 0.5, "maximize": "y"}


@pytest.fixture(scope="module")
def encoding():
    return Encoding.fit(FRAME)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    large = rng.random(len(FRAME)) < 0.5
    y = large * np.sign(VECTORS[:, 3]) + rng.normal(0, 0.2, len(FRAME))
    return pa.table({"text": FIXED, "age": FRAME.age, "model": 1 * large, "y": y})


@pytest.mark.parametrize(
    "rows",
    [
        FRAME,
        FRAME.assign(text=VECTORS.tolist()),
        pa.table({"text": FIXED, "age": FRAME.age}),
        pl.DataFrame({"text": VECTORS, "age": FRAME.age}),
        pl.DataFrame({"text": VECTORS.tolist(), "age": FRAME.age}),
        {"text": VECTORS, "age": FRAME.age},
        ENCODED,
    ],
    ids=["arrays", "lists", "arrow", "polars array", "polars list", "matrix", "encoded"],
)
def test_vectors_in_any_library_are_their_components(encoding, rows):
    np.testing.assert_array_equal(encoding.transform(rows), ENCODED)


@pytest.mark.parametrize("age", [0, "0"], ids=["plain", "interpreted"])
def test_one_row_with_a_vector_is_one_row(encoding, age):
    for vector in VECTORS[0], VECTORS[0].tolist():
        np.testing.assert_array_equal(encoding.transform({"text": vector, "age": age}), ENCODED[:1])


def test_a_missing_vector_is_zeros_with_one_indicator():
    frame = pd.DataFrame({"v": [[1, 2], None, [3, 4]]})
    assert Encoding.fit(frame).transform(frame).tolist() == [[1, 2, 0], [0, 0, 1], [3, 4, 0]]
    with pytest.warns(UserWarning, match="newly missing .* 1 in 'v'"):
        assert Encoding.fit(frame[:1]).transform({"v": None}).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1.0], "row 1: .* is not a vector of 2 numbers"),
        ([1.0, np.nan], "row 1: .* missing or infinite"),
        (["a", "b"], "must be a vector of 2 numbers"),
        (3.0, "must be a vector of 2 numbers"),
    ],
)
def test_a_malformed_vector_is_refused_by_its_column(cell, message):
    frame = pd.DataFrame({"v": [[1.0, 2.0], cell]})
    with pytest.raises(ValueError, match=f"column 'v'.*{message}"):
        Encoding.fit(frame).transform(frame)


def test_scanned_and_joined_logs_encode_vectors_alike(table, tmp_path):
    frame = table.to_pandas()
    frame["text"] = frame.text.where(frame.index != 700, None)
    frame.to_parquet(source := tmp_path / "log.parquet")
    whole = Logs.from_frame(frame, **OPTIONS)
    halves = [Logs.from_frame(half, **OPTIONS) for half in (frame[:600], frame[600:])]
    assert Logs.scan(source, **OPTIONS).encoding == whole.encoding
    np.testing.assert_array_equal(Logs.concat(halves).contexts, whole.contexts)
    assert whole.contexts[700].tolist() == [0] * 12 + [1, 0]


@pytest.mark.parametrize("policy_class", ["forecast", "tree"])
def test_from_a_file_to_a_report_a_served_policy_and_onnx(table, policy_class, tmp_path):
    pq.write_table(table, source := tmp_path / "log.parquet")
    report = learn(Logs.read(source, **OPTIONS), K=1, policy=policy_class, seed=1)
    assert list(report.drivers) == ["text", "age"]
    assert report.drivers.text.iloc[0] > 0.9
    report.select(maximize="y").save(saved := tmp_path / "policy.npz")
    policy = load_policy(saved)
    expected = policy.predict_proba(table)
    assert (expected.argmax(1) == (VECTORS[:, 3] > 0)).mean() > 0.9
    assert main(["predict", str(saved), str(source), "--out", str(tmp_path / "out.csv")]) == 0
    assert (pd.read_csv(tmp_path / "out.csv").action == expected.argmax(1)).mean() > 0.95
    policy.to_onnx(tmp_path / "policy.onnx")
    inputs = {"text": VECTORS.astype(float), "age": FRAME.age.to_numpy()}
    (found,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(ValueError, match="to_onnx"):
        policy.to_sql("prompts", "duckdb")
    with pytest.warns(UserWarning, match="in 'text'") as caught:
        policy.predict_proba(FRAME.assign(text=list(100 * VECTORS)))
    assert str(caught[0].message).count("'text'") == 1
