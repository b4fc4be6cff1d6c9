"""Test the claims of Alizadeh et al. (2024) on the runs of the preset `reproduction`.

    pymoo-offpolicy bench reproduction --out results/reproduction
    python benchmarks/paper.py results/reproduction [--images docs/images]

It prints the measurements for each claim, and then the table of all 21 problems in Markdown.
Numbers are shares of the best K policies' hypervolume, as mean ± standard error, and differences
are paired by problem and seed. Of an unfinished study, only the complete seeds are used.
"""

import argparse
from pathlib import Path

import pandas as pd

from pymoo_offpolicy.studies import Results, store
from pymoo_offpolicy.studies.markup import TextTable
from pymoo_offpolicy.studies.presets import GRADIENT, ONE_OF_EACH, PAPER_METHODS
from pymoo_offpolicy.studies.statistics import means

# The grids of the preset, by their numbers.
BY_N, BY_K, N_AND_K, EPSILON, GREEDY, SUITE, FOUR_OBJECTIVES = range(1, 8)
IMAGES = {
    "n": f"{BY_N}-share-by-n",
    "K": f"{BY_K}-share-by-K",
    "n-and-K": f"{N_AND_K}-share-by-n",
    "epsilon": f"{EPSILON}-share-by-epsilon",
    "greedy": f"{GREEDY}-share-by-n",
    "suite": f"{SUITE}-share-by-problem",
    "four-objectives": f"{FOUR_OBJECTIVES}-share-by-problem",
}
USUAL = {"n": 500, "K": 10, "epsilon": 0.1, "m": 2}


def complete_seeds(folder):
    study, rows = store.read_study(folder), store.read_rows(folder)
    runs = study.runs()
    unfinished = {run.scenario.seed for run in runs if run.key not in rows}
    seeds = sorted({run.scenario.seed for run in runs} - unfinished)
    print(f"{len(rows):,} of {len(runs):,} runs are finished. The complete seeds are {seeds}.")
    return Results(study, {run.key: rows[run.key] for run in runs if run.scenario.seed in seeds})


def estimate(row):
    return f"{row['mean']:.3f} ± {row['se']:.3f}".removesuffix(" ± nan").replace("-", "−")


def changes(table, problems, axis, start, end, measure="share", **settings):
    """Return the runs with one setting at `end`, and their `change` from that setting's `start`."""
    fixed = pd.Series(USUAL | settings).drop(axis)
    runs = table[(table[fixed.index] == fixed).all(axis=1) & table["problem"].isin(problems)]
    key = ["problem", "seed", "method"]
    before = runs.loc[runs[axis] == start, [*key, measure]].rename(columns={measure: "before"})
    pairs = runs[runs[axis] == end].merge(before, on=key)
    return pairs.assign(change=pairs[measure] - pairs["before"])


def mean_changes(pairs, methods):
    # The mean over all problems comes last, if there are several.
    summary = means(pairs, "change", ["method"]).groupby("method").tail(1).set_index("method")
    return ", ".join(f"{method} {estimate(summary.loc[method])}" for method in methods)


def best_means(summary):
    """Count the problems on which each method has the best mean, and on which pessHVI is above."""
    shares = summary.query("problem != 'all'").pivot(index="problem", columns="method")["mean"]
    best = shares[PAPER_METHODS].idxmax(axis=1).value_counts().to_dict()
    above = shares.lt(shares["pessHVI"], axis=0).sum().drop("pessHVI").to_dict()
    return f"of {len(shares)} problems, best mean on {best}; pessHVI is above on {above}"


