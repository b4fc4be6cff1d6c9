"""Compare trees with the default class and with EconML's DRPolicyTree, and time their search.

    python benchmarks/trees.py quality [--seed 5000] [KIND ...]
    python benchmarks/trees.py speed

The trials are those of campaigns.py. `quality` needs econml.
"""

import argparse
import sys
import time
from itertools import product

import numpy as np
import pandas as pd
from campaigns import BUDGETS, SOURCES, Trial
from pymoo.optimize import minimize
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI
from pymoo_offpolicy.models import RewardModel, StackedModel

K = 10
KINDS = "proportional", "linear", "subgroup", "curved", "product", "rare", "revenue", "amount"
# The peer gets one tree for each price of an arm, in units of the best arm's mean effect.
PRICES = 0, 0.5, 0.8, 1, 1.2, 1.5, 2, 3, 5


class Once(RewardModel):
    """The default model, fitted once for all the problems on one log."""

    fitted = None

    def fit(self, rows, seed):
        if self.fitted is None:
            started = time.process_time()
            self.fitted = StackedModel().fit(rows, seed)
            self.seconds = time.process_time() - started
        return self.fitted


def priced(contexts, arms, outcomes, chances):
    return Logs(
        contexts, arms, outcomes, chances, costs={"cost": np.arange(arms.max() + 1).clip(0, 1)}
    )


def ours(logs, model, policy=None):
    problem = OffPolicyProblem(logs=logs, model=model, policy=policy)
    return problem.policies(minimize(problem, PessHVI(K), seed=1).X)


def econml_actions(contexts, arms, outcomes, fresh):
    """For each price, its tree's arms in the fresh contexts. A boosted baseline is taken out."""
    # The peer's numba would take the coverage.py in this folder for the package of that name.
    sys.modules["coverage"] = None
    from econml.policy import DRPolicyTree

    baseline = HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=10, max_bins=63)
    rest = outcomes - cross_val_predict(baseline, contexts, outcomes, cv=3)
    means = np.bincount(arms, rest) / np.bincount(arms)
    effect = abs((means[1:] - means[0]).max())
    for price in PRICES:
        tree = DRPolicyTree(
            model_regression=Ridge(len(arms)),
            model_propensity=LogisticRegression(C=1e-3),
            max_depth=3,
            random_state=0,
            # The best of six settings on other trials.
            min_samples_leaf=len(arms) // 10,
            honest=False,
        )
        tree.fit(rest - price * effect * (arms > 0), arms, X=contexts)
        yield tree.predict(fresh)


def share(trial, probabilities):
    """The score of a front, whose neighbours in cost are mixed to meet each budget."""
    lifts = trial.means - trial.means[:, :1]
    points = sorted(
        [(0, 0), *((1 - p[:, 0].mean(), (p * lifts).sum(1).mean()) for p in probabilities)]
    )
    blind = BUDGETS.sum() * lifts.mean(0).max()
    best = np.sort(lifts.max(1))[::-1].cumsum()[(BUDGETS * len(lifts)).astype(int) - 1] / len(lifts)
    return (np.interp(BUDGETS, *np.transpose(points)).sum() - blind) / (best.sum() - blind)


def quality(kinds, seed):
    rows = []
    for k, (kind, source) in enumerate(product(kinds, SOURCES)):
        trial, model = Trial.of(kind, source, seed + k), Once()
        logged = trial.contexts, trial.arms, trial.outcomes
        logs, codes = priced(*logged, trial.chances), np.eye(trial.means.shape[1])
        trees = ours(logs, model, "tree")
        fronts = {
            "default": [policy.predict_proba(trial.fresh) for policy in ours(logs, model)],
            "trees": [policy.predict_proba(trial.fresh) for policy in trees],
            "DRPolicyTree": [codes[arms] for arms in econml_actions(*logged, trial.fresh)],
        }
        leaves = np.mean([len([*policy.rule.root.leaves()]) for policy in trees])
        rows.append(
            {"kind": kind, "leaves": leaves} | {n: share(trial, f) for n, f in fronts.items()}
        )
    table = pd.DataFrame(rows).set_index("kind")
    print(
        table.groupby("kind", sort=False).mean().round(2),
        table.agg(["mean", "sem"]).round(3),
        sep="\n",
    )
    print(f"Trees beat DRPolicyTree in {(table.trees > table.DRPolicyTree).sum()} of {len(table)}")


def speed():
    rng = np.random.default_rng(0)
    contexts, arms = rng.standard_normal((100_000, 30)), rng.integers(3, size=100_000)
    x = contexts.T
    shapes = {
        "linear": x[0] + 0.2 * (arms == 1) * (1 + x[1] + x[2]) + 0.2 * (arms == 2) * (1 + x[3]),
        "curved": np.sin(2 * x[0])
        + 0.3 * (arms == 1) * abs(x[1])
        + 0.3 * (arms == 2) * (x[2] * x[3] > 0),
    }
    for name, means in shapes.items():
        logs, model = priced(contexts, arms, rng.normal(means), 1 / 3), Once()
        OffPolicyProblem(logs=logs, model=model)
        started = time.process_time()
        OffPolicyProblem(logs=logs, model=model)
        forecasting = time.process_time() - started
        ours(logs, model, "tree")
        search = time.process_time() - started - 2 * forecasting
        print(f"{name}: the model takes {model.seconds:.1f} s of CPU, and the search {search:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["quality", "speed"])
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--seed", type=int, default=5000)
    arguments = parser.parse_args()
    quality(arguments.kinds, arguments.seed) if arguments.part == "quality" else speed()
