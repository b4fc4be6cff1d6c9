"""A policy's joint return distribution, estimated from logs, with a confidence band."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_keywords, strict_methods
from pymoo_offpolicy.esr import ReturnDistribution
from pymoo_offpolicy.evaluation.probabilities import (
    PolicyOrProbabilities,
    current_probabilities,
    current_rows,
    weight_ceilings,
)
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns.band import OrthantBounds
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.importance import effective_rows, truncated


class Band(NamedTuple):
    """Estimated probabilities and their confidence bounds, one for each point asked about."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@strict_methods
@dataclass(frozen=True, eq=False)
class ReturnEstimate:
    """The result of `estimate_returns`. Its bands hold at all points together, with `confidence`.

    Attributes:
        distribution: The logged reward vectors under self-normalised importance weights.
        unsupported: The policy's mass on actions that the logger could not take. `distribution`
            puts it on the worst outcome, and the bands allow it to be anywhere.
        ess: The effective number of rows, (Σw)² / Σw².
    """

    distribution: ReturnDistribution
    unsupported: float
    ess: float
    confidence: float
    _bounds: OrthantBounds = field(repr=False)

    def cdf(self, points: ArrayLike) -> Band:
        """P(Y ≤ v in every objective) for …×m points v. +inf leaves an objective out."""
        return self._band(self.distribution.cdf(points), points, signs=-1)

    def survival(self, points: ArrayLike) -> Band:
        """P(Y > v in every objective) for …×m points v. −inf leaves an objective out."""
        return self._band(self.distribution.survival(points), points, signs=1, strict=True)

    def attainment(self, points: ArrayLike) -> Band:
        """P(Y is at least as good as v in every objective), minimised or not, for …×m points v."""
        signs = self.distribution.signs
        return self._band(self.distribution.attainment(points), points, signs=signs)

    def _band(
        self,
        estimate: np.ndarray,
        points: ArrayLike,
        *,
        signs: np.ndarray | float,
        strict: bool = False,
    ) -> Band:
        lower, upper = self._bounds(points, signs=signs, strict=strict)
        lower, upper = np.where(lower > upper, 0, lower), np.where(lower > upper, 1, upper)
        return Band(estimate, np.clip(lower, 0, estimate), np.clip(upper, estimate, 1))


@strict_keywords
def estimate_returns(
    policy: PolicyOrProbabilities, logs: Logs, *, confidence: float = 0.95
) -> ReturnEstimate:
    """Estimate the distribution of the reward vector that one decision of `policy` would get.

    `policy` has `predict_proba`, or is its probabilities: n×A, or A for all rows. Those of a frame,
    a series or a dict are matched by label. It must not have been fitted on these logs. Of several
    loggers only the current one's rows are used, since outcomes may have shifted between them.

    Rewards are not binned. The band is a union of betting bounds over every orthant that the logged
    values tell apart, with groups as the independent units. Estimated propensities are taken as
    true, but their weights may not average to more than 1.
    """
    logs.check_propensities()
    probabilities, logs = current_probabilities(policy, logs), current_rows(logs)
    weights = probabilities[np.arange(len(logs)), logs.actions] / logs.logged_propensities
    clusters = Clusters(len(logs), logs.groups, logs.weights)
    unsupported = min(1.0, clusters.mean(probabilities.sum(axis=1, where=~logs.supported)))
    if logs.propensities_estimated:
        weights = truncated(weights, (1 - unsupported) * len(logs), clusters.relative_weights)
    bounds = OrthantBounds(logs, weights, weight_ceilings(probabilities, logs), confidence)

    weights = clusters.weighted(weights)
    outcomes, total = np.vstack([logs.rewards, _worst(logs)]), weights.sum()
    # If the policy agrees with no logged action, all its mass goes to the worst outcome.
    masses = weights * (1 - unsupported) / total if total else weights
    masses = np.append(masses, unsupported if total else 1)
    distribution = ReturnDistribution(outcomes, masses, maximize=logs.maximize)
    ess = effective_rows(total, weights @ weights)
    return ReturnEstimate(distribution, unsupported, ess, confidence, bounds)


def _worst(logs: Logs) -> list[float]:
    """Give each objective's worse bound if that is finite, or else its worst logged value."""
    worst = []
    for name, sign, column in zip(logs.names, logs.signs, logs.rewards.T, strict=True):
        values = sign * np.append(column, logs.bounds.get(name, ()))
        worst.append(sign * values[np.isfinite(values)].min())
    return worst
