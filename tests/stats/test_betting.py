import numpy as np
import pytest
from scipy.stats import binom

from pymoo_offpolicy.stats.betting import Bets


@pytest.mark.parametrize("n", [5, 200, 5000])
@pytest.mark.parametrize("p", [0.001, 0.05, 0.5])
def test_the_exact_chance_of_error_for_a_scaled_coin_is_within_the_level(n, p):
    bets = Bets(n, None, confidence=0.9, log_claims=0)
    heads = np.arange(n + 1)
    log_wealth = heads[:, None] * bets.log_wealth(np.array([1 / p]))
    bounds = bets.lower(log_wealth, bets.stakes).max(axis=1)
    assert binom.pmf(heads, n, p)[bounds > 1].sum() <= 0.1
    assert bounds[round(n * p)] > 1 - 4 / np.sqrt(n * p)


@pytest.mark.parametrize("j", [0, 5, 9])
def test_credits_never_overstate_the_wealth_of_a_subset(j):
    rng = np.random.default_rng(j)
    groups = np.arange(300) % 40
    base, values = rng.exponential(size=(2, 300))
    bets = Bets(300, groups, confidence=0.95, log_claims=0)
    credits = bets.credits(values, bets.stakes[j], base=base)

    def gain(rows):
        return bets.log_wealth(base + values * rows)[j] - bets.log_wealth(base)[j]

    scattered, whole_groups = rng.random(300) < 0.5, groups < 15
    assert credits[scattered].sum() < gain(scattered)
    assert credits[whole_groups].sum() == pytest.approx(gain(whole_groups))


def test_the_bound_on_a_constant_is_near_it_and_clusters_of_copies_count_once():
    values = np.random.default_rng(0).exponential(size=400)
    bets = Bets(400, None, confidence=0.95, log_claims=0)
    assert 0.98 < bets.lower_bound(np.ones(400)) < 1
    copies = Bets(2000, np.arange(2000) // 5, confidence=0.95, log_claims=0)
    assert copies.lower_bound(values.repeat(5)) == pytest.approx(bets.lower_bound(values))
