"""The confidence bounds of Alizadeh et al. (2024), with constants for which they hold.

They are about a policy's value on the logged contexts (equation 1). They need independent rows
and the logger's true probability, above 0, of every available action. docs/methods/theory.md has
the derivations.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from pymoo_offpolicy._util.arguments import error_chance, number, strict_keywords, whole
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.estimators.ips import PessimisticIPS
from pymoo_offpolicy.problem import OffPolicyProblem, Valuation


@strict_keywords
def confidence_beta(confidence: float = 0.95, *, n_bounds: int = 1) -> float:
    """√(2 ln(2·n_bounds / δ)), where δ = 1 − `confidence`: the β of Lemma 1.

    The policies must be fixed before the log is seen. N of them in m objectives are N·m bounds,
    which then hold together, so one may choose among those policies by their estimates.

    >>> round(confidence_beta(0.95), 3)
    2.716
    """
    return math.sqrt(2 * math.log(2 * whole("n_bounds", n_bounds) / error_chance(confidence)))


@strict_keywords
def valid_sigma(low: float = 0.0, high: float = 1.0, *, noise: float = 0.0) -> float:
    """√(noise² + R²/4), where R = max(high, 0) − min(low, 0): a σ for which Lemma 1 holds.

    The paper's σ is the noise alone, and leaves out that the logged action is random too. R reaches
    to 0, since a weight near 0 takes any reward there.

    Args:
        low, high: The range of the rewards; or, with `noise`, of their means.
        noise: The sub-Gaussian scale of the noise, such as a Gaussian's standard deviation.

    >>> valid_sigma(0, 1), valid_sigma(100, 101), round(valid_sigma(0, 1, noise=1), 3)
    (0.5, 50.5, 1.118)
    """
    low = number("low", low, at_least=-math.inf)
    high = number("high", high, at_least=low)
    return math.hypot(number("noise", noise), (max(high, 0) - min(low, 0)) / 2)


@strict_keywords
def joint_beta(
    confidence: float = 0.95, *, n: int, n_var: int, n_obj: int, side: float, diameter: float
) -> float:
    """A β for which Lemma 1, with a `valid_sigma`, holds for all policies of a class at once.

    This is appendix F's union bound over a grid, plus what the step from a policy to the nearest
    grid point can change: the estimate, the value and the width. It takes the best grid.

    Args:
        n, n_var, n_obj: The numbers of rows, parameters (the paper's d) and objectives.
        side: The longest side of the box of parameters.
        diameter: The largest ‖φ(x, a) − φ(x, a′)‖ in any logged context, for the softmax of
            equation 11. In general, the largest norm of the gradient of ln π(a | x).
    """
    n, d, m = whole("n", n), whole("n_var", n_var), whole("n_obj", n_obj)
    reach = number("diameter", diameter) * number("side", side) * math.sqrt(d) / 2
    # With this many cells an axis, probabilities are within a factor 1 + slack of a cell centre's.
    cells = np.ceil(max(reach, 1) * np.logspace(0, 12, 241))
    slack = np.expm1(reach / cells)
    # Each objective has two tails at every centre, and one for the norm of its rewards.
    on_grid = np.sqrt(2 * (d * np.log(cells) + math.log(3 * m / error_chance(confidence))))
    reward_norm = np.sqrt((4 + math.log(4)) * n + 2 * on_grid**2)
    return float(np.min(on_grid + slack * (on_grid + reward_norm + 2 * math.sqrt(n))))


@strict_keywords
def paper_joint_beta(
    confidence: float = 0.95,
    *,
    n: int,
    n_var: int,
    n_obj: int,
    lipschitz: float,
    sigma: float,
    max_weight: float,
) -> float:
    """√(2 (d ln(L√n / σM + 1) + ln m + ln(2/δ))), as section 4.3 prints it.

    Appendix F proves it only on a grid over [0, 1]^d, so it is no bound: use `joint_beta`.
    """
    scale = number("sigma", sigma) * number("max_weight", max_weight, at_least=1)
    if scale == 0:
        raise ValueError("sigma must be above 0")
    steps = number("lipschitz", lipschitz) * math.sqrt(whole("n", n)) / scale
    pointwise = confidence_beta(confidence, n_bounds=whole("n_obj", n_obj))
    return math.sqrt(2 * whole("n_var", n_var) * math.log1p(steps) + pointwise**2)


@strict_keywords
@standard_modes()
def widths(problem: OffPolicyProblem, X: ArrayLike, *, beta: float, sigma: ArrayLike) -> np.ndarray:
    """K×m: cᵢ(π) = βσᵢM/n of Lemma 1, the half-widths around the IPS estimates of the rows of X.

    They do not depend on the problem's estimator. A known cost has the width 0.

    Args:
        sigma: One number, or one for each objective that is estimated.
    """
    logs, sample = problem.logs, problem.valuation.sample
    sigmas = _sizes("sigma", sigma, sample.gains.shape[1])
    if logs.propensities_estimated:
        raise ValueError("Lemma 1 needs the logger's true propensities, not estimated ones")
    if logs.groups is not None and len(np.unique(logs.groups)) < len(logs):
        raise ValueError("Lemma 1 needs independent rows, but some rows of the logs share a group")
    estimator = _Width(beta, sigma=1.0)
    estimator.fit(sample)
    valuation = Valuation(sample, problem.valuation.policy_class, estimator)
    unit_widths = valuation.estimate(problem.checked(X))[:, :1].numpy()
    return unit_widths * np.pad(sigmas, (0, len(sample.known_gains)))


@strict_keywords
def set_width(widths: ArrayLike, *, extent: ArrayLike = 1.0) -> float:
    """c(S) of Lemma 4: how far the hypervolume can move if K×m values move by up to `widths`.

    Args:
        extent: How far beyond the reference point a value can lie: one number, or m. Estimates
            must be clipped to that. With the paper's 1, c(S) is the sum of the widths.

    >>> set_width([[0.25, 0.5]]), set_width([[0.25, 0.5]], extent=[2, 10])
    (0.75, 3.5)
    """
    table = np.array(widths, dtype=float)
    if table.ndim != 2 or not (table >= 0).all():
        raise ValueError(f"widths must be K×m numbers of at least 0, not {widths!r}")
    m = table.shape[1]
    faces = np.where(np.eye(m, dtype=bool), 1, _sizes("extent", extent, m)).prod(1)
    return float(table.sum(0) @ faces)


class _Width(PessimisticIPS):
    """The confidence width that `PessimisticIPS` subtracts, as a single column."""

    def values(self, means: Tensor) -> Tensor:
        return self.beta * self.sigma * (means[:, -1:] / self.n).sqrt()


def _sizes(name: str, values: ArrayLike, m: int) -> np.ndarray:
    if np.shape(values) not in ((), (m,)):
        raise ValueError(f"{name} must be one number or {m}, not {values!r}")
    return np.array([number(name, value) for value in np.broadcast_to(values, m).tolist()])
