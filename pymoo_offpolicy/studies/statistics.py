"""Statistics of one grid's runs: means, paired differences, mean ranks and Wilcoxon tests.

Each function takes a frame with the columns `KEY` and a measure, and one row for each run.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from pymoo_offpolicy.studies.design import ALL, KEY, REFERENCES, SETTINGS

# Differences are rounded to this many decimals, so that rounding errors count as ties.
DECIMALS = 6


def conditions(runs: pd.DataFrame) -> list[str]:
    """Return the settings within which the problems are pooled.

    A setting that was left to `simulate_logs` is not among them. Nor are m and n_var where they
    differ only between the problems, as they do for problem objects.
    """
    names = [name for name in SETTINGS if name != "problem" and runs[name].notna().all()]
    for name in "m", "n_var":
        if runs[name].nunique() > 1 and runs.groupby("problem")[name].nunique().max() == 1:
            names.remove(name)
    return names


def groups(table: pd.DataFrame, by: Sequence[str]) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Split a table by some columns, and return each part with its values of those columns."""
    parts = table.groupby(list(by), sort=False) if by else [((), table)]
    return [(dict(zip(by, values, strict=True)), part) for values, part in parts]


def means(rows: pd.DataFrame, column: str, by: Sequence[str]) -> pd.DataFrame:
    """Return a column's `mean`, `se` and `runs` for each problem, condition and value of `by`.

    With several problems, the problem `ALL` is the mean of their means, given only where no
    problem is missing. The problems' logs are independent, so its variance is the sum of their
    variances divided by the square of their number. It therefore measures the variation between
    seeds on these problems, and not the variation between problems.
    """
    by = [*conditions(rows), *by]
    cells = rows.dropna(subset=column).groupby(["problem", *by], sort=False)[column]
    each = cells.agg(mean="mean", se="sem", runs="size").reset_index()
    if (count := rows["problem"].nunique()) < 2:
        return each
    problems = each.assign(variance=each["se"] ** 2).groupby(by, sort=False)
    pooled = pd.DataFrame(
        {
            "problem": ALL,
            "mean": problems["mean"].mean(),
            "se": problems["variance"].sum(min_count=count) ** 0.5 / count,
            "runs": problems["runs"].sum(),
        }
    )
    return pd.concat([each, pooled[problems.size() == count].reset_index()], ignore_index=True)


def summarise(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the `means` of a measure for each method."""
    return means(runs, measure, ["method"])


def compare(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the `means` of each method minus each other one, the `baseline`, paired by log."""
    runs = runs[[*KEY, measure]]
    baselines = runs.rename(columns={"method": "baseline", measure: "theirs"})
    pairs = runs.merge(baselines, on=[*SETTINGS, "seed"]).query("method != baseline")
    pairs = pairs.assign(difference=pairs[measure] - pairs["theirs"])
    return means(pairs, "difference", ["method", "baseline"])


def mean_ranks(runs: pd.DataFrame, measure: str, *, ascending: bool) -> pd.DataFrame:
    """Return the `means` of each method's rank on a log, where 1 is best and ties share a rank.

    A log counts only if every method has a score on it.
    """
    runs = runs[~runs["method"].isin(REFERENCES)]
    logs = runs[measure].round(DECIMALS).groupby([runs[c] for c in KEY[:-1]], dropna=False)
    complete = logs.transform("count") == runs["method"].nunique()
    return summarise(runs.assign(rank=logs.rank(ascending=ascending).where(complete)), "rank")


def wilcoxon_tests(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return two-sided Wilcoxon signed-rank tests of every pair of methods, paired by log.

    `p_holm` is adjusted by Holm's step-down method over all pairs of one problem and condition.
    For the problem `ALL`, the logs of all problems are pooled. Each pair appears in both orders.
    """
    runs = runs[~runs["method"].isin(REFERENCES)].dropna(subset=measure)
    by, records = conditions(runs), []
    for setting, part in groups(runs, by):
        scores = part.pivot(index=["problem", "seed"], columns="method", values=measure)
        scores = scores[part["method"].unique()]
        families = list(scores.groupby("problem"))
        if runs["problem"].nunique() > 1:
            families.append((ALL, scores))
        for problem, logs in families:
            records += [{"problem": problem, **setting, **test} for test in _pairwise_tests(logs)]
    columns = ["problem", *by, "method", "baseline", "runs", "p", "p_holm"]
    return pd.DataFrame(records, columns=columns)


def _pairwise_tests(scores: pd.DataFrame) -> list[dict[str, Any]]:
    """Test each pair of columns of logs×methods `scores`, as one family."""
    tests = []
    for one, other in combinations(scores, 2):
        differences = (scores[one] - scores[other]).dropna().round(DECIMALS).to_numpy()
        if len(differences):
            # Wilcoxon's own treatment of zero differences is to discard them.
            p = wilcoxon(differences[differences != 0]).pvalue if differences.any() else 1.0
            tests.append((one, other, len(differences), p))
    adjusted = holm(np.array([p for *_, p in tests]))
    return [
        {"method": method, "baseline": baseline, "runs": runs, "p": p, "p_holm": p_holm}
        for (one, other, runs, p), p_holm in zip(tests, adjusted, strict=True)
        for method, baseline in ((one, other), (other, one))
    ]


def holm(p: np.ndarray) -> np.ndarray:
    """Adjust p-values by Holm's step-down method, which bounds the family-wise error rate.

    >>> holm(np.array([0.04, 0.01, 0.03])).tolist()
    [0.06, 0.03, 0.06]
    """
    order = np.argsort(p)
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)]
