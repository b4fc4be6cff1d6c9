import numpy as np
import pytest

from pymoo_offpolicy.stats.clusters import FOLDS, Clusters


def test_folds_keep_clusters_whole_and_hold_equally_many():
    groups = 7 * np.random.default_rng(0).integers(10 * FOLDS, size=2000)
    pairs = np.unique(np.column_stack([groups, Clusters(2000, groups).folds()]), axis=0)
    assert np.bincount(pairs[:, 1]).tolist() == [10] * FOLDS


@pytest.mark.parametrize("seed", range(3))
def test_folds_of_shuffled_rows_do_not_follow_their_first_order(seed):
    first = np.random.default_rng(seed).permutation(4000)
    periodic = Clusters(4000).folds()[first % FOLDS == 0]
    assert np.bincount(periodic, minlength=FOLDS) == pytest.approx(4000 / FOLDS**2, rel=0.2)


def test_the_design_effect_of_copies_is_their_number():
    residuals = np.random.default_rng(0).normal(size=50).repeat(6)
    assert Clusters(300, np.arange(300) // 6).design_effect(residuals) == pytest.approx(6)
    assert Clusters(300).design_effect(residuals) == 1


def test_a_subset_is_numbered_again():
    clusters = Clusters(5, np.array([0, 1, 2, 2, 3])).take(np.array([2, 3, 4]))
    assert clusters.sizes.tolist() == [2, 1]


def unseen(sizes, residuals):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return Clusters(len(groups), groups).unseen_totals(np.array([-1.0, 2.0]), residuals(groups))


def alternating(groups):
    return (-1.0) ** np.arange(len(groups))


def test_an_unseen_cluster_is_of_the_mean_size_unless_a_few_dominate():
    assert unseen([10] * 50, alternating).tolist() == [-10, 20]
    assert unseen([10] * 190 + [50] * 10, alternating).tolist() == [-12, 24]
    assert unseen([2] * 50 + [1000], alternating) == pytest.approx([-1000, 2000], abs=1)
    assert unseen([1] * 500 + [100] * 5, alternating) == pytest.approx([-100, 200], rel=0.05)


def test_an_unseen_cluster_of_copies_is_as_extreme_as_any_that_was_seen():
    assert unseen([10] * 190 + [50] * 10, lambda groups: (-1.0) ** groups).tolist() == [-50, 50]
