from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.evaluation.probabilities import action_probabilities
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns import estimate_returns, prune


def make_logs(**options):
    rng = np.random.default_rng(0)
    contexts = pd.DataFrame({"age": rng.random(60), "town": ["north", "south"] * 30})
    actions, rewards = rng.integers(2, size=60), rng.random((60, 2))
    return Logs(contexts, actions, rewards, np.full(60, 0.5), action_names=list("abc"), **options)


@pytest.mark.parametrize("attribute", ["action_names", "classes_"])
def test_a_policy_gets_the_users_frame_and_its_columns_are_matched_by_name(attribute):
    policy = SimpleNamespace(predict_proba=lambda x: pd.get_dummies(x["town"]))
    setattr(policy, attribute, ["c", "a"])
    assert action_probabilities(policy, make_logs())[:2].tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_frame_of_probabilities_is_matched_by_name():
    frame = pd.DataFrame({"b": [0.25] * 60, "a": 0.75})
    assert action_probabilities(frame, make_logs())[0].tolist() == [0.75, 0.25, 0]


@pytest.mark.parametrize("kind", [pd.Series, dict])
def test_shares_for_all_rows_are_matched_by_name(kind):
    shares = kind({"c": 0.75, "a": 0.25, "b": 0})
    assert action_probabilities(shares, make_logs())[-1].tolist() == [0.25, 0, 0.75]


def test_a_policy_is_told_what_was_available_if_it_can_listen():
    logs = make_logs(available=np.tile([True, True, False], (60, 1)))
    aware = SimpleNamespace(predict_proba=lambda x, available: available / 2, classes_=list("cab"))
    unaware = SimpleNamespace(predict_proba=lambda x: np.full((len(x), 3), 1 / 3))
    assert estimate_returns(aware, logs).unsupported == 0
    assert estimate_returns(unaware, logs).unsupported == pytest.approx(1 / 3)


def test_a_policy_is_refused_on_its_training_rows():
    logs = make_logs()
    train, test = logs.split(seed=0)
    policy = SimpleNamespace(predict_proba=lambda x: np.eye(3)[[0] * len(x)])
    policy.provenance = train.provenance
    assert estimate_returns(policy, test).ess == np.count_nonzero(test.actions == 0)
    with pytest.raises(ValueError, match="fitted on rows of these logs"):
        estimate_returns(policy, logs)
    with pytest.raises(ValueError, match=r"policies\['mine'\] was fitted"):
        prune({"mine": policy}, train, epsilon=0.1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0.5, 0.5], "for 60 rows and 3 actions"),
        ([1.5, -0.5, 0], "at least 0"),
        ([[1, 0, 0]] * 59 + [[0.5, 0, 0]], "row 59: .* sum to 1"),
        ([np.nan, 1, 0], "row 0"),
        ("a", "needs predict_proba"),
        (pd.DataFrame({"z": [1] * 60}), "the action 'z' is not among"),
        (pd.DataFrame(np.full((60, 2), 0.5), columns=["a", "a"]), "named twice"),
    ],
)
def test_bad_policies_are_named(policy, message):
    with pytest.raises(ValueError, match=message):
        action_probabilities(policy, make_logs())
