import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns import default_utilities


def logs_of(columns, **options):
    frame = pd.DataFrame(columns).assign(action=["a", "b"] * 500)
    return Logs.from_frame(frame, context=[], action="action", propensity=0.5, **options)


def by_name(logs):
    return {utility.name: utility for utility in default_utilities(logs)}


def test_minimised_objectives_and_costs_score_best_when_lowest():
    options = {"maximize": "cure", "minimize": "pain", "costs": {"price": {"a": 5, "b": 20}}}
    logs = logs_of({"cure": [0, 0, 0, 1] * 250, "pain": [2, 2, 2, 2, 9] * 200}, **options)
    for utility in default_utilities(logs):
        assert utility([[0, 9, 20], [1, 2, 5]]) == pytest.approx([0, 1])


def test_a_constant_objective_does_not_hold_the_minima_down():
    a, b = np.random.default_rng(0).random((2, 1000))
    logs = logs_of({"a": a, "dead": 0, "b": b}, maximize=["a", "dead", "b"])
    family, without = by_name(logs), by_name(logs_of({"a": a, "b": b}, maximize=["a", "b"]))
    assert list(family) == list(without)
    for name, utility in family.items():
        assert utility(logs.rewards) == pytest.approx(without[name](np.column_stack([a, b])))
    with pytest.raises(ValueError, match="no objective varies"):
        default_utilities(logs_of({"dead": [0] * 1000}, maximize="dead"))


def test_neither_an_outlier_nor_loose_bounds_set_the_scale():
    spend = np.append(np.tile([0, 0, 0, 0, 0, 0, 0, 0, 50], 111), 1e9)
    logs = logs_of({"spend": spend}, maximize="spend", bounds={"spend": (0, 1e12)})
    (utility,) = default_utilities(logs)
    assert utility([[0], [50]]).tolist() == [0, 1]


def test_of_equal_utilities_the_most_even_is_kept():
    logs = logs_of({"a": [0, 1] * 500, "b": [0, 0, 1, 1] * 250}, maximize=["a", "b"])
    assert [name for name in by_name(logs) if "minimum" in name] == ["minimum(a 0.5, b 0.5)"]
