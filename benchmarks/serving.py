"""Time the serving of a policy, beside another release.

    python benchmarks/serving.py PYTHON_OF_THE_OTHER_RELEASE

Each release learns, saves and then serves its own default policy, on a table whose rewards need
networks and trees ("rough") and on one whose rewards do not ("smooth").
Each time is the best of several.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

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


def figures(python, clock):
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            return subprocess.check_output([python, *arguments], cwd=folder)

        found = json.loads(run(Path(__file__).resolve(), "--clock", clock))
        start = time.perf_counter()
        memory, used = map(float, run("-c", COLD.format("rough")).split())
        seconds = used if clock == "process_time" else time.perf_counter() - start
        return found | {"cold start (s)": seconds, "its memory (MB)": memory / 1024}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?")
    parser.add_argument("--clock", choices=["perf_counter", "process_time"], default="perf_counter")
    options = parser.parse_args()
    if options.other is None:
        clock = getattr(time, options.clock)
        print(json.dumps(measure("smooth", clock) | measure("rough", clock)))
    else:
        ours, theirs = (figures(each, options.clock) for each in (sys.executable, options.other))
        print(f"{'':36}{'this':>9}{'other':>9}{'ratio':>9}")
        for name, value in ours.items():
            print(f"{name:36}{value:9.3f}{theirs[name]:9.3f}{value / theirs[name]:9.2f}")
