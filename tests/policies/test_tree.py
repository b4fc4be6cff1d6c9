"""Trees as a policy class, from logs to a served rule."""

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

from pymoo_offpolicy import (
    DecisionTree,
    Logs,
    OffPolicyProblem,
    PessHVI,
    WeightedSumSweep,
    load_policy,
)

MAILS = {"mails": {"none": 0, "mail": 1}}


def customers(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": rng.uniform(0, 100_000, n),
            "region": rng.choice(["north", "south", "east", "west"], n),
        }
    )


def trial(table, lift, *, noise=0.3, costs=MAILS, seed=0, **options):
    rng = np.random.default_rng(seed)
    mailed = rng.random(len(table)) < 0.5
    sales = table.age / 40 + mailed * lift + noise * rng.normal(size=len(table))
    return Logs.from_frame(
        table.assign(sent=np.where(mailed, "mail", "none"), sales=sales),
        context=options.pop("context", list(table)),
        action="sent",
        propensity=0.5,
        maximize=["sales"],
        costs=costs,
        **options,
    )


def learned(logs, K=5, policy="tree", **options):
    problem = OffPolicyProblem(logs=logs, policy=policy, **options)
    return problem.policies(minimize(problem, PessHVI(K), seed=1).X)


def mailed(policy, table):
    return policy.predict_proba(table)[:, policy.action_names.index("mail")] == 1


@pytest.fixture(scope="module")
def table():
    return customers(3000)


@pytest.fixture(scope="module")
def problem(table):
    lift = table.income / 100_000 + 0.5 * (table.region == "east")
    return OffPolicyProblem(logs=trial(table, lift), policy="tree")


@pytest.mark.parametrize("algorithm", [PessHVI(5), WeightedSumSweep(5), NSGA2(20)], ids=type)
def test_the_rule_that_is_served_is_the_one_that_was_valued(problem, table, algorithm):
    result = minimize(problem, algorithm, ("n_gen", 10), seed=1)
    assert len(result.X) >= 5
    for policy, (_, mails) in zip(problem.policies(result.X), result.F, strict=True):
        assert set(policy.predict_proba(table).ravel()) <= {0, 1}
        assert mailed(policy, table).mean() == pytest.approx(mails, abs=1e-6)


def test_a_saved_tree_decides_and_reads_the_same(problem, table, tmp_path):
    for policy in problem.policies(minimize(problem, PessHVI(3), seed=1).X):
        policy.save(tmp_path / "tree.npz")
        loaded = load_policy(tmp_path / "tree.npz")
        assert str(loaded) == str(policy)
        np.testing.assert_array_equal(mailed(loaded, table), mailed(policy, table))


def test_an_effect_of_two_columns_only_together_is_found(table):
    helped = (table.age > 48) ^ (table.income > 50_000)
    (policy,) = learned(trial(table, helped - 0.5, costs=None), policy=DecisionTree(2))
    assert (mailed(policy, table) == helped).mean() > 0.95


def test_no_effect_gives_one_leaf(table):
    for policy in learned(trial(table, 0, noise=1)):
        assert str(policy).startswith("always: ")


@pytest.mark.parametrize("depth", [0, 7, 2.5])
def test_a_bad_depth_is_refused(depth):
    with pytest.raises(ValueError, match="depth"):
        DecisionTree(depth)
