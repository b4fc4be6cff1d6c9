"""What every registered estimator must do, and each one's formula written out in NumPy."""

import pickle

import numpy as np
import pytest
import torch
from scipy.special import softmax

from pymoo_offpolicy import Logs, OffPolicyProblem
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.problem import valuation

NAMES = [
    name
    for name, claims in registry.registered("estimators").items()
    if claims[0].module.startswith("pymoo_offpolicy.")
]
N, A, COSTS = 240, 3, np.array([0.0, 1.0, 3.0])
RNG = np.random.default_rng(0)
CONTEXTS, X = RNG.normal(size=(N, 2)), RNG.normal(size=(4, 2 * A))
SCORES = (CONTEXTS - CONTEXTS.mean(0)) / CONTEXTS.std(0)
AVAILABLE = np.column_stack([np.ones((N, 2), dtype=bool), RNG.random(N) < 0.7])
LOGGER = RNG.uniform(0.2, 1, (N, A)) * AVAILABLE
LOGGER /= LOGGER.sum(1, keepdims=True)
MEANS = np.tanh(CONTEXTS @ RNG.normal(size=(2, 2 * A))).reshape(N, A, 2) + np.array([1, -2])
LOGITS = np.einsum("kad,td->kta", X.reshape(-1, A, 2), CONTEXTS)
PROBABILITIES = softmax(np.where(AVAILABLE, LOGITS, -np.inf), axis=2)


def draw(seed):
    rng = np.random.default_rng(seed)
    actions = rng.multinomial(1, LOGGER).argmax(1)
    return actions, MEANS[np.arange(N), actions] + rng.normal(0, 0.3, (N, 2))


ACTIONS, REWARDS = draw(1)


def make(estimator, actions=ACTIONS, rewards=REWARDS, dtype=torch.float64, **options):
    logs = Logs(
        CONTEXTS, actions, rewards, LOGGER, available=AVAILABLE, costs={"cost": COSTS}, **options
    )
    return OffPolicyProblem(
        logs=logs, estimator=estimator, policy=np.copy, ref_point=[9] * 3, dtype=dtype
    )


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def problem(name):
    return make(name)


def cross_fitted(sample):
    rows, forecasts = sample.observations, np.empty((N, A, 2))
    for fold in range(3):
        held_out = rows.folds(3) == fold
        model = StackedModel().fit(rows.take(~held_out), sample.seed)
        forecasts[sample.order[held_out]] = model.mean(rows.contexts[held_out]).T
    return forecasts


def ridge_forecasts():
    """m×A×N: posterior means on the whole design matrix, after six of MacKay's updates."""

    def designs(scores):
        features = np.c_[np.ones(N), scores / np.sqrt(2)]
        return np.stack([np.kron(np.r_[np.eye(A)[a], 1], features) for a in range(A)])

    # The fit keeps the standardised contexts in single precision.
    design = designs(SCORES.astype(np.float32).astype(float))[ACTIONS, np.arange(N)]
    targets = (REWARDS - REWARDS.mean(0)) / REWARDS.std(0)
    # Each action has an intercept and two slopes of its own, and the last three terms are shared.
    kinds, groups = np.eye(4)[[0, 1, 1] * A + [2, 3, 3]], np.eye(6)[[0, 1, 2] * A + [3, 4, 5]]
    first = np.array([0.002, 0.0005, 100, 0.01])
    of_kinds, of_groups, noises = np.array([first, first]), np.ones(6), np.ones(2)
    for _ in range(6):
        ratios = (of_kinds @ kinds.T) * (groups @ of_groups) / noises[:, None]
        covariances = np.linalg.inv([design.T @ design + np.diag(1 / each) for each in ratios])
        weights = np.matvec(covariances, targets.T @ design)
        determined = 1 - covariances.diagonal(0, 1, 2) / ratios
        noises = np.square(targets - design @ weights.T).sum(0) / (N - determined.sum(1))
        of_kinds = (weights**2 @ kinds + first) / (determined @ kinds + 1)
        sizes = (weights**2 / (of_kinds @ kinds.T)).sum(0)
        of_groups = (sizes @ groups + 4) / (determined.sum(0) @ groups + 4)
    return (REWARDS.mean(0) + REWARDS.std(0) * (designs(SCORES) @ weights.T)).transpose(2, 0, 1)


