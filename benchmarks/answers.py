"""Measure how much a report sees, against peers, and how long it takes.

python benchmarks/answers.py context [--seeds 1]
python benchmarks/answers.py blind [--seeds 100]
python benchmarks/answers.py econml
python benchmarks/answers.py speed
"""

import argparse
import sys
import time
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression

from pymoo_offpolicy import Logs, evaluate, learn


@dataclass(frozen=True)
class Steps:
    """Takes the next action each time that the first feature passes one of the `cuts`."""

    cuts: tuple[float, ...]

    def predict_proba(self, contexts: np.ndarray) -> np.ndarray:
        return np.eye(len(self.cuts) + 1)[np.searchsorted(self.cuts, contexts[:, 0])]


FIVE = [Steps((cut, cut + 1)) for cut in np.linspace(-1.5, 0.5, 5)]


def context(seeds: int) -> None:
    """How often `learn` shows that context helps, on the trials in which it does."""
    from campaigns import KINDS, SOURCES, Trial

    shown = []
    for index, kind in enumerate(kind for kind in KINDS if kind != "none"):
        trials = (
            Trial.of(kind, source, 1000 * seed + 10 * index + j)
            for seed in range(seeds)
            for j, source in enumerate(SOURCES)
        )
        shown += (own := [learn(_logs(trial), seed=0).context_helped for trial in trials])
        print(f"{kind}: {sum(own)} of {len(own)}", flush=True)
    print(f"all: {sum(shown)} of {len(shown)}")


def _logs(trial) -> Logs:
    costs = {"cost": 1 * (np.arange(trial.chances.shape[1]) > 0)}
    return Logs(trial.contexts, trial.arms, trial.outcomes, trial.chances, costs=costs)


@dataclass(frozen=True)
class Null:
    """A log whose baseline depends strongly on the context, and whose `effects` do not.

    Action a costs a. The effects are in proportion to the costs, which is the worst case: every
    policy is then as good as its context-free rival, where it would otherwise lose to it. With a
    share of `buyers`, the outcome is their lognormal spending, and the effects add to that share.
    """

    effects: tuple[float, ...] = (0, 0.5)
    shares: tuple[float, ...] | None = None
    targeting: float = 0.0
    buyers: float = 0.0
    cluster: int = 1

    def logs(self, seed: int, n: int = 3000) -> Logs:
        rng, A, groups = (
            np.random.default_rng(seed),
            len(self.effects),
            np.arange(n) // self.cluster,
        )
        x = rng.normal(size=(n, 4))[groups]
        logits = np.log(self.shares or np.ones(A)) + self.targeting * np.outer(x[:, 0], range(A))
        chances = 0.05 / A + 0.95 * softmax(logits, axis=1)
        taken = rng.multinomial(1, chances).argmax(1)[groups]
        y = 2 * x[:, 0] + x[:, 1] ** 2 + rng.normal(size=n) + rng.normal(size=n)[groups]
        y += np.take(self.effects, taken)
        if self.buyers:
            buys = rng.random(n) < 2 * self.buyers * expit(2 * x[:, 0]) + np.take(
                self.effects, taken
            )
            y = buys * rng.lognormal(0, 1.2, n)
        given = groups if self.cluster > 1 else None
        return Logs(x, taken, y, chances, costs={"c": np.arange(A)}, groups=given)


NULLS = {
    "two actions": Null(),
    "no effect": Null((0, 0, 0)),
    "three actions": Null((0, 0.4, 0.8)),
    "12 actions": Null(tuple(np.arange(12) / 10)),
    "targeting logger": Null(targeting=1.5),
    "clusters": Null(cluster=10),
    "revenue": Null((0, 0.1), buyers=0.15),
    "revenue, few controls": Null((0, 0.1), shares=(0.1, 0.9), buyers=0.15),
    "revenue, few treated": Null((0, 0.1), shares=(0.9, 0.1), buyers=0.15),
    "rare revenue, few controls": Null((0, 0.02), shares=(0.1, 0.9), buyers=0.02),
}


def blind(seeds: int) -> None:
    """How often `learn` shows that context helps, where context changes no effect."""
    for name, world in NULLS.items():
        shown = sum(learn(world.logs(seed), seed=seed).context_helped for seed in range(seeds))
        print(f"{name}: {shown} of {seeds}", flush=True)


def econml(seeds: int) -> None:
    """The average effect and its interval, beside EconML's doubly robust learner."""
    # The peer's numba would take the coverage.py in this folder for the package of that name.
    sys.modules["coverage"] = None
    from econml.dr import LinearDRLearner

    rng, rows = np.random.default_rng(0), []
    for _ in range(10 * seeds):
        x, taken = rng.normal(size=(10_000, 3)), rng.integers(2, size=10_000)
        y = 3 * x[:, 0] + 0.1 * taken + rng.normal(size=10_000)
        ours = evaluate([Steps((-np.inf,))], Logs(x, taken, y, 0.5), baseline=0, joint=False).table
        peer = LinearDRLearner(
            model_propensity=DummyClassifier(), model_regression=LinearRegression(), random_state=0
        ).fit(y, taken, W=x)
        width = np.ptp(peer.ate_interval(alpha=0.05))
        distance = abs(ours["diff"][0] - peer.ate()) / (width / 2 / 1.96)
        rows.append([distance, (ours.diff_upper[0] - ours.diff_lower[0]) / width])
    for name, each in zip(
        ["distance in standard errors", "width"], np.transpose(rows), strict=True
    ):
        print(f"{name}: {each.min():.3f} to {each.max():.3f}")


def speed(seeds: int) -> None:
    """Five policies on a million rows, with two curved outcomes and a cost."""
    rng, n = np.random.default_rng(0), 1_000_000
    x, taken = rng.normal(size=(n, 10)), rng.integers(3, size=n)
    chances = 0.2 + 0.1 * np.tanh(x[:, 0] * (taken - 1)) + 0.1 * (x[:, 1] > 0)
    y = np.column_stack([rng.random(n) < chances, x[:, 2] ** 2 + rng.normal(size=n)])
    logs = Logs(x, taken, y, 1 / 3, costs={"c": [0, 1, 2]})
    evaluate(FIVE, logs)
    for _ in range(seeds):
        start = time.process_time()
        evaluate(FIVE, logs)
        print(f"{time.process_time() - start:.1f} s of CPU time")


if __name__ == "__main__":
    studies = {each.__name__: each for each in (context, blind, econml, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.seeds or (100 if arguments.study == "blind" else 1))
