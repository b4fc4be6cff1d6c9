import subprocess
import sys
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, SimulatedFilms
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.loading import load_policy
from pymoo_offpolicy.serving.ranking import RankingPolicy
from pymoo_offpolicy.serving.rules import Linear
from pymoo_offpolicy.serving.summary import Summary
from pymoo_offpolicy.tables import columnar, files
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance
from pymoo_offpolicy.tables.requests import RequestEncoding

# The request "r" has a tie for its second place, "s" is short, and "t" has a new item twice.
TABLE = pd.DataFrame(
    [
        ("r", 30, "a", "x", 1.0),
        ("s", 50, "b", "y", -2.0),
        ("r", 30, "b", "y", 3.0),
        ("t", 40, "new", "x", 2.0),
        ("r", 30, "c", "x", 1.0),
        ("t", 40, "New", "x", 2.0),
        ("r", 30, "d", "y", 1.0),
        ("t", 40, "a", "y", -1.0),
        ("r", 30, "other", "y", 0.0),
        ("t", 40, "b", "y", -1.5),
    ],
    columns=["request", "age", "film", "genre", "stars"],
)
CHANCES = np.array(
    [[0, 1 / 3], [1, 0], [1, 0], [1, 0], [0, 1 / 3], [0, 0], [0, 1 / 3], [0, 1], [0, 0], [0, 0]]
)
EVEN = np.array([[0.2] * 2, [1, 0], [0.2] * 2, [1 / 3] * 2, [0.2] * 2, [0, 0]])[
    [0, 1, 2, 3, 4, 5, 0, 3, 0, 3]
]


def by_stars(names="abcd", allowed=None):
    context, features = Encoding.fit(TABLE[["age"]]), Encoding.fit(TABLE[["genre", "stars"]])
    encoding = RequestEncoding("request", context, features, "film", list("abcd"))
    weights = 1.0 * (np.array([["", *encoding.feature_names]]) == "stars")
    rule = Linear(weights, np.zeros(encoding.width), np.ones(encoding.width))
    summary = Summary.of(encoding.group(TABLE)[0].inputs(), encoding)
    given = "stars", list(names), rule, encoding, Provenance()
    return RankingPolicy(*given, summary=summary, allowed=allowed, n_slots=2)


