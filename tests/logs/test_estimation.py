import numpy as np
import pytest

from pymoo_offpolicy.logs import Logs


def estimate(contexts, actions, **options):
    return Logs(contexts, actions, np.zeros(len(actions)), "estimate", **options)


@pytest.mark.parametrize("logger", ["softmax", "checkerboard", "epsilon-greedy"])
def test_estimates_follow_the_logger(decisions, logger):
    contexts, actions, p = decisions(logger, 2000)
    logs = estimate(contexts, actions)
    shares = np.bincount(actions)[actions] / len(actions)
    assert abs(logs.propensities - p).mean() < 0.4 * abs(shares - p).mean()
    assert logs.propensities_estimated
    assert logs.split(seed=0)[1].propensities_estimated
    assert logs.distribution is None


@pytest.mark.parametrize("logger", ["fixed line", "fixed ring", "fixed rare"])
def test_a_deterministic_logger_is_refused(decisions, logger):
    contexts, actions, _ = decisions(logger, 600)
    with pytest.raises(ValueError, match="deterministic"):
        estimate(contexts, actions)


def test_an_action_is_unsupported_where_it_never_occurs(decisions):
    contexts, actions, _ = decisions("gap", 3000)
    supported = estimate(contexts, actions).supported
    assert supported[contexts[:, 0] < 0].mean() > 0.99
    assert supported[contexts[:, 0] > 0, 2].mean() < 0.25


def test_no_row_is_predicted_from_its_own_group(decisions):
    contexts, actions, p = (np.repeat(v, 10, axis=0) for v in decisions("skewed", 100))
    logs = estimate(contexts, actions, groups=np.repeat(np.arange(100), 10))
    assert abs(logs.propensities - p).mean() < 0.1
    with pytest.raises(ValueError, match="deterministic"):
        estimate(contexts, actions)


def test_estimates_respect_availability():
    available = ~np.eye(3, dtype=bool)[np.arange(900) % 3]
    actions = np.random.default_rng(0).multinomial(1, available / 2).argmax(axis=1)
    logs = estimate(np.zeros((900, 0)), actions, available=available)
    np.testing.assert_allclose(logs.propensities, 0.5, atol=0.06)
    np.testing.assert_array_equal(logs.supported, available)


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="10 rows for each action"):
        estimate(np.arange(100), np.arange(100))


def test_a_small_region_in_which_an_action_never_occurs_is_unsupported():
    """Its 45 rows would have held about 15 cases, which a smooth model would not notice."""
    rng = np.random.default_rng(0)
    x = rng.permutation(1000)
    actions = np.where(x < 45, rng.integers(2, size=1000), rng.integers(3, size=1000))
    supported = Logs(x * 1.0, actions, rng.random(1000), "estimate").supported
    assert not supported[x < 45, 2].any()
    assert supported[x > 60].all()
