"""What `model=` promises, for each kind of reward model."""

import pickle

import numpy as np
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from pymoo_offpolicy import Logs, OffPolicyProblem, learn, load_policy
from pymoo_offpolicy.models import RewardModel, StackedModel

RNG = np.random.default_rng(0)
CONTEXTS, ACTIONS = RNG.uniform(-1, 1, (300, 2)), RNG.integers(2, size=300)
LOSSES = 5 - ACTIONS * CONTEXTS[:, 0] + RNG.normal(0, 0.1, 300)
LOGS = Logs(CONTEXTS, ACTIONS, LOSSES, 0.5, maximize=False, n_actions=3)
ENDS = np.array([[-0.7, 0.0], [0.7, 0.0]])


def greedy(model):
    problem = OffPolicyProblem(logs=LOGS, model=model)
    return problem.policies(problem.valuation.policy_class.scalarised(np.ones((1, 1))))[0]


class Counted(RewardModel):
    fits = 0

    def fit(self, rows, seed):
        self.fits += 1
        return StackedModel(without=["networks", "trees"]).fit(rows, seed)


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        KNeighborsRegressor(),
        *(StackedModel(without=stage.name) for stage in StackedModel().stages[:-1]),
    ],
)
def test_the_model_drives_the_policy_within_what_the_logger_could_do(model):
    np.testing.assert_allclose(greedy(model).predict_proba(ENDS), np.eye(3)[:2], atol=0.01)


def test_a_model_that_is_blind_to_the_context_gives_such_a_policy():
    np.testing.assert_allclose(*greedy(DummyRegressor()).predict_proba(ENDS))


def test_a_model_is_fitted_once_and_only_if_it_is_used():
    model = Counted()
    problem = OffPolicyProblem(logs=LOGS, model=model, estimator="ips", policy="bilinear")
    minimize(problem, NSGA2(4), ("n_gen", 2), seed=0)
    assert model.fits == 0
    learn(Logs(CONTEXTS, ACTIONS, LOSSES, 0.5), 1, model=model, seed=0)
    assert model.fits == 1


def test_a_policy_on_a_regressor_says_how_to_be_saved(tmp_path):
    policy, path = greedy(Ridge()), tmp_path / "policy.npz"
    with pytest.raises(ValueError, match=r"policy='per-action'.*pickle"):
        policy.save(path)
    assert not path.exists()
    copied = pickle.loads(pickle.dumps(policy))
    np.testing.assert_array_equal(copied.predict_proba(ENDS), policy.predict_proba(ENDS))
    problem = OffPolicyProblem(logs=LOGS, model=Ridge(), policy="per-action")
    problem.policies(np.zeros(problem.n_var))[0].save(path)
    np.testing.assert_allclose(load_policy(path).predict_proba(ENDS), 1 / 3)


@pytest.mark.parametrize("model", [Ridge, LogisticRegression(), "lasso"])
def test_anything_else_is_refused(model):
    with pytest.raises(ValueError, match="model"):
        OffPolicyProblem(logs=LOGS, model=model, estimator="ips", policy="bilinear")


def test_a_misspelt_stage_is_refused():
    with pytest.raises(ValueError, match=r"'tree' is not among the stages: .*trees"):
        StackedModel(without=["tree"])
