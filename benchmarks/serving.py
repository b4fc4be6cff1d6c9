"""Time the serving of a saved policy, in processor time.

    python benchmarks/serving.py

The default policy is learned on a table whose rewards need networks and trees ("rough"), and on one
whose rewards do not ("smooth"). Each time is the best of several.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
import timeit

BATCH = 50_000
COLD = """
import time
from pymoo_offpolicy import load_policy
load_policy("{}.npz").sample({{"u": 0.1, "v": 0.2, "w": 0.3, "town": "York"}})
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line)
print(peak.split()[1], time.process_time())
"""


def customers(n, rng):
    import pandas as pd

    numbers = dict(zip("uvw", rng.uniform(-1, 1, (3, n)), strict=True))
    return pd.DataFrame(numbers | {"town": rng.choice(["Bath", "Hull", "York"], n)})


def measure(kind, clock):
    import numpy as np

    from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy

    rng, n = np.random.default_rng(0), 3000
    frame, action = customers(n, rng), rng.integers(3, size=n)
    effect = frame.u * frame.v > 0 if kind == "rough" else frame.u
    table = frame.assign(action=action, y=action * effect + rng.normal(0, 0.3, n))
    logs = Logs.from_frame(
        table, context=list(frame), action="action", propensity=1 / 3, maximize="y"
    )
    problem = OffPolicyProblem(logs=logs)
    problem.policies(np.ones(problem.n_var))[0].save(f"{kind}.npz")
    policy, batch = load_policy(f"{kind}.npz"), customers(BATCH, rng)

    def best(rows, number, repeat):
        runs = timeit.repeat(lambda: policy.sample(rows), timer=clock, number=number, repeat=repeat)
        return 1000 * min(runs) / number

    return {
        f"{kind}: one request, a dict (ms)": best(frame.iloc[0].to_dict(), 25, 20),
        f"{kind}: one request, a frame (ms)": best(frame[:1], 25, 20),
        f"{kind}: one request, an array (ms)": best(logs.contexts[:1], 25, 20),
        f"{kind}: {BATCH:,} rows (ms)": best(batch, 1, 3),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found = measure("smooth", time.process_time) | measure("rough", time.process_time)
        cold = subprocess.check_output([sys.executable, "-c", COLD.format("rough")])
    memory, seconds = map(float, cold.split())
    for name, value in (found | {"cold start (s)": seconds, "its MB": memory / 1024}).items():
        print(f"{name:36}{value:9.3f}")
