"""Measure what each part of the default earns, by taking it away or putting another in its place.

    python benchmarks/ablation.py [--seeds 3] [VARIANT ...]

The suite's columns are shares of the best 10 policies' hypervolume, over the 21 problems. A
table's column is the hypervolume over the whole default's. Each ± is the standard error of the
paired difference from the default.
"""

import argparse
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest.mock import patch

import moocore
import numpy as np
import pandas as pd
import tables
from joblib import Parallel, delayed
from pymoo.optimize import minimize

from pymoo_offpolicy import OffPolicyProblem, simulate_logs
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.studies.presets import SUITE

K, FIRST_SEED = 10, 2000
SETTINGS = {
    "n=500": {"n": 500},
    "n=5000": {"n": 5000},
    "misleading": {"n": 5000, "epsilon": 0.3, "logger": "misleading"},
}
TABLES = ["clusters-60", "steps-80", "confounded"]
BUDGET = ("n_eval", 200 * K)


@dataclass
class Variant:
    patches: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    algorithm: str = "pesshvi"
    termination: tuple | None = None

    def solve(self, logs, benchmark=None):
        with ExitStack() as stack:
            for target, value in self.patches.items():
                stack.enter_context(patch(f"pymoo_offpolicy.{target}", value))
            problem = OffPolicyProblem(benchmark, logs, **self.options)
            algorithm = registry.load("algorithms", self.algorithm)(K=K)
            return minimize(problem, algorithm, self.termination, seed=1)

    def probabilities(self, logs, contexts):
        res = self.solve(logs)
        return np.array([policy.predict_proba(contexts) for policy in res.problem.policies(res.X)])


def without(stage):
    return Variant(options={"model": StackedModel(without=stage)})


VARIANTS = {
    "default": Variant(),
    "no sharing": without("shared-effects"),
    "no curved features": without("kernel-features"),
    "no propensity scores": without("propensity-scores"),
    "no networks": without("networks"),
    "no baseline and effects": without("baseline"),
    "no effects": without("effects"),
    "no trees": without("trees"),
    "no importance weights": without("importance-weights"),
    "no margin": without("margin"),
    "no halving": Variant({"algorithms.start.MAX_ROUNDS": 0}),
    "no steps": Variant(termination=("n_gen", 1)),
    "random start": Variant(algorithm="pesshvi-plain", termination=BUDGET),
    "bilinear class": Variant(options={"policy": "bilinear"}),
    "doubly robust": Variant(options={"estimator": "dr"}),
    "NSGA-II": Variant(algorithm="nsga2", termination=BUDGET),
    "SMS-EMOA": Variant(algorithm="smsemoa", termination=BUDGET),
}


def on_suite(setting, name, seed, variants):
    benchmark = registry.load("problems", name)(n_var=6, n_obj=2)
    logs = simulate_logs(benchmark, seed=100 * seed + SUITE.index(name), **SETTINGS[setting])
    scoring, runs = OffPolicyProblem(benchmark, logs, estimator="ips", policy="bilinear"), []
    best = scoring.truth().best_hypervolume(np.zeros(2), K)
    for label, variant in variants.items():
        res = variant.solve(logs, benchmark)
        truth = res.problem.true_F(res.X)
        share = moocore.hypervolume(truth, 0) / best
        runs.append((setting, f"{name} {seed}", label, share, np.mean(truth > res.F)))
    return runs


def on_table(name, seed, variants):
    methods = {label: variant.probabilities for label, variant in variants.items()}
    volumes = tables.volumes(tables.WORLDS[name], seed, methods)
    return [(name, seed, label, v / volumes["default"], np.nan) for label, v in volumes.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    chosen = {label: VARIANTS[label] for label in ["default", *options.variants]}
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    jobs = [delayed(on_table)(name, seed, chosen) for name in TABLES for seed in seeds]
    jobs += [
        delayed(on_suite)(s, p, seed, chosen) for s in SETTINGS for p in SUITE for seed in seeds
    ]
    rows = [row for runs in Parallel(-1, verbose=1)(jobs) for row in runs]
    runs = pd.DataFrame(rows, columns=["column", "log", "variant", "share", "optimistic"])
    shares = runs.pivot(index=["column", "log"], columns="variant", values="share")
    errors = shares.sub(shares["default"], axis=0).groupby("column").sem()
    cells = shares.groupby("column").mean().map("{:.3f}".format) + errors.map(" ± {:.3f}".format)
    table = cells.T.loc[list(chosen), [*SETTINGS, *TABLES]]
    table["optimistic"] = runs.groupby("variant")["optimistic"].mean().map("{:.0%}".format)
    print(table.to_string())
