"""PessHVI and OffPolicyProblem behave as pymoo's users expect of an algorithm and a problem."""

import pickle
import random

import dill
import numpy as np
import pytest
import torch
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.termination import NoTermination
from pymoo.indicators.hv import HV
from pymoo.indicators.igd import IGD
from pymoo.optimize import minimize
from pymoo.termination import get_termination
from pymoo.termination.collection import TerminationCollection
from pymoo.termination.default import DefaultMultiObjectiveTermination
from pymoo.termination.ftol import MultiObjectiveSpaceTermination
from pymoo.termination.robust import RobustTermination
from pymoo.termination.xtol import DesignSpaceTermination
from pymoo.visualization.pcp import PCP
from pymoo.visualization.scatter import Scatter

from pymoo_offpolicy import (
    GreedyHVI,
    Logs,
    OffPolicyProblem,
    PessHVI,
    hypervolume,
    learn,
    recovered_hypervolume,
)

SHORT = ("n_gen", 12)
VARIANTS = [{}, {"plain": True}, {"batch_size": 64}]


@pytest.mark.parametrize("algorithm", [PessHVI(K=6), NSGA2(pop_size=6), SMSEMOA(pop_size=6)])
def test_pymoos_algorithms_plots_and_indicators(default_problem, algorithm, tmp_path):
    problem = default_problem
    res = minimize(problem, algorithm, SHORT, seed=1)
    np.testing.assert_allclose(res.F, problem.evaluate(res.X), atol=1e-6)
    volume = HV(ref_point=problem.ref_point)(res.F)
    assert volume == pytest.approx(float(hypervolume(-res.F, -problem.ref_point)))
    assert volume > 0.2
    assert IGD(problem.pareto_front())(problem.true_F(res.X)) < 0.3
    for plot in Scatter(), PCP():
        plot.add(res.F).save(tmp_path / "plot.png")


@pytest.mark.parametrize("options", VARIANTS)
def test_the_seed_decides_the_run(paper_problem, options):
    runs = [
        minimize(paper_problem, PessHVI(4, **options), SHORT, seed=s).pop.get("X")
        for s in (1, 1, 2)
    ]
    np.testing.assert_array_equal(runs[0], runs[1])
    assert not np.allclose(runs[0], runs[2])


def test_global_state_is_left_alone_and_nothing_is_printed(dtlz2, simulated, capfd):
    def state():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()  # noqa: NPY002
        settings = torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()
        return pickle.dumps((generators, settings))

    before = state()
    minimize(OffPolicyProblem(dtlz2, simulated, policy="per-action"), PessHVI(3), SHORT, seed=1)
    assert state() == before
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_callers_gradient_mode_does_not_matter(dtlz2, simulated, mode):
    def run():
        problem = OffPolicyProblem(dtlz2, simulated, estimator="pessimistic-ips", policy="bilinear")
        return minimize(problem, PessHVI(3), SHORT, seed=1).X

    with mode():
        inside = run()
    np.testing.assert_array_equal(inside, run())


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [(PessHVI(3), None), (PessHVI(3), np.square), (GreedyHVI(3), None), (NSGA2(4), "tree")],
)
def test_a_callers_default_device_does_not_matter(dtlz2, simulated, algorithm, policy):
    def run():
        problem = OffPolicyProblem(dtlz2, simulated, policy=policy, at_least={"y1": 0.3})
        X = minimize(problem, algorithm, ("n_gen", 2), seed=1, verbose=True).X
        served = problem.policies(X)[0].predict_proba(simulated.contexts[:1])
        return [*served[0], recovered_hypervolume(problem, X, K=3)]

    with torch.device("meta"):
        inside = run()
        assert torch.zeros(1).is_meta
    assert inside == run()


def test_learn_ignores_the_default_device(simulated):
    torch.set_default_device("meta")
    try:
        table = learn(simulated, 2, seed=1).table
    finally:
        torch.set_default_device(None)
    assert table.equals(learn(simulated, 2, seed=1).table)


def test_history_shares_the_data(default_problem):
    res = minimize(default_problem, PessHVI(4), SHORT, seed=1, save_history=True)
    assert [entry.n_gen for entry in res.history] == list(range(1, 13))
    assert [
        entry.evaluator.n_eval - res.history[0].evaluator.n_eval for entry in res.history
    ] == list(range(0, 48, 4))
    assert all(entry.problem.valuation is default_problem.valuation for entry in res.history)
    assert all(entry.problem.logs is default_problem.logs for entry in res.history)
    assert not np.array_equal(res.history[0].pop.get("X"), res.history[5].pop.get("X"))


