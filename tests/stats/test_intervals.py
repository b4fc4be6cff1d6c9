import numpy as np
import pytest
from scipy.stats import beta, norm

from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.intervals import MeanSummary, joint_level
from pymoo_offpolicy.stats.scores import Scores, stratified_sum


def scores_of(values, limits=(-100, 100), support=(0, 0)):
    return Scores(values.mean(), values, values, np.array(support, float), np.array(limits, float))


def summary_of(values, **options):
    return MeanSummary.of(scores_of(values, **options), Clusters(len(values)))


def normal(seed, n=5000, mean=0.0, spread=1.0):
    return np.random.default_rng(seed).normal(mean, spread, n)


def test_zeros_and_ones_get_the_clopper_pearson_interval():
    values = np.repeat([0.0, 1.0], [188, 12])
    interval = summary_of(values, limits=(0, 1), support=(-0.06, 0.94)).interval(0.025)
    expected = 0.06, beta.ppf(0.025, 12, 189), beta.isf(0.025, 13, 188)
    assert interval == pytest.approx(expected, abs=2e-4)


def test_a_difference_is_paired_row_by_row():
    shared, own = normal(0, spread=10), normal(1)
    difference = scores_of(shared + own) - scores_of(shared)
    _, lower, upper = MeanSummary.of(difference, Clusters(5000)).interval(0.025)
    assert upper - lower == pytest.approx(2 * norm.isf(0.025) * own.std() / 5000**0.5, rel=0.02)


def test_negating_swaps_the_sides_of_a_partially_identified_quantity():
    values = normal(0, 10)
    negated = Scores(0.5, values, values + 1, np.array([-1, 2]), np.array([0, 3])) * -2
    assert np.allclose([negated.lower, negated.upper], [-2 * values - 2, -2 * values])
    assert (negated.support.tolist(), negated.limits.tolist()) == ([-4, 2], [-6, 0])


def test_strata_add_their_variances_and_nothing_for_the_gap_between_them():
    first, second = normal(0, 3000, mean=50), normal(1, 1000, mean=-7, spread=2)
    strata = [
        (slice(0, 3000), Clusters(3000), scores_of(first)),
        (slice(4000, 5000), Clusters(1000), scores_of(second)),
    ]
    total = stratified_sum(strata, Clusters(5000))
    assert total.lower.mean() == pytest.approx(first.mean() + second.mean())
    variance = first.var(ddof=1) / 3000 + second.var(ddof=1) / 1000
    assert total.lower.var() / 5000 == pytest.approx(variance)


def test_blocks_merge_to_the_interval_of_all_their_rows():
    values = normal(0)
    merged = MeanSummary.merged(summary_of(values[:1000]), summary_of(values[1000:]))
    assert merged.interval(0.025) == pytest.approx(summary_of(values).interval(0.025), abs=5e-4)


def test_a_minimum_has_the_lowest_estimate_and_the_lowest_lower_bound():
    precise, vague = summary_of(normal(0)), summary_of(normal(1, 50, mean=0.5, spread=4))
    assert vague.value > precise.value
    least = MeanSummary.minimum([vague, precise], 2).interval(0.025)
    assert least == (precise.value, vague.lower(0.025), precise.interval(0.0125).upper)


def test_copies_of_an_interval_share_one_error_and_independent_ones_split_it():
    summaries = [summary_of(normal(seed)) for seed in range(4)]
    assert joint_level(summaries[:1] * 4, 0.05) == pytest.approx(0.025, rel=0.02)
    assert joint_level(summaries, 0.05) == pytest.approx((1 - 0.95**0.25) / 2, rel=0.03)
