import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy
from pymoo_offpolicy.serving.format import PARTS

FIXTURES = Path(__file__).parent / "fixtures"
VERSION_1 = FIXTURES / "version-1.npz"


@pytest.fixture
def policy():
    return load_policy(VERSION_1)


@pytest.fixture
def customers():
    return pd.read_csv(FIXTURES / "version-1.csv")


def rewritten(path, **changes):
    with np.load(VERSION_1) as stored:
        arrays = dict(stored)
    header = json.loads(str(arrays["header"])) | changes.pop("header", {})
    arrays = arrays | changes | {"header": json.dumps(header)}
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_a_file_of_version_1_predicts_what_it_did_when_it_was_written(policy, customers):
    assert (policy.name, policy.action_names) == ("fixture", ["call", "mail", "None"])
    assert len(policy.rule.model.terms) == 3  # a regression, networks and trees
    expected = customers[[f"p_{action}" for action in policy.action_names]]
    np.testing.assert_allclose(policy.predict_proba(customers), expected, atol=1e-9)


def test_columns_go_by_name_and_one_row_works(policy, customers):
    expected = policy.predict_proba(customers)
    np.testing.assert_array_equal(policy.predict_proba(customers.iloc[:, ::-1]), expected)
    np.testing.assert_allclose(policy.predict_proba(customers.iloc[2]), expected[2:3])
    with pytest.raises(ValueError, match="age"):
        policy.predict_proba(customers.drop(columns="age"))


def test_availability_that_is_labelled_with_the_actions_goes_by_name(policy, customers):
    offered = pd.Series({"None": True, "call": False, "mail": False})
    for available in offered, pd.DataFrame([offered] * len(customers)):
        assert set(policy.sample(customers, available=available)[0]) == {"None"}


def test_samples_follow_their_propensities(policy, customers):
    rows = customers.iloc[[0] * 5000]
    actions, propensities = policy.sample(rows, seed=1, available=[False, True, True], explore=0.4)
    assert set(actions) == {"None", "mail"}
    assert propensities.min() >= 0.2
    for action in "None", "mail":
        np.testing.assert_allclose(
            propensities[actions == action], np.mean(actions == action), atol=0.02
        )
    np.testing.assert_array_equal(policy.sample(rows, seed=2)[0], policy.sample(rows, seed=2)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"available": [True, False]}, "available must be"),
        ({"available": [0, 0, 0]}, "no action in row 0"),
        ({"explore": 2}, "explore"),
    ],
)
def test_bad_arguments_at_serving(policy, customers, options, message):
    with pytest.raises(ValueError, match=message):
        policy.sample(customers, **options)


def test_a_failed_save_leaves_the_earlier_file_whole(policy, tmp_path):
    path = tmp_path / "policy"
    policy.save(path)
    before = path.read_bytes()
    policy.parameters = np.array([object()])
    with pytest.raises(ValueError, match="pickle"):
        policy.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_save_names_the_path(policy, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"policy\.npz"):
        policy.save(tmp_path / "absent" / "policy.npz")


def with_a_damaged_directory():
    content = bytearray(VERSION_1.read_bytes())
    content[content.rindex(b"PK\x01\x02") + 10] ^= 0xFF  # the method of compression
    return bytes(content)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"a,b\n1,2\n",
        pickle.dumps({}),
        VERSION_1.read_bytes()[:-100],
        with_a_damaged_directory(),
    ],
    ids=len,
)
def test_a_foreign_or_truncated_file_is_refused(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match="not a policy file"):
        load_policy(tmp_path / "file")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 4}}, "newer format version 4"),
        ({"header": {"format": "other"}}, "not a policy file"),
        ({"header": {"class": "os.system"}}, "not among the policies"),
        ({"parameters": np.array([print], dtype=object)}, "not a policy file"),
        ({"state/weights": None}, "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load_policy(rewritten(tmp_path / "policy.npz", **changes))


def test_a_saved_policy_holds_no_logged_row(default_problem, simulated, tmp_path):
    default_problem.policies(np.zeros(default_problem.n_var))[0].save(tmp_path / "policy.npz")
    with np.load(tmp_path / "policy.npz") as stored:
        assert not any(len(simulated) in array.shape for array in stored.values())
        location, scale, centres = (
            stored[f"rule/model/basis/{key}"] for key in ("location", "scale", "centres")
        )
    distances = np.linalg.norm((location + scale * centres)[:, None] - simulated.contexts, axis=2)
    assert distances.min() > 1e-3


def test_a_file_of_version_1_fills_a_newly_missing_number_with_its_mean(policy, customers):
    mean = policy.rule.model.basis.location[0]
    with pytest.warns(UserWarning, match="newly missing"):
        found = policy.predict_proba(customers.assign(age=np.nan))
    np.testing.assert_allclose(found, policy.predict_proba(customers.assign(age=mean)))


@pytest.mark.parametrize("name", ["bilinear", "per-action", "ridge", "module"])
def test_the_other_classes_of_version_1_decide_as_they_did(name, customers):
    own = torch.nn.Linear(5, 3) if name == "module" else None
    policy = load_policy(FIXTURES / f"version-1-{name}.npz", policy=own)
    expected = json.loads((FIXTURES / "version-1-others.json").read_text())[name]
    np.testing.assert_allclose(policy.predict_proba(customers[:4]), expected, atol=1e-9)


def test_the_manual_states_every_part_of_the_format():
    page = (Path(__file__).parents[2] / "docs/reference/policy-file.md").read_text()
    for name, (_, keys) in PARTS.items():
        assert f"| `{name}` | `{keys}` |" in page


def test_the_id_follows_the_decisions_and_not_the_name(default_problem, tmp_path):
    X = np.zeros((3, default_problem.n_var))
    X[2, 0] = 1e-6
    first, same, other = default_problem.policies(X)
    assert first.id == same.id != other.id
    first.save(tmp_path / "policy.npz")
    loaded = load_policy(tmp_path / "policy.npz")
    assert loaded.id == replace(loaded, name="copy").id == first.id


@pytest.mark.parametrize(
    "labels",
    [[1, "1.10"], [1, 2.5], [False, True], [2**63, -1], ["a\0", "é\n"], [np.int8(3), np.int8(7)]],
    ids=repr,
)
def test_labels_come_back_exactly(labels, tmp_path):
    logs = Logs(np.arange(40.0), np.arange(40) % 2, np.ones(40), 0.5, action_names=labels)
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    problem.policies(np.zeros(4))[0].save(tmp_path / "policy.npz")
    actions, _ = load_policy(tmp_path / "policy.npz").sample(logs.contexts, seed=0)
    assert set(map(repr, actions.tolist())) == set(map(repr, logs.action_names))
    assert logs.action_names == labels


def test_serving_imports_no_heavy_library():
    script = f"""
import sys
from pymoo_offpolicy import load_policy
load_policy({str(VERSION_1)!r}).sample({{"age": 30, "spend": 5.0, "region": "north"}}, keys="c1")
print({{"torch", "sklearn", "pymoo", "matplotlib", "scipy", "pandas"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_model_that_cannot_be_pickled_has_an_id_and_says_why_it_is_not_saved(tmp_path):
    logs = Logs(np.arange(200.0), np.arange(200) % 2, np.arange(200.0) % 3, 0.5)
    model = make_pipeline(FunctionTransformer(lambda x: x**2), Ridge())
    problem = OffPolicyProblem(logs=logs, model=model)
    first, second = problem.policies(np.eye(2, problem.n_var))
    assert first.id == first.id != second.id
    with pytest.raises(ValueError, match="reward model of your own"):
        first.save(tmp_path / "policy.npz")
