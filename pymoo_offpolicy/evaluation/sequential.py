"""Sequential validation: what the training rows say about the gain from context.

The clusters are dealt into folds, and each fold is decided by a rule that was fitted on the folds
before it. So the folds' errors are martingale differences, which ordinary cross-validation does not
give (Wager 2024). Together the rules form one policy, which is compared with its context-free
rivals just as a candidate is. A poor rule costs power, and cannot cause a false finding.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from pymoo_offpolicy.evaluation.context_free import ContextFreeComparison, ContextUse, situations_of
from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.evaluation.first_pass import choices_of
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome, KnownCost
from pymoo_offpolicy.evaluation.passes import EvaluationPasses
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.intervals import MeanSummary

FOLDS, WARM_UP = 10, 2
"""The number of folds, and how many of the first serve only for fitting."""
MOST_ROWS, MOST_CELLS = 2**17, 2**22
"""The most training rows that are used, and the most rows times features and actions."""
QUANTILES = 0.1, 0.3, 0.5, 0.7, 0.9
"""A rule mixes the prices of cost at which these shares of the rows take their cheapest action."""
TEMPERATURE = 2
"""Log Bayes factors are divided by this, so that more features than the best one get a slope."""


def can_validate(passes: EvaluationPasses) -> bool:
    """Say whether the training rows can serve, which does not depend on any outcome.

    They must stand for the same conditions as the held-out rows, and have a fixed list of actions.
    The rules would learn any bias, so the propensities must be known, and no action may need an
    indirect comparison between loggers. Costs that differ by row would make the rival's budget
    depend on the judged outcomes.
    """
    if not (passes.training_pass and passes.training_nuisances):
        return False
    training, loggers = passes.config.parts[-1], passes.training_pass.loggers.values()
    bridged = len({each.taken.tobytes() for each in loggers}) > 1
    by_row = any(each.by_row for each in passes.measures)
    return not (training.n_slots or training.propensities_estimated or bridged or by_row)


def sequential_gains(
    passes: EvaluationPasses, scale: float
) -> tuple[dict[Objective, MeanSummary], int]:
    """Summarise `scale` times the gain on each of the log's outcomes, and count the rows used."""
    training, nuisances = passes.config.parts[-1], passes.training_nuisances
    assert nuisances is not None
    width = training.encoding.width + training.n_actions
    block = training.sample(min(MOST_ROWS, MOST_CELLS // width))
    whole, choices = replace(nuisances, rows=len(block)).sample(block), choices_of(block)
    folds = whole.clusters.folds(FOLDS)
    judged = whole.within(folds >= WARM_UP)
    tables = np.array([each.table(block) for each in passes.constants])
    rivals = replace(passes.rivals_from(passes.summaries), tables=tables)
    allowed = True if passes.config.allowed is None else passes.config.allowed
    usable = np.where((choices & allowed).any(axis=1, keepdims=True), choices & allowed, allowed)
    costs = sum(
        each.costs / (np.ptp(each.objective.ends) or 1)
        for each in whole.outcomes
        if isinstance(each, KnownCost)
    )
    costs = np.broadcast_to(np.where(usable, costs, np.inf), (len(block), block.n_actions))
    gains = {}
    for outcome in whole.outcomes:
        if isinstance(outcome, EstimatedOutcome) and outcome.objective.name in block.names:
            table = _sequential_policy(block, outcome, folds, costs)
            use = ContextUse(table, situations_of(block), whole.clusters)
            comparison = ContextFreeComparison(PolicyEstimator(table, judged), use, rivals)
            scores = comparison.gains(outcome)[: len(passes.rivals)]
            summaries = [judged.summary(each * scale) for each in dict.fromkeys(scores)]
            gains[outcome.objective] = MeanSummary.minimum(summaries, 1)
    return gains, len(block)


def _sequential_policy(
    block: Logs, outcome: EstimatedOutcome, folds: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Give each row's probabilities (n×A) under the rule of its fold.

    An action's effect is modelled as the outcome's spread in that row times a sparse linear
    function, as it is for a constant odds ratio or percentage. The fit needs only running sums.
    The rows of the warm-up are shared among all rules, since they count toward the policy's costs.
    """
    A, level = block.n_actions, np.broadcast_to(outcome.level, len(block))
    features = _standardised(np.column_stack([level, block.contexts]))
    spread, targets = _spread_and_targets(outcome.values - level, features[:, 0])
    features = np.hstack([features, np.abs(features)])
    weights = outcome.clusters.weighted(spread)
    features -= (weights / weights.sum()).astype(np.float32) @ features
    variances = np.einsum("ij,ij->j", features, features) / len(block)
    features /= np.sqrt(np.where(variances > 1e-9, variances, np.inf))
    targets *= outcome.objective.sign
    noise = np.sum((weights * targets) ** 2) / weights.sum() or 1.0
    rules = np.where(folds < WARM_UP, WARM_UP + np.arange(len(block)) % (FOLDS - WARM_UP), folds)
    table = np.empty((len(block), A), order="F")
    moments = np.zeros((2, A, 1 + features.shape[1]))
    for fold in range(FOLDS):
        if len(rows := np.flatnonzero(rules == fold)):
            means, slopes = _single_effect(moments, noise)
            effects = spread[rows, None] * (means + features[rows] @ slopes.T)
            table[rows] = _rule(effects, costs[rows])
        rows = np.flatnonzero(folds == fold)
        taken = (block.actions[rows] == np.arange(A)[:, None]) * weights[rows]
        terms = np.array([taken, taken * targets[rows]])
        moments += np.dstack([terms.sum(axis=2), terms.astype(np.float32) @ features[rows]])
    return table


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Standardise n×d `columns`, and clip them at three standard deviations."""
    centred = columns - columns.mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    return np.divide(centred, np.where(scale > 0, scale, 1), out=centred).astype("f4").clip(-3, 3)


def _spread_and_targets(residuals: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the `residuals`' relative spread, linear in the standardised `level`, and targets (n).

    A target is Huber's clipped residual, less its trend in the level, divided by the spread.
    """
    residuals = residuals / (np.abs(residuals).mean() or 1)
    spread = (1 + level * np.mean(level * np.abs(residuals))).clip(0.3)
    clipped = residuals.clip(-2, 2)
    return spread, (clipped - clipped.mean() - level * np.mean(level * clipped)) / spread


def _single_effect(moments: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the actions' means (A) and slopes (A×d), averaged over which one feature matters.

    This is a tempered single-effect regression (Wang et al. 2020) on features of variance 1. The
    first feature is the outcome's level, which is likelier than the others to matter.

    Args:
        moments: 2×A×(1 + d). For each action, the weighted sums of 1 and the features, and the
            same times the targets.
        noise: the variance of a target whose weight is 1.
    """
    totals = moments[0, :, :1] + 1
    means = moments[1, :, :1] / totals
    cross = moments[1, :, 1:] - means * moments[0, :, 1:]
    slopes = cross / totals - cross.sum(axis=0) / totals.sum()
    log_odds = (totals * slopes**2).sum(axis=0) / (2 * noise * TEMPERATURE)
    log_odds[0] += np.log(len(log_odds)) / 2
    return means[:, 0], (softmax(log_odds) * slopes).astype(np.float32)


def _rule(effects: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Mix the best actions at several prices of cost. All are rows×A, and ∞ rules an action out."""
    extra, usable = costs - costs.min(axis=1, keepdims=True), np.isfinite(costs)
    gains = effects - effects.max(axis=1, keepdims=True, where=extra == 0, initial=-np.inf)
    break_even = (gains / np.where(extra > 0, extra, np.inf)).max(axis=1)
    gains, extra = np.where(usable, gains, -np.inf), np.where(usable, extra, 0)
    prices = np.quantile(break_even, QUANTILES)
    best = [(gains - price * extra).argmax(axis=1) for price in prices]
    return np.eye(effects.shape[1])[best].mean(axis=0)
