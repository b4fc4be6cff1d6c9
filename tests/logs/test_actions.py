import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs


def logs_of(actions, **options):
    n = len(actions)
    return Logs(np.zeros(n), actions, np.zeros(n), options.pop("p", np.full(n, 0.3)), **options)


@pytest.mark.parametrize("labels", [[0, 1000, 2000], [-1, 0, 1], [0.5, 1, 2], ["1.1", "1.10", "2"]])
def test_the_actions_are_those_that_were_logged(labels):
    logs = logs_of(labels[::-1], costs={"c": [1, 2, 3]})
    assert (logs.action_names, logs.actions.tolist()) == (labels, [2, 1, 0])


@pytest.mark.parametrize(
    "declared",
    [
        {"n_actions": 3},
        {"p": np.full((2, 3), 1 / 3)},
        {"p": {0: 0.4, 1: 0.2, 2: 0.4}},
        {"action_features": np.eye(3)},
        {"costs": {"c": [0, 1, 2]}},
    ],
)
def test_a_declared_action_exists_though_it_was_never_logged(declared):
    assert logs_of([0, 2], **declared).action_names == [0, 1, 2]


def test_tables_go_by_the_actions_labels():
    table = pd.DataFrame({1: [0.2, 0.3], 0: [0.8, 0.7]})
    logs = logs_of([0, 1], p=table, action_features=pd.DataFrame({"size": [7, 3]}, index=[1, 0]))
    assert logs.logged_propensities.tolist() == [0.8, 0.3]
    assert logs.action_features.tolist() == [[3], [7]]


@pytest.mark.parametrize(
    "names", [[date(2025, 1, 1), Decimal("1.10")], [b"a", (1, 2)], np.float32([0.1, 2])]
)
def test_any_label_can_be_stored(names):
    kept = logs_of([0, 1], action_names=names).action_names
    assert json.loads(json.dumps(kept)) == kept


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([3, 3], "single action, 3"),
        (np.arange(50) / 7, "measurements"),
        (np.arange(6000) % 2000 / 100, "Bin a continuous action"),
    ],
)
def test_there_must_be_a_finite_choice(actions, message):
    with pytest.raises(ValueError, match=message):
        logs_of(actions)


def test_declared_numbers_are_labels_where_they_are_no_positions():
    assert logs_of([1000, 0], action_names=[0, 1000]).actions.tolist() == [1, 0]
    assert logs_of([1, 0], action_names=[0, 1000]).actions.tolist() == [1, 0]
    table = pd.DataFrame({1000: [0.2, 0.3], 0: [0.8, 0.7]})
    assert logs_of([1000, 0], p=table).logged_propensities.tolist() == [0.2, 0.7]


def test_numbers_that_may_be_labels_or_positions_are_refused():
    with pytest.raises(ValueError, match=r"positions in action_names.*Categorical"):
        logs_of([1, 2], action_names=[1, 2, 3])
    assert logs_of(pd.Categorical([1, 2]), action_names=[1, 2, 3]).actions.tolist() == [0, 1]
    table = pd.DataFrame({"a": [1, 0], "y": 0})
    logs = Logs.from_frame(
        table, context=[], action="a", propensity=0.5, maximize="y", action_names=[1, 0]
    )
    assert logs.actions.tolist() == [0, 1]
