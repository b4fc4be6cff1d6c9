"""Go round three times in each of many worlds: learn under a budget, serve, log, merge.

    python benchmarks/rounds.py [--worlds 50] [--rows 4000]

A world has eight features, two e-mails and a chance of a visit that is drawn anew for each.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

from pymoo_offpolicy import Logs, learn

EMAILS, BUDGET, EXPLORE, ROUNDS = np.array([0, 1, 1]), {"emails": 0.3}, 0.3, 3
FEATURES = [f"x{j}" for j in range(8)]


class World:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.baseline = self.rng.normal(0, 0.3, 8)
        self.effects = np.zeros((8, 3))
        for action in 1, 2:
            self.effects[self.rng.choice(8, 3, replace=False), action] = self.rng.normal(0, 0.25, 3)
        self.everyone = self.customers(50_000)

    def customers(self, n):
        return pd.DataFrame(self.rng.normal(size=(n, 8)), columns=FEATURES)

    def chances(self, customers):
        x = customers.to_numpy()
        return expit((x @ self.baseline - 1.5)[:, None] + x @ self.effects + 0.15 * EMAILS)

    def logs(self, policy, n):
        customers = self.customers(n)
        if policy is None:
            offers, propensities = self.rng.integers(3, size=n), 1 / 3
        else:
            offers, propensities = policy.sample(customers, self.rng, explore=EXPLORE)
        visits = self.rng.binomial(1, self.chances(customers)[np.arange(n), offers])
        return Logs.from_frame(
            customers.assign(offer=offers, p=propensities, visit=visits),
            context=FEATURES,
            action="offer",
            propensity="p",
            maximize="visit",
            costs={"emails": dict(enumerate(EMAILS))},
        )

    def values(self, policy, explore=0.0):
        """The true means by objective. No policy is the uniform one."""
        chances = self.chances(self.everyone)
        own = 1 / 3 + 0 * chances if policy is None else policy.predict_proba(self.everyone)
        own = own + explore * (1 / 3 - own)
        return {"visit": (own * chances).sum(1).mean(), "emails": own.mean(0) @ EMAILS}

    def span(self):
        """The visits of the best blind policy and of the best of all, within the budget."""
        chances, share = self.chances(self.everyone), BUDGET["emails"]
        gains = chances[:, 1:] - chances[:, :1]
        best = np.sort(gains.max(1).clip(0))[-int(share * len(gains)) :].mean()
        return chances[:, 0].mean() + share * np.array([gains.mean(0).max().clip(0), best])


def holds(report, world, logger):
    """Whether every interval of the table holds its truth."""
    truths = {name: world.values(policy) for name, policy in report.policies.items()}
    truths["logging"] = world.values(logger, EXPLORE)
    table = report.table
    true = np.array([truths[p][o] for p, o in zip(table.policy, table.objective, strict=True)])
    diff = true - table.objective.map(truths["logging"])
    misses = (
        table.lower - true,
        true - table.upper,
        table.diff_lower - diff,
        diff - table.diff_upper,
    )
    return not (np.array(misses) > 1e-9).any()


def rounds(seed, rows):
    world, policy, parts = World(seed), None, []
    blind, best = world.span()
    for number in range(1, ROUNDS + 1):
        parts.append(world.logs(policy, rows))
        report = learn(Logs.concat(parts), at_most=BUDGET, seed=seed)
        held = holds(report, world, policy)
        policy = report.select(maximize="visit", at_most=BUDGET)
        values = world.values(policy)
        yield {
            "world": seed,
            "round": number,
            "visits": values["visit"],
            "share of the possible gain": (values["visit"] - blind) / (best - blind),
            "emails": values["emails"],
            "within the budget": values["emails"] <= BUDGET["emails"],
            "all intervals held": held,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=50)
    parser.add_argument("--rows", type=int, default=4000, help="in each round")
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.worlds)
    results = pd.DataFrame(row for seed in seeds for row in rounds(seed, arguments.rows))
    results["rise"] = results.groupby("world")["share of the possible gain"].diff()
    summary = results.drop(columns="world").groupby("round").agg(["mean", "sem"])
    print(summary.T.round(4).to_string())


if __name__ == "__main__":
    main()
