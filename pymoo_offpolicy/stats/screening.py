"""Marginal screening of the features that a tree might split on."""

import numpy as np

CUTS, PROBED_ROWS = 8, 256
"""Each feature is cut at this many quantiles, which are found from about this many rows."""


def split_relevance(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Give each of n×d features' largest squared covariance between a split and n×k `targets`.

    >>> x = np.random.default_rng(0).normal(size=(500, 9))
    >>> int(split_relevance(x, abs(x[:, [4]])).argmax())
    4
    """
    centred = (targets - targets.mean(0)).astype(np.float32)
    probed = features[:: 1 + len(features) // PROBED_ROWS]
    cuts = np.quantile(probed, np.arange(CUTS) / CUTS, axis=0, method="lower")
    return np.max([np.square(centred.T @ (features > cut)).sum(0) for cut in cuts], axis=0)
