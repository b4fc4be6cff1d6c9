"""Simulated trials with a strong baseline and a faint effect, and the score of a policy on them.

Arm 0 is free and every other arm costs 1. The score is the share of what context could add to the
best policy that ignores it, over budgets of 10, 30 and 50% of the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import zscore

BUDGETS, FRESH_ROWS = np.array([0.1, 0.3, 0.5]), 10_000


def customers(n, rng):
    """17 columns: skewed amounts, counts, flags and two categories, tied by one hidden trait."""
    trait = rng.standard_normal((n, 1))
    latent = 0.5 * trait + rng.standard_normal((n, 9))
    amounts, counts = np.exp(0.8 * latent[:, :2]), rng.poisson(np.exp(0.5 + latent[:, 2:4] / 2))
    categories = [np.eye(4)[rng.choice(4, n, p=[0.4, 0.3, 0.18, 0.12])] for _ in range(2)]
    return np.hstack([amounts, counts, latent[:, 4:6], latent[:, 6:] > [0, 0.5, 1], *categories])


def patients(n, rng):
    """24 columns: six correlated measurements, and signs that are present or not."""
    latent = rng.standard_normal((n, 3)) @ rng.normal(0, 0.4, (3, 24)) + rng.normal(size=(n, 24))
    return np.hstack([latent[:, :6].round(1), latent[:, 6:] > rng.uniform(-0.5, 1.2, 18)])


def sensors(n, rng):
    """40 measurements, each correlated with its neighbours."""
    distance = np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    return rng.standard_normal((n, 40)) @ np.linalg.cholesky(0.6**distance).T


SOURCES = {"customers": customers, "patients": patients, "sensors": sensors}


class Shapes:
    """Random functions of the contexts, each with mean 0 and variance 1."""

    def __init__(self, contexts, rng):
        self.scores, self.rng = zscore(contexts).clip(-3, 3), rng
        self.measured = np.flatnonzero([len(np.unique(column)) > 8 for column in contexts.T])

    def pick(self, k, among=None):
        among = self.scores.shape[1] if among is None else among
        return self.scores[:, self.rng.choice(among, k, replace=False)].T

    def linear(self, k=4):
        return zscore(self.rng.standard_normal(k) @ self.pick(k))

    def dense(self):
        return self.linear(self.scores.shape[1])

    def subgroup(self):
        (a,), (b,) = self.pick(1, self.measured), self.pick(1)
        inside = (a > np.quantile(a, self.rng.uniform(0.3, 0.7))) & ((b > 0.2) == (b.max() > 2))
        return zscore(inside if inside.mean() > 0.05 else a > 0)

    def curved(self):
        a, b = self.pick(2, self.measured)
        return zscore(zscore(np.sin(2 * a + self.rng.uniform(0, 6))) - zscore(np.exp(-b * b)))

    def product(self):
        return zscore(self.pick(2).prod(0))

    def baseline(self):
        bent = np.tanh(self.linear(3) + 0.5) * self.linear(2)
        parts = [self.linear(6), self.curved(), self.subgroup(), zscore(bent)]
        return zscore(np.dot([1, 0.5, 0.4, 0.4], parts))


@dataclass(frozen=True)
class Kind:
    """`effect` maps the shapes and the baseline to one arm's effect, on the outcome's link."""

    effect: object
    outcome: str = "yes or no"
    rows: int = 20_000
    arms: int = 2
    targeting: float = 0.0


def mixed(shapes, base):
    return 0.2 + 0.15 * shapes.linear(3) + 0.15 * shapes.subgroup()


KINDS = {
    "proportional": Kind(lambda shapes, base: 0.3 + 0 * base),
    "linear": Kind(lambda shapes, base: 0.2 + 0.2 * shapes.linear()),
    "subgroup": Kind(lambda shapes, base: 0.2 + 0.2 * shapes.subgroup()),
    "dense": Kind(lambda shapes, base: 0.2 + 0.2 * shapes.dense()),
    "curved": Kind(lambda shapes, base: 0.15 + 0.25 * shapes.curved()),
    "product": Kind(lambda shapes, base: 0.15 + 0.25 * shapes.product()),
    "reversed": Kind(lambda shapes, base: 0.25 - 0.25 * base),
    "additive": Kind(lambda shapes, base: 0.03 + 0.025 * shapes.linear(), "added chance"),
    "rare": Kind(lambda shapes, base: 0.3 + 0.35 * shapes.linear(), "rare"),
    "revenue": Kind(mixed, "revenue"),
    "counts": Kind(lambda shapes, base: mixed(shapes, base) / 3, "count"),
    "amount": Kind(mixed, "amount"),
    "targeted": Kind(mixed, targeting=1.2),
    "12 arms": Kind(lambda shapes, base: 1.5 * mixed(shapes, base), arms=12),
    "2,000 rows": Kind(lambda shapes, base: 1.5 * mixed(shapes, base), rows=2000),
    "none": Kind(lambda shapes, base: shapes.rng.uniform(0.05, 0.2) + 0 * base, "amount", arms=4),
}
# From the baseline and the effects to the mean outcomes, and from a mean to a draw.
MEANS = {
    "yes or no": lambda base, effects: expit(base + effects - 2),
    "added chance": lambda base, effects: 0.05 + 0.8 * expit(base - 2) + effects,
    "rare": lambda base, effects: expit(base + effects - 4),
    "revenue": lambda base, effects: expit(base + effects - 2) * np.exp(base / 5),
    "count": lambda base, effects: np.exp(0.6 * base + effects),
    "amount": lambda base, effects: 3 * base + effects,
}


def draw(outcome, means, base, rng):
    if outcome == "amount":
        return means + rng.standard_normal(len(means))
    if outcome == "count":
        return rng.poisson(means * rng.gamma(4, 1 / 4, len(means))).astype(float)
    if outcome == "revenue":
        basket = np.exp(base / 5)
        bought = rng.random(len(means)) < means / basket
        return bought * basket * rng.lognormal(-0.5, 1, len(means))
    return (rng.random(len(means)) < means).astype(float)


@dataclass
class Trial:
    contexts: np.ndarray
    arms: np.ndarray
    outcomes: np.ndarray
    chances: np.ndarray  # rows×A: the logger's
    fresh: np.ndarray  # contexts that no learner sees
    means: np.ndarray  # their true mean outcomes, rows×A

    @classmethod
    def of(cls, kind, source, seed):
        kind, rng = KINDS[kind], np.random.default_rng(seed)
        n, contexts = kind.rows, SOURCES[source](kind.rows + FRESH_ROWS, rng)
        shapes = Shapes(contexts, rng)
        base = shapes.baseline()
        effects = np.column_stack(
            [0 * base, *(kind.effect(shapes, base) for _ in range(1, kind.arms))]
        )
        means = MEANS[kind.outcome](base[:, None], effects)
        leaning = kind.targeting * np.outer(base + shapes.linear() / 2, np.arange(kind.arms) > 0)
        chances = (0.1 / kind.arms + 0.9 * softmax(leaning, axis=1))[:n]
        arms = rng.multinomial(1, chances).argmax(1)
        outcomes = draw(kind.outcome, means[np.arange(n), arms], base[:n], rng)
        return cls(contexts[:n], arms, outcomes, chances, contexts[n:], means[n:])

    def score(self, gains):
        """Of the true gains over treating nobody, one for each budget.

        Where context could add nothing, this is minus the share of the blind gain that is lost.
        """
        blind = BUDGETS.sum() * max(0, (self.means.mean(0) - self.means[:, 0].mean()).max())
        room = self.ranked(self.means[:, 1:] - self.means[:, :1]).sum() - blind
        return (gains.sum() - blind) / (room if room > 1e-9 else blind)

    def ranked(self, lifts):
        """The gains of treating the fresh rows with the highest rows×(A − 1) lifts."""
        gains = self.means[np.arange(len(lifts)), 1 + lifts.argmax(1)] - self.means[:, 0]
        totals = gains[np.argsort(-lifts.max(1), kind="stable")].cumsum()
        return totals[(BUDGETS * len(lifts)).astype(int) - 1] / len(lifts)

    def mixed(self, probabilities):
        """The gains of K×rows×A policies, where neighbours in cost are mixed to meet a budget."""
        costs = np.r_[0, 1 - probabilities[..., 0].mean(1)]
        gains = np.r_[0, (probabilities * (self.means - self.means[:, :1])).sum(2).mean(1)]
        return np.interp(BUDGETS, np.sort(costs), gains[costs.argsort()])
