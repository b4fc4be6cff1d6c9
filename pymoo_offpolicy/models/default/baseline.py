"""The baseline: what a context gains whichever action is taken, on the outcome's own scale."""

import numpy as np
import torch
from scipy.special import expit, logit

from pymoo_offpolicy.models.default.dictionary import CONSTANT, Dictionary, Sum, clearest, joined
from pymoo_offpolicy.models.default.links import Outcome
from pymoo_offpolicy.models.default.stack import Stack, Stage, thinned
from pymoo_offpolicy.models.default.susie import precisions_of, sparse_regression
from pymoo_offpolicy.serving.arrays import converted, in_chunks
from pymoo_offpolicy.serving.effects import Baseline

# With fewer rows of the average action, no shape can be told from another.
LEAST_ROWS_OF_AN_ACTION = 100
# With fewer than this, what described actions borrow from each other outweighs any shape.
LEAST_ROWS_IF_DESCRIBED = 500
# A baseline is strong, so these rows find it. Its forecasts are made for so many at a time.
FITTED_ROWS, ROWS_AT_ONCE = 2**15, 1024
# Newton's steps. All but the first and the last look for pairs.
ROUNDS = 4
# No row's slope counts as less than this share of the mean outcome's, which bounds a step.
LEAST_SLOPE = 0.02
# A full step overshoots where a rare outcome is common in a few rows, so shorter ones are tried.
STEPS = 0.5 ** np.arange(4)


class SparseBaseline(Stage):
    """Takes out of the targets what the context explains by itself."""

    name = "baseline"

    def __call__(self, stack: Stack) -> None:
        (n, d), targets = stack.scores.shape, stack.targets.numpy()
        least = LEAST_ROWS_IF_DESCRIBED if stack.described else LEAST_ROWS_OF_AN_ACTION
        if d == 0 or n < least * stack.rows.n_actions:
            return
        rows, stands_for = thinned(targets, FITTED_ROWS, stack.rng)
        values = np.ascontiguousarray(stack.scores.numpy()[rows].T, np.float32)
        outcomes = stack.outcomes = [Outcome.of(column) for column in targets.T]
        logistic, sums = np.zeros((max(len(o.factors) for o in outcomes), len(outcomes)), bool), {}
        for j, outcome in enumerate(outcomes):
            for p, factor in enumerate(outcome.factors):
                known, logistic[p, j] = factor.known[rows], factor.logistic
                given = factor.values[rows][known], stack.balance[rows][known], stands_for[known]
                sums[p, j] = _link(values[:, known], *given, factor.logistic)
        columns, weights = joined(sums, logistic.shape)
        for j, outcome in enumerate(outcomes):
            weights[len(outcome.factors) :, j, 0] = 1
        ranges = np.transpose([(outcome.floor, outcome.span) for outcome in outcomes])
        part = stack.baseline = Baseline(columns, weights, logistic[..., None], *ranges)
        means = part.means(links_of(part, stack.scores.numpy()))[:, :, None]
        stack.targets = stack.targets - torch.from_numpy(part.gains(means)[:, 0].T)


def links_of(baseline: Baseline, scores: np.ndarray) -> np.ndarray:
    """P×m×rows. Single precision is enough for fitting, and twice as fast."""
    single = converted(baseline, lambda x: np.float32(x) if x.dtype == float else x)
    return in_chunks(lambda x: single.links(np.float32(x)), scores, ROWS_AT_ONCE).astype(float)


def _link(
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    stands_for: np.ndarray,
    logistic: bool,
) -> Sum:
    """A factor's linear predictor, by iteratively reweighted sparse regressions on d×n values."""
    everything, counts = [slice(None)], weights * stands_for
    mean = np.average(targets, weights=counts) if len(targets) else 0.0
    start = logit(np.clip(mean, 1e-9, 1 - 1e-9)) if logistic else mean
    if len(targets) < LEAST_ROWS_OF_AN_ACTION or np.ptp(targets) == 0:
        return CONSTANT, np.array([start])
    chances = np.full(len(values), 1 / len(values))
    chances = clearest(values, chances, (targets - mean) * counts, everything)
    dictionary = Dictionary(values, chances)
    links, fitted = np.full(len(targets), start), np.array([start])
    for step in range(ROUNDS if logistic else ROUNDS - 1):
        means, slopes = links, np.ones(len(links))
        if logistic:
            means = expit(links)
            slopes = means * (1 - means) + LEAST_SLOPE * mean * (1 - mean)
        errors = (targets - means) / slopes
        precisions = precisions_of(errors, slopes, weights, stands_for)
        if 0 < step < ROUNDS - 1:
            dictionary.add_pairs(errors, precisions, everything)
        (new,) = sparse_regression(
            dictionary, links + errors, precisions, everything, dense=bool(chances.all())
        ).weights
        change, rate = np.float32(new) @ dictionary.columns - links, 1.0
        if logistic:
            tried = links + STEPS[:, None] * change
            rate = STEPS[((targets * tried - np.logaddexp(0, tried)) @ counts).argmax()]
        links = links + rate * change
        fitted = rate * new + (1 - rate) * np.pad(fitted, (0, len(new) - len(fitted)))
    return dictionary.table, fitted
