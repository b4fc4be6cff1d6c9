from types import SimpleNamespace

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.indicators.igd import IGD
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from scipy.optimize import linprog
from scipy.stats import norm

from pymoo_offpolicy import (
    OffPolicyProblem,
    OutcomeTable,
    PessESR,
    PessHVI,
    learn,
    recovered_hypervolume,
    simulate_logs,
)
from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.problem.truth import volume_of


def truth_of(means):
    """The truth of a problem whose rows×A×m mean rewards are these, in place of its own."""
    _, A, m = np.shape(means)
    benchmark = get_problem("dtlz2", n_var=m + 1, n_obj=m)
    logs = simulate_logs(benchmark, 50, n_actions=A, seed=0)
    truth = OffPolicyProblem(benchmark, logs, estimator="ips", policy="bilinear").truth()
    truth.means = np.array(means, dtype=float)
    return truth


def test_the_front_is_the_convex_hull_and_not_the_actions():
    truth = truth_of([[[1, 0], [0.4, 0.4], [0, 1]]])
    np.testing.assert_allclose(truth.front.sum(1), 1)
    origin = np.zeros(2)
    assert truth.best_hypervolume(origin, None) == pytest.approx(1 / 2, rel=0.005)
    assert truth.best_hypervolume(origin, 1) == pytest.approx(1 / 4, rel=0.005)
    assert truth.best_hypervolume(origin, 3) == pytest.approx(3 / 8, rel=0.005)


def test_the_front_fills_a_flat_face_in_three_objectives():
    truth = truth_of([np.eye(3)])
    assert truth.best_hypervolume(np.zeros(3), None) == pytest.approx(1 / 6, rel=0.06)


def test_without_a_trade_off_the_front_is_a_point():
    assert truth_of([[[1, 1], [0, 1]], [[0, 0], [0.5, 1]]]).front == pytest.approx(
        np.array([[0.75, 1]])
    )


@pytest.mark.parametrize("contexts", ["fresh", "logged"])
def test_true_values_are_equation_1(default_problem, simulated, contexts):
    X = np.random.default_rng(0).uniform(-1, 3, (2, default_problem.n_var))
    rows = simulated.contexts if contexts == "logged" else simulated.truth.fresh_contexts()
    means = simulated.truth.mean_rewards(rows)
    expected = [
        np.einsum("ta,tam->m", policy.predict_proba(rows), means) / len(rows)
        for policy in default_problem.policies(X)
    ]
    np.testing.assert_allclose(default_problem.true_values(X, contexts=contexts), expected)
    np.testing.assert_allclose(-default_problem.true_F(X, contexts=contexts), expected)


def test_shares_rise_as_the_divisor_falls(paper_problem):
    X = np.random.default_rng(0).uniform(-9, 9, (10, paper_problem.n_var))
    whole, best_ten = (recovered_hypervolume(paper_problem, X, K=K) for K in (None, 10))
    assert 0 < whole < best_ten < 1
    assert recovered_hypervolume(paper_problem, X, reference="random", contexts="logged") > best_ten


def test_real_logs_have_no_truth(simulated):
    problem = OffPolicyProblem(logs=simulated, estimator="ips", policy="bilinear", ref_point=[0, 0])
    with pytest.raises(ValueError, match="need a benchmark"):
        problem.true_values(np.zeros(problem.n_var))


def test_a_problem_under_other_limits_has_its_own_front(default_problem):
    whole = default_problem.pareto_front()
    floor = -np.median(whole[:, 0])
    limited = default_problem.under([Limit("y1", -1, floor)])
    assert -limited.pareto_front()[:, 0].max() == pytest.approx(floor, abs=1e-3)
    np.testing.assert_array_equal(default_problem.pareto_front(), whole)


def test_the_context_free_front_holds_the_mixtures_of_constant_actions():
    truth = truth_of([[[1, 0.5], [0, 0]], [[0, 0], [0.5, 1]]])
    np.testing.assert_allclose(truth.front, [[0.75, 0.75]])
    np.testing.assert_allclose(truth.context_free.front.sum(1), 0.75)
    assert truth.context_free.best_hypervolume(np.zeros(2), 1) == pytest.approx(0.375**2, rel=1e-3)


def test_the_best_point_in_ten_objectives_is_found_inside_a_face():
    truth = truth_of([0.5 + 0.5 * np.eye(10)])
    assert truth.best_hypervolume(np.zeros(10), 1) == pytest.approx(0.55**10, rel=0.005)


def test_the_best_ten_in_ten_objectives_are_not_beaten_by_a_search():
    benchmark = get_problem("dtlz2", n_var=12, n_obj=10)
    logs = simulate_logs(benchmark, 600, n_actions=6, sigma=0, epsilon=1, seed=1)
    problem = OffPolicyProblem(benchmark, logs, model="ridge")
    reached = volume_of(problem.true_values(minimize(problem, PessHVI(10), seed=1).X), np.zeros(10))
    assert 0.9 < reached / problem.truth().best_hypervolume(np.zeros(10), 10) < 1


def constants(table, **options):
    """A problem on a table, and the rows of X that always take one action."""
    logs = simulate_logs(table, 20, epsilon=1, seed=0)
    problem = OffPolicyProblem(table, logs, estimator="ips", policy="per-action", **options)
    return problem, np.kron(50 * np.eye(logs.n_actions), [1, 0])


LINE = OutcomeTable(np.arange(30), maximize={"a": [1, 0.5, 0], "b": [0, 0.5, 1]})


