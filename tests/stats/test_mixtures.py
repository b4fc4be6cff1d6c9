import numpy as np
import pytest
from scipy.optimize import linprog

from pymoo_offpolicy.stats.mixtures import contenders, vertices


@pytest.mark.parametrize("seed", range(5))
def test_the_best_vertex_and_its_prices_solve_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    costs = rng.random((2, 30))
    values, budget = costs.sum(axis=0) + 0.3 * rng.random(30), np.full(2, 0.4)
    solution = linprog(-values, costs, budget, np.ones((1, 30)), [1])
    kept = contenders(values, np.zeros(30), costs, budget, 8)
    mixtures, prices = vertices(values[kept], costs[:, kept], budget)
    best = (mixtures @ values[kept]).argmax()
    assert len(kept) == 8
    assert mixtures[best] == pytest.approx(solution.x[kept])
    assert prices[best] == pytest.approx(-solution.ineqlin.marginals)


def test_a_budget_that_no_option_keeps_leaves_no_vertex():
    assert not len(vertices(np.ones(2), np.array([[1.0, 2.0]]), np.array([0.5]))[0])
