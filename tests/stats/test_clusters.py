import numpy as np
import pytest

from pymoo_offpolicy.stats.clusters import FOLDS, Clusters


def test_folds_keep_clusters_whole_and_hold_equally_many():
    groups = 7 * np.random.default_rng(0).integers(10 * FOLDS, size=2000)
    pairs = np.unique(np.column_stack([groups, Clusters(2000, groups).folds()]), axis=0)
    assert np.bincount(pairs[:, 1]).tolist() == [10] * FOLDS


def test_the_design_effect_of_copies_is_their_number():
    residuals = np.random.default_rng(0).normal(size=50).repeat(6)
    assert Clusters(300, np.arange(300) // 6).design_effect(residuals) == pytest.approx(6)
    assert Clusters(300).design_effect(residuals) == 1


def test_a_subset_is_numbered_again():
    clusters = Clusters(5, np.array([0, 1, 2, 2, 3])).take(np.array([2, 3, 4]))
    assert clusters.sizes.tolist() == [2, 1]
