"""Faint effects on a strong baseline."""

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.special import expit, softmax

from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.models.default import baseline, networks, stack, weights
from pymoo_offpolicy.models.default.links import OutcomeLink
from pymoo_offpolicy.models.default.splines import MOST_FEATURES, prescreened
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.arrays import converted

N, QUICK = 8000, StackedModel(without=["networks", "trees"])
CONTEXTS = np.random.default_rng(0).normal(size=(N + 2000, 8))
X, FRESH = CONTEXTS.T, CONTEXTS[N:]
BASE = (X[0] + np.abs(X[1]) + X[2] * X[3] / 2)[:, None] - 0.8
MEANS = {
    "amount": lambda effect: 3 * BASE + np.outer(effect / 2, [0, 1]),
    "yes or no": lambda effect: expit(BASE - 1.5 + np.outer(effect, [0, 1])),
}
EFFECTS = {
    "proportional": 0.8 + 0 * X[0],
    "linear": 0.6 * X[4],
    "subgroup": 1.5 * ((X[5] > 0) & (X[6] < 0)),
    "curved": np.cos(2 * X[7]),
    "reversed": -0.6 * BASE[:, 0],
}


def trial(means, draw, chances=0.5):
    rng, chances = np.random.default_rng(1), np.broadcast_to(chances, len(CONTEXTS))[:N]
    treated = 1 * (rng.random(N) < chances)
    outcomes = draw(rng, means[np.arange(N), treated])
    return Logs(CONTEXTS[:N], treated, outcomes, np.c_[1 - chances, chances])


def noisy(rng, means):
    return rng.normal(means)


def yes_or_no(rng, means):
    return 1.0 * (rng.random(N) < means)


def revenue(rng, means):
    return yes_or_no(rng, means) * rng.lognormal(-0.125, 0.5, N)


def missed(logs, means):
    """The share of the effect's variance that the forecasts miss."""
    forecasts = QUICK.fit(Sample(logs).observations, 0).mean(FRESH)[0] * logs.signs
    effects = np.diff(means[N:])[:, 0]
    return np.var(forecasts[1] - forecasts[0] - effects) / effects.var()


@pytest.mark.parametrize("effect", EFFECTS)
def test_an_effect_on_the_odds_is_found(effect):
    means = MEANS["yes or no"](EFFECTS[effect])
    assert missed(trial(means, yes_or_no), means) < 0.3


def test_an_effect_on_revenue_is_found():
    means = MEANS["yes or no"](EFFECTS["linear"])
    assert missed(trial(means, revenue), means) < 0.3


def test_a_logger_that_targets_by_the_baseline_adds_no_effect():
    means = MEANS["amount"](EFFECTS["subgroup"])
    assert missed(trial(means, noisy, 0.1 + 0.8 * expit(2 * BASE[:, 0])), means) < 0.3


def test_a_long_log_is_thinned_without_bias(monkeypatch):
    monkeypatch.setattr(stack, "VALIDATED_ROWS", 4000)
    monkeypatch.setattr(baseline, "FITTED_ROWS", 3000)
    means = MEANS["yes or no"](EFFECTS["linear"])
    logs = trial(means, yes_or_no)
    forecasts = StackedModel().fit(Sample(logs).observations, 0).mean(FRESH)
    np.testing.assert_allclose(forecasts[0].mean(1), means[N:].mean(0), atol=0.015)
    assert missed(logs, means) < 0.3


def test_thinning_keeps_every_rare_event():
    events = np.arange(100_000) % 500 == 0
    targets = (events - events.mean())[:, None]
    rows, inverse_chances = weights.subsample(targets, 3000, np.random.default_rng(0))
    assert (events[rows].sum(), len(rows) < 3000) == (200, True)
    assert inverse_chances.sum() == pytest.approx(100_000, rel=0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_link_is_read_from_the_values_in_any_units(sign):
    rng, chances = np.random.default_rng(0), np.full(N, 0.2)
    for draw, links in (noisy, [False]), (yes_or_no, [True]), (revenue, [True, True]):
        values = 7 + sign * 3 * draw(rng, chances)
        outcome = OutcomeLink.of(values)
        assert [factor.logistic for factor in outcome.factors] == links
        product = np.prod([factor.values for factor in outcome.factors], axis=0)
        np.testing.assert_allclose(outcome.floor + outcome.span * product, values)


def test_a_policy_on_effects_is_saved_and_exported(tmp_path):
    logs = trial(MEANS["yes or no"](EFFECTS["linear"]), revenue)
    problem = OffPolicyProblem(logs=logs, model=QUICK)
    [policy] = problem.policies(np.zeros(problem.n_var))
    assert policy.rule.model.effects.weights.shape[1] == 2
    policy.save(tmp_path / "policy.npz")
    expected, loaded = policy.predict_proba(FRESH), load_policy(tmp_path / "policy.npz")
    np.testing.assert_array_equal(loaded.predict_proba(FRESH), expected)
    policy.to_onnx(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    inputs = {each.name: x.copy() for each, x in zip(session.get_inputs(), FRESH.T, strict=True)}
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-9)


def test_the_gradient_of_the_networks_is_autograds():
    rng, (E, B, A, m) = np.random.default_rng(0), (stack.FOLDS, 9, 3, 2)
    shaped = networks._initial(5, A, m, rng)
    network = converted(shaped, lambda array: rng.normal(0, 0.3, array.shape))
    scores, actions = rng.normal(size=(E, B, 5)), rng.integers(A, size=(E, B))
    targets, importance = rng.normal(size=(E, B, m)), rng.random((E, B))
    found = networks.gradient(network, actions, scores, targets, importance)

    traced = converted(network, lambda array: torch.tensor(array, requires_grad=True))
    hidden = torch.nn.functional.pad(traced.hidden(torch.tensor(scores)), (0, 1), value=1.0)
    heads = (traced.heads + traced.common)[np.arange(E)[:, None], actions]
    errors = ((heads * hidden[:, :, None]).sum(3) - torch.tensor(targets)).square().mean(2)
    loss = (errors * torch.tensor(importance)).mean(1).sum()
    (loss + networks.GATE_PENALTY * traced.gates.abs().sum()).backward()
    for name, gradient in vars(found).items():
        np.testing.assert_allclose(gradient, getattr(traced, name).grad, atol=1e-10)


def test_slopes_on_all_features_are_left_to_the_regression():
    rng = np.random.default_rng(0)
    contexts, slopes = rng.normal(size=(3000, 30)), rng.normal(0, 0.1, (30, 3))
    chances = softmax(contexts[:, :3], axis=1)
    actions = rng.multinomial(1, chances).argmax(1)
    means = contexts @ slopes
    logs = Logs(contexts, actions, rng.normal(means[np.arange(3000), actions]), chances)

    def error(model):
        fitted = model.fit(Sample(logs).observations, seed=0)
        return (fitted.mean(contexts)[0].T - means).std(axis=1).mean()

    assert error(QUICK) < 1.02 * error(StackedModel(without=["networks", "trees", "effects"]))


def test_features_that_matter_only_in_a_product_pass_the_prescreening():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 4000)).astype(np.float32)
    errors, chances = 0.2 * values[7] * values[250] + rng.normal(size=4000), np.full(300, 1 / 300)
    kept = prescreened(values, chances, errors, np.ones(4000), [slice(None)])
    assert kept[[7, 250]].all()
    assert np.count_nonzero(kept) == MOST_FEATURES