def test_only_truly_feasible_policies_count_in_the_feasible_front():
    problem, X = constants(LINE, at_least={"a": 0.5})
    assert recovered_hypervolume(problem, X) == pytest.approx(0.25 / 0.375, rel=0.005)
    problem, X = constants(LINE, at_least={"a": 0.6})
    assert recovered_hypervolume(problem, X) == pytest.approx(0, abs=1e-9)
    assert problem.truth().best_hypervolume(np.zeros(2), 1) == pytest.approx(0.24)
    assert recovered_hypervolume(problem, None) == 0
    problem, X = constants(LINE, at_least={"a": 2})
    with pytest.raises(ValueError, match="no policy meets the limits"):
        recovered_hypervolume(problem, X, K=2)


def test_a_limit_against_an_objectives_direction_cuts_the_front_too():
    table = OutcomeTable(np.arange(30), maximize={"a": [1, 0], "b": [1, 0]})
    problem, _ = constants(table, at_most={"a": 0.25})
    np.testing.assert_allclose(problem.pareto_front(), -0.25)


def test_the_truth_keeps_to_the_allowed_actions():
    problem, X = constants(LINE, actions=[0, 1])
    assert problem.truth().front[:, 1].max() == pytest.approx(0.5)
    np.testing.assert_allclose(problem.true_values(X[2]), [[0.75, 0.25]])


def test_a_benchmarks_constraints_are_a_limit_on_violation():
    benchmark = get_problem("c2dtlz2", n_var=4, n_obj=2)
    logs = simulate_logs(benchmark, 500, n_actions=8, sigma=0.1, seed=1)
    problem = OffPolicyProblem(benchmark, logs, model="ridge")
    assert problem.n_obj == 2
    assert list(problem.limits) == [Limit("violation", 1, logs.rewards[:, 2].mean())]
    res = minimize(problem, PessHVI(3), ("n_gen", 3), seed=1)
    assert (res.F.shape[1], res.G.shape[1], problem.true_values(res.X).shape[1]) == (2, 1, 3)

    means = problem.truth().means.mean(0)
    rate = means[:, 2].min() + 0.02
    strict = OffPolicyProblem(benchmark, logs, model="ridge", at_most={"violation": rate})
    assert list(strict.limits) == [Limit("violation", 1, rate)]
    best = linprog(-means[:, :2].sum(1), [means[:, 2]], [rate], np.ones((1, 8)), [1])
    assert strict.truth().context_free.front.sum(1).max() == pytest.approx(-best.fun, rel=2e-3)


def test_policies_are_scored_like_their_rows_of_x(default_problem, simulated):
    X = np.random.default_rng(0).uniform(-1, 3, (2, default_problem.n_var))
    policies, expected = default_problem.policies(X), default_problem.true_values(X)
    for given in policies, dict(enumerate(policies)):
        np.testing.assert_allclose(default_problem.true_values(given), expected)
    np.testing.assert_allclose(default_problem.true_F(policies[0]), -expected[:1])
    report = learn(simulated, 3, model="ridge", seed=1)
    assert 0.7 < recovered_hypervolume(default_problem, report.policies, K=3) < 1
    with pytest.raises(ValueError, match="not a policy for the actions"):
        constants(LINE)[0].true_values(policies)


def test_true_expected_utilities_include_the_noise(dtlz2, simulated):
    utilities = [lambda y: y[..., 0] > 0.8, lambda y: y[..., 1]]
    problem = OffPolicyProblem(dtlz2, simulated, utilities=utilities, model="ridge")
    X = minimize(problem, PessESR(2), ("n_gen", 3), seed=1).X
    means, policy = problem.truth().means, problem.policies(X)[0]
    exact = np.dstack([norm.sf(0.8, means[..., 0], 0.3), means[..., 1]])
    expected = np.tensordot(policy.predict_proba(simulated.truth.fresh_contexts()), exact) / 4096
    np.testing.assert_allclose(-problem.true_F(X)[0], expected, atol=1e-3)
    assert 0.5 < recovered_hypervolume(problem, X, K=2) < 1


def test_a_share_of_expected_utility_does_not_depend_on_the_estimator(dtlz2, simulated):
    options = {"utilities": [lambda y: y[..., 0] > 0.8], "model": "ridge"}
    for estimator in "ips", "pessimistic-model":
        problem = OffPolicyProblem(dtlz2, simulated, estimator=estimator, **options)
        chances = norm.sf(0.8, problem.truth().means[..., 0], 0.3)
        worst, best = chances.min(), chances.max(1).mean()
        first = SimpleNamespace(predict_proba=lambda x: np.eye(simulated.n_actions)[[0] * len(x)])
        share = (chances[:, 0].mean() - worst) / (best - worst)
        assert recovered_hypervolume(problem, first) == pytest.approx(share, abs=0.01)
    with pytest.raises(ValueError, match="predict_proba must give"):
        problem.true_values(SimpleNamespace(predict_proba=lambda x: np.ones((len(x), 1))))


def test_a_tables_expected_utility_averages_the_rows_of_a_context():
    table = OutcomeTable(np.zeros(30), maximize={"a": np.tile([[0, 0.5], [1, 0.5]], (15, 1))})
    problem, X = constants(table, utilities=[lambda y: y[..., 0] ** 2], ref_point=[0])
    np.testing.assert_allclose(problem.true_F(X), [[-0.5], [-0.25]])


@pytest.mark.parametrize("algorithm", [NSGA2(pop_size=6), PessHVI(6)])
def test_verbose_shows_the_igd_of_true_values(default_problem, algorithm, capsys):
    res = minimize(default_problem, algorithm, ("n_gen", 3), seed=1, verbose=True)
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if "|" in line]
    shown = float(rows[-1][[name.strip() for name in rows[0]].index("igd")])
    igd = IGD(default_problem.pareto_front(), zero_to_one=True)
    assert shown == pytest.approx(igd(default_problem.true_F(res.X)), abs=1e-6)
    assert shown != pytest.approx(igd(res.F), abs=0.01)
