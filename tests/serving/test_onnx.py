"""Every built-in class, exported and run on onnxruntime, decides as it does in Python."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from pymoo_offpolicy import Logs, OffPolicyProblem, Policy, load_policy
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.serving.rules import Constant, Linear
from pymoo_offpolicy.tables.column import Column
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance

pytestmark = pytest.mark.filterwarnings("ignore:.* rows (have an unseen|lie far)")
FIXTURES = Path(__file__).parent / "fixtures"
CLASSES = [
    name
    for name, claims in registry.registered("policies").items()
    if claims[0].module.startswith("pymoo_offpolicy.")
]
ACTIONS = ["1.10", "call", "it's ü"]
TOWNS = ["New York", "Zürich", "a.b (c)|\\d", "007", "Straße"]
SHOPS = ["Café du Nord", "007", *(f"shop {k}" for k in range(38))]


@pytest.fixture(scope="module")
def logs():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "age in years": rng.integers(20, 70, n),
            "spend": np.where(rng.random(n) < 0.1, np.nan, rng.exponential(50, n)),
            "town": rng.choice([*TOWNS, None], n),
            "member": rng.choice(["yes", "no"], n),
            "store": rng.choice([3, 14, 15], n),
            "shop": rng.choice([*SHOPS, None], n),
            "flag": rng.random(n) < 0.5,
        }
    )
    action, price = rng.choice(ACTIONS, n), rng.uniform(0, 2, n)
    wanted = np.where(frame.town.isin(TOWNS[:2]), "call", np.where(frame.spend > 40, *ACTIONS[::2]))
    by_shop = frame.shop.isin(SHOPS[::2]) * 2 * (1.0 * (action == "call") - (action == ACTIONS[0]))
    by_age = (action == "call") * (frame["age in years"] - 45) / 10
    y = (action == wanted) + by_shop + by_age + rng.normal(0, 0.1, n)
    return Logs.from_frame(
        frame.assign(action=action, price=price, y=y),
        context=list(frame),
        categorical="store",
        action="action",
        propensity=1 / 3,
        maximize="y",
        costs={"cost": dict(zip(ACTIONS, [0, "price", 2], strict=True))},
    )


@pytest.fixture(scope="module")
def rows(logs):
    """Rows as in training, and rows with other spellings, and unseen and missing values."""
    odd = logs.given_contexts[:8].assign(
        town=[" new  YORK\t", "ZU\u0308RICH", "aXb (c)|\\d", "7", "STRASSE", "", "Paris", "York"],
        member=["Y", "true", "0", "1.0", "maybe", "", "NO ", "n"],
        shop=[" café du nord  ", "CAFE\u0301 DU NORD", "7", "Shop 3", "shop", "", " ", "shop 38"],
        store=[3, np.nan, 4, 14, 15, 0, -3, 3],
    )
    odd["age in years"] = [np.nan, 1e9, -5, 0, 20, 69, 44.5, 45]
    return pd.concat([logs.given_contexts, odd], ignore_index=True)


def soft_policy(logs, **options):
    problem = OffPolicyProblem(logs=logs, **options)
    policy_class = problem.valuation.policy_class
    if policy_class.differentiable:
        return problem.policies(policy_class.random(1, np.random.default_rng(0)))[0]
    return problem.policies(policy_class.scalarised(np.array([[0.9, 0.1]])))[0]


class Exported:
    def __init__(self, policy, folder, available=False):
        policy.save(folder / "policy.npz")
        paths = str(folder / "policy.npz"), "--out", str(folder / "policy.onnx")
        assert main(["export", *paths, *["--available"] * available]) == 0
        self.session = onnxruntime.InferenceSession(folder / "policy.onnx")
        self.types = {each.name: each.type for each in self.session.get_inputs()}

    def __call__(self, frame, **others):
        inputs = {
            name: frame[name].fillna("").to_numpy(object)
            if kind == "tensor(string)"
            else frame[name].to_numpy(float)
            for name, kind in self.types.items()
            if name not in others
        }
        return self.session.run(["probabilities"], inputs | others)[0]


@pytest.mark.parametrize("name", CLASSES)
def test_a_built_in_class_decides_as_in_python(name, logs, rows, tmp_path):
    policy = soft_policy(logs, policy=name)
    assert name != "forecast" or (policy.rule.model.effects and policy.rule.model.model.effects)
    model = Exported(policy, tmp_path, available=True)
    available = np.random.default_rng(0).random((len(rows), 3)) < [1, 0.8, 0.8]
    expected = policy.predict_proba(rows, available)
    assert (np.ptp(policy.predict_proba(rows), axis=0).max() > 0.1) == (name != "mixture")
    for part in slice(None), slice(-3, -2), slice(0):
        found = model(rows[part], available=available[part])
        np.testing.assert_allclose(found, expected[part], atol=1e-9)
    texts = [name for name, kind in model.types.items() if kind == "tensor(string)"]
    assert texts == ["town", "member", "shop"]
    about = model.session.get_modelmeta().custom_metadata_map
    assert (json.loads(about["action_names"]), about["id"]) == (ACTIONS, policy.id)


def test_networks_and_trees_from_a_file_of_version_1(tmp_path):
    policy, rows = load_policy(FIXTURES / "version-1.npz"), pd.read_csv(FIXTURES / "version-1.csv")
    expected = rows[[f"p_{action}" for action in policy.action_names]]
    np.testing.assert_allclose(Exported(policy, tmp_path)(rows), expected, atol=1e-9)


@pytest.mark.parametrize("labels", [[f"Shop {k:x}" for k in range(5000)], [*range(-1, 4999)]])
def test_thousands_of_categories_keep_their_codes(labels, tmp_path):
    encoding = Encoding([Column("shop", labels, coded=True)], by_name=True)
    rule = Linear(np.array([[0, 0, 0], [0, 1.0, 1.0]]), np.zeros(2), np.array([5000.0, 1.0]))
    policy = Policy("shops", ["a", "b"], rule, encoding, Provenance())
    rows = pd.DataFrame({"shop": [*labels, None, labels[-1] * 2]})
    np.testing.assert_allclose(Exported(policy, tmp_path)(rows), policy.predict_proba(rows))


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ([0.1, 0.2], np.float32([0.1, 0.2, 0.3]).astype(float)),
        (["t", "f"], np.array(["true", "False", "x"], object)),
        ([2**60 + 1, 2**60 + 2], (2**60 + np.array([1, 2, 0])).astype(str).astype(object)),
    ],
)
def test_categories_match_in_another_type_as_in_python(labels, cells, tmp_path):
    encoding = Encoding([Column("u", labels)], by_name=True)
    rule = Linear(np.array([[0, 0, 0], [0, 1.0, 2.0]]), np.zeros(2), np.ones(2))
    policy, rows = Policy("p", ["a", "b"], rule, encoding, Provenance()), pd.DataFrame({"u": cells})
    expected = 1 / (1 + np.exp([1, 2, 0]))
    np.testing.assert_allclose(Exported(policy, tmp_path)(rows)[:, 0], expected)
    np.testing.assert_allclose(policy.predict_proba(rows)[:, 0], expected)


def test_a_constant_action_gives_way_where_it_is_not_available(logs, tmp_path):
    policy = Policy(
        "call", ACTIONS, Constant(np.array([0, 1.0, 0])), logs.encoding, logs.provenance
    )
    available = np.array([[True, True, True], [True, False, True]])
    found = Exported(policy, tmp_path, available=True)(logs.given_contexts[:2], available=available)
    assert found.tolist() == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"policy": np.copy}, "your own function.*built-in"), ({"model": Ridge()}, "policy='tree'")],
)
def test_what_cannot_be_exported_says_what_to_do(logs, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        soft_policy(logs, **options).to_onnx(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_library_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "pymoo_offpolicy.serving.onnx", raising=False)
    monkeypatch.setitem(sys.modules, "ndonnx", None)
    with pytest.raises(ImportError, match=r"pymoo-offpolicy\[export\]"):
        load_policy(FIXTURES / "version-1.npz").to_onnx(tmp_path / "policy.onnx")