def by_hand(name, sample):
    ratios = PROBABILITIES / np.where(AVAILABLE, LOGGER, 1)
    w = ratios[:, np.arange(N), ACTIONS]
    match name:
        case "ips":
            return w @ REWARDS / N
        case "pessimistic-ips":
            return w @ REWARDS / N - 0.2 * np.linalg.norm(ratios.max(2), axis=1)[:, None] / N
        case "snips":
            return w @ REWARDS / w.sum(1, keepdims=True)
        case "log-smoothing":
            low, spread = REWARDS.min(0), np.ptp(REWARDS, axis=0)
            terms = np.log(1 + w[..., None] * (REWARDS - low) / spread / np.sqrt(N))
            return low + spread * np.sqrt(N) * terms.mean(1)
        case "dm":
            return np.einsum("kta,tam->km", PROBABILITIES, cross_fitted(sample)) / N
        case "dr":
            errors = REWARDS - cross_fitted(sample)[np.arange(N), ACTIONS]
            return by_hand("dm", sample) + w @ errors / N
        case "ridge":
            return np.einsum("kta,mat->km", PROBABILITIES, ridge_forecasts()) / N
        case "pessimistic-model":
            lower = StackedModel().fit(sample.observations, sample.seed).lower(CONTEXTS).T
            return np.einsum("kta,tam->km", PROBABILITIES, lower) / N
    pytest.fail(f"write out the formula of {name!r} here")


def test_it_equals_its_formula(name, problem):
    F = problem.evaluate(X)
    np.testing.assert_allclose(-F[:, :2], by_hand(name, problem.valuation.sample), rtol=1e-9)
    np.testing.assert_allclose(F[:, 2], PROBABILITIES.mean(1) @ COSTS, rtol=1e-9)


def test_its_gradient_equals_finite_differences(problem):
    dF = problem.evaluate(X, return_values_of=["dF"])
    steps = 1e-6 * np.eye(X.shape[1])
    slopes = [(problem.evaluate(X + step) - problem.evaluate(X - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(dF, np.stack(slopes, axis=2), atol=1e-7)


def test_chunks_give_what_the_whole_gives(problem, monkeypatch):
    whole = problem.evaluate(X, return_values_of=["F", "dF"])
    monkeypatch.setitem(valuation.CHUNK_CELLS, "cpu", 200)
    monkeypatch.setattr(valuation, "POLICIES_AT_ONCE", 3)
    chunked = problem.evaluate(X, return_values_of=["F", "dF"])
    for ours, theirs in zip(chunked, whole, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_minimising_minus_y_is_maximising_y(name, problem):
    flipped = make(name, rewards=REWARDS * [1, -1], maximize=[True, False])
    np.testing.assert_allclose(flipped.evaluate(X), problem.evaluate(X), atol=1e-12)


def test_single_precision_agrees(name, problem):
    single = make(name, dtype=torch.float32)
    np.testing.assert_allclose(single.evaluate(X), problem.evaluate(X), atol=1e-5)


def test_extreme_policies_have_finite_values_and_gradients(name):
    F, dF = make(name, dtype=torch.float32).evaluate(1e3 * X, return_values_of=["F", "dF"])
    assert np.isfinite(F).all()
    assert np.isfinite(dF).all()


def test_it_survives_pickling(problem):
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(problem)).evaluate(X), problem.evaluate(X)
    )


@pytest.mark.parametrize("shifting", [name for name in NAMES if name.split("-")[-1] != "ips"])
def test_rewards_far_from_zero_lose_no_precision(shifting):
    far = make(shifting, rewards=REWARDS + 1e7, dtype=torch.float32).evaluate(X)
    np.testing.assert_allclose(far[:, :2] + 1e7, make(shifting).evaluate(X)[:, :2], atol=1e-4)


@pytest.mark.parametrize("shifting", [name for name in NAMES if name.split("-")[-1] != "ips"])
def test_a_constant_reward_is_estimated_as_itself(shifting):
    F = make(shifting, rewards=np.column_stack([REWARDS[:, 0], np.full(N, 7.0)])).evaluate(X)
    np.testing.assert_allclose(F[:, 1], -7, atol=1e-3)


def test_ips_is_unbiased():
    estimates = np.array([-make("ips", *draw(seed)).evaluate(X)[:, :2] for seed in range(300)])
    truth = np.einsum("kta,tam->km", PROBABILITIES, MEANS) / N
    standard_errors = estimates.std(0) / np.sqrt(len(estimates))
    assert (abs(estimates.mean(0) - truth) < 3.5 * standard_errors).all()
    assert standard_errors.max() < 0.01
