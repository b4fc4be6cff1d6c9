"""Results that only a deliberate change of method may move.

After such a change, `python tests/test_pinned.py` writes them again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pymoo.optimize import minimize
from pymoo.problems.many.dtlz import DTLZ2

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, evaluate, simulate_logs

PINNED = Path(__file__).with_name("pinned.json")


def benchmark(*, plain=False, **options):
    dtlz2 = DTLZ2(n_var=6, n_obj=2)
    problem = OffPolicyProblem(dtlz2, simulate_logs(dtlz2, 600, n_actions=8, seed=1), **options)
    return minimize(problem, PessHVI(4, plain=plain), ("n_gen", 10), seed=1).F


def table():
    rng, n = np.random.default_rng(1), 3000
    x, call = rng.uniform(-1, 1, (2, n)), rng.random(n) < 0.5
    frame = pd.DataFrame({"u": x[0], "v": x[1], "town": rng.choice(["Bath", "York"], n)})
    return Logs.from_frame(
        frame.assign(call=1 * call, y=call * (x[0] * x[1] > 0) + rng.normal(0, 0.5, n)),
        context=list(frame),
        action="call",
        propensity=0.5,
        maximize="y",
        costs={"calls": {0: 0, 1: 1}},
    )


class Rule:
    def predict_proba(self, rows):
        return np.eye(2)[1 * (rows["u"] > 0).to_numpy()]


RUNS = {
    "default": benchmark,
    "paper": lambda: benchmark(plain=True, estimator="pessimistic-ips", policy="bilinear"),
    "distilled start": lambda: benchmark(estimator="dr", policy="per-action"),
    "table": lambda: minimize(OffPolicyProblem(logs=table()), PessHVI(3), ("n_gen", 5), seed=1).F,
    "report": lambda: evaluate([Rule()], table()).table.select_dtypes("number").to_numpy(),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_result_has_not_moved(name):
    # Single precision rounds differently from one processor to another.
    np.testing.assert_allclose(RUNS[name](), json.loads(PINNED.read_text())[name], atol=5e-3)


if __name__ == "__main__":
    lines = [f' "{name}": {json.dumps(run().round(5).tolist())}' for name, run in RUNS.items()]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
