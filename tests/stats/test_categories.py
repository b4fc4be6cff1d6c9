import numpy as np
import pytest

from pymoo_offpolicy.stats.categories import cross_fitted_means, shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters

CODES, ROWS = np.arange(8000) // 4, Clusters(8000)


@pytest.fixture
def values():
    rng = np.random.default_rng(0)
    return rng.normal(size=2000)[CODES] + 2 * rng.normal(size=8000)


def test_four_rows_with_four_times_the_variance_are_shrunk_by_half(values):
    means, raw = shrunken_means(CODES, 2001, values, ROWS), values.reshape(-1, 4).mean(axis=1)
    assert np.polyfit(raw, means[:-1], 1)[0] == pytest.approx(0.5, abs=0.04)
    assert means[-1] == pytest.approx(values.mean())


def test_a_cross_fitted_mean_does_not_see_its_own_cluster(values):
    clusters = Clusters(8000, np.arange(8000) // 2)
    shared = np.random.default_rng(1).normal(size=4000).repeat(2)
    means = cross_fitted_means(CODES, 2000, values + shared, clusters)
    assert abs(np.corrcoef(means, shared)[0, 1]) < 0.04 < np.corrcoef(means, values)[0, 1]


@pytest.mark.parametrize("means", [shrunken_means, cross_fitted_means])
def test_weights_count_in_proportion_and_their_scale_does_not(values, means):
    plain = means(CODES, 2000, values, ROWS)
    np.testing.assert_allclose(means(CODES, 2000, values, ROWS, np.full(8000, 50.0)), plain)
    weights = np.where(values > 0, 5.0, 1.0)
    weighted = means(CODES, 2000, values, ROWS, weights)
    assert weighted.mean() == pytest.approx(np.average(values, weights=weights), abs=0.15)
