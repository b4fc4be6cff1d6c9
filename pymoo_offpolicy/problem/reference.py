"""The range of each objective over policies, and the default reference point."""

import numpy as np

from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.estimators.pessimistic_model import PessimisticModel
from pymoo_offpolicy.forecasts import Forecasts
from pymoo_offpolicy.policies.forecast import ForecastSoftmax
from pymoo_offpolicy.policies.ranking import ForecastRanking
from pymoo_offpolicy.problem.valuation import Valuation

# This many rows estimate a range to about 1%, which is precise enough.
PROBE_ROWS = 2**15


def default_valuation(forecasts: Forecasts, estimator: Estimator | None = None) -> Valuation:
    """Value the default policy class by a fitted `estimator`, or else by the default one."""
    estimator = estimator or forecasts.prepare(PessimisticModel())
    policy_class = ForecastSoftmax() if forecasts.sample.candidates is None else ForecastRanking()
    return Valuation(forecasts.sample, forecasts.prepare(policy_class), estimator)


def gain_ranges(
    forecasts: Forecasts, estimator: Estimator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the nadir point and the range of the trade-off, as m gains each.

    They come from the policies that are greedy for one objective each, and from the uniform policy,
    which gives a range even where the objectives agree. A range is at least one standard error.
    """
    valuation, sample = default_valuation(forecasts, estimator), forecasts.sample
    m = len(sample.signs)
    X = valuation.policy_class.scalarised(np.vstack([np.eye(m), np.zeros(m)]))
    assert X is not None
    gains = valuation.estimate(X, slice(PROBE_ROWS)).numpy()
    return gains.min(0), np.maximum(np.ptp(gains, axis=0), sample.spread / np.sqrt(sample.n))


def reference_gains(forecasts: Forecasts, estimator: Estimator) -> np.ndarray:
    """Place the reference point one whole range below the nadir point, as m gains.

    On a straight front, the best K points include both ends only if the reference lies 1/(K−1) of
    the range beyond them. The problem does not know K, so it uses the distance that K=2 needs.
    """
    lowest, ranges = gain_ranges(forecasts, estimator)
    return lowest - ranges