@pytest.mark.parametrize("options", VARIANTS)
@pytest.mark.parametrize("serialiser", [pickle, dill])
def test_a_resumed_run_equals_an_unbroken_one(default_problem, serialiser, options):
    algorithm = PessHVI(4, **options).setup(default_problem, termination=SHORT, seed=1)
    for _ in range(5):
        algorithm.next()
    algorithm.result()
    resumed = serialiser.loads(serialiser.dumps(algorithm)).run()
    unbroken = minimize(default_problem, PessHVI(4, **options), SHORT, seed=1)
    np.testing.assert_array_equal(resumed.X, unbroken.X)
    np.testing.assert_array_equal(resumed.pop.get("F"), unbroken.pop.get("F"))


def test_ask_and_tell(paper_problem):
    algorithm = PessHVI(4, plain=True).setup(paper_problem, termination=NoTermination(), seed=1)
    for _ in range(12):
        population = algorithm.ask()
        algorithm.evaluator.eval(paper_problem, population)
        algorithm.tell(infills=population)
    assert algorithm.evaluator.n_eval == 48
    expected = minimize(paper_problem, PessHVI(4, plain=True), SHORT, seed=1)
    np.testing.assert_array_equal(algorithm.result().X, expected.X)


@pytest.mark.parametrize(
    ("termination", "fewest", "most"),
    [
        (None, 25, 500),
        (("n_gen", 1), 1, 1),
        (("n_gen", 130), 130, 130),
        (("n_eval", 80), 2, 20),
        (get_termination("time", 0.05), 1, 10**4),
        (DefaultMultiObjectiveTermination(period=5), 5, 1000),
        (RobustTermination(DesignSpaceTermination(1e-4), period=3), 3, 1000),
        (RobustTermination(MultiObjectiveSpaceTermination(1e-3), period=3), 3, 1000),
        (TerminationCollection(get_termination("n_gen", 7), get_termination("n_eval", 999)), 7, 7),
    ],
)
def test_every_kind_of_termination(default_problem, termination, fewest, most):
    res = minimize(default_problem, PessHVI(4), termination, seed=1)
    assert fewest <= res.algorithm.n_gen - 1 <= most
    assert len(res.X) == 4


def test_one_policy(default_problem):
    assert minimize(default_problem, PessHVI(K=1), seed=1).F.shape == (1, 2)


@pytest.mark.parametrize("K", [1, 3])
def test_one_objective(simulated, K):
    logs = Logs(
        simulated.contexts, simulated.actions, simulated.rewards[:, 0], simulated.propensities
    )
    problem = OffPolicyProblem(logs=logs)
    res = minimize(problem, PessHVI(K), seed=1)
    assert res.X.shape == (problem.n_var,)
    assert len(problem.policies(res.X)) == 1
    assert -res.F[0] > logs.rewards.mean()


def test_verbose_columns_and_progress(default_problem, capsys):
    shares = []
    minimize(
        default_problem,
        PessHVI(3),
        seed=1,
        verbose=True,
        progress=True,
        callback=lambda algorithm: shares.append(algorithm.termination.perc),
    )
    printed = capsys.readouterr().out
    assert all(column in printed for column in ("n_gen", "n_eval", "n_nds", "score"))
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 10}, "no argument 'k'"),
        ({"K": 0}, "K must"),
        ({"K": 2.5}, "K must"),
        ({"batch_size": 0}, "batch_size"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"plain": "yes"}, "plain"),
    ],
)
def test_bad_keywords_are_refused_by_the_constructor_and_by_minimize(
    paper_problem, options, message
):
    with pytest.raises(ValueError, match=message):
        PessHVI(**options)
    with pytest.raises(ValueError, match=message):
        minimize(paper_problem, PessHVI(), **options)


def test_another_kind_of_problem_is_refused(dtlz2):
    with pytest.raises(ValueError, match="needs an OffPolicyProblem"):
        minimize(dtlz2, PessHVI())


def test_an_algorithm_that_has_run_brings_no_policies_to_another_problem(
    default_problem, paper_problem
):
    used = minimize(default_problem, PessHVI(3), ("n_gen", 2), seed=1).algorithm
    with pytest.raises(ValueError, match="has already run"):
        minimize(paper_problem, used)
    with pytest.raises(ValueError, match="has already run"):
        used.setup(paper_problem)
    used.termination = get_termination("n_gen", 4)
    assert minimize(default_problem, used).algorithm.n_gen == 5
