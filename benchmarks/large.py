"""Time whole jobs, from a file to five evaluated policies, beside a script that uses LightGBM.

    pip install lightgbm
    python benchmarks/large.py [WORLD ...]

Each job is a fresh process, and its time includes its imports. Value is the true hypervolume of its
five policies, as a share of that of five chosen from the true means. LightGBM's are chosen by the
same rule as those, so `behind` also gives the policies' mean distance from the true front, as a
share of its extent, wherever along it they lie.
"""

import argparse
import itertools
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import moocore
import numpy as np
import pandas as pd

K, SHOPS, FRESH_ROWS = 5, 5000, 20_000
COSTS = {"call": 3.0, "mail": 1.0, "none": 0.0, "voucher": 2.0}
# The rows, the numeric columns and the format of each world's file.
WORLDS = {
    "curved": (1_000_000, 10, "csv"),
    "shops": (1_000_000, 10, "csv"),
    "wide": (100_000, 200, "parquet"),
    "small": (20_000, 10, "csv"),
}
# The peer's shares of the rows for training, for early stopping and for evaluation.
SPLITS = (0, 0.63), (0.63, 0.7), (0.7, 1)
WEIGHTS = np.array([w for w in itertools.product(range(21), repeat=3) if sum(w) == 20]) + 1e-3


def alone(function, *args):
    """Call a function in a fresh process."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_memory():
    """This process's peak in GB. `getrusage` would include that of the process that started it."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def customers(world, n, rng):
    """A table, and its rows×A×3 mean gains: margin, minus complaints, and minus the cost."""
    width = WORLDS.get(world, WORLDS["curved"])[1]
    x, shares = rng.normal(size=(width, n)).round(4), np.arange(1, SHOPS + 1) ** -0.8
    area, shop = rng.integers(6, size=n), rng.choice(SHOPS, n, p=shares / shares.sum())
    table = pd.DataFrame(x.T).add_prefix("x")
    table["area"] = np.array([f"area {k}" for k in range(6)], object)[area]
    level = np.sin(2 * x[0]) + x[1] * x[2] / 2 + area / 5
    effects = [
        np.tanh(x[3] * x[4]) + 0.6,
        np.cos(2 * x[5]) / 2 + 0.1,
        0 * level,
        (x[6] > 0.5) * 0.9,
    ]
    if world == "shops":
        own = np.random.default_rng(0).normal(0, 0.5, (3, SHOPS))[:, shop]
        table["shop"] = np.array([f"shop {k}" for k in range(SHOPS)], object)[shop]
        level, effects[1], effects[3] = level + own[0], effects[1] + own[1], effects[3] + own[2]
    annoyance = np.array([0.06, 0.03, 0, 0.01])[:, None] * (1 + np.tanh(x[7] ** 2 - 1))
    gains = [level + np.array(effects), -0.02 - annoyance, 0 * annoyance - [[3], [1], [0], [2]]]
    return table, np.transpose(gains)


def write(world, path):
    n, rng = WORLDS[world][0], np.random.default_rng(1)
    table, gains = customers(world, n, rng)
    actions = rng.integers(4, size=n)
    margin, complaints, _ = gains[np.arange(n), actions].T
    table = table.assign(
        offer=np.array(list(COSTS), object)[actions],
        margin=(margin + rng.normal(size=n)).round(4),
        complaints=rng.binomial(1, -complaints),
    )
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)


def sweep(gains):
    """The K weights, in the gains' own units, whose greedy policies have the most hypervolume."""
    weights = WEIGHTS / np.ptp(gains, axis=1).mean(0)
    values = np.array([value(greedy(gains, w), gains) for w in weights])
    reference, chosen = values.min(0) - 0.1 * np.ptp(values, axis=0), []
    for _ in range(K):
        chosen.append(
            np.argmax([volume(values[[*chosen, k]], reference) for k in range(len(values))])
        )
    return weights[chosen], reference


def greedy(gains, weights):
    return np.eye(4)[(gains @ weights).argmax(1)]


