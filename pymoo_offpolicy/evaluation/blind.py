"""A policy's rivals that ignore the context: its own shares at random, and the best at its cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from pymoo_offpolicy.evaluation.intervals import Summary
from pymoo_offpolicy.evaluation.loggers import Estimate, Judged
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.outcomes import Outcome
from pymoo_offpolicy.evaluation.scores import Scores
from pymoo_offpolicy.stats.bounds import sketches_of

MOST_RIVALS = 12
"""Of more constant actions, only so many that may be the best are mixed."""
LUCK = 3.5
"""About how many standard errors wide a comparison's margin is; it only picks what to bound."""


def same_shares(probabilities: np.ndarray, supported: np.ndarray) -> np.ndarray:
    """The policy (n×A or 1×A) that deals out the same shares of actions at random.

    It knows of a row only which actions were `supported` (n×A or 1×A) in it.
    """
    varying = supported.any(axis=0) & ~supported.all(axis=0)
    if not varying.any():
        return probabilities.mean(axis=0, keepdims=True)
    patterns = list(np.packbits(supported[:, varying], axis=1).T)
    return pd.DataFrame(probabilities, copy=False).groupby(patterns).transform("mean").to_numpy()


class _Standing(NamedTuple):
    """Of the constant actions on one objective, with larger being better: their `values`, the
    `most` that these can be but for chance, an unseen row's `pulls`, and their `covariance`."""

    values: np.ndarray
    most: np.ndarray
    pulls: np.ndarray
    covariance: np.ndarray


class BlindRivals:
    """The mixtures of some constant `actions`, which have these `summaries` on the whole log.

    Which mixture is best at a cost is itself uncertain. A gain is shown only if it is shown over
    every one that could be, which needs no correction, since one of them is the best. If what is
    on offer is `uneven`, a policy's own shares are a rival too.
    """

    def __init__(
        self, actions: np.ndarray, summaries: Mapping[Objective, Sequence[Summary]], uneven: bool
    ) -> None:
        self.actions, self.uneven, self.places = actions, uneven, 2 + uneven
        self.standings = {}
        for objective, each in summaries.items():
            sides = [summary.sides[objective.maximize] for summary in each]
            sketches = sketches_of(sides)
            self.standings[objective] = _Standing(
                objective.sign * np.array([summary.value for summary in each]),
                -np.array([side.mean for side in sides]),
                np.array([min(side.influence, 1e100) for side in sides]),
                sketches @ sketches.T,
            )

    def against(
        self, policy: Judged, dealt: np.ndarray, outcomes: Sequence[Outcome], share: float
    ) -> "Comparison":
        """For a `policy` whose `same_shares` are `dealt`, in a block with this `share`."""
        return Comparison(self, policy, dealt, [o for o in outcomes if o.costs is not None], share)


