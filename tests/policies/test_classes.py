"""One contract for every kind of policy class."""

import numpy as np
import pytest
import torch
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, load_policy, recovered_hypervolume
from pymoo_offpolicy.policies import ModuleSoftmax


def products(contexts, actions):
    affine = np.column_stack([contexts, np.ones(len(contexts))])
    return np.einsum("ti,aj->taij", affine, actions).reshape(len(contexts), len(actions), -1)


def squares(contexts):
    return np.column_stack([np.ones(len(contexts)), contexts, contexts**2])


def module():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(3, 6), torch.nn.Tanh(), torch.nn.Dropout(), torch.nn.Linear(6, 8)
        return torch.nn.Sequential(*layers)


KINDS = ["forecast", "bilinear", "per-action", "ridge", products, squares, module()]


@pytest.fixture(
    scope="module", params=KINDS, ids=lambda kind: getattr(kind, "__name__", str(kind)[:10])
)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def available(simulated):
    mask = np.random.default_rng(0).random((400, 8)) < 0.7
    mask[np.arange(400), simulated.actions] = True
    return mask


@pytest.fixture(scope="module")
def problem(kind, simulated, available):
    s = simulated
    logs = Logs(
        s.contexts,
        s.actions,
        s.rewards,
        s.logged_propensities,
        action_features=s.action_features,
        available=available,
    )
    return OffPolicyProblem(
        logs=logs, estimator="ips", policy=kind, ref_point=[0, 0], dtype=torch.float64
    )


@pytest.fixture
def x(problem):
    return np.random.default_rng(1).uniform(-1, 1, problem.n_var)


def test_the_policy_that_is_served_is_the_one_that_was_valued(problem, x, available):
    logs = problem.logs
    probabilities = problem.policies(x)[0].predict_proba(logs.contexts, available)
    assert (probabilities[~available] == 0).all()
    np.testing.assert_allclose(probabilities.sum(1), 1)
    weights = probabilities[np.arange(400), logs.actions] / logs.logged_propensities
    np.testing.assert_allclose(problem.evaluate(x), -weights @ logs.rewards / 400)


def test_gradients_match_finite_differences(problem, x):
    _, dF = problem.evaluate(x, return_values_of=["F", "dF"])
    steps = 1e-6 * np.eye(problem.n_var)
    slopes = (problem.evaluate(x + steps) - problem.evaluate(x - steps)).T / 2e-6
    np.testing.assert_allclose(dF, slopes, atol=1e-7)


def test_a_saved_policy_predicts_the_same(problem, kind, x, tmp_path):
    (policy,) = problem.policies(x)
    policy.save(tmp_path / "policy.npz")
    own = None if isinstance(kind, str) else kind
    loaded = load_policy(tmp_path / "policy.npz", policy=own)
    contexts = problem.logs.contexts
    np.testing.assert_array_equal(loaded.predict_proba(contexts), policy.predict_proba(contexts))
    with pytest.raises(ValueError, match="policy="):
        load_policy(tmp_path / "policy.npz", policy=squares if own is None else None)


def test_pesshvi_learns_with_it(kind, dtlz2, simulated):
    problem = OffPolicyProblem(dtlz2, simulated, policy=kind)
    res = minimize(problem, PessHVI(5), seed=1)
    uniform = recovered_hypervolume(problem, np.zeros(problem.n_var), K=5)
    assert recovered_hypervolume(problem, res.X, K=5) > uniform + 0.2


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda contexts: contexts[:, 0], "must return 2×8×p or 2×p"),
        (lambda contexts: contexts * np.nan, "NaN"),
        (torch.nn.Linear(3, 5), "rows×8 logits"),
        (torch.nn.Linear(4, 8), "fails on contexts of 3 features"),
        (torch.nn.Tanh(), "no trainable"),
    ],
)
def test_a_misfit_function_or_module_is_refused(simulated, policy, message):
    with pytest.raises(ValueError, match=message):
        OffPolicyProblem(logs=simulated, estimator="ips", policy=policy)


def test_a_module_learns_the_same_in_any_units(simulated):
    def front(contexts):
        logs = Logs(contexts, simulated.actions, simulated.rewards, simulated.propensities)
        problem = OffPolicyProblem(logs=logs, policy=module(), model="ridge")
        return minimize(problem, PessHVI(2), ("n_gen", 2), seed=1).F

    raw = 5e4 + simulated.contexts * [1e4, 1, 1e-2]
    np.testing.assert_allclose(front(raw), front(simulated.contexts), atol=0.01)


def test_a_module_may_keep_the_raw_contexts(simulated):
    layer = torch.nn.Linear(3, 8).double()
    own = ModuleSoftmax(layer, standardise=False)
    problem = OffPolicyProblem(logs=simulated, estimator="ips", policy=own)
    (policy,) = problem.policies(torch.nn.utils.parameters_to_vector(layer.parameters()).tolist())
    expected = layer(torch.tensor(simulated.contexts)).softmax(1).detach()
    np.testing.assert_allclose(policy.predict_proba(simulated.contexts), expected)
