"""Learning from the features of contexts and of actions together."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.terms import RidgeFunction

N, DOSES = 1500, np.linspace(0, 1, 15)
QUICK = StackedModel(without=["networks", "trees", "baseline"])
CONTEXTS = np.random.default_rng(0).random((N + 500, 3))
FRESH, X = CONTEXTS[N:], CONTEXTS.T[..., None]
MEANS = {
    "sum": np.sin(15 * (X[1] + DOSES)),
    "product": 6 * np.sin(5 * X[0]) * (DOSES - 0.5) ** 2,
    "match": -4 * np.abs(DOSES - (X[0] + X[2]) / 2),
}


def logs_of(means, **options):
    rng = np.random.default_rng(1)
    actions = rng.integers(15, size=N)
    rewards = rng.normal(means[np.arange(N), actions], 0.3)
    return Logs(CONTEXTS[:N], actions, rewards, 1 / 15, **options)


def forecasts(logs, **changes):
    return QUICK.fit(replace(Sample(logs).observations, **changes), 0).mean(FRESH)[0].T


@pytest.mark.parametrize("coupling", MEANS)
def test_features_of_actions_more_than_halve_the_error(coupling):
    means = MEANS[coupling]
    described = forecasts(logs_of(means, action_features=DOSES[:, None]))
    unrelated = forecasts(logs_of(means), labels=None)
    assert np.var(described - means[N:]) < 0.5 * np.var(unrelated - means[N:])


def test_noise_gets_no_ridge_function():
    logs = logs_of(0 * MEANS["sum"], action_features=DOSES[:, None])
    assert RidgeFunction not in map(type, QUICK.fit(Sample(logs).observations, 0).terms)


def test_numeric_labels_are_a_feature_where_their_order_matters():
    labelled = forecasts(logs_of(MEANS["match"], action_names=DOSES.tolist()))
    described = logs_of(MEANS["match"], action_features=DOSES[:, None])
    np.testing.assert_allclose(labelled, forecasts(described), atol=1e-6)


def test_labels_that_are_mere_codes_change_nothing():
    logs = logs_of(np.random.default_rng(0).permutation(MEANS["match"], axis=1))
    np.testing.assert_array_equal(forecasts(logs), forecasts(logs, labels=None))


def test_a_policy_on_ridge_functions_is_saved_and_exported(tmp_path):
    logs = logs_of(MEANS["sum"], action_features=DOSES[:, None])
    problem = OffPolicyProblem(logs=logs, model=QUICK)
    [policy] = problem.policies(np.zeros(problem.n_var))
    assert RidgeFunction in map(type, policy.rule.model.terms)
    policy.save(tmp_path / "policy.npz")
    expected, loaded = policy.predict_proba(FRESH), load_policy(tmp_path / "policy.npz")
    np.testing.assert_array_equal(loaded.predict_proba(FRESH), expected)
    policy.to_onnx(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    inputs = {each.name: x.copy() for each, x in zip(session.get_inputs(), FRESH.T, strict=True)}
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-9)
