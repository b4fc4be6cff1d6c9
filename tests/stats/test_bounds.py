import numpy as np
import pytest
from scipy.stats import beta

from pymoo_offpolicy.stats.bounds import OneSidedStatistic, gaffke_bound


@pytest.mark.parametrize(("n", "k"), [(5, 5), (20, 3), (1000, 10), (200_000, 2), (200_000, 90_000)])
@pytest.mark.parametrize("alpha", [0.1, 1e-3, 1e-8])
def test_zeros_and_ones_give_clopper_pearson(n, k, alpha):
    values = np.repeat([0.0, 1.0], [n - k, k])
    assert gaffke_bound(values, 0.0, alpha) == pytest.approx(
        beta.ppf(alpha, k, n - k + 1), rel=0.03
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_it_is_the_quantile_of_dirichlet_reweighting(sign):
    rng = np.random.default_rng(0)
    values = sign * rng.lognormal(0, 1.5, 30)
    worst = values.min() - 2
    means = rng.dirichlet(np.ones(31), 100_000) @ np.append(values, worst)
    assert np.mean(means < gaffke_bound(values, worst, 0.02)) == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("cuts", [[], [3, 400, 20_000]])
def test_pooling_values_and_merging_blocks_change_nothing_that_matters(cuts):
    values = np.sort(np.random.default_rng(0).pareto(1.5, 50_000))
    blocks = np.split(values, cuts)
    sides = [OneSidedStatistic.of(each.mean(), each - each.mean()) for each in blocks]
    side = OneSidedStatistic.merged(sides, np.array([len(each) for each in blocks]) / len(values))
    margin = values.mean() - gaffke_bound(values, values.mean(), 1e-3)
    assert values.mean() - side.lower_bound(1e-3) == pytest.approx(margin, rel=0.002)
    assert side.standard_error == pytest.approx(values.std() / np.sqrt(len(values)), rel=0.05)
    assert len(side.deviations) < 1000


def test_it_follows_the_units_of_the_values():
    values = np.random.default_rng(0).random(100)
    bound = gaffke_bound(values, 0.0, 0.01)
    assert gaffke_bound(1e-12 * values, 0.0, 0.01) == pytest.approx(1e-12 * bound, rel=1e-6, abs=0)
    assert gaffke_bound(values + 1e6, 1e6, 0.01) - 1e6 == pytest.approx(bound)


def test_a_sample_at_the_worst_value_has_it_as_its_bound():
    assert gaffke_bound(np.full(10, 2.0), 2.0, 0.05) == 2.0
