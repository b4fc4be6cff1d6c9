"""Trees as a policy class, from logs to a served rule."""

import numpy as np
import onnxruntime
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
    learn,
    load_policy,
)
from pymoo_offpolicy._util.limits import Limit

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


def test_an_even_effect_is_split_only_to_spend_part_of_a_budget(table):
    problem = OffPolicyProblem(logs=trial(table, 0.5), policy="tree")
    everyone, some, nobody = problem.policies(minimize(problem, PessHVI(3), seed=1).X)
    assert (str(everyone)[:12], str(nobody)[:12]) == ("always: mail", "always: none")
    assert "the logs do not show who gains most" in str(some)
    result = minimize(problem.under([Limit("mails", 1, 0.3)]), PessHVI(3), seed=1)
    assert 0.28 < result.F[:, 1].max() <= 0.3


@pytest.mark.parametrize("budget", [0.1, 0.3, 0.55])
@pytest.mark.parametrize("algorithm", [PessHVI(3), NSGA2(20)], ids=type)
def test_a_budget_is_spent_on_those_who_gain_most(problem, table, budget, algorithm):
    limited = problem.under([Limit("mails", 1, budget)])
    result = minimize(limited, algorithm, ("n_gen", 20), seed=1)
    (best,) = limited.policies(result.X[result.F[:, 0].argmin()])
    lift, chosen = table.income / 100_000 + 0.5 * (table.region == "east"), mailed(best, table)
    assert budget - 0.02 < chosen.mean() <= budget
    assert lift[chosen].sum() > 0.93 * lift.nlargest(int(budget * len(table))).sum()


def test_a_search_does_not_depend_on_those_before_it(problem):
    first = minimize(problem, PessHVI(4), seed=1).F
    minimize(problem, WeightedSumSweep(7))
    np.testing.assert_array_equal(minimize(problem, PessHVI(4), seed=1).F, first)


def test_a_cost_by_row_is_asked_about_though_it_is_no_context(table):
    costs = {"postage": {"none": 0, "mail": "income"}}
    logs = trial(table, 0.5, costs=costs, context=["age", "region"])
    best = learned(logs, at_most={"postage": 12_500})[0]
    assert 12_000 < (mailed(best, table) * table.income).mean() <= 12_500
    assert (mailed(best, table) == (table.income < 50_000)).mean() > 0.95


def test_an_action_that_is_not_on_offer_gives_way_to_the_cheapest(table):
    rng = np.random.default_rng(0)
    available = rng.random((len(table), 3)) < [0.5, 1, 1]
    even = available / available.sum(1, keepdims=True)
    actions = rng.multinomial(1, even).argmax(1)
    sales = (actions == 0) * np.sign(table.age - 50.5) + rng.normal(0, 0.3, len(table))
    logs = Logs(table, actions, sales, even, available=available, costs={"price": [2, 1, 0]})
    problem = OffPolicyProblem(logs=logs, policy="tree")
    result = minimize(problem, PessHVI(3), seed=1)
    best = problem.policies(result.X)[0]
    taken = best.predict_proba(table, available).argmax(1)
    assert (taken == np.where(available[:, 0] & (table.age > 50), 0, 2)).mean() > 0.97
    assert result.F[0, 1] == pytest.approx((2 - taken).mean())
    assert "gives way to the first that is, of: 2, 1, 0" in str(best)


def test_a_tree_names_no_action_that_it_may_not_take(table):
    rng = np.random.default_rng(0)
    actions = rng.choice(["a retired", "mail", "none"], len(table))
    lift = (actions == "mail") * np.sign(table.age - 50.5) + 2 * (actions == "a retired")
    logs = Logs(table, actions, lift + rng.normal(0, 0.3, len(table)), 1 / 3)
    for policy in learned(logs, actions=["mail", "none"]):
        assert "age" in str(policy)
        assert "retired" not in str(policy) + policy.to_sql("customers", "sqlite")


def test_missing_values_go_where_they_gain_and_unseen_ones_answer_no(table):
    gaps = table.assign(income=table.income.mask(table.index % 4 == 0))
    helped = ~(gaps.income <= 70_000) & (table.region != "east")
    (policy,) = learned(trial(gaps, helped - 0.5, costs=None))
    assert (mailed(policy, gaps) == helped).mean() > 0.98
    assert "income <= 70000" in str(policy)
    assert 'region is "east"' in str(policy)
    assert sum(leaf.share for leaf in policy.rule.root.leaves()) == pytest.approx(1)
    with pytest.warns(UserWarning, match="unseen"):
        assert mailed(policy, {"age": 30, "income": None, "region": "abroad"}).all()


def test_sets_of_many_categories_are_found_and_exported(tmp_path):
    rng = np.random.default_rng(0)
    shops, liking = rng.integers(120, size=3000), rng.random(120) < 0.4
    table = customers(3000).assign(shop=[f"shop {j}" for j in shops])
    report = learn(trial(table, liking[shops] - 0.5, costs=None), policy="tree", seed=1)
    (policy,) = report.policies.values()
    assert (mailed(policy, table) == liking[shops]).mean() > 0.97
    assert str(policy).count('"shop ') > 40 > repr(report).count('"shop ')
    policy.save(tmp_path / "tree.npz")
    load_policy(tmp_path / "tree.npz").to_onnx(tmp_path / "tree.onnx")
    rows = table[:300].assign(shop=["new", *table.shop[1:300]])
    inputs = {c: rows[c].to_numpy(float if c in ("age", "income") else object) for c in rows}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "tree.onnx").run(None, inputs)
    with pytest.warns(UserWarning, match="unseen"):
        np.testing.assert_array_equal(exported, policy.predict_proba(rows))


def test_each_utility_gets_its_tree(table):
    rng, young = np.random.default_rng(0), table.age.to_numpy() <= 40
    risky = rng.random(len(table)) < 0.5
    returns = np.where(risky, np.where(young, 3, 1) * (rng.random(len(table)) < 0.5), 1.0)
    utilities = {"bold": lambda y: y[..., 0], "careful": lambda y: np.minimum(y[..., 0], 1)}
    logs = Logs(table, 1 * risky, returns, 0.5)
    report = learn(logs, criterion="esr", utilities=utilities, policy="tree", seed=1)
    assert (report.select(utility="bold").predict_proba(table)[:, 1] == young).mean() > 0.97
    assert str(report.select(utility="careful")).startswith("always: 0")


@pytest.mark.parametrize("depth", [0, 7, 2.5])
def test_a_bad_depth_is_refused(depth):
    with pytest.raises(ValueError, match="depth"):
        DecisionTree(depth)
