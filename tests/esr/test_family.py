import pickle

import numpy as np
import pytest

from pymoo_offpolicy.esr import monotone_utilities


@pytest.mark.parametrize("m", range(2, 12))
def test_the_family_is_small_monotone_and_even_handed(m):
    family = monotone_utilities(np.zeros(m), np.ones(m))
    assert 12 <= len({u.name for u in family}) == len(family) <= 24
    rng = np.random.default_rng(m)
    y = rng.normal(size=(50, m))
    values = np.array([u(y) for u in family])
    assert (np.array([u(y + rng.random((50, m))) for u in family]) > values).all()
    shuffled = np.array([u(np.roll(y, 1, axis=1)) for u in family])
    assert np.sort(shuffled, axis=0) == pytest.approx(np.sort(values, axis=0))
    for wanted in [y.min(axis=1), y.mean(axis=1), *y.T]:
        assert np.isclose(values, wanted).all(axis=1).sum() == 1


def test_units_and_directions_do_not_matter():
    worst, best = np.array([100, -3, 0]), np.array([20, 5, 1e-6])
    scores = np.random.default_rng(0).random((4, 5, 3))
    plain = monotone_utilities([0, 0, 0], [1, 1, 1])
    for u, v in zip(monotone_utilities(worst, best), plain, strict=True):
        assert u(worst + scores * (best - worst)) == pytest.approx(v(scores))
        assert [u(worst), u(best)] == pytest.approx([0, 1])


def test_utilities_pickle_and_carry_the_objectives_names():
    family = monotone_utilities([0, 1], [1, 0], names=["visit", "emails"])
    assert pickle.loads(pickle.dumps(family)) == family
    assert [u.name for u in family[:2]] == ["linear(visit 1)", "linear(visit 0.875, emails 0.125)"]


def test_one_objective_has_one_utility():
    assert [u.name for u in monotone_utilities([0], [1])] == ["linear(y1 1)"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: monotone_utilities([0, 1], [1, 1]), "differ.*'y2'"),
        (lambda: monotone_utilities([0, 0], [np.inf, 1]), "finite.*'y1'"),
        (lambda: monotone_utilities([0, 0], [1]), "one value for each objective"),
        (lambda: monotone_utilities([0, 0], [1, 1], names=["a"]), "names has 1"),
        (lambda: monotone_utilities([0, 0], [1, 1])[0]([[1], [2]]), "2 objectives"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
