import gc
import os
from pathlib import Path

import matplotlib
import pytest
from pymoo.problems.many.dtlz import DTLZ2

from pymoo_offpolicy import OffPolicyProblem, simulate_logs

matplotlib.use("Agg")
PUBLIC_DATA = Path(os.environ.get("PUBLIC_DATA", "data")).resolve()


@pytest.fixture(scope="session")
def public_data():
    """Give the path of a public data set, or skip the test where it is absent."""

    def find(name):
        if not (PUBLIC_DATA / name).exists():
            pytest.skip(f"{name} is not in the folder that PUBLIC_DATA names")
        return PUBLIC_DATA / name

    return find


@pytest.fixture(scope="session")
def dtlz2():
    return DTLZ2(n_var=6, n_obj=2)


@pytest.fixture(scope="session")
def simulated(dtlz2):
    return simulate_logs(dtlz2, 400, n_actions=8, sigma=0.3, seed=1)


@pytest.fixture(scope="session")
def default_problem(dtlz2, simulated):
    return OffPolicyProblem(dtlz2, simulated)


@pytest.fixture(scope="session")
def paper_problem(dtlz2, simulated):
    return OffPolicyProblem(dtlz2, simulated, estimator="pessimistic-ips", policy="bilinear")


def pytest_collection_finish():
    """Spare the garbage collector its passes over the imported libraries and the list of tests."""
    gc.freeze()
    gc.set_threshold(20_000)
