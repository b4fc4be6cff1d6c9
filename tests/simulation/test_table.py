import numpy as np
import pandas as pd
import pytest
from pymoo.optimize import minimize
from pymoo.problems.many.dtlz import DTLZ2

from pymoo_offpolicy import (
    OffPolicyProblem,
    OutcomeTable,
    PessHVI,
    recovered_hypervolume,
    simulate_logs,
)
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.studies import Grid, Study, run_study

X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
LABELS = np.where(X[:, 0] > 0, "ill", "well")
TABLE = OutcomeTable.from_labels(X, LABELS, costs={"well": 0, "ill": 5})


def test_a_classifier_is_learned_and_scored_on_rows_that_were_not_logged():
    logs = simulate_logs(TABLE, 400, epsilon=1, seed=1)
    assert (logs.action_names, logs.names) == (["ill", "well"], ("correct", "low_cost"))
    right = (logs.contexts[:, 0] > 0) == (logs.actions == 0)
    np.testing.assert_array_equal(logs.rewards, np.c_[right, logs.actions == 1])
    assert not np.isin(logs.truth.fresh_contexts(), logs.contexts).any()
    problem = OffPolicyProblem(TABLE, logs)
    assert problem.pareto_front().min(0) == pytest.approx([-1, -1])
    assert (
        0.95 < recovered_hypervolume(problem, minimize(problem, PessHVI(5), seed=1).X, K=5) < 1.01
    )


def test_rows_with_one_context_share_their_truth():
    frame = pd.DataFrame({"town": ["Bath", "York"] * 30})
    sales = np.tile([[10, 30], [20, 10], [30, 30], [20, 20]], (15, 1))
    logs = simulate_logs(OutcomeTable(frame, maximize={"sales": sales}), 40, seed=0)
    means = logs.truth.mean_rewards(logs.encoding.transform(frame[:2]))
    np.testing.assert_allclose(means[..., 0], [[0.5, 1], [0.5, 0.25]])


def test_a_study_runs_on_a_registered_table(monkeypatch, tmp_path):
    load = registry.load
    monkeypatch.setattr(
        registry, "load", lambda *key: (lambda **_: TABLE) if key[0] == "problems" else load(*key)
    )
    grid = Grid("wards", "ridge-sweep", n=300, K=3, epsilon=1, seeds=1)
    assert run_study(Study(grid), tmp_path / "a", workers=1).table["share"].item() > 0.9
    with pytest.raises(ValueError, match="it has 2 objectives"):
        run_study(Study(grid).replace(m=3), tmp_path / "b")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: OutcomeTable(X), "at least one objective"),
        (lambda: OutcomeTable(X, maximize=X), "maximize must be a dict"),
        (lambda: OutcomeTable(X, maximize={"y": X[:9]}), r"\['y'\] has the shape \(9, 2\)"),
        (
            lambda: OutcomeTable(X, maximize={"y": X}, minimize={"c": [1, 2, 3]}),
            "of 2 actions",
        ),
        (lambda: OutcomeTable(X, minimize={"y": X * np.nan}), "row 0: nan is missing"),
        (lambda: OutcomeTable.from_labels(X, LABELS[1:]), "each of the 600 rows"),
        (lambda: OutcomeTable.from_labels(X, LABELS, costs={"ill": 1}), "each of the labels"),
        (lambda: simulate_logs(TABLE, 401), "only 400 of the table's 600 rows"),
        (lambda: simulate_logs(TABLE, 100, n_actions=20), "the table has 2"),
        (lambda: OffPolicyProblem(DTLZ2(), simulate_logs(TABLE, 50)), "another benchmark"),
        (lambda: OffPolicyProblem(TABLE, simulate_logs(DTLZ2(), 50)), "another benchmark"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
