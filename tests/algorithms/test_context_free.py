import numpy as np
import pytest
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy
from pymoo_offpolicy.algorithms.context_free import BestMixtures, MostLoggedActions

# Action 2 is logged most often and is dominated. The front is the line between actions 0 and 1.
REWARDS = np.array([[1.0, 0.0], [0.0, 1.0], [0.2, 0.2], [0.1, 0.1]])
ACTIONS = np.repeat([0, 1, 2], [30, 20, 50])


def problem_of(policy="mixture", **options):
    contexts = np.random.default_rng(0).random((100, 2))
    propensities = np.tile([0.3, 0.2, 0.5, 0.0], (100, 1))
    logs = Logs(contexts, ACTIONS, REWARDS[ACTIONS], propensities, names=["a", "b"])
    return OffPolicyProblem(logs=logs, estimator="ips", policy=policy, ref_point=[0, 0], **options)


def test_the_best_three_mixtures_divide_a_straight_front_into_quarters():
    res = minimize(problem_of(), BestMixtures(K=3))
    values = -res.F[np.argsort(-res.F[:, 0])]
    assert values == pytest.approx(np.array([[0.25, 0.75], [0.5, 0.5], [0.75, 0.25]]), abs=1e-6)


def test_mixtures_reach_a_limit_that_lies_between_two_steps():
    res = minimize(problem_of(at_least={"b": 0.3}), BestMixtures(K=3))
    assert (res.G <= 0).all()
    assert (-res.F[:, 1]).min() == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize(("K", "actions"), [(2, [2, 0]), (4, [2, 0, 1])])
def test_the_most_logged_actions_are_taken_in_every_context(K, actions, tmp_path):
    problem = problem_of()
    res = minimize(problem, MostLoggedActions(K=K))
    for policy, action in zip(problem.policies(res.X), actions, strict=True):
        policy.save(tmp_path / f"{action}.npz")
        probabilities = load_policy(tmp_path / f"{action}.npz").predict_proba(problem.logs.contexts)
        assert probabilities[:, action] == pytest.approx(1)


def test_an_action_that_is_not_allowed_is_left_out():
    res = minimize(problem_of(actions=[0, 1]), MostLoggedActions(K=2))
    assert res.X.argmax(1).tolist() == [0, 1]


def test_another_policy_class_is_refused():
    with pytest.raises(ValueError, match="policy='mixture', not Bilinear"):
        minimize(problem_of("bilinear"), BestMixtures())
