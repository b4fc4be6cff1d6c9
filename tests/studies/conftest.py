import pytest

from pymoo_offpolicy.studies import Grid, Study, run_study


@pytest.fixture(scope="session")
def small_study():
    grid = Grid(["zdt1", "dtlz2"], ["pessHVI", "NSGA-II", "Random"], n=60, K=3, seeds=2)
    return Study(grid, generations=8)


@pytest.fixture(scope="session")
def serial(small_study, tmp_path_factory):
    """The folder and the results of the small study, run in this process."""
    folder = tmp_path_factory.mktemp("serial")
    return folder, run_study(small_study, folder, workers=1)
