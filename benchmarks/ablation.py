"""Measure what each stage of the default model earns, on the kind of log that it is meant for.

    python benchmarks/ablation.py [--seeds 1] [WORLD ...]

On the 21 problems, a score is the share of the best 10 policies' hypervolume. On trials, it is
that of effects.py, and on a table it is the hypervolume over the whole default's. Each ± is the
standard error of the paired difference from the default.
"""

import argparse
from functools import partial

import effects
import numpy as np
import pandas as pd
import tables
from campaigns import SOURCES, Trial
from pymoo.optimize import minimize
from threadpoolctl import threadpool_limits

from pymoo_offpolicy import OffPolicyProblem, PessHVI, recovered_hypervolume, simulate_logs
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.studies.presets import SUITE

K, FIRST_SEED = 10, 2000


def solve(model, logs, benchmark=None):
    return minimize(OffPolicyProblem(benchmark, logs, model=model), PessHVI(K), seed=1)


def probabilities(model, logs, contexts):
    res = solve(model, logs)
    return np.array([policy.predict_proba(contexts) for policy in res.problem.policies(res.X)])


def on_suite(models, seed, **setting):
    for number, name in enumerate(SUITE):
        benchmark = registry.load("problems", name)(n_var=6, n_obj=2)
        logs = simulate_logs(benchmark, seed=100 * seed + number, **setting)
        runs = {label: solve(model, logs, benchmark) for label, model in models.items()}
        # One problem scores all the runs, so that the true front is computed only once.
        scoring = runs["default"].problem
        yield {
            label: recovered_hypervolume(scoring, res.problem.policies(res.X), K=K)
            for label, res in runs.items()
        }


def on_trials(models, seed, kinds):
    for number, kind in enumerate(kinds):
        trial = Trial.of(kind, list(SOURCES)[number % len(SOURCES)], 100 * seed + number)
        yield {
            label: trial.score(effects.default(trial, model)()) for label, model in models.items()
        }


def on_table(models, seed, name):
    methods = {label: partial(probabilities, model) for label, model in models.items()}
    for own in 2 * seed, 2 * seed + 1:
        volumes = tables.volumes(tables.WORLDS[name], own, methods)
        yield {label: volume / volumes["default"] for label, volume in volumes.items()}


SHIFTED = partial(on_suite, n=2000, split="shifted", epsilon=1.0)
FAINT = ["proportional", "linear", "subgroup", "curved", "product", "revenue"]
WORLDS = {
    "shifted-0.1": (partial(SHIFTED, sigma=0.1), "projection-pursuit"),
    "shifted-1": (SHIFTED, "shared-effects", "kernel-features"),
    "interleaved": (partial(on_suite, n=500), "propensity-scores", "margin"),
    "trials": (partial(on_trials, kinds=FAINT), "baseline", "effects"),
    "digits": (partial(on_table, name="digits"), "networks"),
    "waves-6": (partial(on_table, name="waves-6"), "trees"),
    "confounded": (partial(on_table, name="confounded"), "importance-weights"),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS))
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    for world in options.worlds:
        scores_of, *stages = WORLDS[world]
        models = {"default": StackedModel()} | {f"no {s}": StackedModel(without=s) for s in stages}
        seeds = range(options.seeds)
        with threadpool_limits(1):
            runs = [run for seed in seeds for run in scores_of(models, FIRST_SEED + seed)]
        scores = pd.DataFrame(runs)
        errors = scores.sub(scores["default"], axis=0).sem()
        cells = (f"{label} {scores[label].mean():.3f} ± {errors[label]:.3f}" for label in models)
        print(f"{world}, {len(scores)} logs:", "; ".join(cells), flush=True)
