"""What the softened candidate of `learn` earns: how often a gain over the logger is shown.

python benchmarks/selection.py [HILLSTROM.csv]
"""

import sys
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd

from pymoo_offpolicy import Logs, learn
from pymoo_offpolicy.selection import improvement

SEEDS = range(100, 112)


def faint(seed):
    """One of two calls is a little better than the other, and context matters little."""
    rng, n = np.random.default_rng(seed), 30_000
    x, action = rng.random((n, 1)), rng.integers(3, size=n)
    visit = np.array([0, 0.2, 0.3])[action] * (1 + 0.2 * x[:, 0]) + rng.normal(size=n)
    return Logs(x, action, visit, 1 / 3, names=["visit"], costs={"emails": [0, 1, 1]})


def email_trial(path):
    logs = Logs.read(
        path,
        context=["recency", "history", "mens", "womens", "newbie", "zip_code", "channel"],
        action="segment",
        propensity=1 / 3,
        maximize="visit",
        costs={"emails": {"No E-Mail": 0, "Mens E-Mail": 1, "Womens E-Mail": 1}},
    )
    return lambda seed: logs


def shows_a_gain(logs, seed):
    table = learn(logs, K=3, model="ridge", seed=seed).table.set_index(["objective", "policy"])
    return ((table.diff_lower["visit"] > 0) & (table.diff_upper["emails"] <= 0)).any()


if __name__ == "__main__":
    worlds = {"faint": faint} | ({"e-mail": email_trial(sys.argv[1])} if sys.argv[1:] else {})
    variants = {"default": nullcontext(), "greedy only": patch.object(improvement, "SOFTER", ())}
    counts = {}
    for variant, change in variants.items():
        with change:
            counts[variant] = {
                name: sum(shows_a_gain(world(seed), seed) for seed in SEEDS)
                for name, world in worlds.items()
            }
    print(f"Logs of {len(SEEDS)} in which a gain at no more cost is shown:")
    print(pd.DataFrame(counts))
