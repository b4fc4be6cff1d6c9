"""How far policies can move each objective, and a reference point from that."""

import numpy as np

from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.estimators.pessimistic_model import PessimisticModel
from pymoo_offpolicy.forecasts import Forecasts
from pymoo_offpolicy.policies.forecast import ForecastSoftmax
from pymoo_offpolicy.problem.valuation import Valuation

# A range need not be exact, and so many rows give it to about 1%.
PROBE_ROWS = 2**15


def default_valuation(forecasts: Forecasts, estimator: Estimator | None = None) -> Valuation:
    """The default policy class under a fitted `estimator`, or else under the default one."""
    estimator = estimator or forecasts.prepare(PessimisticModel())
    return Valuation(forecasts.sample, forecasts.prepare(ForecastSoftmax()), estimator)


def gain_ranges(
    forecasts: Forecasts, estimator: Estimator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The m lowest gains at the ends of the trade-off, and m ranges of at least a standard error.

    The ends are the policies that are greedy for one objective, as `estimator` values them. With
    the uniform policy among them, there is a range even where the objectives agree.
    """
    valuation, sample = default_valuation(forecasts, estimator), forecasts.sample
    m = len(sample.signs)
    X = valuation.policy_class.scalarised(np.vstack([np.eye(m), np.zeros(m)]))
    assert X is not None
    gains = valuation.estimate(X, slice(PROBE_ROWS)).numpy()
    return gains.min(0), np.maximum(np.ptp(gains, axis=0), sample.spread / np.sqrt(sample.n))


def reference_gains(forecasts: Forecasts, estimator: Estimator) -> np.ndarray:
    """m gains, a whole range below the worst end of the trade-off.

    On a straight front, the best K points include both ends only if the reference lies 1/(K−1) of
    the range beyond them. The problem does not know K, so it goes as far as K=2 needs.
    """
    lowest, ranges = gain_ranges(forecasts, estimator)
    return lowest - ranges
