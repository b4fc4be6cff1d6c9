"""The distribution of a policy's return vector, and the two ways to give it a value."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import number, strict_methods
from pymoo_offpolicy.esr.atoms import merge, orthant_mass

Utility = Callable[[np.ndarray], ArrayLike]


@strict_methods
class ReturnDistribution:
    """A finite distribution over vectors of m objectives, in the user's units and signs.

    `outcomes` is k×m, or k for one objective. `probabilities` is k, and sums to 1 within 1e-6;
    without it the outcomes are equally likely. `maximize` is one boolean, or one for each
    objective. The attributes of the same names hold the distinct, possible outcomes, sorted.

    >>> lottery = ReturnDistribution([[4, 3], [2, 3]], [0.5, 0.5])
    >>> squares = lambda x: (x**2).sum(axis=-1)
    >>> lottery.ser(squares), lottery.esr(squares)
    (18.0, 19.0)
    """

    def __init__(
        self,
        outcomes: ArrayLike,
        probabilities: ArrayLike | None = None,
        *,
        maximize: bool | Sequence[bool] = True,
    ) -> None:
        outcomes = _table("outcomes", outcomes)
        k, m = outcomes.shape
        masses = np.full(k, 1 / k) if probabilities is None else _masses(probabilities, k)
        directions = np.asarray(maximize)
        if directions.dtype != bool or directions.shape not in {(), (m,)}:
            raise ValueError(f"maximize must be one boolean, or {m} of them, not {maximize!r}")
        self.maximize = tuple(np.broadcast_to(directions, m).tolist())
        self.outcomes, self.probabilities = merge(outcomes[masses > 0], masses[masses > 0])
        self.outcomes.flags.writeable = self.probabilities.flags.writeable = False

    @classmethod
    def from_episodes(
        cls,
        episodes: Iterable[ArrayLike],
        *,
        discount: float = 1.0,
        maximize: bool | Sequence[bool] = True,
    ) -> Self:
        """The empirical distribution of Σₜ discountᵗ rₜ, from episodes of steps×m rewards each.

        Episodes may differ in length.
        """
        discount = number("discount", discount, at_most=1)
        returns: list[np.ndarray] = []
        for i, episode in enumerate(episodes):
            rewards = _table(f"episodes[{i}]", episode)
            if returns and rewards.shape[1] != len(returns[0]):
                raise ValueError(
                    f"episodes[{i}] has {rewards.shape[1]} objectives, "
                    f"but episodes[0] has {len(returns[0])}"
                )
            # A running sum, so that steps without reward cannot change a return's rounding.
            returns.append((discount ** np.arange(len(rewards)) * rewards.T).cumsum(axis=1)[:, -1])
        if not returns:
            raise ValueError("episodes is empty")
        return cls(returns, maximize=maximize)

    def __repr__(self) -> str:
        return f"<ReturnDistribution: {len(self.outcomes)} outcomes, mean {self.mean}>"

    @property
    def signs(self) -> np.ndarray:
        """+1 for each maximised objective and −1 for each minimised one."""
        return np.where(self.maximize, 1.0, -1.0)

    @property
    def mean(self) -> np.ndarray:
        """The expected return, m."""
        return self.probabilities @ self.outcomes

    def ser(self, u: Utility) -> float:
        """The scalarised expected return u(E X): the utility of the average over many runs."""
        return float(utility_values(u, self.mean[None])[0])

    def esr(self, u: Utility) -> float:
        """The expected scalarised return E u(X): the mean utility of a single run."""
        return float(self.probabilities @ utility_values(u, self.outcomes))

    def scalarised(self, u: Utility) -> "ReturnDistribution":
        """The distribution of u(X), to compare by first-order stochastic dominance."""
        return ReturnDistribution(utility_values(u, self.outcomes), self.probabilities)

    def cdf(self, points: ArrayLike) -> np.ndarray:
        """P(X ≤ v in every objective) for …×m points v. +inf leaves an objective out."""
        return self._chance(points, signs=-1)

    def survival(self, points: ArrayLike) -> np.ndarray:
        """P(X > v in every objective) for …×m points v. −inf leaves an objective out."""
        return self._chance(points, signs=1, strict=True)

    def attainment(self, points: ArrayLike) -> np.ndarray:
        """P(X is at least as good as v in every objective), minimised or not, for …×m points v."""
        return self._chance(points, signs=self.signs)

    def _chance(
        self, points: ArrayLike, *, signs: np.ndarray | float, strict: bool = False
    ) -> np.ndarray:
        mass = orthant_mass(self.outcomes, self.probabilities, points, signs=signs, strict=strict)
        return np.minimum(mass, 1.0)


def _finite(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from error
    bad = np.argwhere(~np.isfinite(np.atleast_1d(array)))
    if len(bad):
        raise ValueError(f"{name} has a missing or infinite value in row {bad[0, 0]}")
    return array


def _table(name: str, values: ArrayLike) -> np.ndarray:
    array = _finite(name, values)
    if array.ndim not in {1, 2} or not array.size:
        raise ValueError(f"{name} must be rows×objectives and not empty, not shape {array.shape}")
    return array.reshape(len(array), -1)


def _masses(probabilities: ArrayLike, k: int) -> np.ndarray:
    masses = _finite("probabilities", probabilities)
    if masses.shape != (k,):
        raise ValueError(f"probabilities has shape {masses.shape}, but there are {k} outcomes")
    if masses.min() < 0:
        raise ValueError(f"probabilities is negative in row {masses.argmin()}: {masses.min()}")
    if abs(masses.sum() - 1) > 1e-6:
        raise ValueError(f"probabilities must sum to 1, but sum to {masses.sum():.9g}")
    return masses / masses.sum()


def utility_values(u: Utility, outcomes: np.ndarray, name: str = "u") -> np.ndarray:
    """The k utilities of k×m `outcomes`. Errors call the function by `name`."""
    k, m = outcomes.shape
    # On a square array, a utility that reads the wrong axis would return the right shape.
    given = np.vstack([outcomes, outcomes[:1]]) if k == m else outcomes.copy()
    values = np.asarray(u(given), dtype=float)
    if values.shape not in {(len(given),), (len(given), 1)}:
        raise ValueError(
            f"{name} turned shape {given.shape} into {values.shape}, but must give one number "
            "for each outcome: the objectives are on the last axis, as in x[..., 0]"
        )
    if np.isnan(values).any():
        raise ValueError(f"{name} is NaN at the outcome {given[np.isnan(values).argmax()]}")
    return values.ravel()[:k]
