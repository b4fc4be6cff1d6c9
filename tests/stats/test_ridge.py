import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pymoo_offpolicy.stats import ridge as module
from pymoo_offpolicy.stats.ridge import ridge


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_at_one_penalty_it_is_scikit_learns(monkeypatch, intercept, weighted):
    monkeypatch.setattr(module, "PENALTIES", np.array([0.3]))
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, size=(100, 4)), rng.normal(2, size=(100, 2))
    weights = 1e4 * rng.random(100) if weighted else np.ones(100)
    theirs = Ridge(0.3 * weights.sum(), fit_intercept=intercept).fit(x, y, weights)
    expected = np.vstack([theirs.intercept_, theirs.coef_.T]) if intercept else theirs.coef_.T
    np.testing.assert_allclose(ridge(x, y, weights, intercept=intercept), expected)


def test_it_keeps_a_signal_and_shrinks_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(200, 20)), rng.normal(size=200)
    np.testing.assert_allclose(ridge(x, 3 + 2 * x[:, 0] + noise / 100)[:3], [3, 2, 0], atol=0.01)
    assert np.linalg.norm(ridge(x, noise)[1:]) < np.linalg.norm(np.linalg.lstsq(x, noise)[0]) / 2


def test_copies_of_rows_with_their_design_effect_change_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 10))
    y = x.sum(axis=1) / 4 + rng.normal(size=60)
    copied = ridge(x.repeat(20, axis=0), y.repeat(20), design_effect=20)
    np.testing.assert_allclose(copied, ridge(x, y))
