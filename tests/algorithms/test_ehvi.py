import dill
import moocore
import numpy as np
import pytest
import torch
from pymoo.optimize import minimize
from pymoo.problems.many.dtlz import DTLZ2

from pymoo_offpolicy import EHVI, Logs, OffPolicyProblem, recovered_hypervolume, simulate_logs


@pytest.fixture(scope="module")
def problem():
    benchmark = DTLZ2(n_var=6, n_obj=2)
    logs = simulate_logs(benchmark, 600, sigma=0.1, epsilon=1, seed=1)
    return OffPolicyProblem(benchmark, logs, estimator="ips", policy="bilinear")


@pytest.mark.parametrize("groups", [None, np.arange(60) % 7])
def test_its_objective_is_the_mean_hypervolume_of_resampled_logs(groups):
    rng = np.random.default_rng(0)
    contexts, actions, rewards = rng.random((60, 2)), rng.integers(2, size=60), rng.random((60, 2))
    logs = Logs(contexts, actions, rewards, 0.5, costs={"cost": [0, 1]}, groups=groups)
    problem = OffPolicyProblem(
        logs=logs, estimator="snips", policy="per-action", ref_point=[0, 0, 2], dtype=torch.float64
    )
    algorithm = EHVI(3, n_resamples=5).setup(problem, seed=1)
    X = rng.normal(size=(3, problem.n_var))
    probabilities = np.array([policy.predict_proba(contexts) for policy in problem.policies(X)])
    weights, costs = 2 * probabilities[:, np.arange(60), actions], probabilities[..., 1].mean(1)

    draws, volumes = np.random.default_rng(algorithm.resampled.estimator.seed), []
    order = problem.valuation.sample.order
    units = order[:, None] if groups is None else [np.flatnonzero(groups == g) for g in range(7)]
    for _ in range(5):
        rows = np.concatenate([units[u] for u in draws.integers(len(units), size=len(units))])
        F = np.column_stack([-weights[:, rows] @ rewards[rows] / len(rows), costs])
        volumes.append(moocore.hypervolume(F, ref=problem.ref_point))
    assert np.std(volumes) > 0.01
    assert algorithm.expected_hypervolume(torch.tensor(X)) == pytest.approx(np.mean(volumes))


@pytest.mark.parametrize("batch_size", [None, 200])
def test_it_improves_on_its_start_and_reports_the_problems_own_estimates(problem, batch_size):
    start, end = (
        minimize(problem, EHVI(4, batch_size=batch_size), ("n_gen", n_gen), seed=1)
        for n_gen in (1, 60)
    )
    assert recovered_hypervolume(problem, end.X) > 1.3 * recovered_hypervolume(problem, start.X)
    assert end.algorithm.evaluator.n_eval == 4 * 60
    np.testing.assert_allclose(end.F, problem.evaluate(end.X), atol=1e-5)


def test_it_stops_by_itself_when_its_own_objective_stalls(problem):
    res = minimize(problem, EHVI(2, n_resamples=4, learning_rate=2.0), seed=1)
    best = res.algorithm.expected_hypervolume(torch.tensor(res.algorithm.best.X))
    assert res.algorithm.n_gen < 500
    assert res.algorithm.best_merit == pytest.approx(float(best))


def test_the_seed_decides_the_resamples(problem):
    X = torch.zeros(1, problem.n_var)
    first, again, other = (
        EHVI(1).setup(problem, seed=seed).expected_hypervolume(X) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_resumed_run_equals_an_unbroken_one_even_in_inference_mode(problem):
    with torch.inference_mode():
        unbroken = minimize(problem, EHVI(3), ("n_gen", 8), seed=1)
    algorithm = EHVI(3).setup(problem, termination=("n_gen", 8), seed=1)
    for _ in range(4):
        algorithm.next()
    np.testing.assert_array_equal(dill.loads(dill.dumps(algorithm)).run().X, unbroken.X)


@pytest.mark.parametrize("options", [{"n_resamples": 0}, {"plain": False}, {"N": 5}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        EHVI(**options)
