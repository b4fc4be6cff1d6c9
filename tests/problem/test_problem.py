import numpy as np
import pandas as pd
import pytest
import torch
from pymoo.problems.many.dtlz import DTLZ2, DTLZ3

from pymoo_offpolicy import Logs, OffPolicyProblem, sample


def random_X(problem, K=3):
    return np.random.default_rng(0).uniform(-2, 2, (K, problem.n_var))


def rebuilt(logs, **changes):
    names = ["contexts", "actions", "rewards", "propensities", "action_features"]
    return Logs(**{name: getattr(logs, name) for name in names} | changes)


def test_the_papers_method_is_equations_5_to_7_on_the_dense_features(paper_problem, simulated):
    logs, X = simulated, random_X(paper_problem)
    features = np.array(
        [
            [np.r_[x, a, np.outer(x, a).ravel(), 1] for a in logs.action_features]
            for x in logs.contexts
        ]
    )
    for theta, F in zip(X, paper_problem.evaluate(X), strict=True):
        odds = np.exp(features @ theta)
        ratios = odds / odds.sum(1, keepdims=True) / logs.propensities
        estimate = ratios[np.arange(400), logs.actions] @ logs.rewards / 400
        width = 0.2 * np.linalg.norm(ratios.max(1)) / 400
        np.testing.assert_allclose(F, width - estimate, rtol=1e-5)


def test_known_costs_are_computed_and_come_last(simulated):
    cost = np.arange(8.0)
    problem = OffPolicyProblem(logs=rebuilt(simulated, costs={"price": cost}), estimator="ips")
    X = random_X(problem)
    shares = [policy.predict_proba(simulated.contexts).mean(0) for policy in problem.policies(X)]
    np.testing.assert_allclose(problem.evaluate(X)[:, 2], np.array(shares) @ cost, rtol=1e-5)


def test_utilities_are_estimated_like_rewards(simulated):
    options = {"estimator": "ips", "policy": "bilinear", "ref_point": [0]}
    problem = OffPolicyProblem(logs=simulated, utilities=[lambda y: y.min(-1)], **options)
    plain = OffPolicyProblem(logs=rebuilt(simulated, rewards=simulated.rewards.min(1)), **options)
    X = random_X(problem)
    np.testing.assert_allclose(problem.evaluate(X), plain.evaluate(X))


def test_the_reference_point_lies_a_range_beyond_the_trade_off():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=2000)
    rewards = 10 + actions + 0.1 * rng.standard_normal(2000)
    logs = Logs(rng.random((2000, 1)), actions, rewards, 0.5, costs={"price": [3, 5]})
    np.testing.assert_allclose(OffPolicyProblem(logs=logs).ref_point, [-9, 7], atol=0.05)


def test_a_benchmarks_reference_point_is_the_origin(default_problem):
    np.testing.assert_array_equal(default_problem.ref_point, [0, 0])


def test_the_sample_holds_no_truth(default_problem):
    seen = vars(default_problem.valuation.sample).values()
    assert not any(hasattr(value, "truth") or hasattr(value, "mean_rewards") for value in seen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"benchmark": DTLZ3(n_var=6, n_obj=2)}, "another benchmark"),
        ({"benchmark": DTLZ2()}, "another benchmark"),
        ({"logs": None}, "logs must be"),
        ({"estimater": "ips"}, "no argument 'estimater'"),
        ({"estimator": "isp"}, "known: .*ips"),
        ({"estimator": 3}, "estimator must"),
        ({"policy": 3}, "policy must"),
        ({"ref_point": [0, 0, 0]}, "ref_point must be 2"),
        ({"device": "cuda:99"}, "device 'cuda:99' is not available"),
        ({"device": "abacus"}, "device"),
        ({"dtype": torch.int32}, "dtype"),
        ({"utilities": [lambda y: y]}, r"utilities\[0\]"),
        ({"utilities": [lambda y: y[:, 0] * np.nan]}, r"utilities\[0\] is NaN"),
    ],
)
def test_bad_arguments(simulated, options, message):
    with pytest.raises(ValueError, match=message):
        OffPolicyProblem(**{"logs": simulated, **options})


def test_a_benchmark_needs_its_own_logs(dtlz2, simulated):
    with pytest.raises(ValueError, match="not simulated"):
        OffPolicyProblem(dtlz2, rebuilt(simulated))


def test_the_papers_bound_needs_the_whole_distribution(simulated):
    logs = rebuilt(simulated, propensities=simulated.logged_propensities)
    with pytest.raises(ValueError, match="whole logging distribution"):
        OffPolicyProblem(logs=logs, estimator="pessimistic-ips")


def test_the_papers_bound_refuses_an_action_without_support():
    logs = Logs([[0], [1]], [0, 1], [1, 2], [[0.5, 0.5], [0, 1]])
    with pytest.raises(ValueError, match="action 0 in row 1"):
        OffPolicyProblem(logs=logs, estimator="pessimistic-ips")


def test_nan_in_X_is_refused(paper_problem):
    X = random_X(paper_problem)
    X[1, 0] = np.nan
    with pytest.raises(ValueError, match="row 1"):
        paper_problem.evaluate(X)


def test_a_problem_too_large_is_refused_before_any_fit(simulated, monkeypatch):
    monkeypatch.setattr(sample, "MAX_CELLS", 1000)
    monkeypatch.setattr("pymoo_offpolicy.models.StackedModel.fit", None)
    with pytest.raises(ValueError, match="6,400 numbers, and the limit is 1,000"):
        OffPolicyProblem(logs=simulated)


def test_a_labelled_reference_point_goes_by_its_names(simulated):
    options = {"logs": simulated, "estimator": "ips", "policy": "bilinear"}
    problem = OffPolicyProblem(**options, ref_point=pd.Series({"y2": 2.0, "y1": 1.0}))
    assert problem.ref_point.tolist() == [1, 2]
    with pytest.raises(ValueError, match="ref_point must name the objectives"):
        OffPolicyProblem(**options, ref_point={"y1": 1, "y3": 2})