def copies(count):
    table = pd.concat([TABLE] * count, ignore_index=True)
    return table.assign(request=table.request + (table.index // len(TABLE)).astype(str))


def test_chances_are_exact_with_ties_repeats_and_short_requests():
    np.testing.assert_allclose(by_stars().predict_proba(TABLE), CHANCES)


@pytest.mark.parametrize("explore", [0, 0.4, 1])
@pytest.mark.parametrize("keyed", [False, True])
def test_slots_are_drawn_with_their_propensities(explore, keyed):
    table, count = copies(n := 3000), len(TABLE)
    keys = table.request if keyed else None
    slots, propensities = by_stars().sample(table, 1, explore=explore, keys=keys)
    expected = (1 - explore) * CHANCES + explore * EVEN
    shares = (slots.reshape(n, count, 1) == [1, 2]).mean(0)
    assert (abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / n) + 1e-9).all()
    padded = np.c_[np.zeros(count), expected]
    np.testing.assert_allclose(propensities, padded[table.index % count, slots])
    shown = table.assign(slot=slots)[slots > 0]
    assert len(shown) == 5 * n
    assert not shown.duplicated(["request", "slot"]).any()


def test_a_keyed_request_gets_the_same_slots_alone_as_among_others():
    table, policy = copies(20), by_stars()
    slots, _ = policy.sample(table, explore=0.5, keys=table.request)
    for _, rows in table.groupby("request"):
        alone, _ = policy.sample(rows, explore=0.5, keys=rows.request)
        np.testing.assert_array_equal(alone, slots[rows.index])
    with pytest.raises(ValueError, match="keys, row 2: the key differs"):
        policy.sample(table, keys=table.film)


def test_a_keyed_request_gets_the_same_slots_in_any_order_of_its_rows():
    table, policy = copies(50).replace("New", "newer"), by_stars()
    other = table.sample(frac=1, random_state=0)
    slots, moved = (policy.sample(t, explore=0.5, keys=t.request)[0] for t in (table, other))
    np.testing.assert_array_equal(moved, slots[other.index])


def test_only_allowed_and_available_items_are_shown_even_when_exploring(tmp_path):
    by_stars([*"abcd", "other"], np.array([1, 0, 0, 1, 1], bool)).save(tmp_path / "policy.npz")
    policy, table = load_policy(tmp_path / "policy.npz"), copies(50)
    assert set(table.film[policy.sample(table, 0, explore=1)[0] > 0]) == {"a", "d", "other"}
    chances = policy.predict_proba(TABLE, available=TABLE.film != "a")
    assert np.argwhere(chances).tolist() == [[6, 0], [8, 1]]


def test_a_saved_policy_still_welcomes_new_items(tmp_path):
    (policy := by_stars()).save(tmp_path / "policy.npz")
    loaded = load_policy(tmp_path / "policy.npz")
    np.testing.assert_allclose(loaded.predict_proba(TABLE), CHANCES)
    assert loaded.id == policy.id != by_stars(allowed=np.ones(4, bool)).id


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("age", 31, "column 'age': it varies within the request 'r'"),
        ("request", None, "request, column 'request', row 4: .* is missing"),
        ("film", " ", "action, column 'film', row 4: .* is missing"),
    ],
)
def test_a_faulty_table_is_refused(name, value, message):
    table = TABLE.copy()
    table.loc[4, name] = value
    with pytest.raises(ValueError, match=message):
        by_stars().predict_proba(table)


def test_a_table_without_rows_gets_no_slots():
    assert by_stars().predict_proba(TABLE[:0]).shape == (0, 2)
    assert [len(each) for each in by_stars().sample(TABLE[:0], 1, explore=0.1)] == [0, 0]


def test_contexts_in_another_unit_are_counted_by_request():
    with pytest.warns(UserWarning, match="3 of 3 requests lie far outside .* 'age'"):
        by_stars().predict_proba(TABLE.assign(age=TABLE.age * 12))


def test_some_of_the_requests_keep_their_rows():
    requests, order = by_stars().encoding.group(TABLE)
    taken = requests.take(np.array([2, 0]))
    assert taken.sizes.tolist() == [4, 5]
    assert order[requests.rows_of(np.array([2, 1]))].tolist() == [3, 5, 7, 9, 1]
    np.testing.assert_array_equal(taken.inputs()[4:], requests.inputs()[:5])


