"""Time the whole job, from a CSV file to a report, beside another release and beside LightGBM.

    pip install lightgbm
    python benchmarks/large.py PYTHON_OF_THE_OTHER_RELEASE [--rows N] [--worlds curved shops]

Each job is a fresh process, and its time includes its imports. Value is the true hypervolume of its
five policies, as a share of that of five chosen from the true means. LightGBM's are chosen by the
same rule as those, so `behind` also gives the policies' mean distance from the true front, as a
share of its extent, wherever along it they lie.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import moocore
import numpy as np
import pandas as pd

K, SHOPS, FRESH_ROWS = 5, 5000, 20_000
COSTS = {"call": 3.0, "mail": 1.0, "none": 0.0, "voucher": 2.0}
NUMBERS = [f"x{j}" for j in range(10)]
WEIGHTS = np.array([w for w in itertools.product(range(21), repeat=3) if sum(w) == 20]) + 1e-3


def customers(world, n, rng):
    """A table, and its rows×A×3 mean gains: margin, minus complaints, and minus the cost."""
    x, shares = rng.normal(size=(10, n)).round(4), np.arange(1, SHOPS + 1) ** -0.8
    area, shop = rng.integers(6, size=n), rng.choice(SHOPS, n, p=shares / shares.sum())
    table = pd.DataFrame(dict(zip(NUMBERS, x, strict=True)))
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


def write(world, n, path):
    rng = np.random.default_rng(1)
    table, gains = customers(world, n, rng)
    actions = rng.integers(4, size=n)
    margin, complaints, _ = gains[np.arange(n), actions].T
    table.assign(
        offer=np.array(list(COSTS), object)[actions],
        margin=(margin + rng.normal(size=n)).round(4),
        complaints=rng.binomial(1, -complaints),
    ).to_csv(path, index=False)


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

    table = pd.read_csv(path, engine="pyarrow")
    kinds = {c: pd.CategoricalDtype(table[c].unique()) for c in columns if c not in NUMBERS}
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


SPLITS = (0, 0.63), (0.63, 0.7), (0.7, 1)
JOBS = {"ours": ours, "lightgbm": t_learners}


def job(name, world, path):
    start, (table, _) = time.perf_counter(), customers(world, 1, np.random.default_rng(2))
    decide = JOBS[name](path, list(table))
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    # The peak in `usage` is inherited from the process that wrote the file.
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    table, gains = customers(world, FRESH_ROWS, np.random.default_rng(2))
    weights, reference = sweep(gains)
    best = volume([value(greedy(gains, w), gains) for w in weights], reference)
    values = np.array([value(each, gains) for each in decide(table)])
    cost = f"{seconds:.1f} s | {usage.ru_utime + usage.ru_stime:.1f} s | {peak:.2f} GB"
    print(f"{cost} | {volume(values, reference) / best:.3f} | {behind(values, gains).mean():.2%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the Python of another release")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--worlds", nargs="+", default=["curved", "shops"])
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        return job(*arguments.job)
    contenders = {
        "this release": (sys.executable, "ours"),
        "the other release": (arguments.other, "ours"),
        "LightGBM": (sys.executable, "lightgbm"),
    }
    print("| world | method | time | processor time | memory | value | behind |")
    print("|---" * 7 + "|")
    for world in arguments.worlds:
        with tempfile.TemporaryDirectory() as folder:
            write(world, arguments.rows, path := f"{folder}/logs.csv")
            for label, (python, name) in contenders.items():
                command = [python, __file__, "", "--job", json.dumps([name, world, path])]
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                said = (done.stderr if done.returncode else done.stdout).splitlines()[-1]
                print(f"| {world} | {label} | {said} |", flush=True)


if __name__ == "__main__":
    main()
