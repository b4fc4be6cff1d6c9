"""The context-free policies with which a report compares where the logger breaks the limits."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linprog

from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.evaluation.first_pass import SUBSAMPLE_ROWS, Subsample
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.evaluation.rankings import ranking_table
from pymoo_offpolicy.evaluation.unpersonalised import ItemRankings
from pymoo_offpolicy.logs import Logs, Provenance
from pymoo_offpolicy.logs.outliers import cleaned_rewards
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.rules import Constant, Linear, Rule
from pymoo_offpolicy.stats.categories import shrunken_means
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.simplex import weight_lattice

PROBED_ROWS, N_RANKINGS = 2000, 45
"""For requests: on about so many decisions, at most so many weighted sums are compared."""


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
    excess, gains = _excess_and_gains(train, limits, _action_means(train)[actions])
    preferences = np.full(train.n_actions, -np.ptp(excess) - 1)
    preferences[actions] = excess.min() - excess.max(1)
    cheapest = int(preferences.argmax())
    rules: dict[str, Rule] = {f"always {train.action_names[cheapest]}": Constant(preferences)}

    everyone = np.ones((1, len(actions)))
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


def reference_rankings(
    train: Logs, limits: Sequence[Limit], items: list | None
) -> dict[str, Policy]:
    """For requests, give the best unpersonalised ranking of the `items` within the `limits`."""
    sample = Subsample.of(train, SUBSAMPLE_ROWS / len(train))
    family = ItemRankings(train, sample, np.full(len(sample.actions), True), items)
    probe, lattice = train.sample(PROBED_ROWS), weight_lattice(len(train.names), N_RANKINGS)
    assert probe.candidates is not None
    own, layout = probe.candidates.compact(), Layout.of(probe)
    values = family.values(own.requests.inputs()).T[own.entries]
    tables = (ranking_table(family.policy("", weights), probe, "") for weights in lattice)
    clusters = Clusters(len(probe), probe.groups, probe.weights)
    means = np.array([clusters.means(layout.summed(table * values)) for table in tables])
    excess, gains = _excess_and_gains(train, limits, means)
    best = np.lexsort([-gains, excess.max(1).clip(0)])[0]
    name = "the best unpersonalised ranking within the limits"
    if excess[best].max() > 0:
        name = "the unpersonalised ranking that is nearest to the limits"
    return {name: family.policy(name, lattice[best])}


def _excess_and_gains(
    train: Logs, limits: Sequence[Limit], means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From K×m `means`, give each one's scaled excess over each limit, and its gain on the goal."""
    columns = [train.names.index(limit.objective) for limit in limits]
    sides, values = np.transpose([limit[1:] for limit in limits])
    excess = sides * (means[:, columns] - values)
    excess /= np.where(np.ptp(excess, axis=0), np.ptp(excess, axis=0), 1)
    goal = min(range(len(train.names)), key=lambda j: j in columns)
    return excess, train.signs[goal] * means[:, goal]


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
