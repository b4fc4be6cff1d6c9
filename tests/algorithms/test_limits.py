import pickle

import numpy as np
import pytest
import torch
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

from pymoo_offpolicy import (
    EHVI,
    GreedyHVI,
    Logs,
    OffPolicyProblem,
    PessESR,
    PessHVI,
    RandomPolicies,
    WeightedSumSweep,
)
from pymoo_offpolicy.algorithms.base import PolicySetAlgorithm, evaluated_population
from pymoo_offpolicy.algorithms.finite import FiniteChoice
from pymoo_offpolicy.policies import PolicyClass

SHORT = ("n_gen", 10)
BUDGET = {"calls": 0.3}


def calls(harm=False, n=1500):
    """A call gains x − 0.2 in sales, for x uniform in [0, 1], and may do harm by the other."""
    rng = np.random.default_rng(0)
    x, call = rng.random((n, 2)), rng.integers(2, size=n)
    rewards = call[:, None] * (x - [0.2, 0]) + rng.normal(0, 0.1, (n, 2))
    m = 1 + harm
    options = {"names": ["sales", "harm"][:m], "maximize": [True, False][:m]}
    return Logs(x, call, rewards[:, :m], 0.5, costs={"calls": [0, 1]}, **options)


def limited(logs=None, **options):
    return OffPolicyProblem(logs=logs or calls(), **{"model": "ridge", **options})


@pytest.fixture(scope="module")
def problem():
    return limited(at_most=BUDGET)


def test_limits_are_columns_of_g_in_the_users_units_with_their_gradient():
    problem = limited(calls(harm=True), at_most={"harm": 0.1} | BUDGET, at_least={"sales": 0.05})
    X = np.random.default_rng(0).normal(size=(4, problem.n_var))
    F, G, dF, dG = problem.evaluate(X, return_values_of=["F", "G", "dF", "dG"])
    np.testing.assert_allclose(G, F[:, [1, 2, 0]] + [-0.1, -0.3, 0.05])
    np.testing.assert_allclose(dG, dF[:, [1, 2, 0]])


@pytest.mark.parametrize(
    ("algorithm", "slack"),
    [
        (PessHVI(5), 1e-3),
        (PessHVI(1), 1e-3),
        (PessHVI(3, batch_size=100), 1e-3),
        (PessHVI(3, plain=True), 0.01),
        (EHVI(3, n_resamples=2), 0.01),
        (WeightedSumSweep(3), 1e-3),
        (GreedyHVI(3, n_candidates=200), 0.02),
        (RandomPolicies(100), 0.05),
        (NSGA2(pop_size=20), 0.1),
    ],
)
def test_every_algorithm_keeps_to_a_budget_and_spends_it(problem, algorithm, slack):
    res = minimize(problem, algorithm, SHORT, seed=1)
    np.testing.assert_allclose(res.G, problem.evaluate(res.X)[1], atol=1e-6)
    assert -slack < res.G.max() <= 0
    assert not res.CV.any()


@pytest.mark.parametrize("budget", [0.02, 0.3])
def test_the_policies_cover_what_is_feasible_and_the_last_ranks_by_the_forecasts(budget):
    problem = limited(at_most={"calls": budget})
    F = minimize(problem, PessHVI(5), seed=1).F
    assert np.sort(F[:, 1]) / budget == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.12)
    nothing, call = problem.forecasts.fitted.lower(problem.logs.contexts)[0]
    lifts = np.sort(call - nothing)[::-1]
    ranked = lifts @ (F[:, 1].max() * len(lifts) - np.arange(len(lifts))).clip(0, 1) / len(lifts)
    assert -F[:, 0].min() - nothing.mean() == pytest.approx(ranked, rel=2e-4)


@pytest.mark.parametrize(
    "limits",
    [
        {"at_most": {"calls": 0}},
        {"at_least": {"sales": 0.2}},
        {"at_least": {"calls": 0.95}},
        {"at_most": {"calls": 0.42}, "at_least": {"calls": 0.41}},
        {"at_most": BUDGET, "policy": "per-action", "estimator": "snips"},
        {"at_most": {"calls": 0.3, "harm": 0.08}, "at_least": {"sales": 0.1}, "logs": calls(True)},
    ],
)
def test_one_policy_lies_at_each_limit(limits):
    res = minimize(limited(**limits), PessHVI(5), SHORT, seed=1)
    assert (res.G <= 0).all()
    assert (res.G.max(0) > -1e-3).all()


