"""A policy's rivals that ignore the context: its own shares at random, and the best at its cost."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from pymoo_offpolicy.inference.intervals import Summary
from pymoo_offpolicy.inference.outcomes import Outcome
from pymoo_offpolicy.inference.scores import Contrast, Scorer, Scores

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


class BlindRivals:
    """The mixtures of the `constants`, which are summarised for each outcome on the same rows.

    Which mixture is best at a cost is itself uncertain. A gain is shown only if it is shown over
    every one that could be, which needs no correction, since one of them is the best.
    """

    def __init__(self, constants: Mapping[Outcome, Sequence[Summary]]) -> None:
        self._constants = constants
        self._known = [outcome for outcome in constants if outcome.costs is not None]
        self._design = next(iter(constants)).design
        self.count = max(len(self._design.constants), 1)
        self._units = np.array([np.ptp(each.objective.ends) or 1.0 for each in self._known])
        costs = [[each.value for each in constants[outcome]] for outcome in self._known]
        shape = len(self._known), len(self._design.constants)
        self._costs = np.reshape(costs, shape) / self._units[:, None]

    def gains(self, shuffled: Contrast, outcome: Outcome, own: Summary) -> list[Scores]:
        """A policy's gains over the rivals that matter, least first; larger is better in each.

        `shuffled` is its contrast with `same_shares`, and `own` its summary. Those shares are a
        rival too where what is on offer varies, or no mixture is as cheap.
        """
        gains = list(self._over_mixtures(shuffled, outcome, own))
        if not gains or len(self._design.supported) > 1:
            gains.append(shuffled(outcome) * outcome.objective.sign)
        return sorted(gains, key=lambda each: each.value)

    def _over_mixtures(
        self, shuffled: Contrast, outcome: Outcome, own: Summary
    ) -> Iterator[Scores]:
        """Over the mixture with the best estimate, and over another if it is harder to beat."""
        policy, sign, actions = shuffled.first, outcome.objective.sign, self._design.constants
        if not len(actions):
            return
        values = sign * np.array([each.value for each in self._constants[outcome]])
        ours = own.sides[sign < 0]
        theirs = [each.sides[sign > 0] for each in self._constants[outcome]]
        pulls = np.array([min(side.pull, 1e100) for side in theirs])
        luck = LUCK * (pulls + [side.standard_error for side in theirs])
        budget = np.array([policy(each).value for each in self._known]) / self._units
        kept = _contenders(values, luck, self._costs, budget)
        mixtures, prices = _vertices(values[kept], self._costs[:, kept], budget)
        if not len(mixtures):
            return
        sketches = np.array([ours.sketch, *(theirs[a].sketch for a in kept)])
        weights = np.insert(mixtures, 0, 1, axis=1)
        variances = (weights @ (sketches @ sketches.T) * weights).sum(axis=1).clip(0)
        strange = (mixtures - policy.weighting.shares[actions[kept]]).clip(0) @ pulls[kept]
        rough = ours.mean + mixtures @ [theirs[a].mean for a in kept]
        rough -= LUCK * (np.sqrt(variances) + strange)

        def over(vertex: int) -> Scores:
            table = np.zeros((1, self._design.n_actions))
            table[0, actions[kept]] = mixtures[vertex]
            contrast = Contrast(policy, Scorer(table, self._design))
            if contrast.second.weighting.agrees_with(shuffled.second.weighting):
                contrast = shuffled
            gain = contrast(outcome) * sign
            # The mixture is fitted to this sample's costs, whose noise enters at their prices.
            for cost, price in zip(self._known, prices[vertex] / self._units, strict=True):
                if price:
                    gain = gain.less_noise(price * contrast(cost).below)
            return gain

        best = (mixtures @ values[kept]).argmax()
        yield (gain := over(best))
        rough[np.abs(mixtures - mixtures[best]).max(axis=1) < 1e-9] = np.inf
        if rough.min() - LUCK * ours.pull < gain.value:
            yield over(rough.argmin())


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
