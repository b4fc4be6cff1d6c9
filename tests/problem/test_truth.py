import numpy as np
import pytest

from pymoo_offpolicy import OffPolicyProblem, recovered_hypervolume
from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.problem.truth import TrueValues


class Fixed:
    def __init__(self, means):
        self.means = np.array(means, dtype=float)

    def mean_rewards(self, contexts):
        return self.means


def test_the_front_is_the_convex_hull_and_not_the_actions():
    truth = TrueValues(Fixed([[[1, 0], [0.4, 0.4], [0, 1]]]), None)
    np.testing.assert_allclose(truth.front.sum(1), 1)
    origin = np.zeros(2)
    assert truth.best_hypervolume(origin, None) == pytest.approx(1 / 2, rel=0.005)
    assert truth.best_hypervolume(origin, 1) == pytest.approx(1 / 4, rel=0.005)
    assert truth.best_hypervolume(origin, 3) == pytest.approx(3 / 8, rel=0.005)


def test_the_front_fills_a_flat_face_in_three_objectives():
    truth = TrueValues(Fixed([np.eye(3)]), None)
    assert truth.best_hypervolume(np.zeros(3), None) == pytest.approx(1 / 6, rel=0.06)


def test_without_a_trade_off_the_front_is_a_point():
    assert TrueValues(Fixed([[[1, 1], [0, 1]], [[0, 0], [0.5, 1]]]), None).front.tolist() == [
        [0.75, 1]
    ]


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