def test_a_limit_that_does_not_bind_costs_nothing():
    free, loose = (
        minimize(limited(at_most=limit), PessHVI(4), seed=1).F for limit in (None, {"calls": 1})
    )
    np.testing.assert_allclose(loose, free, atol=0.05)


@pytest.mark.parametrize("algorithm", [PessHVI(3), PessHVI(3, plain=True), RandomPolicies(3)])
def test_limits_that_nothing_meets_end_as_in_pymoo(algorithm):
    problem = limited(at_least={"sales": 0.5})
    assert minimize(problem, algorithm, SHORT, seed=1).X is None
    res = minimize(problem, algorithm, SHORT, seed=1, return_least_infeasible=True)
    assert res.CV.tolist() == [[pytest.approx(0.5 + res.F[0, 0])]]


@pytest.mark.parametrize("limit", [BUDGET, {"harm": 0.05}])
def test_under_esr_a_limit_is_on_an_objectives_mean(limit):
    logs, utilities = calls(harm=True), [lambda y: y[..., 0], lambda y: y[..., 0] - y[..., 1]]
    problem = limited(logs, utilities=utilities, at_most=limit)
    res = minimize(problem, PessESR(2), SHORT, seed=1)
    called = np.array([each.predict_proba(logs.contexts)[:, 1] for each in problem.policies(res.X)])
    means = {"calls": called.mean(1), "harm": (called * logs.contexts[:, 1]).mean(1)}
    assert res.F.shape[1] == 2
    assert -1e-3 < res.G.max() <= 0
    assert {name: means[name].max() for name in limit} == pytest.approx(limit, abs=0.015)


def test_a_resumed_run_equals_an_unbroken_one(problem):
    algorithm = PessHVI(3).setup(problem, termination=SHORT, seed=1)
    algorithm.next()
    algorithm.result()
    resumed = pickle.loads(pickle.dumps(algorithm)).run()
    np.testing.assert_array_equal(resumed.X, minimize(problem, PessHVI(3), SHORT, seed=1).X)


class Thresholds(PolicyClass):
    """Calls where the first feature is above x; weights lead only to tenths."""

    differentiable = False

    def fit(self, sample):
        self.n_var = 1

    def features(self, contexts):
        return torch.from_numpy(contexts[:, 0])

    def logits(self, X, features):
        return 100.0 * torch.stack([features <= X, features > X], dim=1)

    def scalarised(self, weights):
        return weights[:, 1:].round(1)

    def neighbours(self, x):
        return (x + np.array([[-0.01], [0.01]])).round(2)


def test_a_class_without_a_gradient_reaches_the_limit_by_its_neighbours():
    problem = limited(policy=Thresholds(), at_most={"calls": 0.35})
    res = minimize(problem, PessHVI(3), seed=1)
    assert len(res.X) == 3
    assert -0.015 < res.G.max() <= 0
    with pytest.raises(ValueError, match="need a gradient, and Thresholds has none"):
        minimize(problem, PessHVI(3, plain=True))


def test_an_algorithm_that_knows_nothing_of_limits_still_reports_them(problem):
    class Careless(PolicySetAlgorithm):
        def _initialize_infill(self):
            X = self.valuation.policy_class.scalarised(np.eye(2))
            return evaluated_population(X, self.estimate(X))

    class Chosen(FiniteChoice):
        def candidates(self):
            return self.valuation.policy_class.scalarised(np.eye(2))

    for algorithm in Careless(2), Chosen(2):
        assert minimize(problem, algorithm, ("n_gen", 1)).F[:, 1] == pytest.approx([0])


@pytest.mark.parametrize(("key", "constraints"), [("G", 1), ("F", 0)])
@pytest.mark.parametrize("algorithm", [PessHVI(2), GreedyHVI(2)])
def test_what_a_subclass_computes_is_refused_and_not_ignored(algorithm, key, constraints):
    class Own(OffPolicyProblem):
        def _evaluate(self, X, out, *args, **kwargs):
            super()._evaluate(X, out)
            out[key] = out["F"][:, 1:] - 0.3 if key == "G" else 2 * out["F"]

    problem = Own(logs=calls(), model="ridge")
    problem.n_ieq_constr = constraints
    with pytest.raises(ValueError, match="cannot follow the constraints or objectives that Own"):
        minimize(problem, algorithm)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"at_most": {"cals": 1}}, r"at_most: 'cals' is not among the objectives \['sales'"),
        ({"at_least": {"sales": np.nan}}, r"at_least\['sales'\] must be a number"),
        ({"at_most": 0.3}, "at_most must be a dict"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        limited(**limits)
