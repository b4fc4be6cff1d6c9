"""The findings on utilities, dominance and distributions, in plain words."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from pymoo_offpolicy.esr import LinearUtility, MinimumUtility, ReturnDistribution
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.reports.esr.plots import alone, draw_joint, draw_marginals
from pymoo_offpolicy.reports.numbers import decimals_for, percent, rounded
from pymoo_offpolicy.reports.phrases import (
    change_cell,
    listed,
    value_cell,
    with_verdicts,
)
from pymoo_offpolicy.reports.rendering import Cell, Section, Statement
from pymoo_offpolicy.returns.pruning import prune_by
from pymoo_offpolicy.returns.result import ESRResult

LARGEST_EPSILON = 0.05
"""The largest share of a utility's range that counts as a negligible loss."""

MAX_PAIRS = 3
"""The most pairs of objectives whose joint distribution is drawn."""


def sections(report: ESRResult, ranked_by: ESRResult) -> list[Section]:
    """Give the sections that a report on distributions adds to one on means."""
    dominance = [_dominance(report)] if len(report.policies) > 1 else []
    return [
        _utilities(report, _surest(ranked_by)),
        *dominance,
        _distributions(report),
        *_pairs(report),
    ]


def by_utility(report: ESRResult) -> Statement:
    """Say, beside a recommendation by the means, which candidates the utilities prefer."""
    best = _surest(report)
    winners = (
        f"{name} for {listed(own) if len(own) <= 2 else f'{len(own)} of the {len(best)} utilities'}"
        for name, own in best.index.groupby(best).items()
    )
    return Statement(
        "Single outcomes",
        "This recommendation goes by the means. For someone who lives with one outcome, the choice "
        f"depends on their utility: the surest candidate is {listed(winners)}.",
    )


def _surest(report: ESRResult) -> pd.Series:
    """Give, by utility, the candidate that has the highest lower bound on it."""
    table = report.utility_table[report.utility_table.policy != LOGGING].set_index("policy")
    return table.groupby("utility", sort=False).lower.idxmax()


def _utilities(report: ESRResult, best: pd.Series) -> Section:
    notes = [
        "For someone who lives with a single outcome, the expected utility of that outcome counts, "
        "not the averages. Each row has the candidate with the highest lower bound on it."
    ]
    first = next(iter(report.utilities.values()))
    if isinstance(first, LinearUtility | MinimumUtility):
        ends = zip(report.objectives, first.worst, first.best, strict=True)
        scales = listed(f"{each.name} from {worst:.4g} to {best:.4g}" for each, worst, best in ends)
        notes.append(
            "Under a linear utility one objective can make up for another; under a minimum they "
            f"count only together. Both weigh scores that go from 0 to 1 with {scales}."
        )
    if approximate := report.approximate_utilities:
        which = "these" if len(approximate) == len(report.utilities) else listed(approximate)
        notes.append(f"The intervals for {which} are approximate.")
    rows = [
        [
            *map(
                Cell,
                ["utility", "best policy", "expected utility", f"change from {report.baseline}"],
            )
        ]
    ]
    table = with_verdicts(report, report.utility_table.rename(columns={"utility": "objective"}))
    for name, block in table[table.policy != LOGGING].groupby("objective", sort=False):
        row, decimals = next(block[block.policy == best[name]].itertuples()), decimals_for(block)
        cells = Cell(str(row.policy)), value_cell(row, decimals), change_cell(row, decimals)
        rows.append([Cell(name), *cells])
    return Section("Which is best for which utility?", notes, table=rows, folded=True)


