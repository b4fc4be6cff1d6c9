import moocore
import numpy as np
import pytest
import torch

from pymoo_offpolicy import hypervolume

EXACT = ["sweep", "inclusion-exclusion"]
METHODS = [*EXACT, "scalarisation", "box-scalarisation"]


def front(K, m, seed=0):
    """K points of which none dominates another."""
    points = abs(np.random.default_rng(seed).normal(size=(K, m))) + 0.05
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def exact(points, reference=0):
    return moocore.hypervolume(points, ref=reference, maximise=True)


@pytest.mark.parametrize("method", ["auto", *EXACT])
@pytest.mark.parametrize("m", [2, 3, 4, 5])
def test_ten_points_equal_moocore(m, method):
    points, reference = front(10, m), -np.arange(m) / 10
    volume = hypervolume(points, reference, method=method)
    assert float(volume) == pytest.approx(exact(points, reference), rel=1e-12)


@pytest.mark.parametrize(("K", "m"), [(100, 3), (1000, 2), (30, 5), (10, 8)])
def test_large_sets_equal_moocore(K, m):
    points = front(K, m)
    assert float(hypervolume(points, np.zeros(m))) == pytest.approx(exact(points), rel=1e-11)


@pytest.mark.parametrize("method", EXACT)
def test_ties_duplicates_and_points_below_the_reference(method):
    rng = np.random.default_rng(0)
    for _ in range(200):
        m = rng.integers(1, 5)
        points = rng.integers(-1, 4, (rng.integers(1, 9), m))
        cells = np.indices([3] * m).reshape(m, -1).T
        covered = (cells[:, None] < points).all(2).any(1).sum()
        assert hypervolume(points, np.zeros(m), method=method) == covered


@pytest.mark.parametrize("method", METHODS)
def test_points_that_add_nothing_change_nothing_and_have_no_gradient(method):
    points = front(5, 3)
    idle = [0.9 * points[0], [100, 100, -1], [100, 0, 100], [-np.inf, 1, 1]]
    values = torch.tensor(np.vstack([points, idle]), requires_grad=True)
    volume = hypervolume(values, np.zeros(3), method=method)
    assert volume.item() == pytest.approx(hypervolume(points, np.zeros(3), method=method).item())
    assert torch.autograd.grad(volume, values)[0][5:].abs().max() < 1e-12


@pytest.mark.parametrize("method", METHODS)
def test_order_units_and_origin_do_not_matter(method):
    points, scales, shift = front(6, 3), np.array([1e-3, 5, 1e4]), np.array([1, -20, 300])
    moved = hypervolume(points[::-1] * scales + shift, shift, method=method)
    assert moved / scales.prod() == pytest.approx(hypervolume(points, np.zeros(3), method=method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("m", [1, 2, 3, 4])
def test_gradients_equal_finite_differences(m, method):
    values = torch.tensor(np.random.default_rng(m).random((5, m)), requires_grad=True)
    reference = torch.full((m,), 0.1, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda *args: hypervolume(*args, method=method), (values, reference), eps=1e-8
    )


@pytest.mark.parametrize("method", METHODS)
def test_duplicates_share_the_gradient_of_one_point(method):
    def gradient(points):
        values = torch.tensor(points, requires_grad=True)
        return torch.autograd.grad(hypervolume(values, np.zeros(3), method=method), values)[0]

    points = front(4, 3)
    doubled = gradient(np.vstack([points, points]))
    torch.testing.assert_close(doubled[:4] + doubled[4:], gradient(points))


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_equals_its_sets_one_by_one(method):
    sets = np.random.default_rng(0).random((3, 40, 4, 3)) - 0.1
    singly = [[hypervolume(each, np.zeros(3), method=method) for each in row] for row in sets]
    torch.testing.assert_close(hypervolume(sets, np.zeros(3), method=method), torch.tensor(singly))


@pytest.mark.parametrize("method", METHODS)
def test_no_points_and_no_volume(method):
    assert hypervolume(np.empty((0, 3)), np.zeros(3), method=method) == 0
    assert hypervolume(np.empty((0, 2, 3)), np.zeros(3), method=method).shape == (0,)
    assert hypervolume(-front(4, 3), np.zeros(3), method=method) == 0


@pytest.mark.parametrize("method", METHODS)
def test_single_precision_is_kept_and_is_accurate(method):
    points = torch.tensor(front(12, 3))
    single = hypervolume(points.float(), torch.zeros(3), method=method)
    torch.testing.assert_close(single, hypervolume(points, torch.zeros(3), method=method).float())


@pytest.mark.parametrize(("m", "error"), [(1, 1e-12), (2, 2e-4), (3, 0.005), (4, 0.01), (6, 0.05)])
def test_the_scalarisation_has_the_right_constant_and_a_small_error(m, error):
    assert hypervolume(np.ones((1, m)), np.zeros(m), method="scalarisation") == pytest.approx(
        1, rel=error
    )
    for seed in range(10):
        points = front(10, m, seed)
        estimate = hypervolume(points, np.zeros(m), method="scalarisation")
        assert estimate == pytest.approx(exact(points), rel=error)


def test_directions_over_the_box_are_precise_in_ten_objectives():
    for seed in range(5):
        points = 0.5 + front(12, 10, seed)
        estimate = hypervolume(points, np.zeros(10), method="box-scalarisation")
        assert estimate == pytest.approx(exact(points), rel=0.02)


def test_auto_estimates_what_is_too_large_to_compute():
    points = front(400, 5)
    assert hypervolume(points, np.zeros(5)) == pytest.approx(exact(points), rel=0.02)


def test_read_only_arrays_raise_no_warning(recwarn):
    assert hypervolume(np.broadcast_to(2.0, (1, 2)), np.broadcast_to(0.0, 2)) == 4
    assert not recwarn


@pytest.mark.parametrize(
    ("values", "reference", "method", "message"),
    [
        ([1, 2], [0, 0], "auto", "K×m"),
        ([[1, 2]], [0, 0, 0], "auto", "K×m"),
        ([[]], [], "auto", "K×m"),
        ([[1, np.nan]], [0, 0], "auto", "NaN"),
        ([[1, np.inf], [2, 1]], [0, 0], "auto", "infinit"),
        ([[1, 2]], [0, 0], "exact", "method must be"),
        (np.ones((40, 2)), [0, 0], "inclusion-exclusion", "limit"),
        (np.ones((40, 6)), [0] * 6, "sweep", "limit"),
    ],
)
def test_bad_input_is_refused(values, reference, method, message):
    with pytest.raises(ValueError, match=message):
        hypervolume(values, reference, method=method)
