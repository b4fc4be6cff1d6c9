import warnings

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy


def prompts(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "length": rng.lognormal(5, 0.7, n).round(),
            "spend": rng.pareto(1.5, n) * (rng.random(n) < 0.3),
            "rare": 1.0 * (rng.random(n) < 0.0005),
            "z": rng.normal(size=n),
            "topic": rng.choice(["law", "maths"], n),
        }
    )


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    frame, path = prompts(8000, 0), tmp_path_factory.mktemp("policy") / "policy.npz"
    frame.loc[0, "length"] = 999999
    logs = Logs(frame, np.arange(8000) % 2, frame.z, 0.5)
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    problem.policies(np.zeros(problem.n_var))[0].save(path)
    return load_policy(path)


@pytest.mark.parametrize(("factor", "n"), [(4, 500), (1 / 4, 500), (1e-3, 10), (1e3, 1)])
def test_lengths_in_another_unit_are_named(policy, factor, n):
    rows = prompts(n, 1)
    with pytest.warns(UserWarning, match=f"of {n} rows lie far outside .* in 'length'"):
        policy.sample(rows.assign(length=rows.length * factor))


def test_a_few_codes_among_honest_rows_are_counted(policy):
    rows = prompts(1000, 1)
    rows.loc[:2, "z"] = -999
    with pytest.warns(UserWarning, match="3 of 1,000 rows .* in 'z': they reach -999"):
        policy.predict_proba(rows)


def test_honest_rows_segments_and_mild_drift_raise_no_alarm(policy):
    rows = prompts(20_000, 2)
    batches = [rows, rows.nlargest(2000, "length"), rows.assign(z=rows.z + 1)]
    with warnings.catch_warnings(action="error"):
        for batch in batches + [rows[i : i + 20] for i in range(0, 1000, 20)]:
            policy.predict_proba(batch)
