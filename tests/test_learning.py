import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, evaluate, learn, learning, load_policy

QUICK = {"estimator": "ips", "policy": "per-action", "termination": ("n_gen", 3)}


def table(n=3000, seed=0):
    """A call helps where x > 0, and nowhere else."""
    rng = np.random.default_rng(seed)
    x, call = rng.uniform(-1, 1, n), rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "x": x,
            "region": rng.choice(["north", "south"], n),
            "action": np.where(call, "call", "wait"),
            "sale": (rng.random(n) < 0.2 + 0.6 * call * (x > 0)).astype(int),
        }
    )


def logs_of(frame, **options):
    options = {"costs": {"calls": {"call": 1, "wait": 0}}, "propensity": 0.5} | options
    return Logs.from_frame(
        frame, context=["x", "region"], action="action", maximize="sale", **options
    )


@pytest.fixture(scope="module")
def logs():
    return logs_of(table())


@pytest.fixture(scope="module")
def report(logs):
    return learn(logs, K=4, seed=1)


def test_it_learns_a_front_and_reports_on_held_out_rows(report):
    assert report.rows == 900
    assert list(report.policies) == [f"policy-{k + 1}" for k in range(len(report.policies))]
    assert [policy.name for policy in report.policies.values()] == list(report.policies)
    calls = report.table.query("objective == 'calls' and policy != 'logging'").estimate
    assert calls.is_monotonic_decreasing
    assert calls.min() < 0.1

    best = report.select(maximize="sale", at_most={"calls": 0.75}, no_worse_than_logging="sale")
    assert report.drivers.loc[best.name].idxmax() == "x"
    assert report.context_helped


def test_the_rows_of_training_are_refused_even_after_loading(logs, report, tmp_path):
    report.policies["policy-1"].save(tmp_path / "policy.npz")
    policy = load_policy(tmp_path / "policy.npz")
    train, test = logs.split(0.3, seed=1)
    for seen in train, logs, logs_of(table()), logs.split(0.3, seed=2)[1]:
        with pytest.raises(ValueError, match="'policy-1' was fitted on rows of these logs"):
            evaluate([policy], seen)
    again = evaluate([policy], test)
    assert again.shares.loc["policy-1"].equals(report.shares.loc["policy-1"])
    assert again.table.estimate[0] == pytest.approx(report.table.estimate[0], abs=0.01)
    assert evaluate([policy], logs_of(table(seed=1))).rows == 3000


def test_a_seed_fixes_the_report_and_nothing_is_printed(logs, capfd):
    first, again, other = (learn(logs, K=2, seed=seed, **QUICK).table for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("algorithm", [NSGA2(pop_size=30), "smsemoa"])
def test_any_pymoo_algorithm_gives_at_most_K_policies(logs, algorithm):
    assert 2 <= len(learn(logs, K=4, seed=1, algorithm=algorithm, **QUICK).policies) <= 4


def test_evaluate_takes_a_pymoo_result(logs):
    train, test = logs.split(seed=0)
    problem = OffPolicyProblem(logs=train, estimator="ips", policy="per-action")
    result = minimize(problem, NSGA2(pop_size=4), ("n_gen", 2), seed=0)
    assert len(evaluate(result, test).policies) == len(result.X)


def test_an_algorithm_that_has_run_is_refused(logs):
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    earlier = minimize(problem, NSGA2(pop_size=4), ("n_gen", 1), seed=0)
    with pytest.raises(ValueError, match="algorithm has already run"):
        learn(logs, algorithm=earlier.algorithm, **QUICK)


def test_a_start_from_earlier_policies_needs_separate_logs(logs):
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    earlier = minimize(problem, NSGA2(pop_size=4), ("n_gen", 1), seed=0)
    options = {"estimator": "ips", "policy": "per-action", "termination": ("n_gen", 1)}
    for algorithm in NSGA2(pop_size=4, sampling=earlier.pop), PessHVI(2, sampling=earlier.X):
        with pytest.raises(ValueError, match="algorithm starts from given policies"):
            learn(logs, algorithm=algorithm, **options)
    assert learn(logs, algorithm=algorithm, test=logs_of(table(seed=1)), **options).rows == 3000


@pytest.mark.parametrize("grouped", [False, True])
def test_training_rows_are_recognised_beside_new_contexts_and_groups(grouped, tmp_path):
    frame = table(5000).assign(customer=np.arange(5000), new=table(5000, seed=1).x)
    roles = {"action": "action", "propensity": 0.5, "maximize": "sale"}
    group = "customer" if grouped else None
    old = Logs.from_frame(frame[:3000], context=["x"], group=group, **roles)
    policies = learn(old, K=1, **QUICK).policies
    for context, now in (["x"], "customer"), (["new", "x"], group), (["new", "x"], "customer"):
        with pytest.raises(ValueError, match="was fitted on rows of these logs"):
            evaluate(policies, Logs.from_frame(frame, context=context, group=now, **roles))
        fresh = Logs.from_frame(frame[3000:], context=context, group=now, **roles)
        assert evaluate(policies, fresh).rows == 2000
    frame.to_parquet(path := tmp_path / "grown.parquet")
    with pytest.raises(ValueError, match="was fitted on rows of these logs"):
        evaluate(policies, Logs.scan(path, context=context, group=now, **roles))


def test_one_objective_and_separate_logs_without_a_seed():
    train, test = (logs_of(table(500 + seed, seed), costs=None) for seed in (0, 1))
    report = learn(train, test=test, **QUICK)
    assert (report.rows, list(report.policies)) == (501, ["policy-1"])


def test_separate_logs_may_hold_new_decisions_in_the_same_contexts(logs):
    again = table(seed=1).assign(**table()[["x", "region"]])
    assert learn(logs, K=1, test=logs_of(again), **QUICK).rows == 3000


def test_bad_arguments_are_refused_before_the_search(logs, monkeypatch):
    monkeypatch.delattr(learning, "OffPolicyProblem")
    other = table(500, seed=1)
    without_region = {"context": ["x"], "action": "action", "maximize": "sale", "propensity": 0.5}
    for options, message in [
        ({"K": 0}, "K must be"),
        ({"seed": -1}, "seed must be"),
        ({"holdout": 30}, "holdout must be"),
        ({"confidence": 95}, "confidence must"),
        ({"algorithm": NSGA2}, "algorithm must be"),
        ({"hold_out": 0.5}, "no argument 'hold_out'"),
        ({"test": other}, "test must be a Logs"),
        ({"test": logs.split(seed=0)[1]}, "test shares rows"),
        ({"test": logs_of(pd.concat([table()[-50:], other]))}, "test shares rows"),
        ({"test": Logs.from_frame(other, **without_region)}, "test: .*'region'"),
        ({"test": logs_of(other.replace("call", "fax"), costs=None)}, "the action 'call'"),
    ]:
        with pytest.raises(ValueError, match=message):
            learn(logs, **options)


def test_the_hillstrom_example_spans_the_trade_off(public_data, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["hillstrom.py", str(public_data("hillstrom.csv"))])
    report = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "hillstrom.py"))["report"]
    found = report.table.pivot(index="policy", columns="objective", values="estimate")
    found = found.drop("logging").sort_values("emails")
    assert len(found) == 5
    assert found.emails.iloc[0] < 0.05
    assert found.emails.diff().min() > 0.05
    assert found.visit.max() > 0.17
