"""A policy applies the availability that it learned with, wherever it runs."""

import sqlite3
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from pymoo_offpolicy import Logs, Policy, evaluate, learn, load_policy
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.serving.rules import Constant
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance

ACTIONS = ["call", "mail", "none"]
ROWS = pd.DataFrame(
    {"age": [30.0, 40, 50, 60], "has_phone": [True, False, False, True], "address": [*"ttff"]}
)
EXPECTED = ["call", "mail", "none", "call"]


@pytest.fixture(params=[["age"], ["age", "has_phone", "address"]], ids=["apart", "as contexts"])
def policy(request, tmp_path):
    """It prefers the actions in their order, and has been saved and loaded."""
    rule, encoding = Constant(np.array([2.0, 1, 0])), Encoding.fit(ROWS[request.param])
    columns = {"call": "has_phone", "mail": "address", "none": None}
    policy = Policy("p", ACTIONS, rule, encoding, Provenance(), available_columns=columns)
    policy.save(tmp_path / "policy.npz")
    return load_policy(tmp_path / "policy.npz")


def in_onnx(policy, path, rows, **others):
    policy.to_onnx(path, available=bool(others))
    session = onnxruntime.InferenceSession(path)
    flags = rows.assign(address=rows.address == "t")
    inputs = {
        each.name: rows[each.name].to_numpy(object)
        if each.type == "tensor(string)"
        else flags[each.name].to_numpy(float)
        for each in session.get_inputs()
        if each.name not in others
    }
    return session.run(None, inputs | others)[0]


def in_sql(policy, rows, **options):
    database = sqlite3.connect(":memory:")
    rows.to_sql("customers", database, index=False)
    decided = pd.read_sql(policy.to_sql("customers", "sqlite", **options), database)
    database.close()
    return decided.action.tolist()


@pytest.mark.parametrize(
    "rows",
    [ROWS, ROWS.to_dict("records"), ROWS.to_dict("list"), pl.from_pandas(ROWS).lazy()],
    ids=["pandas", "records", "columns", "lazy"],
)
def test_the_columns_are_read_in_any_form(policy, rows):
    assert policy.sample(rows)[0].tolist() == EXPECTED


def test_exploration_keeps_to_the_available_actions(policy):
    np.testing.assert_allclose(policy.sample(ROWS, explore=1)[1], [1 / 3, 1 / 2, 1, 1 / 2])


def test_the_exports_and_the_command_agree(policy, tmp_path):
    expected = policy.predict_proba(ROWS)
    np.testing.assert_array_equal(in_onnx(policy, tmp_path / "p.onnx", ROWS), expected)
    assert in_sql(policy, ROWS) == EXPECTED
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    paths = [str(tmp_path / name) for name in ("policy.npz", "rows.csv", "out.csv")]
    assert main(["predict", *paths[:2], "--out", paths[2]]) == 0
    assert pd.read_csv(paths[2]).action.tolist() == EXPECTED


def test_a_missing_column_or_answer_is_asked_for(policy):
    with pytest.raises(ValueError, match="no column 'has_phone'"):
        policy.sample(ROWS.drop(columns="has_phone"))
    with pytest.raises(ValueError, match="no column 'has_phone'"):
        policy.sample(policy.encoding.transform(ROWS))
    with pytest.raises(ValueError, match="'has_phone', row 1"):
        policy.sample(ROWS.assign(has_phone=[True, None, False, True]))


def test_a_mask_restricts_further_and_replaces_absent_columns(policy, tmp_path):
    mask = np.tile([True, False, True], (4, 1))
    assert policy.sample(ROWS, available=mask)[0].tolist() == ["call", "none", "none", "call"]
    contexts = ROWS[policy.encoding.columns]
    expected = policy.predict_proba(contexts, mask)
    assert expected[:, 0].all() == ("has_phone" not in contexts)
    found = in_onnx(policy, tmp_path / "p.onnx", ROWS, available=mask)
    np.testing.assert_array_equal(found, expected)


def test_a_query_may_use_another_column_for_an_action(policy):
    rows = ROWS.assign(opted_in=[0, 0, 1, 0])
    assert in_sql(policy, rows, available={"call": "opted_in"}) == ["mail", "mail", "call", "none"]


def test_an_action_that_is_not_allowed_is_never_taken(policy, tmp_path):
    replace(policy, allowed=np.array([False, True, True])).save(tmp_path / "retired.npz")
    retired, expected = load_policy(tmp_path / "retired.npz"), ["mail", "mail", "none", "none"]
    assert retired.id != policy.id
    assert retired.sample(ROWS)[0].tolist() == in_sql(retired, ROWS) == expected
    assert (
        retired.labels[in_onnx(retired, tmp_path / "p.onnx", ROWS).argmax(1)].tolist() == expected
    )
    assert "call" not in retired.sample(pd.concat([ROWS] * 20), explore=1)[0]


def test_a_row_without_any_action_is_refused_or_gets_none(policy, tmp_path):
    stuck = replace(policy, allowed=np.array([True, True, False]))
    with pytest.raises(ValueError, match="no action in row 2"):
        stuck.sample(ROWS)
    assert in_onnx(stuck, tmp_path / "p.onnx", ROWS).sum(1).tolist() == [1, 1, 0, 1]
    assert pd.isna(in_sql(stuck, ROWS)[2])


def test_an_action_that_may_be_unavailable_is_not_said_to_be_taken_always(policy):
    assert str(policy).startswith("wherever it is available: call\nAn action that is not available")


def test_a_policy_without_contexts_is_exported_with_its_columns(policy, tmp_path):
    bare = replace(policy, encoding=Encoding.fit(ROWS[[]]))
    assert bare.labels[in_onnx(bare, tmp_path / "p.onnx", ROWS).argmax(1)].tolist() == EXPECTED


@pytest.mark.filterwarnings("error:.*Check their units")
def test_every_policy_of_a_report_remembers_the_column():
    rng, n = np.random.default_rng(0), 800
    phone = rng.random(n) < 0.6
    called = phone & (rng.random(n) < 0.5)
    # The held-out rows are the latest, so their `day` lies beyond that of every training row.
    table = pd.DataFrame(
        {
            "day": np.arange(n),
            "phone": phone,
            "action": np.where(called, "call", "none"),
            "p": np.where(phone, 0.5, 1),
            "y": called + rng.normal(0, 0.3, n),
        }
    )
    columns = {"context": "day", "time": "day", "action": "action", "propensity": "p"}
    logs = Logs.from_frame(table, **columns, maximize="y", available={"call": "phone"})
    report = learn(logs, K=1, policy="tree", seed=1)
    assert str(report.policies["policy-1"]).startswith("wherever it is available: call")
    early = table[:400]
    for policy in *report.policies.values(), *report.constant_policies.values():
        assert not policy.predict_proba(early)[~early.phone, 0].any()
    unaware = Logs.from_frame(table[phone][-100:], **columns, maximize="y")
    with pytest.raises(ValueError, match="no column 'phone'"):
        evaluate({"p": report.select(maximize="y")}, unaware)


def test_a_plain_request_needs_no_pandas(tmp_path):
    rule, encoding = Constant(np.array([2.0, 1, 0])), Encoding.fit(ROWS[["age"]])
    policy = Policy("p", ACTIONS, rule, encoding, Provenance(), available_columns={"call": "phone"})
    policy.save(path := tmp_path / "policy.npz")
    script = f"""
import sys
from pymoo_offpolicy import load_policy
print(*load_policy({str(path)!r}).sample({{"age": 30, "phone": False}})[0], "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "mail False\n"
