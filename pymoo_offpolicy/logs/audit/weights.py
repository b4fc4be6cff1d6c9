"""Tests that the importance weights of some simple policies have a mean of 1.

The policies are each constant action, the uniform policy, the policy that takes the action whose
propensity is above one half, and a forest that is fitted to imitate the logger on other rows.
Each test gives the cause of a failure in words, or None.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from pymoo_offpolicy.logs.audit.decisions import ROUNDING, Decisions, mean_exceeds
from pymoo_offpolicy.logs.behaviour import BehaviourModel, extra_trees, support_by_range

FOREST_ROWS = 5000
"""The most rows on which the forest is fitted. It is tested on up to four times as many."""
POLICIES = 4
"""The kinds of policy, which share the level of the test."""


def too_small(decisions: Decisions) -> str | None:
    """Test whether one action, or all of them, were logged more often than claimed."""
    actions, names, p = decisions.actions, decisions.action_names, decisions.propensities.logged
    supported, counts = decisions.supported, decisions.counts
    possible = np.einsum("n,na->a", counts, supported)
    sums, squares = (np.bincount(actions, (counts / p) ** k, len(names)) for k in (1, 2))
    exceeds = partial(mean_exceeds, limit=ROUNDING, groups=decisions.groups, weights=counts)
    # Only the action with the largest z-score is tested, with Bonferroni's correction for all.
    a = int(((sums - possible) / np.sqrt(squares.clip(min=1))).argmax())
    constant = (actions == a) / p + ~supported[:, a]
    if exceeds(constant, tests=POLICIES * len(names)):
        return (
            f"{names[a]!r} was logged {sums[a] / possible[a]:.3g} times as often as they allow "
            f"({np.count_nonzero(actions == a)} of {len(p)} rows)"
        )
    uniform = 1 / (p * supported.sum(axis=1))
    # An action may count as supported only because it was logged, so its largest weight is dropped.
    trimmed = uniform.copy()
    trimmed[pd.Series(uniform).groupby(actions).idxmax()] = 0
    if exceeds(trimmed, tests=POLICIES):
        return f"they are too small, by a factor of about {np.mean(counts * uniform):.3g}"
    if exceeds((p > ROUNDING / 2) / p, tests=POLICIES):
        return "they are above one half too often, for only one action in a row can be"
    return None


def against_imitation(
    decisions: Decisions, contexts: np.ndarray, misread: Callable[[], object]
) -> str | None:
    """Test the weights of a forest on the n×d `contexts`, which finds interactions among them.

    A mean below 1 is excused by signs of gaps in support, unless `misread()` is true, which says
    that the propensities fit the log in another meaning.
    """
    p, supported = decisions.propensities.logged, decisions.supported
    rows, imitation = _imitation(decisions, contexts)
    weights, groups = imitation / p[rows], decisions.clusters.take(rows).groups
    counts = decisions.counts[rows]
    mean = np.average(weights, weights=counts)
    if mean_exceeds(weights, ROUNDING, groups, counts, tests=POLICIES):
        return (
            f"the context predicts the action {mean:.3g} times as well as they allow; "
            "the logger used the context, or a context was recorded after the decision, "
            "or some rows are copies of others, as after oversampling"
        )
    # Some actions may have been impossible in some rows. So the test accepts a deficit of the
    # uniform policy that the forest makes up by avoiding impossible actions.
    if (
        decisions.propensities.distribution is None
        and falls_short(weights, groups, counts)
        and 1 - mean > 0.7 * (1 - np.mean(decisions.counts / (p * supported.sum(axis=1))))
        and (not _shows_gaps(decisions, contexts) or misread())
    ):
        return (
            f"they account for only {mean:.0%} of the probability; either they are too "
            "large, or some actions were impossible in some rows for a reason that the context "
            "does not show (then give available, or the whole distribution)"
        )
    return None


def falls_short(weights: np.ndarray, groups: np.ndarray | None, counts: np.ndarray) -> bool:
    """Test for a mean weight below 0.9, though one twice the largest may be yet to come."""
    ceiling = 0.9 + 2 * weights.max()
    return mean_exceeds(1 - weights / ceiling, 1 - 0.9 / ceiling, groups, counts, tests=POLICIES)


def repeats_decisions(
    known: np.ndarray,
    known_actions: np.ndarray,
    contexts: np.ndarray,
    actions: np.ndarray,
    propensities: np.ndarray,
    groups: np.ndarray | None,
    sampling_weights: np.ndarray | None,
) -> bool:
    """Tell whether n logged decisions repeat those of another log more often than chance allows.

    The policy tested takes the other log's action wherever a context occurs once among its `known`
    contexts. Its weights have a mean of 1 on rows that are merely alike, and more on copies.
    """
    if not contexts.shape[1]:
        return False
    before, now = (
        pd.util.hash_pandas_object(pd.DataFrame(each.astype(np.float32)), index=False)
        for each in (known, contexts)
    )
    replayed = now.map(pd.Series(known_actions, before)[~before.duplicated(keep=False).to_numpy()])
    weights = np.where(replayed.isna(), 1, (replayed == actions) / propensities / ROUNDING)
    return mean_exceeds(weights, 1, groups, sampling_weights)


def miscalibrated(decisions: Decisions) -> str | None:
    """Test whether the less likely of two actions was logged more often than claimed.

    This is the most sensitive test for a column that holds the chance of treatment. Each row's
    residual is weighted by its propensity's distance from 1/2.
    """
    if len(decisions.action_names) != 2 or decisions.propensities.distribution is not None:
        return None
    p = decisions.propensities.logged
    distance, residuals = abs(p - 0.5), np.where(p < 0.5, 1 - p, p - 1) - (ROUNDING - 1) / 2
    scores = distance / (distance.max() or 1) * residuals
    # No score is below −ROUNDING / 2, so the shifted scores are not negative.
    if mean_exceeds(ROUNDING / 2 + scores, ROUNDING / 2, decisions.groups, decisions.weights):
        return "the less likely action was logged more often than they allow"
    return None


def are_uniform(p: np.ndarray) -> bool:
    """Tell whether each propensity is that of a uniform choice among some number of actions."""
    return np.allclose(1 / p, np.round(1 / p), rtol=ROUNDING - 1)


def _shows_gaps(decisions: Decisions, contexts: np.ndarray) -> bool:
    """Tell whether low weights are due to gaps in support, and not to too large propensities.

    Gaps take more weight from some actions than from others (a chi-squared test), or show in a
    feature's range, or leave uniform propensities over a number of actions that varies.
    """
    actions, p, A = decisions.actions, decisions.propensities.logged, len(decisions.action_names)
    possible, weights = (
        np.einsum("n,na->a", decisions.counts, decisions.supported),
        decisions.counts / p,
    )
    sums, squares = (np.bincount(actions, weights**k, A)[possible > 0] for k in (1, 2))
    expected = possible[possible > 0] * sums.sum() / possible.sum()
    uneven = chdtrc(len(sums) - 1, ((sums - expected) ** 2 / squares.clip(min=1)).sum()) < 0.01
    varying = len(np.unique(np.column_stack([actions, p]), axis=0)) > A
    if uneven or (varying and are_uniform(p)):
        return True
    return not support_by_range(contexts, actions, A, decisions.clusters).all()


def _imitation(decisions: Decisions, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a forest on half of the clusters. Give other rows, and its chance of their actions."""
    rng, actions, A = np.random.default_rng(0), decisions.actions, len(decisions.action_names)
    half = decisions.clusters.folds(2)
    train, test = (rng.permutation(np.flatnonzero(half == k)) for k in (0, 1))
    train, test = train[:FOREST_ROWS], test[: 4 * FOREST_ROWS]
    learnable = contexts.shape[1] > 0 and len(train) > 2 * A + 20
    forest = extra_trees(A, leaf=10, trees=10) if learnable else None
    model = BehaviourModel.fit(forest, contexts[train], actions[train], A, decisions.counts[train])
    table = model(contexts[test], decisions.supported[test], 1e-9)
    return test, table[np.arange(len(test)), actions[test]]
