import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, evaluate
from pymoo_offpolicy.logs.outliers import absurd, absurd_rewards, plausible_rewards

N = 5000
HONEST = {
    "yes or no": lambda rng: rng.random(N) < 0.1,
    "normal": lambda rng: rng.normal(50, 3, N),
    "revenue": lambda rng: (rng.random(N) < 0.05) * rng.lognormal(3, 1, N),
    "log-normal": lambda rng: rng.lognormal(0, 2, N),
    "Pareto": lambda rng: rng.pareto(1.5, N),
    "Student": lambda rng: rng.standard_t(2, N),
    "jackpot": lambda rng: rng.random(N) + 1000 * (rng.random(N) < 0.005),
    "three sales": lambda rng: 200.0 * (np.arange(N) < 3),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_values_stay(kind):
    rng = np.random.default_rng(0)
    assert sum(len(absurd(1.0 * HONEST[kind](rng))) > 0 for _ in range(100)) <= 1


@pytest.mark.parametrize("kind", list(HONEST)[:6])
@pytest.mark.parametrize("codes", [[999_999], [-999_999, 999_999, 1e300], [1e9] * 40])
def test_codes_are_found(kind, codes):
    values = 1.0 * HONEST[kind](np.random.default_rng(0))
    values[100 : 100 + len(codes)] = codes
    assert absurd(values).tolist() == list(range(100, 100 + len(codes)))


@pytest.mark.parametrize("kind", ["yes or no", "normal", "revenue"])
@pytest.mark.parametrize(("value", "found"), [(99_999, 30), (-999, 30), (9999, 0)])
def test_a_code_of_nines_is_found_though_it_recurs(kind, value, found):
    values = 1.0 * HONEST[kind](np.random.default_rng(0))
    values[:30] = value
    assert absurd(values).tolist() == list(range(found))


def test_nines_that_are_a_refund_or_the_only_event_stay_but_not_among_a_few_sales():
    few = HONEST["three sales"](None)
    assert absurd(np.r_[999_999, few]).tolist() == [0]
    assert not len(absurd(np.r_[99_999, 0 * few]))
    assert not len(absurd(np.r_[-999, 999, few]))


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
    np.testing.assert_array_equal(plausible_rewards(logs), logs.rewards)


@pytest.mark.parametrize("read", [Logs.read, Logs.scan])
def test_their_lines_are_named_after_a_split(frame, tmp_path, read):
    frame.to_csv(tmp_path / "log.csv", index=False)
    sides = read(tmp_path / "log.csv", **OPTIONS).split(seed=0)
    places = {each.place for side in sides for each in absurd_rewards(side.sample())}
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
