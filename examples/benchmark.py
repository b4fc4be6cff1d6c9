"""Ten policies for DTLZ2 from 5,000 logged decisions, beside the paper's method and the truth.

Under the shifted split the best action depends on the context, so constant actions do badly.

    python examples/benchmark.py [front.png]

Without a path, the plot opens in a window.
"""

import sys

from pymoo.optimize import minimize
from pymoo.problems.many.dtlz import DTLZ2
from pymoo.visualization.scatter import Scatter

from pymoo_offpolicy import OffPolicyProblem, PessHVI, recovered_hypervolume, simulate_logs

progress = sys.stdout.isatty()
benchmark = DTLZ2(n_var=6, n_obj=2)
logs = simulate_logs(benchmark, n=5000, split="shifted", epsilon=1, sigma=0.1, seed=1)

problem = OffPolicyProblem(benchmark, logs)
res = minimize(problem, PessHVI(K=10), seed=1, progress=progress)

paper = OffPolicyProblem(benchmark, logs, estimator="pessimistic-ips", policy="bilinear")
paper_X = minimize(paper, PessHVI(K=10, plain=True), seed=1, progress=progress).pop.get("X")

truth, origin = problem.truth(), -problem.ref_point
without = truth.context_free.best_hypervolume(origin, 10) / truth.best_hypervolume(origin, 10)

print("Share of the hypervolume that the best ten policies reach")
print(f"  the default:                  {recovered_hypervolume(problem, res.X, K=10):.1%}")
print(f"  the paper's method:           {recovered_hypervolume(paper, paper_X, K=10):.1%}")
print(f"  the best ten without context: {without:.1%}")

plot = Scatter(legend=True, labels=["reward 1", "reward 2"], figsize=(6.4, 4), tight_layout=True)
plot.add(-problem.pareto_front(), s=2, color="black", label="true front")
plot.add(truth.context_free.front, s=2, color="grey", label="true front without context")
plot.add(problem.true_values(res.X), color="C0", label="default: true values")
plot.add(-res.F, facecolor="none", edgecolor="C0", label="default: its own estimates")
plot.add(paper.true_values(paper_X), color="C1", marker="x", label="paper: true values")
if len(sys.argv) > 1:
    plot.save(sys.argv[1], dpi=110)
    print(f"The plot is in {sys.argv[1]}.")
else:
    plot.show()
