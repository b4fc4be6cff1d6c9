import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessESR, learn
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.returns import default_utilities

Gamble = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "esr.py"))["Gamble"]


def first(y):
    return y[..., 0]


def second(y):
    return y[..., 1]


def both(y):
    return y.min(axis=-1)


def gambles(seed=0, continuous=False):
    return Gamble(continuous).draw(400, np.random.default_rng(seed))


def arms(means, n=300):
    rng = np.random.default_rng(0)
    actions = rng.integers(len(means), size=n)
    return Logs(
        np.empty((n, 0)), actions, rng.normal(np.array(means)[actions], 0.02), 1 / len(means)
    )


def choices(problem, X, contexts):
    return sorted(p.predict_proba(contexts).argmax(axis=1).tolist() for p in problem.policies(X))


@pytest.mark.parametrize("continuous", [False, True])
def test_it_finds_the_policy_that_the_means_discard(continuous):
    found = 0
    for seed in range(10):
        logs = gambles(seed, continuous)
        problem = OffPolicyProblem(logs=logs, utilities=default_utilities(logs), seed=seed)
        policies = problem.policies(minimize(problem, PessESR(K=2), seed=seed).X)
        found += Gamble(continuous).gains(policies).max() > 0.9
    assert found >= 9
    assert Gamble(continuous).gains(learn(logs, seed=0).policies.values()).max() < 0.1


def test_it_returns_just_the_esr_set_with_the_problems_own_values():
    problem = OffPolicyProblem(logs=gambles(), utilities=[first, second, both])
    result = minimize(problem, registry.load("algorithms", "esr")(K=6), seed=0)
    assert choices(problem, result.X, [[0], [1]]) == [[0, 1], [1, 1]]
    assert problem.evaluate(result.X) == pytest.approx(result.F, abs=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e6, 0), (1e-6, 0), (1, -1e4)])
def test_one_policy_is_a_compromise_whatever_the_units(scale, offset):
    utilities = [lambda y: scale * first(y) + offset, second, lambda y: 0 * first(y)]
    problem = OffPolicyProblem(logs=arms([(1, 0), (0, 1), (0.7, 0.7)]), utilities=utilities)
    result = minimize(problem, PessESR(K=1), seed=0)
    assert choices(problem, result.X, np.empty((1, 0))) == [[2]]


@pytest.mark.parametrize(
    ("options", "plain"),
    [
        ({}, False),
        ({"estimator": "pessimistic-ips", "policy": "per-action"}, False),
        ({"policy": "per-action"}, True),
    ],
)
def test_one_utility_with_any_estimator_and_policy_class(options, plain):
    problem = OffPolicyProblem(logs=gambles(), utilities=[both], **options)
    result = minimize(problem, PessESR(K=3, plain=plain, batch_size=200), seed=0)
    assert choices(problem, result.X, [[0], [1]]) == [[0, 1]]


def test_a_checkpoint_resumes_as_an_unbroken_run():
    problem = OffPolicyProblem(logs=gambles(), utilities=[first, both])
    algorithm = PessESR(K=2, batch_size=100).setup(problem, seed=0)
    for _ in range(3):
        algorithm.next()
    assert np.array_equal(pickle.loads(pickle.dumps(algorithm)).run().X, algorithm.run().X)


def test_it_says_what_is_wrong():
    with pytest.raises(ValueError, match="needs utilities"):
        minimize(OffPolicyProblem(logs=gambles()), PessESR(K=2))
    with pytest.raises(ValueError, match="no argument 'utilities'"):
        PessESR(K=2, utilities=[both])
