import numpy as np
import pytest
from scipy.stats import norm

from pymoo_offpolicy.stats.joint import max_t_level_of_sketches


def test_independent_bounds_get_sidaks_level_and_copies_count_once():
    level = 1 - 0.95 ** (1 / 10)
    assert max_t_level_of_sketches(np.eye(10), 0.05) == pytest.approx(level, rel=0.02)
    copies = np.eye(10).repeat(3, axis=0)
    assert max_t_level_of_sketches(copies, 0.05) == pytest.approx(level, rel=0.02)


def test_comparisons_with_one_control_get_dunnetts_critical_value():
    sketches = np.column_stack([np.eye(5), -np.ones(5)])
    assert norm.isf(max_t_level_of_sketches(sketches, 0.05)) == pytest.approx(2.23, abs=0.015)
