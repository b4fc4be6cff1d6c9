import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, evaluate
from pymoo_offpolicy.logs.outliers import cleaned_rewards, outlying_rewards


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, sent = rng.uniform(-1, 1, 600), rng.integers(2, size=600)
    frame = pd.DataFrame({"x": x, "sent": sent, "y": sent * x + rng.normal(0, 0.2, 600)})
    frame.loc[[17, 412], "y"] = 999_999
    return frame


OPTIONS = {"context": "x", "action": "sent", "propensity": 0.5, "maximize": "y"}


def test_the_model_ignores_them_and_importance_weighting_stays_exact(frame):
    logs = Logs.from_frame(frame, **OPTIONS)
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    forecasts = problem.forecasts.fitted.mean(np.array([[-0.5], [0.5]]))
    np.testing.assert_allclose(forecasts[0], [[0, 0], [-0.5, 0.5]], atol=0.1)
    assert problem.evaluate(np.zeros(problem.n_var)) == pytest.approx(-frame.y.mean())


def test_declared_bounds_vouch_for_a_value(frame):
    logs = Logs.from_frame(frame, **OPTIONS, bounds={"y": (-10, 1e6)})
    np.testing.assert_array_equal(cleaned_rewards(logs), logs.rewards)


@pytest.mark.parametrize("read", [Logs.read, Logs.scan])
def test_their_lines_are_named_after_a_split(frame, tmp_path, read):
    frame.to_csv(tmp_path / "log.csv", index=False)
    sides = read(tmp_path / "log.csv", **OPTIONS).split(seed=0)
    places = {each.place for side in sides for each in outlying_rewards(side.sample())}
    assert places == {"row 17 (line 19)", "row 412 (line 414)"}


def test_they_do_not_sway_the_choice_of_a_policy(frame):
    class Rule:
        def predict_proba(self, rows):
            return np.eye(2)[1 * (rows["x"] > 0).to_numpy()]

    frame.loc[[17, 412], ["x", "sent"]] = 0.9, 0
    report = evaluate({"rule": Rule()}, Logs.from_frame(frame, **OPTIONS))
    assert isinstance(report.select(maximize="y"), Rule)


def test_the_report_opens_with_their_rows(frame):
    class Even:
        def predict_proba(self, rows):
            return np.full((len(rows), 2), 0.5)

    report = evaluate([Even()], Logs(frame[["x"]].to_numpy(), frame.sent, frame.y, 0.5))
    assert [each.row for each in report.absurd] == [17, 412]
    assert "999999 in row 17 and 999999 in row 412" in str(report)[:600]


@pytest.mark.parametrize("code", [9999, 999, -99])
def test_a_repeated_code_is_found_on_both_sides_of_a_split(frame, code):
    frame.loc[[17, 412], "y"] = 0
    frame.loc[::20, "y"] = code
    sides = Logs.from_frame(frame, **OPTIONS).split(seed=0)
    assert sorted(each.row for side in sides for each in outlying_rewards(side)) == [
        *range(0, 600, 20)
    ]
