import numpy as np
from sklearn.linear_model import Ridge

from pymoo_offpolicy import Logs, OffPolicyProblem
from pymoo_offpolicy.serving.sharing import sharing_forecasts


class Counting(Ridge):
    rows = 0

    def predict(self, X):
        Counting.rows += len(X)
        return super().predict(X)


def test_policies_of_one_model_forecast_each_table_once():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    problem = OffPolicyProblem(logs=Logs(x, actions, x[:, 0] * actions, 0.5), model=Counting())
    policies = {p.name: p for p in problem.policies(rng.normal(size=(3, problem.n_var)))}
    shared = sharing_forecasts(policies)
    for table in x, -x:
        Counting.rows = 0
        expected = [policy.predict_proba(table) for policy in policies.values()]
        apart, Counting.rows = Counting.rows, 0
        np.testing.assert_array_equal([p.predict_proba(table) for p in shared.values()], expected)
        assert apart == 3 * Counting.rows > 0


def test_batches_without_columns_are_told_apart_by_their_length():
    actions = np.random.default_rng(0).integers(2, size=200)
    problem = OffPolicyProblem(logs=Logs(np.empty((200, 0)), actions, 1.0 * actions, 0.5))
    (shared,) = sharing_forecasts({"p": problem.policies(np.ones((1, problem.n_var)))[0]}).values()
    assert [len(shared.predict_proba(np.empty((n, 0)))) for n in (5, 3)] == [5, 3]
