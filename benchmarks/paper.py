"""Test the claims of Alizadeh et al. (2024) on the runs of the preset `reproduction`.

    pymoo-offpolicy bench reproduction --out results/reproduction
    python benchmarks/paper.py results/reproduction [--images docs/images]

Numbers are shares of the best K policies' hypervolume, as mean ± standard error. Differences are
paired by problem and seed. Of an unfinished study, only the seeds that are complete are used.
"""

import argparse
from pathlib import Path

import pandas as pd

from pymoo_offpolicy.studies import Results, load_results, store
from pymoo_offpolicy.studies.presets import PAPER_METHODS
from pymoo_offpolicy.studies.statistics import means

# The grids of the preset, by their numbers.
BY_N, BY_K, N_AND_K, EPSILON, GREEDY, SUITE, FOUR_OBJECTIVES, LONG_LOGS = range(1, 9)
IMAGES = {
    "n": f"{BY_N}-share-by-n",
    "K": f"{BY_K}-share-by-K",
    "n-and-K": f"{N_AND_K}-share-by-n",
    "epsilon": f"{EPSILON}-share-by-epsilon",
    "greedy": f"{GREEDY}-share-by-n",
    "suite": f"{SUITE}-share-by-problem",
    "four-objectives": f"{FOUR_OBJECTIVES}-share-by-problem",
}


def complete_seeds(folder):
    study, rows = load_results(folder).study, store.read_rows(folder)
    runs = study.runs()
    unfinished = {run.scenario.seed for run in runs if run.key not in rows}
    seeds = sorted({run.scenario.seed for run in runs} - unfinished)
    print(f"{len(rows):,} of {len(runs):,} runs are finished. The complete seeds are {seeds}.")
    return Results(study, {run.key: rows[run.key] for run in runs if run.scenario.seed in seeds})


def change(table, grid, axis, start, end, measure="share", **fixed):
    """Print each method's mean change from one value of a setting to another, over the problems."""
    where = pd.Series({"n": 500, "K": 10, "epsilon": 0.1, "m": 2} | fixed).drop(axis)
    runs = table[(table[where.index] == where).all(axis=1)]
    runs = runs[runs["problem"].isin(grid.axes["problems"])]
    runs = runs[runs["method"].isin([method.label for method in grid.axes["methods"]])]
    pairs = runs[runs[axis] == end].merge(
        runs.loc[runs[axis] == start, ["problem", "seed", "method", measure]],
        on=["problem", "seed", "method"],
    )
    pairs["change"] = pairs[f"{measure}_x"] - pairs[f"{measure}_y"]
    print(f"\nChange of {measure} from {axis}={start} to {end}, {fixed}")
    if len(pairs):
        summary = means(pairs, "change", ["method"])
        pooled = summary[summary["problem"] == summary["problem"].iloc[-1]]
        print(pooled[["problem", "method", "mean", "se", "runs"]].round(3).to_string(index=False))
    return pairs


def best_by_problem(results, grid):
    """Print how often each of the paper's methods has the best mean, and whom pessHVI beats."""
    summary = results.summary().query("grid == @grid and problem != 'all'")
    for n, part in summary.groupby("n"):
        shares = part.pivot(index="problem", columns="method", values="mean")
        best = shares[PAPER_METHODS].idxmax(axis=1).value_counts().to_dict()
        above = shares.lt(shares["pessHVI"], axis=0).sum().drop("pessHVI").to_dict()
        print(f"\nGrid {grid}, n={n}, {len(shares)} problems. Best mean: {best}")
        print(f"Problems on which pessHVI is above: {above}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=Path, help="write paper-NAME.png to this folder")
    options = parser.parse_args()
    results = complete_seeds(options.folder)
    table, grids = results.table, dict(enumerate(results.study.grids, start=1))
    print(f"{len(results.failures)} of their runs failed.\n\n{results}")

    for grid in SUITE, FOUR_OBJECTIVES:
        best_by_problem(results, grid)
    change(table, grids[BY_N], "n", 100, 5000)
    change(table, grids[LONG_LOGS], "n", 5000, 30_000)
    for measure in "share", "hypervolume":
        change(table, grids[BY_K], "K", 2, 30, measure)
    change(table, grids[N_AND_K], "n", 100, 5000)
    change(table, grids[N_AND_K], "K", 2, 30, n=5000)
    changes = change(table, grids[EPSILON], "epsilon", 0.01, 1.0, n=5000)
    by_seed = changes.pivot(index="seed", columns="method", values="change")
    lead = by_seed["pessHVI"] - by_seed["meanHVI"]
    print(f"Change of pessHVI's lead over meanHVI: {lead.mean():.3f} ± {lead.sem():.3f}")
    optimistic = results.summary("optimistic").query("grid == @SUITE and problem == 'all'")
    print("\nEstimates above the truth")
    print(optimistic.pivot(index="method", columns="n", values="mean").round(2).to_string())

    if options.images:
        figures = results.plots()
        for name, figure in IMAGES.items():
            figures[figure].savefig(options.images / f"paper-{name}.png")
