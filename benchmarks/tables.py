"""Compare the default with two hand-made sweeps, on tables where every action's outcome is known.

    python benchmarks/tables.py [--routing llm_routing.csv] [--seeds 5] [WORLD ...]

Half of a table's rows are logged, with only the logged action's propensity, and the other half
score the policies. The routing table is RouteLLM's MMLU results (Ong et al. 2024).
"""

import argparse
from dataclasses import dataclass
from functools import partial

import moocore
import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from pymoo.optimize import minimize
from scipy.special import softmax
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI
from pymoo_offpolicy.indicators.selection import VolumeScore, greedy_subset

K, FIRST_SEED = 10, 100


@dataclass
class Table:
    """Larger gains are better. With `costs`, the last gain is minus the action's cost."""

    contexts: np.ndarray  # rows×d
    gains: np.ndarray  # rows×A×2
    noise: float = 0.0
    costs: np.ndarray | None = None
    habits: np.ndarray | None = None  # rows×A: the logger's logits

    @classmethod
    def priced(cls, contexts, rewards, costs, **options):
        gains = np.stack([rewards, np.broadcast_to(-costs, rewards.shape)], axis=2)
        return cls(contexts, gains, costs=costs, **options)

    def logs(self, rows, rng):
        """By default the logger leans on the first features, and explores a fifth of the time."""
        A, leaning = self.gains.shape[1], StandardScaler().fit_transform(self.contexts[:, :4])
        habits = leaning @ rng.normal(0, 0.4, (leaning.shape[1], A))
        chances = 0.2 / A + 0.8 * softmax(habits if self.habits is None else self.habits, axis=1)
        actions = rng.multinomial(1, chances[rows]).argmax(1)
        rewards = self.gains[rows, actions, : 2 if self.costs is None else 1]
        rewards = rewards + self.noise * rng.standard_normal(rewards.shape)
        costs = None if self.costs is None else {"cost": self.costs}
        given = self.contexts[rows], actions, rewards, chances[rows, actions]
        return Logs(*given, n_actions=A, costs=costs)


def routing(path, rng):
    frame = pd.read_csv(path)
    outcomes = [column for column in frame if "correct" in column]
    contexts = pd.get_dummies(frame.drop(columns=outcomes)).to_numpy(float)
    return Table.priced(contexts, frame[outcomes].to_numpy(float), np.array([0.0, 1.0]))


def labelled(contexts, labels):
    """Naming the right label earns 1, and the labels' prices rise evenly."""
    right = np.eye(labels.max() + 1)[labels]
    return Table.priced(contexts, right, np.linspace(0, 1, right.shape[1]))


def digits(rng):
    return labelled(*datasets.load_digits(return_X_y=True))


def tumours(rng):
    """Malignant tumours that are flagged, against benign ones that are not."""
    contexts, benign = datasets.load_breast_cancer(return_X_y=True)
    return Table(contexts, np.eye(2) * np.eye(2)[benign][:, None])


def clusters(rng):
    options = {"n_informative": 10, "n_classes": 4, "random_state": int(rng.integers(2**31))}
    return labelled(*datasets.make_classification(12_000, 60, **options))


def synthetic(shape, d, rng, rows=16_000, noise=0.5):
    """Four actions. Each of their two rewards is `shape` of three features, picked among six."""
    contexts = rng.uniform(-1, 1, (rows, d))
    relevant = rng.permutation(d)[:6]
    gains = [shape(*contexts[:, rng.permutation(relevant)[:3]].T, rng) for _ in range(8)]
    return Table(contexts, np.stack(gains, axis=1).reshape(rows, 4, 2), noise)


def steps(a, b, c, rng):
    cuts, heights = rng.uniform(-0.6, 0.6, 3), rng.choice([-0.5, 0.5], 2)
    return heights[0] * (a > cuts[0]) + heights[1] * ((b > cuts[1]) & (c > cuts[2]))


def signs(a, b, c, rng):
    return rng.choice([-0.5, 0.5]) * np.sign(a * b)


def waves(a, b, c, rng):
    return np.sin(4 * a + rng.uniform(0, 6)) * np.cos(2 * b) / 2 + c * c / 2


def checks(a, b, c, rng):
    return rng.choice([-0.5, 0.5]) * np.sign(np.sin(6 * a) * np.sin(6 * b))


