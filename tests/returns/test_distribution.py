import pickle
from itertools import product

import numpy as np
import pytest
from scipy.special import ndtr

from pymoo_offpolicy.esr import ReturnDistribution
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns import estimate_returns

POINTS = np.array(list(product(np.arange(-1, 6, 0.5), repeat=2)))
FUNCTIONS = "cdf", "survival", "attainment"


def holds(band, truth):
    return ((band.lower - 1e-12 <= truth) & (truth <= band.upper + 1e-12)).all()


def test_the_estimate_is_self_normalised():
    logs = Logs(
        np.empty((4, 0)), [0, 1, 1, 0], [[1, 2], [3, 4], [3, 4], [5, 0]], {0: 0.25, 1: 0.75}
    )
    estimate = estimate_returns([0.5, 0.5], logs)
    assert estimate.distribution.outcomes.tolist() == [[1, 2], [3, 4], [5, 0]]
    assert estimate.distribution.probabilities == pytest.approx([3 / 8, 2 / 8, 3 / 8])
    assert estimate.ess == pytest.approx(3.2)
    assert pickle.loads(pickle.dumps(estimate)).cdf([3, 4]) == estimate.cdf([3, 4])


def test_the_vaccines_distributions_are_recovered(vaccines, bandit_logs):
    logs = bandit_logs(vaccines, 20_000)
    estimates = [estimate_returns(arm, logs).distribution for arm in np.eye(5)]
    for estimate, truth in zip(estimates, vaccines, strict=True):
        assert estimate.probabilities == pytest.approx(truth.probabilities, abs=0.02)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("n", [10, 300])
def test_the_band_covers_under_heavy_weights(vaccines, bandit_logs, whole, n):
    arms = [
        ReturnDistribution(X.outcomes, X.probabilities, maximize=[True, False]) for X in vaccines
    ]
    covered = 0
    for seed in range(40):
        logs = bandit_logs(arms[1:3], n, seed=seed, logger=[0.95, 0.05], whole=whole)
        estimate = estimate_returns([0, 1], logs)
        covered += all(
            holds(getattr(estimate, f)(POINTS), getattr(arms[2], f)(POINTS)) for f in FUNCTIONS
        )
    assert covered >= 38


@pytest.mark.parametrize("m", [2, 3, 4])
def test_the_band_covers_continuous_rewards_and_is_narrow(m):
    rng = np.random.default_rng(m)
    n = 50_000
    contexts = rng.integers(2, size=n)
    logger = np.array([[0.7, 0.3], [0.4, 0.6]])[contexts]
    actions = (rng.random(n) < logger[:, 1]).astype(int)
    rewards = rng.normal(size=(n, m)) + (contexts + 2 * actions)[:, None]
    logs = Logs(np.empty((n, 0)), actions, rewards, logger)
    estimate = estimate_returns(np.eye(2)[contexts], logs)
    points = rng.normal(1.5, 2, size=(100, 1)) + rng.normal(size=(100, m))
    for band, sign in (estimate.cdf(points), 1), (estimate.survival(points), -1):
        truth = np.mean([ndtr(sign * (points - mean)).prod(axis=1) for mean in (0, 3)], axis=0)
        assert holds(band, truth)
        assert band.estimate == pytest.approx(truth, abs=0.015)
        assert (band.upper - band.lower).max() < 0.08


def test_a_known_logger_bounds_an_unseen_event_closely(vaccines, bandit_logs):
    known, unknown = (
        estimate_returns(np.eye(5)[0], bandit_logs(vaccines, 5000, whole=whole)).survival([9, 9])
        for whole in (True, False)
    )
    assert known.upper < 0.02 < unknown.upper


def test_copies_within_a_group_add_no_evidence(vaccines, bandit_logs):
    once, repeated = (
        estimate_returns(np.eye(5)[2], bandit_logs(vaccines, 500, copies=copies)).cdf(POINTS)
        for copies in (1, 20)
    )
    assert np.array(repeated) == pytest.approx(np.array(once))


def test_unsupported_mass_gets_no_credit():
    rewards = np.tile([1.0, 2.0], (2000, 1))
    logs = Logs(
        np.empty((2000, 0)),
        np.arange(2000) % 2,
        rewards,
        np.tile([0.5, 0.5, 0], (2000, 1)),
        maximize=[True, False],
        bounds={"y1": (-5, 5), "y2": (0, 10)},
    )
    estimate = estimate_returns([0.7, 0, 0.3], logs)
    assert estimate.unsupported == pytest.approx(0.3)
    assert estimate.distribution.outcomes.tolist() == [[-5, 10], [1, 2]]
    chance, lower, upper = estimate.attainment([1, 2])
    assert 0.55 < lower < chance == pytest.approx(0.7)
    assert upper == 1
    assert estimate.attainment([5, 0]).upper > 0.3

    blind = estimate_returns([0, 0, 1], logs)
    assert blind.ess == 0
    assert blind.attainment([1, 2]) == (0, 0, 1)


def test_the_band_allows_for_contexts_where_the_action_was_never_possible():
    rng = np.random.default_rng(0)
    contexts = rng.integers(2, size=4000)
    actions = contexts * rng.integers(2, size=4000)
    logs = Logs(contexts[:, None], actions, contexts, np.where(contexts, 0.5, 1))
    assert holds(estimate_returns([0, 1], logs).attainment([1]), 0.5)


def test_bad_input_is_named(vaccines, bandit_logs):
    logs = bandit_logs(vaccines, 100)
    for confidence in 95, 1, "95%":
        with pytest.raises(ValueError, match="confidence"):
            estimate_returns(np.eye(5)[0], logs, confidence=confidence)
    with pytest.raises(ValueError, match="2 objectives"):
        estimate_returns(np.eye(5)[0], logs).cdf([1, 2, 3])
    wrong = Logs(np.empty((1000, 0)), np.arange(1000) % 2, np.ones(1000), np.full(1000, 0.1))
    with pytest.raises(ValueError, match="propensities contradict"):
        estimate_returns([1, 0], wrong)
