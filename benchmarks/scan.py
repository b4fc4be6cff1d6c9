"""Measure `learn` on Parquet that stays on disk: time, memory, and the value of the sample.

    python benchmarks/scan.py FOLDER [--rows 3e6 1e7 3e7] [--world curved] [--samples 1e6]

The logs are those of large.py; the world "narrow" has four contexts. Each job is a fresh process.
FOLDER holds the logs and their shuffled copy, and is emptied of both at the end.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from large import COSTS, FRESH_ROWS, K, customers, greedy, peak_memory, sweep, value, volume

PART_ROWS = 500_000
NARROW = ["x3", "x4", "x5", "x6"]


def drawn(world, n, rng):
    table, gains = customers(world, n, rng)
    return (table[NARROW] if world == "narrow" else table), gains


def write(world, part, folder):
    table, gains = drawn(world, PART_ROWS, rng := np.random.default_rng([1, part]))
    actions = rng.integers(4, size=PART_ROWS)
    margin, complaints, _ = gains[np.arange(PART_ROWS), actions].T
    table.assign(
        offer=pd.array(list(COSTS)).take(actions),
        margin=(margin + rng.normal(size=PART_ROWS)).round(4),
        complaints=rng.binomial(1, -complaints),
    ).to_parquet(folder / f"part-{part}.parquet")


def job(world, folder, sample, seed):
    from pymoo_offpolicy import Logs, learn

    start, (table, gains) = time.perf_counter(), drawn(world, FRESH_ROWS, np.random.default_rng(2))
    logs = Logs.scan(
        folder,
        context=list(table),
        action="offer",
        propensity=0.25,
        maximize="margin",
        minimize="complaints",
        costs={"cost": COSTS},
        scratch=folder.parent,
    )
    scanning = time.process_time()
    disk = sum(path.stat().st_size for path in folder.parent.glob("pymoo-*/*"))
    report = learn(logs, K, sample=sample, seed=seed)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    peak = peak_memory()
    weights, reference = sweep(gains)
    best = volume([value(greedy(gains, w), gains) for w in weights], reference)
    values = [value(policy.predict_proba(table), gains) for policy in report.policies.values()]
    cells = [
        f"{len(logs):,} | {report.fitted_rows:,} | {seconds:.0f} s",
        f"{usage.ru_utime + usage.ru_stime:.0f} s | {scanning:.0f} s",
        f"{peak:.2f} GB | {disk / 1e9:.1f} GB | {volume(values, reference) / best:.4f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main():
    def count(text):
        return int(float(text))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=count, nargs="+", default=[3 * 10**6, 10**7, 3 * 10**7])
    parser.add_argument("--world", choices=["curved", "shops", "narrow"], default="curved")
    parser.add_argument("--samples", type=count, nargs="+", default=[None])
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print(
        "| rows | fitted on | time | processor time | of that, the scan | memory | disk | value |"
    )
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as parent:
        (folder := Path(parent, "logs")).mkdir()
        for rows in sorted(arguments.rows):
            for part in range(len(list(folder.iterdir())), rows // PART_ROWS):
                write(arguments.world, part, folder)
            for sample in arguments.samples:
                options = arguments.world, folder, sample, arguments.seed
                process = multiprocessing.get_context("spawn").Process(target=job, args=options)
                process.start()
                process.join()


if __name__ == "__main__":
    main()
