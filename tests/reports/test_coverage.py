import runpy
from pathlib import Path

import pytest

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


@pytest.mark.parametrize(
    "name",
    [
        "rewards of 1%, propensity 0.02",
        "log-normal, σ = 2",
        "the corner, logged only",
        "100 groups of 10 equal rows",
        "1% of the groups have half of the rows",
        "all outcomes shift between rounds",
    ],
)
def test_all_intervals_hold_together_in_hard_worlds(name):
    assert SIMULATION["study"](SIMULATION["WORLDS"][name], 10, 1)["all"] >= 0.9


@pytest.mark.parametrize(
    "name",
    [
        "easy",
        "easy, logged propensities in strata",
        "logged propensities, uniform over what is on offer",
    ],
)
def test_easy_intervals_are_nearly_as_narrow_as_normal_ones(name):
    assert 0.9 <= SIMULATION["study"](SIMULATION["WORLDS"][name], 1, 1)["width"] <= 1.15
