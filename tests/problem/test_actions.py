"""`actions=` restricts what a policy may take, and every row still serves for learning."""

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, learn, load_policy
from pymoo_offpolicy.cli import main

KEPT = ["large", "small"]


@pytest.fixture(scope="module")
def table():
    """The retired action, "old", is the best and the cheapest."""
    rng, n = np.random.default_rng(0), 900
    table = pd.DataFrame({"u": rng.random(n), "offer": rng.choice([*KEPT, "old"], n)})
    return table.assign(y=table.offer.map({"old": 2, "small": 0, "large": 1}) + rng.random(n))


def logs_of(table, **options):
    costs = {"price": {"old": 0, "small": 1, "large": 3}}
    columns = {"context": "u", "action": "offer", "maximize": "y"}
    return Logs.from_frame(table, **columns, **{"propensity": 1 / 3, "costs": costs} | options)


@pytest.mark.parametrize(
    ("algorithm", "policy"), [(PessHVI(3), None), (PessHVI(3), "per-action"), (NSGA2(6), None)]
)
def test_the_estimates_are_those_of_the_restricted_policies(table, algorithm, policy):
    problem = OffPolicyProblem(logs=logs_of(table), actions=KEPT, policy=policy, model="ridge")
    res = minimize(problem, algorithm, ("n_gen", 3), seed=1)
    shares = np.array([each.predict_proba(table).mean(0) for each in problem.policies(res.X)])
    assert problem.valuation.sample.n == len(table)
    assert not shares[:, 1].any()
    np.testing.assert_allclose(res.F[:, 1], shares @ [3, 0, 1], rtol=1e-5)


def test_nothing_in_a_report_takes_a_retired_action(table, tmp_path):
    report = learn(logs_of(table), actions=KEPT, at_most={"price": 2}, model="ridge", seed=1)
    assert set(report.constant_table.action) == set(KEPT)
    assert report.select(minimize="price").predict_proba(table)[:, 2] == pytest.approx(1, abs=1e-3)
    for policy in (report.policies | report.constant_policies).values():
        policy.save(tmp_path / "policy.npz")
        assert set(load_policy(tmp_path / "policy.npz").sample(table, explore=1)[0]) == set(KEPT)


def test_the_flag_takes_labels_that_are_numbers(table, tmp_path):
    coded = table.assign(offer=table.offer.map({"small": 10, "large": 20, "old": 30}))
    coded.to_csv(tmp_path / "log.csv", index=False)
    flags = "--context u --action offer --propensity 1/3 --maximize y --actions 10,20 --quiet"
    main(["learn", str(tmp_path / "log.csv"), *flags.split(), "--out", str(tmp_path / "out")])
    policy = load_policy(next((tmp_path / "out").rglob("policy-1.npz")))
    np.testing.assert_allclose(policy.predict_proba(coded).mean(0), [0, 1, 0], atol=0.01)


@pytest.mark.parametrize(
    ("actions", "message"),
    [(["huge"], "'huge' is not among"), ([], "at least one"), ("large", "available in row")],
)
def test_bad_actions_are_refused(table, actions, message):
    table = table.assign(stocked=(table.offer == "large") | (table.index != 5))
    table.loc[5, ["offer", "stocked"]] = "small", False
    logs = logs_of(table, available={"large": "stocked"}, propensity="estimate")
    with pytest.raises(ValueError, match=message):
        OffPolicyProblem(logs=logs, actions=actions)
