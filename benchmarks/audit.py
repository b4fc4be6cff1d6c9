"""How often the check of a log refuses honest tables, and how often it catches faulty ones.

    python benchmarks/audit.py [--logs 1000] [--first-seed 1000] [--data FOLDER]

Every honest table has its own size, actions, logger, form of propensities, order of rows, and
unused columns: outcomes, dates, ids, a variant of the action and a row number. The folder holds
the public files named in `PUBLIC`.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from pymoo_offpolicy import Logs
from pymoo_offpolicy.logs import read_table

LOGGERS = (
    "uniform",
    "skewed",
    "softmax",
    "greedy",
    "ramp",
    "gap",
    "curved gap",
    "gaps",
    "hidden gap",
)
# Each file's action, its propensity, and its outcomes, of which only the first is used.
PUBLIC = {
    "hillstrom.csv": ("segment", 1 / 3, ["visit", "conversion", "spend"]),
    "stroke_trial.csv": ("arm", "propensity", ["clot", "bleed", "death"]),
    "open_bandit_women.csv": ("item_id", "propensity_score", ["click"]),
    "llm_routing.csv": ("model", "p", ["correct", "small_correct", "large_correct"]),
}


def chances(kind, x, day, A, rng):
    """The logger's n×A probabilities."""
    n, scores = len(x), x @ rng.normal(size=(x.shape[1], A)) / x.shape[1] ** 0.5
    table = np.tile(np.ones(A) if kind == "uniform" else rng.dirichlet(np.full(A, 4)), (n, 1))
    if kind == "softmax" or ("gap" in kind and rng.random() < 0.3):
        table = softmax(rng.choice([0.3, 1, 3]) * scores, axis=1)
    elif kind == "greedy":
        table = np.eye(A)[scores.argmax(1)] + rng.choice([0.05, 0.3]) / A
    elif kind == "ramp":
        table[:, 0] *= 0.2 + day / 30
    elif "gap" in kind and rng.random() < 0.5:
        table[:] = 1
    blocked = rng.choice(A, max(1, A // 2), replace=False)
    if kind == "gap":
        table[np.ix_(x[:, 0] > rng.normal(0, 0.7), blocked)] = 0
    elif kind == "curved gap":
        table[np.ix_(x[:, 0] * x[:, -1] > 0.1, blocked)] = 0
    elif kind == "hidden gap":
        table[np.ix_(rng.random(n) < 0.4, blocked)] = 0
    elif kind == "gaps":
        table[scores < np.minimum(-0.3, scores.max(1, keepdims=True))] = 0
    return table / table.sum(1, keepdims=True)


def honest(rng):
    """A table, the options that read it rightly, and the kind of its logger."""
    n, A = rng.choice([200, 1000, 3000, 10_000]), rng.choice([2, 2, 3, 5, 20])
    kind, repeats = rng.choice(LOGGERS), rng.choice([1, 1, 3, 20])
    customer = rng.integers(n // repeats, size=n) if repeats > 1 else rng.permutation(n)
    x, day = (
        rng.normal(size=(n, rng.choice([1, 3, 8])))[customer],
        np.sort(rng.integers(60, size=n)),
    )
    table = chances(kind, x, day, A, rng)
    action, options = rng.multinomial(1, table).argmax(1), {}
    if repeats > 1 and kind not in ("ramp", "hidden gap") and rng.random() < 0.5:
        action, options = (
            pd.Series(action).groupby(customer).transform("first").to_numpy(),
            {"group": "id"},
        )
    frame = pd.DataFrame(x).add_prefix("x")
    frame["town"] = rng.choice([f"town {k}" for k in range(12)], n)[customer]
    frame["age"] = np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 90, n))[customer]
    options |= {
        "context": list(frame),
        "action": "action",
        "maximize": "y",
        "action_names": range(A),
    }
    frame = frame.assign(
        id=customer,
        day=day,
        date=pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D"),
        action=action,
        p=table[np.arange(n), action],
        y=x[:, 0] + 0.5 * (action > 0) + rng.normal(size=n),
        opened=1 * (action * rng.random(n) > 0.7),
        pages=rng.poisson(40 + 10 * action),
        spend=rng.gamma(2, 10 + action).round(2),
        cents=rng.integers(1, 100, n) * (100 - action),
        creative=100 * action + rng.integers(30, size=n),
        next_visit=pd.Timestamp("2025-03-01") + pd.to_timedelta(rng.poisson(9 + action), "D"),
        **{f"p{a}": table[:, a] for a in range(A)},
    )
    forms = ["p", "p", {a: f"p{a}" for a in range(A)}]
    if kind in ("uniform", "skewed"):
        forms.append(dict(enumerate(table[0])))
    if kind in ("uniform", "skewed", "gap") and A > 2 and n in (1000, 3000) and rng.random() < 0.5:
        forms.append("estimate")
    options["propensity"] = forms[rng.integers(len(forms))]
    orders = "day", "action", "id", "y", "spend", "town", ["town", "action"]
    frame = frame.sort_values(orders[rng.integers(len(orders))], kind="stable")
    return frame.assign(row=np.arange(n))[rng.random(n) < rng.choice([1, 0.8])], options, kind


def faulty(fault, rng, n=10_000):
    """A trial of two actions with one fault, and the options that read it wrongly."""
    x, day, customer = rng.normal(size=n), np.arange(n) // 200, rng.integers(1000, size=n)
    z = rng.normal(size=n)
    e = {
        "chance of treatment": expit(0.2 * x),
        "ramp": np.where(day < 25, 0.44, 0.56),
        "interaction": np.where(x * z > 0, 0.35, 0.65),
    }.get(fault, 0.5)
    draws = rng.random(n)[customer] if fault == "repeated customers" else rng.random(n)
    frame = pd.DataFrame({"x": x, "z": z, "e": e, "day": day, "id": customer, "t": 1 * (draws < e)})
    frame["clicked"] = (rng.random(n) < 0.01) * (frame.t if fault == "late context" else 1)
    options = {"context": ["x", "z", "clicked"], "action": "t", "maximize": "y"}
    propensity = "e" if fault == "chance of treatment" else 0.5
    return frame.assign(y=x + rng.normal(size=n)), options | {"propensity": propensity}


def stores(rng, size, on_action, on_outcome, n=6000):
    """A log without effects, in which a store's level moves actions and outcomes by two factors."""
    store = rng.integers(n // size, size=n)
    level = rng.normal(size=n // size)[store]
    frame = pd.DataFrame({"store": store, "t": 1 * (rng.random(n) < expit(on_action * level))})
    options = {"context": "store", "categorical": "store", "action": "t", "maximize": "y"}
    return frame.assign(y=on_outcome * level + rng.normal(size=n)), options


def public(path):
    """A real table in several orders, with all its contexts, and the options that read it."""
    frame, (action, propensity, outcomes) = read_table(path), PUBLIC[path.name]
    if action not in frame:  # The answers of both models are known, so the log is simulated.
        e = expit(np.log(frame.characters / frame.characters.median()))
        large = np.random.default_rng(0).random(len(frame)) < e
        correct = np.where(large, frame.large_correct, frame.small_correct)
        frame = frame.assign(model=1 * large, p=np.where(large, e, 1 - e), correct=correct)
    context = [name for name in frame if name not in (action, propensity, *outcomes)]
    options = {"context": context, "action": action, "propensity": propensity}
    for order in None, action, outcomes[0], context[0]:
        table = frame if order is None else frame.sort_values(order, kind="stable")
        yield order, table.assign(row=np.arange(len(table))), options | {"maximize": outcomes[0]}


def refusal(frame, options):
    try:
        Logs.from_frame(frame, **options)
    except ValueError as error:
        return str(error)
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    for name in PUBLIC if arguments.data else ():
        for order, frame, options in public(arguments.data / name):
            print(f"{name}, sorted by {order}: {refusal(frame, options) or 'passes'}", flush=True)
    tried, refused = Counter(), Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.logs):
        frame, options, kind = honest(np.random.default_rng(seed))
        tried[str(kind)] += 1
        if message := refusal(frame, options):
            refused[str(kind)] += 1
            print(seed, kind, frame.shape, frame.action.nunique(), message[:150], flush=True)
    print(f"Honest logs refused: {refused.total()} of {tried.total()}; tried {dict(tried)}")
    remedies = {
        "chance of treatment": "{1: 'e'}",
        "late context": "'clicked'",
        "repeated customers": "group='id'",
        "ramp": "'day'",
        "interaction": "the context predicts the action",
    }
    for fault, named in remedies.items():
        messages = [refusal(*faulty(fault, np.random.default_rng(seed))) for seed in range(20)]
        print(f"{fault}: {sum(named in message for message in messages)} of 20 refused by name")
    for world in (6, 1, 1), (6, 0.25, 0.25), (6, 1, 0), (6, 0, 1), (100, 1, 1):
        tables = [stores(np.random.default_rng(seed), *world) for seed in range(1000, 1020)]
        count = sum(bool(refusal(t, own | {"propensity": "estimate"})) for t, own in tables)
        print(f"stores of size, effect on actions, effect on outcomes {world}: {count} of 20")


if __name__ == "__main__":
    main()
