"""The context-free policies with which a report compares where the logger breaks the limits."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.logs import Logs, Provenance
from pymoo_offpolicy.logs.outliers import cleaned_rewards
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.rules import Constant, Linear, Rule
from pymoo_offpolicy.stats.categories import shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters


def reference_policies(
    train: Logs, limits: Sequence[Limit], allowed: np.ndarray
) -> dict[str, Policy]:
    """Give the cheapest constant action, and the best mixture of actions within the `limits`.

    The cheapest action lies furthest inside the limits. The mixture solves a linear program for
    the first objective that has no limit. Both are chosen on the training rows alone, among the
    `allowed` actions (A booleans), and both fall back on the cheapest available one. Each is named
    by a phrase that describes it.
    """
    actions = np.flatnonzero(allowed)
    means = _action_means(train)[actions]
    columns = [train.names.index(limit.objective) for limit in limits]
    sides, values = np.transpose([limit[1:] for limit in limits])
    excess = sides * (means[:, columns] - values)
    excess /= np.where(np.ptp(excess, axis=0), np.ptp(excess, axis=0), 1)
    preferences = np.full(train.n_actions, -np.ptp(excess) - 1)
    preferences[actions] = excess.min() - excess.max(1)
    cheapest = int(preferences.argmax())
    rules: dict[str, Rule] = {f"always {train.action_names[cheapest]}": Constant(preferences)}

    goal = min(range(len(train.names)), key=lambda j: j in columns)
    gains, everyone = train.signs[goal] * means[:, goal], np.ones((1, len(actions)))
    program = linprog(-gains / (np.ptp(gains) or 1), excess.T, np.zeros(len(limits)), everyone, [1])
    shares = np.zeros(train.n_actions)
    if program.success:
        shares[actions] = program.x
    if program.success and shares[cheapest] < 1:
        used = np.flatnonzero(shares)
        parts = ", ".join(f"{train.action_names[a]} {100 * shares[a]:.3g}%" for a in used)
        weights = np.zeros((train.n_actions, 1 + train.encoding.width))
        # A trace of the other actions, the cheapest first, serves where these are not available.
        ranks = (-preferences).argsort().argsort()
        weights[:, 0] = np.log(shares + 1e-6 / (1.0 + ranks) ** 8)
        rule = Linear(weights, np.zeros(train.encoding.width), np.ones(train.encoding.width))
        rules[f"the best context-free policy within the limits ({parts})"] = rule
    return {
        name: Policy(name, train.action_names, rule, train.encoding, Provenance(), allowed=allowed)
        for name, rule in rules.items()
    }


def _action_means(logs: Logs) -> np.ndarray:
    """Give A×m mean costs, and shrunken inverse-propensity means of the outcomes."""
    clusters = Clusters(len(logs), logs.groups, logs.weights)
    costs, weights = logs.costs, 1 / logs.logged_propensities
    means = [
        clusters.means(np.atleast_2d(costs[name]))
        if name in costs
        else shrunken_means(logs.actions, logs.n_actions, values, clusters, weights)
        for name, values in zip(logs.names, cleaned_rewards(logs).T, strict=True)
    ]
    return np.transpose(means)
