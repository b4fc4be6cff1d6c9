import pytest

from pymoo_offpolicy.studies import Grid, Study, run_study


@pytest.mark.parametrize(("m", "K"), [(2, 5), (3, 2), (3, 4)])
def test_a_study_takes_the_algorithms_that_need_directions(tmp_path, m, K):
    grid = Grid("dtlz2", ["MOEA/D", "NSGA-III"], n=50, m=m, K=K, seeds=1)
    table = run_study(Study(grid, generations=3), tmp_path, workers=1).table
    assert table.error.isna().all()
    assert table.evaluations.tolist() == [3 * K, 3 * K]