@dataclass(frozen=True)
class Comparison:
    """A `policy` against its `rivals`, on a block that has these `known` costs."""

    rivals: BlindRivals
    policy: Judged
    dealt: np.ndarray
    known: list[Outcome]
    share: float

    @cached_property
    def shuffled(self) -> Estimate:
        """Its difference from its own shares."""
        return self.policy.versus(Judged(self.dealt, self.policy.panel))

    def gains(self, outcome: Outcome, shuffled: Scores, summary: Summary) -> list[Scores]:
        """Its gains over the mixture with the best estimate, over the one that is hardest to beat,
        and perhaps over its own shares; larger is better. One rival may fill several places.

        It takes its `shuffled` scores and their `summary`. Its shares also stand in where no
        mixture is as cheap.
        """
        own = shuffled * outcome.objective.sign
        gains = [self._over(outcome, own, *each) for each in self._mixtures(outcome, summary)]
        gains = gains or [own]
        return [gains[0], gains[-1], own][: self.rivals.places]

    def _mixtures(self, outcome: Outcome, summary: Summary) -> list[tuple[np.ndarray, np.ndarray]]:
        """At most two mixtures (A), each with what a unit of each known cost buys there."""
        actions = self.rivals.actions
        if not len(actions):
            return []
        values, most, pulls, covariance = self.rivals.standings[outcome.objective]
        costs, budget, units = self._costs
        kept = _contenders(values, LUCK * (pulls + np.diag(covariance) ** 0.5), costs, budget)
        corners, prices = _vertices(values[kept], costs[:, kept], budget)
        if not len(corners):
            return []
        mixtures, ours = (
            np.zeros((len(corners), len(actions))),
            summary.sides[outcome.objective.sign < 0],
        )
        mixtures[:, kept] = corners
        # What context changes is uncorrelated with what a change of shares does.
        moves = mixtures - self.dealt.mean(axis=0)[actions]
        variances = (moves @ covariance * moves).sum(axis=1).clip(0)
        errors = np.sqrt(variances + self.share * ours.standard_error**2)
        threats = mixtures @ most + LUCK * (errors + moves.clip(0) @ pulls)
        chosen = [best := (mixtures @ values).argmax()]
        threats[np.abs(mixtures - mixtures[best]).max(axis=1) < 1e-9] = -np.inf
        if threats.max() > mixtures[best] @ values - LUCK * min(self.share * ours.influence, 1e100):
            chosen.append(threats.argmax())
        return [(mixtures[vertex], prices[vertex] / units) for vertex in chosen]

    @cached_property
    def _costs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constants' k×A costs and the policy's k, in k units."""
        actions, table = self.rivals.actions, self.policy.table
        units = np.array([np.ptp(each.objective.ends) or 1.0 for each in self.known])
        tables = [np.asarray(each.costs) for each in self.known]
        costs = np.reshape([each.mean(axis=0)[actions] for each in tables], (-1, len(actions)))
        budget = np.array([(table * each).mean(axis=0).sum() for each in tables])
        return costs / units[:, None], budget / units, units

    def _over(
        self, outcome: Outcome, own: Scores, mixture: np.ndarray, prices: np.ndarray
    ) -> Scores:
        table = np.zeros((1, self.dealt.shape[1]))
        table[0, self.rivals.actions] = mixture
        contrast, gain = self.shuffled, own
        if np.abs(self.dealt - table).max() > 1e-9:
            contrast = self.policy.versus(Judged(table, self.policy.panel))
            gain = contrast(outcome) * outcome.objective.sign
        # The mixture is fitted to this sample's costs, whose noise enters at their prices.
        for cost, price in zip(self.known, prices, strict=True):
            if price:
                spent = contrast(cost).below
                gain = gain.shifted(price * (spent.mean() - spent))
        return gain


def _contenders(
    values: np.ndarray, luck: np.ndarray, costs: np.ndarray, budget: np.ndarray
) -> np.ndarray:
    """The actions of the best mixture, and those that with `luck` come nearest to joining it."""
    if len(values) <= MOST_RIVALS:
        return np.arange(len(values))
    scale = np.ptp(values) or 1.0
    best = linprog(-values / scale, costs, budget, np.ones((1, len(values))), [1])
    if not best.success:
        return np.arange(MOST_RIVALS)
    behind = np.where(best.x > 0, -np.inf, best.lower.marginals - luck / scale)
    return behind.argsort(kind="stable")[:MOST_RIVALS]


def _vertices(
    values: np.ndarray, costs: np.ndarray, budget: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The V×A corners of the mixtures whose k×A `costs` keep a `budget`, and V×k prices.

    A price is what a unit of a cost buys of the `values` (A) at that corner.
    """
    k, A = costs.shape
    system = np.block([[np.ones((1, A)), np.zeros((1, k))], [costs, np.eye(k)]])
    bases = np.array(list(combinations(range(A + k), k + 1)))
    matrices = system.T[bases].mT
    regular = np.abs(np.linalg.det(matrices)) > 1e-9
    bases, inverses = bases[regular], np.linalg.inv(matrices[regular])
    amounts = inverses @ np.append(1, budget)
    corners = np.zeros((len(bases), A + k))
    np.put_along_axis(corners, bases, np.where(amounts > 1e-12, amounts, 0), axis=1)
    prices = np.einsum("vi,vij->vj", np.append(values, np.zeros(k))[bases], inverses)[:, 1:]
    feasible = amounts.min(axis=1) > -1e-9
    return corners[feasible, :A], prices[feasible]


def matched_by_mixture(gains: np.ndarray, constants: np.ndarray) -> bool:
    """Whether some mixture of the `constants` (A×m) is as large as `gains` (m) in everything."""
    losses = gains - constants
    if not len(constants) or (losses <= 0).all(axis=1).any():
        return bool(len(constants))
    scale = np.abs(losses).max(axis=0)
    mixture = linprog(
        np.zeros(len(constants)),
        A_ub=(losses / np.where(scale > 0, scale, 1)).T,
        b_ub=np.zeros(len(gains)),
        A_eq=np.ones((1, len(constants))),
        b_eq=[1],
    )
    return bool(mixture.success)
