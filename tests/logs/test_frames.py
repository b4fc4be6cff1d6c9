import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.logs import Logs

FRAME = pd.DataFrame(
    {
        "age": [30, 40, 50, 60],
        "offer": ["mail", "None", " Mail", "mail"],
        "p": [0.6, 0.5, 0.8, 1.0],
        "p_mail": [0.6, 0.5, 0.8, 1.0],
        "p_none": [0.4, 0.5, 0.2, 0.0],
        "may_skip": ["yes", "yes", "yes", "no"],
        "visit": ["yes", "No", "TRUE", "0"],
        "refund": [0.0, 2.5, 0.0, 1.0],
        "home": ["x", "y", "x", "z"],
    },
    index=[10, 11, 12, 13],
)


def logs_of(frame=FRAME, **changes):
    options = {"context": ["age"], "action": "offer", "propensity": "p", "maximize": "visit"}
    return Logs.from_frame(frame, **options | changes)


def test_every_argument_by_column():
    logs = logs_of(
        propensity={"None": "p_none", "mail": "p_mail"},
        minimize=["refund"],
        costs={"stamps": {"None": 0, "MAIL": 2}},
        group="home",
        available={"None": "may_skip"},
        action_features=pd.DataFrame({"size": [0, 7]}, index=["None", "mail"]),
    )
    assert (logs.action_names, logs.actions.tolist()) == (["mail", "None"], [0, 1, 0, 0])
    assert (logs.names, logs.maximize) == (("visit", "refund", "stamps"), (True, False, False))
    assert logs.rewards.T.tolist() == [[1, 0, 1, 0], [0, 2.5, 0, 1], [2, 0, 2, 2]]
    assert logs.bounds == {"visit": (0, 1), "stamps": (0, 2)}
    np.testing.assert_array_equal(logs.distribution, FRAME[["p_mail", "p_none"]])
    assert logs.available.T.tolist() == [[True] * 4, [True, True, True, False]]
    assert logs.available_columns == {"mail": None, "None": "may_skip"}
    assert logs.groups.tolist() == [0, 1, 0, 2]
    assert logs.action_features.tolist() == [[7], [0]]
    pd.testing.assert_frame_equal(logs.given_contexts, FRAME[["age"]])


def test_tables_that_are_labelled_with_the_actions_go_by_name():
    table = pd.DataFrame({"none": FRAME.p_none, "mail": FRAME.p_mail})
    logs = logs_of(propensity=table, available=table > 0)
    np.testing.assert_array_equal(logs.distribution, FRAME[["p_mail", "p_none"]])
    assert logs.available[3].tolist() == [True, False]


def test_action_names_set_the_order_and_add_actions():
    logs = logs_of(context=[], action_names=["None", "phone", "mail"])
    assert logs.actions.tolist() == [2, 0, 2, 2]
    assert logs.supported[0].tolist() == [True, False, True]
    assert logs.contexts.shape == (4, 0)


def test_numbered_actions_are_sorted_as_numbers():
    assert logs_of(FRAME.assign(offer=[10.0, 2.0, 10.0, 2.0])).action_names == [2, 10]


def test_changes_to_a_frame_do_not_reach_the_logs():
    frame = FRAME.copy()
    logs = logs_of(frame)
    for table in (frame, logs.given_contexts):
        table.loc[10, "age"] = 0
    assert logs.given_contexts.loc[10, "age"] == logs.contexts[0, 0] == 30


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"context": ["agee"]}, "context: there is no column 'agee'; did you mean 'age'"),
        ({"context": ["age", "visit"]}, "'visit' is the action or an outcome"),
        ({"context": ["age", "P"]}, "'p' is the propensity of the action that was taken"),
        ({"propensity": None}, "propensity is required"),
        ({"propensity": "refund"}, r"column 'refund', row 0 \(index 10\): 0.0 is outside"),
        ({"propensity": {"mail": 1.0}}, "nothing is given for the action 'None'"),
        ({"costs": {"c": {"mail": 1, "None": 0, "fax": 2}}}, "unknown action 'fax'"),
        ({"action_names": ["mail", "fax"]}, "row 1.*'None' is an unknown action"),
        ({"maximize": "home"}, "column 'home', row 0.*not a plain number"),
        ({"maximize": ()}, "no objective"),
        ({"minimize": "visit"}, "named twice"),
        ({"minimise": "refund"}, "did you mean 'minimize'"),
        ({"categorical": "home"}, "not among the context columns"),
        ({"available": {"mail": "may_skip"}}, "row 3.*'mail' was logged, but is not available"),
        ({"frame": FRAME[:0]}, "empty"),
        ({"frame": FRAME.assign(offer=["a", "b", None, "a"])}, "column 'offer', row 2.*missing"),
        ({"frame": FRAME.assign(visit=[1, 0, None, 1])}, "column 'visit', row 2.*missing"),
        ({"frame": FRAME.assign(p=1)}, "deterministic"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        logs_of(**changes)
