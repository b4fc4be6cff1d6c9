"""Compare the default with EconML and LightGBM on trials with faint effects.

    pip install econml lightgbm
    python benchmarks/effects.py [--repeats 1] [--methods default,forest] [KIND ...]

Each kind of trial runs on three sources of contexts. The peers are told the true propensities, are
tuned on each trial's own rows, and treat exactly the rows with their highest lifts. The default is
scored on the ten policies that it returns. Time is the processor's, with tuning and search.
"""

import argparse
import itertools
import sys
import time
import warnings

import numpy as np
import pandas as pd
from campaigns import KINDS, SOURCES, Trial
from pymoo.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI

K, FIRST_SEED = 10, 5000
BOOSTING = {"max_bin": 63, "min_child_samples": 40, "n_jobs": 1, "verbose": -1}


def default(trial, model=None):
    costs = {"cost": 1.0 * (np.arange(trial.chances.shape[1]) > 0)}
    logs = Logs(trial.contexts, trial.arms, trial.outcomes, trial.chances, costs=costs)
    problem = OffPolicyProblem(logs=logs, model=model)
    policies = problem.policies(minimize(problem, PessHVI(K), seed=1).X)
    return lambda: trial.mixed(np.array([each.predict_proba(trial.fresh) for each in policies]))


def boosted(features, outcomes, *, natural=True):
    """An unfitted model, with the leaves and rounds that do best on a fifth of the rows.

    A `natural` one has a logistic loss for a yes or no, and Poisson's for other positive outcomes.
    """
    import lightgbm

    objective = "l2"
    if natural and outcomes.min() >= 0:
        objective = "cross_entropy" if np.isin(outcomes, (0, 1)).all() else "poisson"
    cut, options = len(outcomes) * 4 // 5, BOOSTING | {"objective": objective}
    train = lightgbm.Dataset(features[:cut], outcomes[:cut], params=options)
    checked, tried = [train.create_valid(features[cut:], outcomes[cut:])], []
    for leaves in 4, 12, 31:
        stop = [lightgbm.early_stopping(15, verbose=False)]
        model = lightgbm.train(
            options | {"num_leaves": leaves}, train, 500, checked, callbacks=stop
        )
        tried.append((*model.best_score["valid_0"].values(), leaves, model.best_iteration))
    _, leaves, rounds = min(tried)
    return lightgbm.LGBMRegressor(num_leaves=leaves, n_estimators=rounds, **options)


def ranking(trial, forecast):
    """`forecast` gives an arm's outcomes in the fresh contexts."""
    arms = range(1, trial.chances.shape[1])
    return lambda: trial.ranked(np.column_stack([forecast(a) for a in arms]) - forecast(0)[:, None])


def s_learner(trial):
    def features(contexts, arms):
        arms = np.broadcast_to(arms, len(contexts))
        return np.column_stack([contexts, arms > 0, np.eye(trial.chances.shape[1])[arms, 2:]])

    given = features(trial.contexts, trial.arms), trial.outcomes
    model = boosted(*given).fit(*given)
    return ranking(trial, lambda arm: model.predict(features(trial.fresh, arm)))


def t_learner(trial):
    rows = (trial.arms == arm for arm in range(trial.chances.shape[1]))
    given = ((trial.contexts[own], trial.outcomes[own]) for own in rows)
    models = [boosted(*own).fit(*own) for own in given]
    return ranking(trial, lambda arm: models[arm].predict(trial.fresh))


def forest(trial):
    """On cross-fitted residuals, with the size of a leaf chosen by the R-loss out of the bag."""
    from econml.grf import CausalForest

    contexts, outcomes = trial.contexts, trial.outcomes
    errors = outcomes - cross_val_predict(boosted(contexts, outcomes), contexts, outcomes, cv=3)
    surprises = (np.eye(trial.chances.shape[1])[trial.arms] - trial.chances)[:, 1:]

    def grown(trees, leaf):
        options = {"max_features": 0.5, "inference": False, "n_jobs": 1, "random_state": 0}
        model = CausalForest(trees, min_samples_leaf=leaf, **options)
        return model.fit(contexts, surprises, errors)

    def loss(leaf):
        lifts = grown(20, leaf).oob_predict(contexts)
        return np.nanmean((errors - (lifts * surprises).sum(1)) ** 2)

    model = grown(100, min((len(errors) // k for k in (400, 100, 25)), key=loss))
    return lambda: trial.ranked(model.predict(trial.fresh))


class KnownPropensities(ClassifierMixin, BaseEstimator):
    """Reads them from the last columns."""

    def fit(self, features, arms):
        self.classes_ = np.unique(arms)
        return self

    def predict_proba(self, features):
        return features[:, -len(self.classes_) :]

    def predict(self, features):
        return self.predict_proba(features).argmax(1)


def dr_learner(trial):
    """Its last stage is a ridge regression, a lasso or boosted trees, by cross-validation."""
    import lightgbm
    from econml.dr import DRLearner

    trees = lightgbm.LGBMRegressor(num_leaves=4, n_estimators=40, learning_rate=0.05, **BOOSTING)
    stages = [RidgeCV(np.logspace(1, 6, 11)), LassoCV(alphas=20, cv=3, tol=1e-2), trees]
    last = Pipeline([("scale", StandardScaler()), ("fit", trees)])
    model = DRLearner(
        model_propensity=KnownPropensities(),
        model_regression=boosted(trial.contexts, trial.outcomes),
        model_final=GridSearchCV(last, {"fit": stages}, cv=2),
        cv=3,
        random_state=0,
    ).fit(trial.outcomes, trial.arms, X=trial.contexts, W=trial.chances)
    return lambda: trial.ranked(model.const_marginal_effect(trial.fresh))


METHODS = {
    "default": default,
    "S-learner": s_learner,
    "T-learner": t_learner,
    "forest": forest,
    "DR-learner": dr_learner,
}


def runs(kinds, sources, methods, repeats):
    for repeat, source, kind in itertools.product(range(repeats), sources, kinds):
        place = 100 * list(SOURCES).index(source) + list(KINDS).index(kind)
        seed = FIRST_SEED + 1000 * repeat + place
        trial = Trial.of(kind, source, seed)
        for method in methods:
            start = time.process_time()
            gains = METHODS[method](trial)
            seconds = time.process_time() - start
            yield kind, seed, method, trial.score(gains()), seconds


def summary(table):
    """Each ± is a standard error. Trials with no effect of the context are not in the mean."""
    table = pd.concat([table, table[table.kind != "none"].assign(kind="mean")])
    scores = table.groupby(["kind", "method"], sort=False).score.agg(["mean", "sem"])
    cells = scores["mean"].map("{:.2f}".format) + scores["sem"].map(" ± {:.2f}".format)
    cells = cells.unstack().loc[table.kind.unique(), table.method.unique()]
    cells.loc["seconds"] = table.groupby("method").seconds.mean().map("{:.1f}".format)
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--sources", default=",".join(SOURCES))
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--out", help="a CSV file for the single runs")
    options, done = parser.parse_args(), []
    # The peer's numba would take the coverage.py in this folder for the package of that name.
    sys.modules["coverage"] = None
    warnings.filterwarnings("ignore", module="sklearn")
    with threadpool_limits(1):
        chosen = options.sources.split(","), options.methods.split(",")
        for run in runs(options.kinds, *chosen, options.repeats):
            done.append(run)
            table = pd.DataFrame(done, columns=["kind", "seed", "method", "score", "seconds"])
            if options.out:
                table.to_csv(options.out, index=False)
    print(summary(table).to_string())
