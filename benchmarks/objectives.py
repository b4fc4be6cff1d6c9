"""Compare PessHVI with 200 generations of NSGA-II, for many objectives and many policies.

    python benchmarks/objectives.py [--n 2000] [--model ridge] [--seed 1] [2x50 5x100 ...]

Each case is m objectives × K policies on DTLZ2 under the shifted split. NSGA-II has a population
of max(K, 50), and all of its result is scored. The seconds are those of the processor, without the
fit of the model. The hypervolume is that of the estimates, which both algorithms maximise.
"""

import argparse
import time

import moocore
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from pymoo.problems.many.dtlz import DTLZ2

from pymoo_offpolicy import OffPolicyProblem, PessHVI, simulate_logs

CASES = ["2x50", "2x500", "3x50", "3x100", "5x10", "5x50", "5x100", "10x10", "10x50", "10x100"]


def search(problem, algorithm, termination, seed):
    """Give the seconds of one search, and its hypervolume by a routine that it did not use."""
    start = time.process_time()
    F = minimize(problem, algorithm, termination, seed=seed).F
    seconds = time.process_time() - start
    volume = moocore.hypervolume if problem.n_obj <= 6 or len(F) <= 20 else moocore.hv_approx
    return seconds, volume(F, ref=problem.ref_point)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--n", type=int, default=2000)
    parser.add_argument("--model", help="by default the package's")
    parser.add_argument("--seed", type=int, default=1)
    options, problems, peers = parser.parse_args(), {}, {}
    print("| m | K | PessHVI, s | NSGA-II, s | PessHVI's hypervolume | NSGA-II's |")
    print("|---" * 6 + "|")
    for case in options.cases:
        m, K = map(int, case.split("x"))
        if m not in problems:
            benchmark = DTLZ2(n_var=m + 4, n_obj=m)
            logs = simulate_logs(benchmark, options.n, split="shifted", seed=options.seed)
            problems[m] = OffPolicyProblem(benchmark, logs, model=options.model)
        ours = search(problems[m], PessHVI(K), None, options.seed)
        if (m, size := max(K, 50)) not in peers:
            peers[m, size] = search(problems[m], NSGA2(size), ("n_gen", 200), options.seed)
        theirs = peers[m, size]
        row = f"{m} | {K} | {ours[0]:.1f} | {theirs[0]:.1f} | {ours[1]:.4g} | {theirs[1]:.4g}"
        print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
