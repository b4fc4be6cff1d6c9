"""Compare the default model's oblivious trees with scikit-learn's, in the same place of the stack.

    python benchmarks/boosting.py [--seeds 1] [WORLD ...]

Both have one ensemble for each action, objective and fold. Time is the processor's, for that stage.
"""

import argparse
import time
from functools import partial

import numpy as np
import tables
import torch
from pymoo.optimize import minimize
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from pymoo_offpolicy import OffPolicyProblem, PessHVI
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.models.default.boosting import BINS, MAX_FEATURES, BoostedTrees
from pymoo_offpolicy.models.default.stack import FOLDS, Fit, stacking_weights
from pymoo_offpolicy.serving.sharing import sharing_forecasts

WORLDS = ["steps-10", "checks-8", "waves-6"]
OPTIONS = {"learning_rate": 0.2, "max_iter": 200, "max_leaf_nodes": 16, "early_stopping": True}


class ScikitTrees(BoostedTrees):
    """Each ensemble stops early on its own fold."""

    def __call__(self, stack):
        features, actions = stack.relevant[:MAX_FEATURES], stack.rows.actions
        x, y = stack.scores.numpy()[:, features], stack.targets.numpy()
        shape = FOLDS, y.shape[1], stack.rows.n_actions
        members, held_out = {}, np.empty((*shape[1:], len(x)))
        for fold, j, action in np.ndindex(shape):
            own = stack.folds == fold
            train, check = ~own & (actions == action), own & (actions == action)
            model = members[fold, j, action] = HistGradientBoostingRegressor(
                max_bins=BINS, **OPTIONS
            ).fit(x[train], y[train, j], X_val=x[check], y_val=y[check, j])
            held_out[j, action, own] = model.predict(x[own])

        def term(inputs):
            each = [model.predict(inputs.scores[:, features]) for model in members.values()]
            return np.reshape(each, (*shape, -1)).mean(0)

        logged, level = held_out[:, actions, np.arange(len(x))], stack.frequencies @ held_out
        fit = Fit.of(term, torch.from_numpy(logged.T), torch.from_numpy(level.T))
        share = stacking_weights(fit.held_out, stack.fit.held_out, *stack.judged_rows())
        stack.fit = stack.fit.blend(fit, share)


def probabilities(kind, seconds, logs, contexts):
    class Timed(kind):
        def __call__(self, stack):
            start = time.process_time()
            super().__call__(stack)
            seconds[kind.__name__] += time.process_time() - start

    stages = [Timed() if stage.name == "trees" else stage for stage in StackedModel().stages]
    problem = OffPolicyProblem(logs=logs, model=StackedModel(stages))
    policies = problem.policies(minimize(problem, PessHVI(tables.K), seed=1).X)
    shared = sharing_forecasts(dict(enumerate(policies))).values()
    return np.array([each.predict_proba(contexts) for each in shared])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=WORLDS)
    parser.add_argument("--seeds", type=int, default=1)
    options, kinds = parser.parse_args(), (BoostedTrees, ScikitTrees)
    torch.set_num_threads(1)
    for world in options.worlds:
        seconds = {kind.__name__: 0.0 for kind in kinds}
        methods = {kind.__name__: partial(probabilities, kind, seconds) for kind in kinds}
        with threadpool_limits(1):
            seeds = range(tables.FIRST_SEED, tables.FIRST_SEED + options.seeds)
            runs = [tables.volumes(tables.WORLDS[world], seed, methods) for seed in seeds]
        for name, total in seconds.items():
            volume = np.mean([run[name] for run in runs])
            print(f"{world}, {name}: hypervolume {volume:.4f}, {total / len(runs):.1f} s")