def value(probabilities, gains):
    return np.einsum("ta,tam->m", probabilities, gains) / len(gains)


def volume(values, reference):
    return moocore.hypervolume(values, ref=reference, maximise=True)


def behind(values, gains):
    """For each row of `values`, its least shortfall from the best on any weighted sum."""
    weights = WEIGHTS / np.ptp(gains, axis=1).mean(0)
    front = np.array([value(greedy(gains, w), gains) for w in weights])
    shortfalls = (front * weights).sum(1) - values @ weights.T
    return (shortfalls / (weights @ np.ptp(front, axis=0))).min(1)


def ours(path, columns):
    from pymoo_offpolicy import Logs, learn

    logs = Logs.read(
        path,
        context=columns,
        action="offer",
        propensity=0.25,
        maximize="margin",
        minimize="complaints",
        costs={"cost": COSTS},
    )
    report = learn(logs, K, seed=1)
    str(report)
    return lambda table: [policy.predict_proba(table) for policy in report.policies.values()]


def t_learners(path, columns):
    """One model for each action and outcome, stopped early; then doubly robust means and errors."""
    import lightgbm

    table = pd.read_csv(path, engine="pyarrow") if path.suffix == ".csv" else pd.read_parquet(path)
    kinds = {c: pd.CategoricalDtype(table[c].unique()) for c in columns if c in ("area", "shop")}
    table = table.astype(kinds)
    train, stop, test = (table[int(a * len(table)) : int(b * len(table))] for a, b in SPLITS)
    models = [
        lightgbm.train(
            {"objective": objective, "verbose": -1},
            lightgbm.Dataset(own[columns], own[name]),
            1000,
            [lightgbm.Dataset(later[columns], later[name])],
            callbacks=[lightgbm.early_stopping(10, verbose=False)],
        )
        for offer in COSTS
        for own, later in [(train[train.offer == offer], stop[stop.offer == offer])]
        for name, objective in (("margin", "l2"), ("complaints", "binary"))
    ]

    def forecasts(rows):
        means = np.column_stack([model.predict(rows[columns].astype(kinds)) for model in models])
        costs = np.broadcast_to(np.c_[list(COSTS.values())], (len(rows), 4, 1))
        return np.concatenate([means.reshape(-1, 4, 2), costs], axis=2) * [1, -1, -1]

    weights, gains = sweep(forecasts(stop[:FRESH_ROWS]))[0], forecasts(test)
    taken = test.offer.to_numpy()[:, None, None] == np.c_[list(COSTS)]
    seen = np.c_[test.margin, -test.complaints, -test.offer.map(COSTS)][:, None]
    scores = gains + 4 * taken * (seen - gains)
    for w in weights:
        pd.DataFrame(scores[np.arange(len(test)), (gains @ w).argmax(1)]).agg(["mean", "sem"])
    return lambda rows: [greedy(own, w) for own in [forecasts(rows)] for w in weights]


def job(method, world, path, start):
    """Run a method in a process that was started at the time `start`, and give its table cells."""
    decide = method(path, list(customers(world, 1, np.random.default_rng(2))[0]))
    cost = f"{time.time() - start:.1f} s | {time.process_time():.1f} s | {peak_memory():.2f} GB"
    table, gains = customers(world, FRESH_ROWS, np.random.default_rng(2))
    weights, reference = sweep(gains)
    best = volume([value(greedy(gains, w), gains) for w in weights], reference)
    values = np.array([value(each, gains) for each in decide(table)])
    return f"{cost} | {behind(values, gains).mean():.1%} | {volume(values, reference) / best:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS), help=", ".join(WORLDS))
    worlds = parser.parse_args().worlds
    print("| world | method | time | CPU time | memory | behind | value |")
    print("|---" * 7 + "|")
    for world in worlds:
        with tempfile.TemporaryDirectory() as folder:
            alone(write, world, path := Path(folder, f"logs.{WORLDS[world][2]}"))
            for label, method in ("`learn`", ours), ("LightGBM", t_learners):
                cells = alone(job, method, world, path, time.time())
                print(f"| {world} | {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
