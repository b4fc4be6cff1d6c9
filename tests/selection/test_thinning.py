import numpy as np
import pytest
from scipy.spatial.distance import pdist

from pymoo_offpolicy import Logs, OffPolicyProblem, learn
from pymoo_offpolicy.algorithms.pool import Pool
from pymoo_offpolicy.algorithms.scores import Volume
from pymoo_offpolicy.selection.thinning import thinned


def called(policies, logs):
    return np.array([policy.predict_proba(logs.contexts)[:, 1] for policy in policies])


@pytest.mark.parametrize("algorithm", ["moead", "nsga2", "pesshvi-plain"])
def test_no_algorithm_gives_near_duplicates(calls, algorithm):
    logs = calls(1500)
    report = learn(logs, algorithm=algorithm, termination=("n_gen", 30), model="ridge", seed=1)
    assert (pdist(called(report.policies.values(), logs), "cityblock") / len(logs) > 0.01).all()


def test_policies_that_all_do_nothing_are_one(calls):
    problem = OffPolicyProblem(logs=calls(), model="ridge")
    X = np.array([[-4, -4, bias, 0] for bias in (0, 5, 6, 7, 8)], dtype=float)
    assert len(thinned(Pool(X, problem.valuation.estimate(X)), 5, Volume(problem))) == 2


def test_a_small_budget_keeps_its_policies(calls):
    report = learn(calls(20_000), at_most={"calls": 0.03}, model="ridge", seed=1)
    assert len(report.policies) == 5


def test_so_does_a_trade_off_in_few_of_the_rows():
    rng, n = np.random.default_rng(0), 6000
    x, reachable = rng.random((n, 1)), rng.random(n) < 0.03
    call = 1 * (reachable & (rng.random(n) < 0.5))
    options = {"available": np.c_[np.ones(n, bool), reachable], "costs": {"calls": [0, 1]}}
    sales = call * (1 + x[:, 0]) + rng.normal(0, 0.01, n)
    logs = Logs(x, call, sales, np.where(reachable, 0.5, 1), **options)
    assert len(learn(logs, model="ridge", seed=1).policies) >= 4