def _dominance(report: ESRResult) -> Section:
    epsilon = _negligible(report.logged)
    bounds, covered_by = report.shortfalls, prune_by(report.shortfalls, epsilon).covered_by
    ahead, statements = _ahead(report), []
    for name in report.policies:
        rivals = ahead.loc[name].drop(name)
        if name in covered_by:
            sentence = (
                f"Can be dropped: no monotone utility loses more than "
                f"{_percent(bounds.loc[covered_by[name], name])} of its range by taking "
                f"{covered_by[name]} instead."
            )
        elif rivals.all():
            sentence = (
                "Dominated by none: against each rival, it is shown to be better in some way."
            )
        else:
            sentence = (
                f"Kept, but these logs cannot rule out that {listed(rivals.index[~rivals], 'or')} "
                "dominates it."
            )
        statements.append(Statement(str(name), sentence))
    dropped = [name for name in report.policies if name in covered_by]
    answer = (
        f"Yes, to within {_percent(epsilon)}: {listed(dropped)} can be dropped."
        if covered_by
        else f"None is shown to, even to within {_percent(epsilon)}."
    )
    note = (
        "One policy dominates another if every monotone utility, which is one that prefers better "
        "outcomes, expects at least as much from it. The table bounds what any such utility can "
        "lose, as a share of its range, by taking the row's policy instead of the column's."
    )
    if report.propensities_estimated:
        note += " The propensities were estimated, so these bounds are approximate."
    rows = [[Cell("taking"), *(Cell(str(name)) for name in bounds.columns)]]
    for name, row in bounds.iterrows():
        cells = (Cell("" if other == name else _percent(loss)) for other, loss in row.items())
        rows.append([Cell(str(name)), *cells])
    return Section("Does any dominate another?", [answer, note], statements, rows, folded=True)


def _negligible(logged: ReturnDistribution) -> float:
    """Give a negligible loss: a tenth of the chance that an objective is not at its mode."""
    usual = [ReturnDistribution(y, logged.probabilities).probabilities for y in logged.outcomes.T]
    return min([LARGEST_EPSILON, *((1 - each.max()) / 10 for each in usual if len(each) > 1)])


def _ahead(report: ESRResult) -> pd.DataFrame:
    """Give K×K booleans: whether the row's policy is shown to beat the column's on anything."""
    names, minimised = list(report.policies), [e.name for e in report.objectives if not e.maximize]
    table = pd.concat([report.table, report.utility_table.rename(columns={"utility": "objective"})])
    ends = table.pivot(index="policy", columns="objective").loc[names]
    apart = ends.lower.to_numpy()[:, None] > ends.upper.to_numpy()
    ahead = np.where(ends.lower.columns.isin(minimised), apart.swapaxes(0, 1), apart)
    return pd.DataFrame(ahead.any(axis=2), index=names, columns=names)


def _distributions(report: ESRResult) -> Section:
    logged, events, easiest = report.logged, {}, -np.inf * report.logged.signs
    for j, objective in enumerate(report.objectives):
        gains = objective.sign * logged.outcomes[:, j]
        if not (better := gains > gains.min()).any():
            continue
        weights = logged.probabilities[better]
        quartiles = np.quantile(
            gains[better], [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf"
        )
        levels = objective.sign * np.unique(quartiles)
        for level, point in zip(levels, alone(logged, j, levels), strict=True):
            events[f"{objective.name} {'>=' if objective.maximize else '<='} {level:.4g}"] = point
        easiest[j] = levels[0]
    note = "The estimated chance that a single decision ends at least this well."
    if np.isfinite(easiest).sum() > 1:
        events["all at once"] = easiest
        note += " The last row asks for every objective's first level together."
    points = np.reshape(list(events.values()), (-1, len(easiest)))
    chances = [each.distribution.attainment(points) for each in report.returns.values()]
    rows = [[Cell("outcome"), *(Cell(str(name)) for name in [*report.returns, LOGGING])]]
    for event, *row in zip(events, *chances, logged.attainment(points), strict=True):
        rows.append([Cell(event), *(Cell(percent(round(chance, 9)), bar=chance) for chance in row)])
    return Section(
        "How are the outcomes spread?",
        [note],
        table=rows,
        draw=partial(draw_marginals, report),
        folded=True,
    )


def _pairs(report: ESRResult) -> list[Section]:
    names = [each.name for each in report.objectives]
    return [
        Section(
            f"{names[i]} and {names[j]} together",
            draw=partial(draw_joint, report, pair=[i, j]),
            folded=True,
        )
        for i, j in list(combinations(range(len(names)), 2))[:MAX_PAIRS]
    ]


def _percent(bound: float) -> str:
    """Write an upper bound in percent, rounded up.

    >>> _percent(0.561), _percent(0.05), _percent(0.000811)
    ('57%', '5.0%', '0.082%')
    """
    return f"{rounded(100 * bound, np.ceil)}%"
