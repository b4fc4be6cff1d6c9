import numpy as np
import pytest
import torch
from pymoo.core.population import Population
from pymoo.optimize import minimize
from pymoo.problems import get_problem

from pymoo_offpolicy import OffPolicyProblem, PessHVI, recovered_hypervolume, simulate_logs
from pymoo_offpolicy.studies import Grid, Study, testbed, trial

PLAIN, MIXTURES = "pessimistic-ips/bilinear/pesshvi-plain", "snips/mixture/best-mixtures"


def measured(grid, **options):
    return [trial.measure_run(run, **Study(grid, **options).options) for run in grid.runs()]


def test_the_scores_are_those_of_the_public_functions(monkeypatch):
    monkeypatch.setattr("pymoo_offpolicy.problem.scoring.N_RANDOM_POLICIES", 64)
    log = {"epsilon": 0.3, "logger": "misleading", "sigma": 0.5, "n_actions": 7, "split": "shifted"}
    grid = Grid("dtlz2", PLAIN, n=80, K=6, seeds=1, **log)
    (scores,) = measured(grid, generations=10, paper_divisor=True)
    (of_optimum,) = measured(grid, generations=10, all_policies=False)

    benchmark, seed = get_problem("dtlz2", n_var=6, n_obj=2), next(grid.runs()).scenario.log_seed
    logs = simulate_logs(benchmark, 80, seed=seed, **log)
    problem = OffPolicyProblem(benchmark, logs, estimator="pessimistic-ips", policy="bilinear")
    res = minimize(problem, PessHVI(K=6, plain=True), ("n_gen", 10), seed=seed + 1)
    X, F = res.pop.get("X", "F")
    assert scores["share"] == pytest.approx(recovered_hypervolume(problem, X, K=6), rel=1e-4)
    paper_share = recovered_hypervolume(problem, X, reference="random")
    assert scores["paper_share"] == pytest.approx(paper_share, rel=1e-4)
    assert scores["optimistic"] == np.mean(problem.true_F(X) > F)
    assert scores["true_values"] == pytest.approx(problem.true_values(scores["X"]))
    assert (scores["policies"], scores["evaluations"]) == (6, 60)
    assert of_optimum["policies"] == len(res.X) < 6
    assert of_optimum["share"] == pytest.approx(recovered_hypervolume(problem, res.X, K=6), 1e-4)


@pytest.mark.parametrize("method", [PLAIN, "MOEA/D"])
def test_a_point_of_the_curve_is_the_result_of_a_shorter_run(method):
    grid = Grid("zdt1", method, n=300, K=4, seeds=1)
    (long,), (short,) = measured(grid, generations=7), measured(grid, generations=4)
    assert [point["evaluations"] for point in long["curve"]] == [4, 8, 16]
    assert long["curve"][-1]["true_values"] == pytest.approx(np.array(short["true_values"]))
    assert long["X"] != short["X"]


def test_the_references_are_the_uniform_policy_and_the_best_mixtures():
    grid = Grid("wfg4", MIXTURES, n=20_000, epsilon=1, sigma=0, split="shifted", seeds=1)
    (scores,), (run,) = measured(grid), grid.runs()
    logging, context_free = scores["references"].values()
    problem = testbed.testbed_of(run.scenario, run.source).scoring
    uniform = problem.true_values(np.zeros(problem.n_var), contexts="logged")
    assert logging["hypervolume"] == pytest.approx(uniform.prod())
    assert scores["share"] == pytest.approx(context_free["share"], abs=0.01)
    assert context_free["share"] < 0.9


@pytest.mark.parametrize("method", ["ips/bilinear/nsga2", "Random", MIXTURES])
def test_only_the_truly_feasible_policies_of_a_constrained_problem_count(method):
    benchmark = get_problem("c2dtlz2", n_var=4, n_obj=2)
    grid = Grid(benchmark, method, n=200, K=8, epsilon=1, seeds=1)
    (scores,), (run,) = measured(grid, generations=3), grid.runs()
    problem, _ = testbed.testbed_of(run.scenario, run.source).problem(run.method)
    assert scores["share"] == pytest.approx(recovered_hypervolume(problem, scores["X"], K=8))
    (limit,) = problem.limits
    assert scores["feasible"] == (problem.true_values(scores["X"])[:, 2] <= limit.value).tolist()


@pytest.mark.parametrize("generations", [3, 70])
def test_a_large_population_keeps_to_the_budget(generations):
    (scores,) = measured(Grid("zdt1", "SMS-EMOA", n=30, K=2, seeds=1), generations=generations)
    assert (scores["evaluations"], scores["policies"]) == (2 * generations, 2)


def test_methods_share_a_fitted_problem_only_if_they_name_the_same_parts():
    runs = list(Grid("zdt1", ["meanHVI", "Random", "pessHVI"], n=30, seeds=1).runs())
    shared = testbed.Testbed(runs[0].scenario, runs[0].source)
    mean, random, pessimistic = (shared.problem(run.method)[0] for run in runs)
    assert mean is random is not pessimistic


def test_of_more_than_K_policies_those_with_the_best_estimated_hypervolume_are_scored():
    F = -np.array([[1.0, 0.1], [0.7, 0.7], [0.69, 0.71], [0.1, 0.9]])
    population = Population.new(X=np.arange(4.0)[:, None], F=F)
    assert trial._policy_set(population, population, 2)[0].tolist() == [[1], [0]]


def test_a_run_has_one_thread_and_leaves_the_setting_as_it_was(monkeypatch):
    monkeypatch.setattr(trial, "_measure", lambda *_, **__: {"threads": torch.get_num_threads()})
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert measured(Grid("zdt1", "Random", seeds=1)) == [{"threads": 1}]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