ONE = TABLE[TABLE.request == "t"]
FORMS = {
    "frame": ONE,
    "records": ONE.to_dict("records"),
    "lists": ONE.to_dict("list"),
    "arrays": {name: cells.to_numpy() for name, cells in ONE.items()},
    "a lone context": ONE.to_dict("list") | {"request": 7, "age": 40},
    "other spellings": ONE.assign(genre=ONE.genre.str.upper(), stars=ONE.stars.astype(str)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_short_table_is_read_as_a_long_one_is(form, monkeypatch):
    encoding = by_stars().encoding
    short, _ = encoding.group(FORMS[form])
    monkeypatch.setattr(columnar, "SHORT_TABLE", 0)
    long, _ = encoding.group(ONE)
    np.testing.assert_array_equal(short.inputs(), long.inputs())
    np.testing.assert_array_equal(short.items, long.items)


def test_a_single_request_needs_one_key_and_no_heavy_library(tmp_path):
    by_stars().save(path := tmp_path / "policy.npz")
    script = f"""
import sys
from pymoo_offpolicy import load_policy
print(*load_policy({str(path)!r}).sample({FORMS["a lone context"]}, explore=1, keys="ann")[0])
print({{"torch", "sklearn", "pymoo", "scipy", "pandas"}} & set(sys.modules))
"""
    slots, _ = by_stars().sample(ONE, explore=1, keys=["ann"] * len(ONE))
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines() == [" ".join(map(str, slots)), "set()"]


@pytest.mark.parametrize("allowed", [None, np.array([1, 0, 1, 1, 1], bool)])
def test_onnx_gives_the_same_chances(allowed, tmp_path):
    policy, table = by_stars([*"abcd", "other"], allowed), copies(3).replace("New", "new")
    table = table.sample(frac=1, random_state=0).astype({"age": float})
    policy.to_onnx(tmp_path / "policy.onnx", available=True)
    offered = np.arange(len(table)) % 7 > 0
    inputs = {name: table[name].to_numpy() for name in table} | {"available": offered}
    chances, scores = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    np.testing.assert_allclose(chances, policy.predict_proba(table, offered))
    np.testing.assert_allclose(scores[chances.any(1)], table.stars[chances.any(1)])
    assert np.isneginf(scores[~offered]).all()


def test_a_learned_ranking_with_costs_and_new_numbered_items_is_saved_and_exported(tmp_path):
    def numbered(table):
        return table.assign(film=table.film.str[1:].astype(int))

    service = SimulatedFilms(seed=0)
    logs = Logs.from_frame(
        numbered(service.trial(1000, slots=2)),
        **{name: name for name in ("request", "slot", "propensity")},
        action="film",
        context=["age", "device"],
        features=["genre", "buzz"],
        maximize=["click", "minutes"],
        costs={"fee": "fee"},
    )
    problem = OffPolicyProblem(logs=logs)
    (policy,) = problem.policies(np.zeros(problem.n_var))
    policy.save(tmp_path / "policy.npz")
    load_policy(tmp_path / "policy.npz").to_onnx(tmp_path / "policy.onnx")
    service.release(100)
    table = numbered(service.requests(200))
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    cells = table.astype({"request": str, "age": float, "film": float})
    inputs = {each.name: cells[each.name].to_numpy() for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, inputs)[0], policy.predict_proba(table))


def test_sql_is_refused_with_the_reason():
    with pytest.raises(ValueError, match=r"ranks candidates .* to_onnx"):
        by_stars().to_sql("tonight", "sqlite")


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "read_pieces", partial(files.read_pieces, rows=4099))
    by_stars().save(tmp_path / "policy.npz")

    def run(table, *options):
        table.to_csv(tmp_path / "new.csv", index=False)
        paths = [str(tmp_path / name) for name in ("policy.npz", "new.csv", "out.csv")]
        failed = main(["predict", *paths[:2], "--out", paths[2], "--quiet", *options])
        return None if failed else pd.read_csv(paths[2])

    return run


@pytest.mark.parametrize("keyed", [False, True])
def test_the_command_draws_what_the_library_draws_though_requests_span_pieces(predict, keyed):
    table = copies(1500).sort_values("request", kind="stable", ignore_index=True)
    written = predict(
        table, "--seed=3", "--explore=0.3", "--keep=film,age", *["--keys=request"] * keyed
    )
    slots, propensities = by_stars().sample(
        table, 3, explore=0.3, keys=table.request if keyed else None
    )
    expected = table[["request", "film", "age"]].assign(slot=slots, propensity=propensities)
    pd.testing.assert_frame_equal(written, expected)


def test_the_command_refuses_a_request_whose_rows_lie_pieces_apart(predict, capsys):
    assert (
        predict(pd.concat([copies(900).sort_values("request"), TABLE[:1].assign(request="r0")]))
        is None
    )
    assert "request 'r0' lie apart" in capsys.readouterr().err


@pytest.mark.parametrize(
    "table", [TABLE, TABLE[:0], TABLE.replace({"r": "1", "s": "01", "t": "1.10"})]
)
def test_the_command_takes_a_short_table_in_any_order(predict, table):
    assert predict(table).slot.gt(0).sum() == len(table) // 2