def claims(results):
    """Yield each figure of the paper with what was measured for it."""
    table, summary = results.table, results.summary()
    tests = results.tests()[
        ["grid", "problem", "n", "epsilon", "K", "method", "baseline", "p_holm"]
    ]
    leads = results.differences().merge(tests).query("method == 'pessHVI'")

    def lead(grid, query, by):
        rows = leads[leads["grid"] == grid].query(query).to_dict("records")
        return "; ".join(f"{by}={r[by]}: {estimate(r)} (p={r['p_holm']:.2g})" for r in rows)

    for n in 500, 5000:
        yield f"6, 7, 9, n={n}", best_means(summary.query("grid == @SUITE and n == @n"))
    yield "8", best_means(summary.query("grid == @FOUR_OBJECTIVES"))
    yield "8, pessHVI's lead", lead(FOUR_OBJECTIVES, "problem == 'all'", "baseline")
    for n in 100, 500, 5000:
        yield f"3, pessHVI's lead at n={n}", lead(BY_N, f"problem == 'all' & n == {n}", "baseline")
    pairs = changes(table, ONE_OF_EACH, "n", 100, 5000)
    yield "3, n from 100 to 5000", mean_changes(pairs, PAPER_METHODS)
    for measure in "share", "hypervolume":
        pairs = changes(table, ONE_OF_EACH, "K", 2, 30, measure)
        yield f"4, {measure}, K from 2 to 30", mean_changes(pairs, PAPER_METHODS)
    pairs = changes(table, ["dtlz2"], "n", 100, 5000)
    yield "5a, n from 100 to 5000", mean_changes(pairs, ["pessHVI"])
    pairs = changes(table, ["dtlz2"], "K", 2, 30, n=5000)
    yield "5a, K from 2 to 30 at n=5000", mean_changes(pairs, ["pessHVI"])
    yield "5b, pessHVI's lead over meanHVI", lead(EPSILON, "baseline == 'meanHVI'", "epsilon")
    pairs = changes(table, ["dtlz2"], "epsilon", 0.01, 1.0, n=5000)
    yield "5b, epsilon from 0.01 to 1", mean_changes(pairs, GRADIENT)
    by_seed = pairs.pivot(index="seed", columns="method", values="change")
    fall = by_seed["meanHVI"] - by_seed["pessHVI"]
    yield "5b, the fall of that lead", estimate({"mean": fall.mean(), "se": fall.sem()})
    yield "5c, pessHVI's lead over pessGreedy", lead(GREEDY, "baseline == 'pessGreedy'", "n")


def suite_table(results):
    """Return the table of the mean over all 21 problems, with a group of columns for each n."""

    def pooled(frame, index="method"):
        frame = frame.query("grid == @SUITE and problem == 'all'")
        if index == "baseline":
            frame = frame.query("method == 'pessHVI'")
        return frame.set_index(["n", index]).to_dict("index")

    shares, optimistic = pooled(results.summary()), pooled(results.summary("optimistic"))
    leads, tests = pooled(results.differences(), "baseline"), pooled(results.tests(), "baseline")
    rows = {"method": ["method"]}
    for key, share in shares.items():
        n, method = key
        if method == "pessHVI":
            rows["method"] += [f"n={n}", "pessHVI's lead", "p", "optimistic"]
        rows.setdefault(method, [share["title"]]).extend(
            [
                estimate(share),
                estimate(leads[key]) if key in leads else "",
                f"{tests[key]['p_holm']:.1g}" if key in tests else "",
                f"{optimistic[key]['mean']:.0%}" if key in optimistic else "",
            ]
        )
    return TextTable("All 21 problems", list(rows.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=Path, help="write paper-NAME.png to this folder")
    options = parser.parse_args()
    results = complete_seeds(options.folder)
    if results.table.empty:
        raise SystemExit("No seed is complete yet.")
    print(f"{len(results.failures)} of their runs failed.\n")
    for figure, measured in claims(results):
        print(f"Figure {figure}: {measured}")
    print(f"\n{suite_table(results).to_markdown()}")
    if options.images:
        figures = results.plots()
        for name, figure in IMAGES.items():
            figures[figure].savefig(options.images / f"paper-{name}.png")
