"""Betting that some policy's importance weights have a mean above 1.

The policies tried are each constant action, the uniform policy, the action that is more likely than
not, and a forest that imitates the logger on other rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc
from sklearn.dummy import DummyClassifier

from pymoo_offpolicy.logs.audit.decisions import BETS, ROUNDING, Decisions, evidence, significant
from pymoo_offpolicy.logs.estimation import forest, occurring, predict
from pymoo_offpolicy.stats.clusters import Clusters

FOREST_ROWS = 10_000
POLICIES = 4  # the kinds that share the level


def too_small(decisions: Decisions) -> str | None:
    """Say which action was logged more often than the propensities allow, or that all were."""
    actions, names, p = decisions.actions, decisions.action_names, decisions.propensities.logged
    supported = np.broadcast_to(decisions.propensities.supported, (len(p), len(names)))
    possible = supported.sum(axis=0)
    against = _evidence_by_action(1 / p, actions, decisions.units.codes, possible)
    if significant(against.max(), POLICIES * len(names)):
        a = against.argmax()
        ratio = (1 / p[actions == a]).sum() / possible[a]
        return (
            f"{names[a]!r} was logged {ratio:.3g} times as often as they allow "
            f"({np.count_nonzero(actions == a)} of {len(p)} rows)"
        )
    uniform = 1 / (p * supported.sum(axis=1))
    # Actions known only from being logged are no evidence in the row that made them known.
    later = uniform.copy()
    later[pd.Series(uniform).groupby(actions).idxmax()] = 0
    if significant(evidence(later / ROUNDING - 1, decisions.units), POLICIES):
        return f"they are too small, by a factor of about {uniform.mean():.3g}"
    if significant(evidence((p > ROUNDING / 2) / p / ROUNDING - 1, decisions.units), POLICIES):
        return "they are above one half too often, for only one action in a row can be"
    return None


def imitated(decisions: Decisions, contexts: np.ndarray, misread: Callable[[], Any]) -> str | None:
    """Say what a forest on the n×d `contexts` shows to be wrong with the propensities.

    No gap in support excuses a shortfall if they fit in another meaning, which `misread` tells.
    """
    p = decisions.propensities.logged
    supported = np.broadcast_to(
        decisions.propensities.supported, (len(p), len(decisions.action_names))
    )
    rows, imitation = _imitation(contexts, decisions, supported)
    weights = imitation / p[rows]
    units = Clusters(len(rows), None if decisions.groups is None else decisions.groups[rows])
    if significant(evidence(weights / ROUNDING - 1, units), POLICIES):
        return (
            f"the context predicts the action {weights.mean():.3g} times as well as they allow; "
            "either the logger used the context, or a context was recorded after the decision"
        )
    # Weights that fall short prove nothing by themselves: a huge one may be yet to come, or some
    # actions were impossible in some rows. So allow for weights of twice the largest seen, and
    # accept a shortfall that the imitator makes up by avoiding the impossible actions.
    if (
        decisions.propensities.distribution is None
        and significant(evidence((0.9 - weights) / (2 * weights.max()), units), POLICIES)
        and 1 - weights.mean() > 0.7 * (1 - np.mean(1 / (p * supported.sum(axis=1))))
        and (not _shows_gaps(decisions, contexts, supported) or misread())
    ):
        return (
            f"they account for only {weights.mean():.0%} of the probability; either they are too "
            "large, or some actions were impossible in some rows for a reason that the context "
            "does not show (then give available, or the whole distribution)"
        )
    return None


def miscalibrated(decisions: Decisions) -> str | None:
    """Of two actions, the less likely one must be logged as seldom as its propensity says."""
    if len(decisions.action_names) != 2 or decisions.propensities.distribution is not None:
        return None
    p = decisions.propensities.logged
    lean = abs(p - 0.5)
    gains = lean * (np.where(p < 0.5, 1 - p, p - 1) - (ROUNDING - 1) / 2) / (lean.max() or 1)
    if significant(evidence(gains, decisions.units)):
        return "the less likely action was logged more often than they allow"
    return None


def repeats_decisions(
    known: np.ndarray,
    known_actions: np.ndarray,
    contexts: np.ndarray,
    actions: np.ndarray,
    propensities: np.ndarray,
    groups: np.ndarray | None,
) -> bool:
    """Tell whether n logged decisions repeat those of another log more often than chance allows.

    The policy tried takes the other log's action wherever a context occurs once among its `known`
    contexts. Rows that are merely alike give it no edge, and rows that are copied do.
    """
    if not contexts.shape[1]:
        return False
    before, now = (
        pd.util.hash_pandas_object(pd.DataFrame(each.astype(np.float32)), index=False)
        for each in (known, contexts)
    )
    replayed = now.map(pd.Series(known_actions, before)[~before.duplicated(keep=False).to_numpy()])
    gains = np.where(replayed.isna(), 0, (replayed == actions) / propensities / ROUNDING - 1)
    return significant(evidence(gains, Clusters(len(actions), groups)))


def are_even(p: np.ndarray) -> bool:
    """Tell whether each of the propensities is that of an even choice among some actions."""
    return np.allclose(1 / p, np.round(1 / p), rtol=ROUNDING - 1)


def _shows_gaps(decisions: Decisions, contexts: np.ndarray, supported: np.ndarray) -> bool:
    """Tell weights that fall short for gaps in support from propensities that are all too large.

    Gaps cost some actions more weight than others, or show in a column, or leave even chances
    among a changing number of actions.
    """
    actions, p, A = decisions.actions, decisions.propensities.logged, supported.shape[1]
    possible = supported.sum(axis=0)
    sums, squares = (np.bincount(actions, p**-k, A)[possible > 0] for k in (1, 2))
    expected = possible[possible > 0] * sums.sum() / possible.sum()
    uneven = chdtrc(len(sums) - 1, ((sums - expected) ** 2 / squares.clip(min=1)).sum()) < 0.01
    varying = len(np.unique(np.column_stack([actions, p]), axis=0)) > A
    offered = varying and are_even(p)
    return bool(uneven or offered or not occurring(contexts, actions, A, decisions.units).all())


def _evidence_by_action(
    weights: np.ndarray, actions: np.ndarray, units: np.ndarray, possible: np.ndarray
) -> np.ndarray:
    """Give the log evidence against each of A constant policies, `possible` in so many rows.

    The factor is (1 + λw) exp(-λ), whose mean is at most 1 too, and which needs no n×A array.
    """
    if (np.bincount(actions, weights / ROUNDING, len(possible)) <= possible).all():
        return np.full(len(possible), -np.inf)  # Every bet loses.
    cell, cells = pd.factorize(units * len(possible) + actions)
    totals, action = np.bincount(cell, weights / ROUNDING), cells % len(possible)
    gained = [np.bincount(action, np.log1p(bet * totals), len(possible)) for bet in BETS]
    return (gained - np.outer(BETS, possible)).max(axis=0) - np.log(len(BETS))


def _imitation(
    contexts: np.ndarray, decisions: Decisions, supported: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Imitate the logger on half of the units; give other rows, and its odds of their actions."""
    rng, actions = np.random.default_rng(0), decisions.actions
    half = decisions.units.folds(2)
    train, test = (rng.permutation(np.flatnonzero(half == k))[:FOREST_ROWS] for k in (0, 1))
    n_actions, d = supported.shape[1], contexts.shape[1]
    learnable = d > 0 and len(train) > 2 * n_actions + 20
    model = forest(n_actions, leaf=10, trees=10, features=d) if learnable else DummyClassifier()
    q = predict(model.fit(contexts[train], actions[train]), contexts[test], n_actions)
    q += 1e-9
    q *= supported[test]
    return test, q[np.arange(len(test)), actions[test]] / q.sum(axis=1)
