"""Estimating a difference between two policies from the rows of several loggers.

The model is that all outcomes may shift by a constant from one logger to the next, while the
differences between actions stay the same. So every comparison must be made within one logger's
rows, between two tables of equal total probability. The shift then cancels.

Each earlier stratum e estimates a share sₑ(a) of what each action a contributes to the difference
π − ρ, and the latest stratum estimates the rest. The table sₑ (π − ρ) has some mean probability mₑ,
which need not be 0. It is therefore compared with mₑ bₑ, where the *bridge* bₑ is an imitation of
that stratum's own logger, and the latest stratum adds mₑ bₑ back:

    V(π) − V(ρ) = Σₑ Vₑ(sₑ (π − ρ) − mₑ bₑ) + V_latest((1 − Σₑ sₑ) (π − ρ) + Σₑ mₑ bₑ).

This is an indirect comparison through a common comparator, as in a network meta-analysis. It holds
for any shares and any bridges, which are chosen only to make the variance small.

The current logger may have been learned from the earlier rows, so it is never evaluated on them.
Where ρ is that logger, the earlier strata take shares of π alone, and ρ is left to the latest.

The formula needs the same contexts in all strata. Where an earlier stratum's contexts call for
other actions than the latest one's, that *imbalance* gets worst-case bounds. It counts as an error
when the shares are chosen, so such a stratum keeps little beyond the actions that only it had.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pymoo_offpolicy.evaluation.design import rows_of
from pymoo_offpolicy.evaluation.doubly_robust import Contrast
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome, OutcomeData
from pymoo_offpolicy.evaluation.strata import NOISIER, StratifiedSample, Stratum, Terms
from pymoo_offpolicy.stats.scores import Scores

Shares = Mapping[Stratum, np.ndarray]
"""For some earlier strata, the share (A) of each action's contribution that they estimate."""


def bridged_terms(
    first: np.ndarray, second: np.ndarray | None, shares: Shares, latest: Stratum
) -> Terms:
    """Give each stratum's term of `first` less `second`, which is None for the current logger."""
    terms = []
    for stratum, ours, theirs in _tables(first, second, shares, latest):
        imbalance = 0.0 if theirs is None else _imbalance(stratum, latest, ours - theirs).sum()
        contrast = _LevelledContrast(stratum.scorer(ours), stratum.scorer(theirs), imbalance)
        terms.append((stratum, contrast))
    return terms


def shares_between_policies(
    sample: StratifiedSample, strata: Sequence[Stratum], difference: np.ndarray
) -> tuple[Shares, float]:
    """Weight the `strata` by inverse variance, for the `difference` of two policies' tables.

    A stratum gets the same share of every action that it could take, so no bridge is needed unless
    the strata differ in their actions. The predicted variance of the estimate is returned too.
    """
    variances = np.array([_squared_errors(sample, each, difference) for each in strata])
    common = np.all([each.actions for each in strata], axis=0)
    shares = _inverse_variance_shares(strata, variances[:, common].sum(axis=1))
    earlier = {s: own for s, own in zip(strata, shares, strict=True) if s is not sample.strata[-1]}
    return earlier, float((shares**2 * variances).sum())


def shares_against_logger(
    sample: StratifiedSample, strata: Sequence[Stratum], table: np.ndarray
) -> tuple[Shares, float]:
    """Choose shares for the difference of the policy with this `table` from the current logger.

    The earlier `strata` are weighted by inverse variance among themselves. Their total share is the
    one, on a small grid, with the lowest predicted variance, which is returned too. That share is 1
    for an action that the current logger lacks, and for all actions if its rows may not be used.
    """
    current = sample.strata[-1]
    earlier = [each for each in strata if each is not current]
    if not earlier:
        return {}, _variance_against_logger(sample, table)
    possible = np.array([each.actions for each in earlier])
    variances = np.array([_squared_errors(sample, s, table - _bridge(s, current)) for s in earlier])
    among_earlier = _inverse_variance_shares(earlier, (variances * possible).sum(axis=1))
    optional = current.actions & (current in strata)

    def trial(total: float) -> tuple[Shares, float]:
        matrix = among_earlier * np.where(optional, total * possible.any(axis=0), 1)
        shares = dict(zip(earlier, matrix, strict=True))
        rest = _tables(table, None, shares, current)[-1][1]
        return shares, (matrix**2 * variances).sum() + _variance_against_logger(sample, rest)

    by_rows = 1 - len(current) / sum(map(len, [*earlier, current]))
    grid = 0, by_rows / 4, by_rows / 2, by_rows, (1 + by_rows) / 2, 1
    return min(map(trial, grid), key=lambda each: each[1])


