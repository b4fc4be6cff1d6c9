"""SciPy's maximum flow, which takes 32-bit integers, for masses that are real numbers."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

# An edge and its reverse must fit in 32 bits together.
_UNITS = 2**29


def matched_mass(masses: np.ndarray, tails: np.ndarray, heads: np.ndarray) -> float:
    """Give the maximum flow from the nodes with positive `masses` to those with negative ones.

    The edges run from `tails` to `heads` (E each), and have unlimited capacity.

    Capacities are rounded down to whole units, so a first pass misses under a unit for each node.
    A second pass sends that remainder through what capacity is left, in far smaller units. The
    result falls short by about (nodes / 2²⁹)² of the total at most: 4e-10 for 10,000 nodes.
    """
    suppliers, consumers = np.flatnonzero(masses > 0), np.flatnonzero(masses < 0)
    ceiling = min(masses[suppliers].sum(), -masses[consumers].sum())
    if ceiling == 0:
        return 0.0
    source, sink = len(masses), len(masses) + 1
    tails = np.concatenate([tails, np.full_like(suppliers, source), consumers], dtype=np.int32)
    heads = np.concatenate([heads, suppliers, np.full_like(consumers, sink)], dtype=np.int32)
    ends = np.concatenate([masses[suppliers], -masses[consumers]])
    capacities = np.concatenate([np.full(len(tails) - len(ends), np.inf), ends])
    residual = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))

    matched = 0.0
    for unit in ceiling / _UNITS, ceiling / _UNITS * (len(masses) + 1) / _UNITS:
        whole = residual.copy()
        whole.data = np.clip(whole.data / unit, 0, _UNITS).astype(np.int32)
        result = maximum_flow(whole, source, sink)
        matched += result.flow_value * unit
        residual = residual - result.flow * unit
    return float(matched)
