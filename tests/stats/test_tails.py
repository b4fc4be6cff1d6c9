import numpy as np
import pytest

from pymoo_offpolicy.stats.tails import Tails, extremes, hill_index


def pareto(index, n=250_000):
    return (np.arange(1, n + 1) / (n + 1)) ** -index


@pytest.mark.parametrize("index", [0.2, 0.5, 1.5])
def test_hills_estimate_is_the_index_of_a_pareto_tail(index):
    assert hill_index(7 * pareto(index), 250_000) == pytest.approx(index, rel=0.01)


def test_a_new_maximum_has_the_mean_of_the_tail_beyond_the_old_one():
    values = np.r_[np.zeros(300_000), pareto(0.5)]
    assert extremes(Tails.of(values)) == pytest.approx([0, 2 * values.max()], rel=0.01)
    assert extremes(Tails.of(-(values**3))).tolist() == [-np.inf, 0]