def _tables(
    first: np.ndarray, second: np.ndarray | None, shares: Shares, latest: Stratum
) -> list[tuple[Stratum, np.ndarray, np.ndarray | None]]:
    """List the strata of the module's formula, each with its positive and its negative table."""
    other = np.zeros_like(first[:1]) if second is None else second
    rest = (1 - sum(shares.values(), np.zeros(1))).clip(0)
    tables, last = [], [first * rest, other * rest]
    for stratum, share in shares.items():
        own = [first * share, other * share]
        ours, theirs = map(stratum.mass, own)
        if abs(ours - theirs) > 1e-9:
            bridge, larger = abs(ours - theirs) * _bridge(stratum, latest), int(theirs > ours)
            own[1 - larger], last[larger] = own[1 - larger] + bridge, last[larger] + bridge
        if own[0].any() or own[1].any():
            tables.append((stratum, own[0], own[1]))
    return [*tables, (latest, last[0], None if second is None else last[1])]


def _bridge(stratum: Stratum, latest: Stratum) -> np.ndarray:
    """Restrict the imitation of a stratum's logger to the actions that the `latest` one has too.

    The table is scaled to a mean probability of 1 in the stratum. If the two have no action in
    common, it is left whole: the latest stratum then gives it worst-case bounds.
    """
    assert stratum.imitation is not None
    table = stratum.imitation * latest.actions
    mass = stratum.mass(table)
    return table / mass if mass > 1e-9 else stratum.imitation


def _imbalance(stratum: Stratum, latest: Stratum, table: np.ndarray) -> np.ndarray:
    """Give how far each action's mean (A) in a `table` differs in two strata, beyond chance."""
    if stratum is latest or len(table) == 1:
        return np.zeros(table.shape[1])
    parts = [(each.design, rows_of(table, each.entries)) for each in (stratum, latest)]
    means = np.array([design.means(own) for design, own in parts])
    variance = ([design.means(own**2) for design, own in parts] - means**2).max(axis=0).clip(0)
    # The rows of a cluster may all have one context, so Kish's effective number of clusters counts.
    units = sum(
        np.square(design.clusters.sizes / design.clusters.rows).sum() for design, _ in parts
    )
    return (np.ptp(means, axis=0) - NOISIER * np.sqrt(variance * units)).clip(0).round(9)


def _squared_errors(sample: StratifiedSample, stratum: Stratum, table: np.ndarray) -> np.ndarray:
    """Predict each action's part (A) in the variance and the squared bias of a signed `table`.

    The variance falls when blocks are averaged and the bias does not, so that is scaled up.
    """
    imbalance = _imbalance(stratum, sample.strata[-1], table)
    squared_bias = imbalance * imbalance.sum() * sample.worst_case_variance / sample.share
    return sample.variances(stratum, np.abs(table)) + squared_bias


def _inverse_variance_shares(strata: Sequence[Stratum], variances: np.ndarray) -> np.ndarray:
    """Share each action (S×A) among the strata that could take it, or among all if none could."""
    possible = np.array([each.actions for each in strata])
    # The small term makes strata with no variance at all count by their rows.
    variances = variances + 1e-9 / np.array([len(each) for each in strata])
    precisions = (possible | ~possible.any(axis=0)) / variances[:, None]
    return precisions / precisions.sum(axis=0)


def _variance_against_logger(sample: StratifiedSample, table: np.ndarray) -> float:
    """Predict the variance of a `table` less the logger's, by E(w − 1)² = E w² − 2 E w + 1."""
    current = sample.strata[-1]
    weights = current.scorer(table).weights
    pairing = (2 * current.design.clusters.mean(weights.mass) - 1) / len(current)
    variance = weights.variances(sample.worst_case_variance).sum() - pairing
    return sample.inflation[current] * max(float(variance), 0.0)


@dataclass(frozen=True, eq=False)
class _LevelledContrast(Contrast):
    """A contrast of two tables whose total probabilities differ from row to row.

    That difference times the outcome's level would add variance. Summed over the strata it is 0 in
    every context, so it is subtracted as a control variate. With the stratum's own mean level, a
    shift between loggers cancels even where their contexts differ.

    The `imbalance` is the mass for which the bounds allow any outcome.
    """

    imbalance: float

    def __call__(self, outcome: OutcomeData) -> Scores:
        if not isinstance(outcome, EstimatedOutcome):
            return super().__call__(outcome)
        excess = self.first.weights.mass - self.second.weights.mass
        level = outcome.common_level + outcome.clusters.mean(outcome.values - outcome.common_level)
        scores = super().__call__(outcome).adjusted(-excess * level, outcome.clusters)
        if not self.imbalance:
            return scores
        margin = self.imbalance * np.ptp(outcome.mean_range, axis=0).max() / 2
        return replace(scores, lower=scores.lower - margin, upper=scores.upper + margin)
