from copy import deepcopy

import numpy as np
import pytest
import torch
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.population import Population
from pymoo.operators.sampling.lhs import LHS
from pymoo.optimize import minimize

from pymoo_offpolicy import (
    EHVI,
    GreedyHVI,
    Logs,
    OffPolicyProblem,
    PessHVI,
    hypervolume,
    recovered_hypervolume,
    simulate_logs,
)


def test_plain_is_adam_on_the_hypervolume(paper_problem):
    res = minimize(paper_problem, PessHVI(5, plain=True), ("n_gen", 10), seed=1, save_history=True)
    start = res.history[0].pop.get("X")
    assert (np.linalg.norm(start, axis=1) <= 1).all()
    X = torch.tensor(start, requires_grad=True)
    adam = torch.optim.Adam([X], lr=0.1, maximize=True)
    for _ in range(9):
        adam.zero_grad()
        hypervolume(paper_problem.valuation(X).clamp(max=1), [0, 0]).backward()
        adam.step()
    np.testing.assert_allclose(res.pop.get("X"), X.detach(), atol=1e-5)


@pytest.mark.parametrize("algorithm", [PessHVI(2, plain=True), EHVI(2), GreedyHVI(2)])
def test_the_papers_methods_count_only_the_unit_box_on_simulated_logs(simulated, algorithm):
    real = Logs(simulated.contexts, simulated.actions, simulated.rewards, simulated.propensities)
    gains = torch.tensor([[1.5, 0.5], [0.25, 0.75]], requires_grad=True)
    for logs, volume, slope in (simulated, 0.5625, 0), (real, 0.8125, 0.5):
        problem = OffPolicyProblem(logs=logs, estimator="ips", policy="bilinear", ref_point=[0, 0])
        score = deepcopy(algorithm).setup(problem).score(gains)
        assert score.item() == volume
        assert torch.autograd.grad(score, gains)[0][0, 0] == slope


def test_the_best_set_seen_is_returned(paper_problem):
    algorithm = PessHVI(5, learning_rate=30)
    res = minimize(paper_problem, algorithm, ("n_gen", 6), seed=1, save_history=True)
    seen = [float(hypervolume(-entry.pop.get("F"), [0, 0])) for entry in res.history]
    assert seen[-1] < max(seen)
    assert float(hypervolume(-res.F, [0, 0])) == pytest.approx(max(seen), rel=1e-3)
    assert (np.abs(res.pop.get("X")) <= paper_problem.xu).all()


@pytest.mark.parametrize(("plain", "moved"), [(True, [0]), (False, [0, 1, 2, 3])])
def test_only_plain_leaves_policies_without_a_gradient(paper_problem, plain, moved):
    algorithm = PessHVI(4, plain=plain).setup(paper_problem)
    # The best, a dominated one, its twin, and one short of the reference point.
    gains = torch.tensor([[0.6, 0.6], [0.5, 0.2], [0.5, 0.2], [-0.1, 0.9]], requires_grad=True)
    (gradient,) = torch.autograd.grad(algorithm.objective(None, gains.double(), None), gains)
    assert gradient.any(1).nonzero().flatten().tolist() == moved
    assert (gradient >= 0).all()


def test_it_climbs_towards_a_reference_point_that_nothing_reaches(simulated):
    problem = OffPolicyProblem(
        logs=simulated, estimator="ips", policy="bilinear", ref_point=[-9, -9]
    )
    first, last = (minimize(problem, PessHVI(3), ("n_gen", n), seed=1).F for n in (1, 20))
    assert last.sum(1).min() < first.sum(1).min()


@pytest.mark.parametrize("plain", [False, True])
def test_minibatches_return_exact_values_and_agree_with_full_batches(default_problem, plain):
    full, small = (
        minimize(default_problem, PessHVI(5, plain=plain, batch_size=size), seed=1)
        for size in (400, 50)
    )
    np.testing.assert_allclose(small.F, default_problem.evaluate(small.X), atol=1e-6)
    np.testing.assert_allclose(
        hypervolume(-small.F, [0, 0]), hypervolume(-full.F, [0, 0]), rtol=0.03
    )


def test_it_beats_the_genetic_algorithms_on_the_papers_problem(dtlz2):
    shares = []
    for seed in range(3):
        logs = simulate_logs(dtlz2, 2000, seed=seed)
        problem = OffPolicyProblem(dtlz2, logs, estimator="pessimistic-ips", policy="bilinear")
        algorithms = PessHVI(10), NSGA2(pop_size=10), SMSEMOA(pop_size=10)
        results = [minimize(problem, each, ("n_gen", 100), seed=seed) for each in algorithms]
        shares.append([recovered_hypervolume(problem, res.X) for res in results])
    ours, *theirs = np.mean(shares, axis=0)
    assert ours > max(theirs)


def test_each_formula_of_the_hypervolume_can_guide_the_search(paper_problem):
    def search(formula):
        algorithm = PessHVI(4, plain=True, formula=formula)
        return minimize(paper_problem, algorithm, ("n_gen", 5), seed=1).pop.get("F")

    exact = search("sweep")
    np.testing.assert_allclose(search("inclusion-exclusion"), exact, atol=1e-4)
    assert 0 < np.abs(search("scalarisation") - exact).max() < 0.1
    with pytest.raises(ValueError, match="formula must be one of"):
        search("exact")


def test_sampling_is_the_start(paper_problem):
    def start(sampling, K=3):
        algorithm = PessHVI(K, sampling=sampling)
        return minimize(paper_problem, algorithm, ("n_gen", 1), seed=1).pop.get("X")

    X = np.random.default_rng(0).uniform(-3, 3, (3, paper_problem.n_var))
    np.testing.assert_array_equal(start(X), X)
    np.testing.assert_array_equal(start(Population.new(X=X, F=np.zeros((3, 2)))), X)
    np.testing.assert_array_equal(start(X[:2]), X[[0, 1, 0]])
    np.testing.assert_array_equal(start(X, K=1)[0], X[paper_problem.evaluate(X).prod(1).argmax()])
    np.testing.assert_array_equal(start(LHS()), start(LHS()))
    assert abs(start(LHS())).max() > 5
    for bad in X[:, 1:], X[:0], "lhs":
        with pytest.raises(ValueError, match="sampling must give"):
            start(bad)
