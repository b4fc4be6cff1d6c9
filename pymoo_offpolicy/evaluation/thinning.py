"""Recognising a log that was thinned by outcome, as click logs are, from its sampling weights.

A bound allows for one more row at the end of an outcome's range, which has the `unseen_weight`. If
all the events were kept, and only a fraction of the other rows, no event can be that heavy.

It is not enough that the logged events are light, for a heavy stratum may by chance have had none.
The weights must separate the two kinds of row: every event is lighter than every non-event.
"""

import numpy as np

from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome
from pymoo_offpolicy.stats.clusters import FEW_CLUSTERS, Clusters


def kept_events(rewards: np.ndarray, clusters: Clusters) -> np.ndarray | None:
    """Mark the events (n) among n×m `rewards`, or give None unless the weights separate them.

    An event differs from the heaviest row in an outcome on which all the heavy rows agree.
    """
    if (weights := clusters.relative_weights) is None:
        return None
    unusual = rewards != rewards[weights.argmax()]
    events = unusual[:, ~unusual[weights >= clusters.unseen_weight].any(axis=0)].any(axis=1)
    heaviest, others = weights.max(where=events, initial=0), weights[~events]
    return events if 0 < heaviest < others.min() and len(others) >= FEW_CLUSTERS else None


def unseen_shares(outcome: EstimatedOutcome, events: np.ndarray | None) -> np.ndarray | float:
    """Give the share (2) of the `unseen_weight` that a row at each end of an `outcome` can have."""
    if events is None or np.ptp(usual := outcome.values[~events]):
        return 1.0
    weights = outcome.clusters.weighted(events)
    share = min(weights.max() / outcome.clusters.unseen_weight, 1)
    return np.where(outcome.objective.ends == usual[0], 1, share)