def linear(rng):
    contexts = rng.standard_normal((16_000, 60))
    return Table(contexts, (contexts @ rng.normal(0, 0.06, (60, 8))).reshape(-1, 4, 2), 1.0)


def confounded(rng):
    """The logger treats the rows that would do well anyway, by a sign that the log leaves out."""
    contexts, hidden = rng.uniform(-1, 1, (16_000, 5)), rng.choice([-1, 1], (16_000, 1))
    effects = np.column_stack([0 * contexts[:, 0], contexts[:, 0] / 2, contexts[:, 1] / 2 - 0.2])
    options = {"noise": 0.3, "habits": hidden * [-1.0, 0.0, 1.0]}
    return Table.priced(contexts, hidden / 2 + effects, np.array([0.0, 1.0, 1.0]), **options)


WORLDS = {
    "digits": digits,
    "tumours": tumours,
    "clusters-60": clusters,
    "linear-60": linear,
    "waves-6": partial(synthetic, waves, 6),
    "waves-60": partial(synthetic, waves, 60),
    "signs-60": partial(synthetic, signs, 60),
    "checks-8": partial(synthetic, checks, 8),
    "steps-10": partial(synthetic, steps, 10),
    "steps-80": partial(synthetic, steps, 80),
    "confounded": confounded,
}


def default(logs, contexts):
    """K×rows×A probabilities."""
    problem = OffPolicyProblem(logs=logs)
    policies = problem.policies(minimize(problem, PessHVI(K), seed=1).X)
    return np.array([policy.predict_proba(contexts) for policy in policies])


def sweep(regressor, logs, contexts):
    """Greedy policies for 101 weighted sums of forecasts, and the K that forecast the best set."""
    forecasts = np.empty((len(contexts), logs.n_actions, 2))
    for action, j in np.ndindex(logs.n_actions, 2):
        rows = logs.actions == action
        fitted = regressor.fit(logs.contexts[rows], logs.rewards[rows, j] * logs.signs[j])
        forecasts[:, action, j] = fitted.predict(contexts)
    scaled = forecasts / (forecasts - forecasts.mean(1, keepdims=True)).std((0, 1))
    choices = (scaled @ np.linspace([1, 0], [0, 1], 101).T).argmax(1).T
    policies = np.eye(logs.n_actions)[choices]
    values = torch.from_numpy(np.einsum("kna,nam->km", policies, forecasts) / len(contexts))
    score = VolumeScore(reference(forecasts))
    return policies[greedy_subset(values, K, score, sweeps=2)]


def reference(gains):
    """A tenth of the range below the worse end of the trade-off, or the worst constant action."""
    ends = [gains[np.arange(len(gains)), (gains @ w).argmax(1)].mean(0) for w in np.eye(2) + 1e-6]
    values = np.vstack([*ends, gains.mean(0)])
    return values.min(0) - np.ptp(values, axis=0) / 10


PEERS = {
    "ridge": partial(sweep, make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 15)))),
    "trees": partial(sweep, HistGradientBoostingRegressor(early_stopping=True, random_state=0)),
}


def volumes(world, seed, methods):
    """Each method's true hypervolume on one log of this world."""
    rng = np.random.default_rng(seed)
    table = world(rng)
    logged, scored = np.array_split(rng.permutation(len(table.contexts)), 2)
    logs, gains = table.logs(logged, rng), table.gains[scored]
    found = {}
    for name, method in methods.items():
        values = np.einsum("kna,nam->km", method(logs, table.contexts[scored]), gains) / len(gains)
        found[name] = moocore.hypervolume(values, reference(gains), maximise=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*")
    parser.add_argument("--routing")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    worlds = ({"routing": partial(routing, options.routing)} if options.routing else {}) | WORLDS
    print("world: the default's hypervolume over each peer's, as a ratio of means")
    for name in options.worlds or worlds:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        jobs = (
            delayed(volumes)(worlds[name], seed, {"default": default} | PEERS) for seed in seeds
        )
        runs = pd.DataFrame(Parallel(-1)(jobs))
        better = runs[list(PEERS)].mean().idxmax()
        error = (runs["default"] - runs[better]).sem() / runs[better].mean()
        ratios = ", ".join(f"{p} {runs['default'].mean() / runs[p].mean():.3f}" for p in PEERS)
        print(f"{name}: {ratios}; ± {error:.3f} against {better}", flush=True)
