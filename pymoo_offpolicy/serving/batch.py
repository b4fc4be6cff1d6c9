"""The rows of one call. They may come in pieces, with the draws and warnings of the whole."""

import warnings
from itertools import accumulate
from typing import Any, Protocol, Self

import numpy as np

from pymoo_offpolicy._util.arguments import number
from pymoo_offpolicy.serving import draws
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.serving.summary import Outliers, Summary, variety
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.unknown import UnknownValues

# Few enough probabilities to stay in a processor's cache.
CELLS_AT_ONCE = 2**15
# Under one seed, so many different requests keep a share of exploration to about a point.
ENOUGH_REQUESTS = 1000
# A row whose likeliest action has this probability is not left to the draw.
CERTAIN = 0.99
_REMEDY = "Give keys, such as the customer's or the request's id, or leave the seed out"


class Served(Protocol):
    """What a batch needs of a policy."""

    action_names: list
    rule: Rule
    encoding: Encoding
    summary: Summary | None
    requests: draws.Requests


class Batch:
    """A context in which to decide for piece after piece. It warns of them all at its end.

    The first of several pieces must have `draws.HASHED_ROWS`.
    """

    def __init__(self, policy: Served, seed: Any = None, explore: float = 0.0) -> None:
        self.policy, self.seed, self.rows = policy, seed, 0
        self.explore = number("explore", explore, at_most=1)
        self._unknown, self._outliers = UnknownValues(), Outliers(policy.summary)
        self._uniform: draws.Uniform | None = None
        self._stuck: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        unknown = self._unknown.warning(self.rows, self.policy.encoding.columns)
        outside = self._outliers.warning(self.rows, self.policy.encoding)
        for message in unknown, outside, self._stuck:
            if message and not error:
                warnings.warn(message, stacklevel=4)

    def probabilities(self, contexts: Any, available: Any) -> np.ndarray:
        """rows×A."""
        return self._probabilities(*self._read(contexts, available)).T

    def sample(self, contexts: Any, available: Any, keys: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's action, by its index, and its propensity."""
        encoded, mask = self._read(contexts, available)
        probabilities, n = self._probabilities(encoded, mask), len(encoded)
        if self.explore:
            even = 1 / len(probabilities) if mask is None else mask / mask.sum(0)
            probabilities += self.explore * (even - probabilities)
        if keys is not None:
            uniform = draws.by_key(keys, self.seed, contexts, range(self.rows - n, self.rows))
        else:
            self._uniform = self._uniform or self._source(encoded, probabilities)
            uniform = self._uniform(n)
        drawn = _drawn(probabilities, uniform)
        return drawn, probabilities[drawn, np.arange(n)]

    def _read(self, contexts: Any, available: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """rows×d encoded contexts, and A×rows booleans."""
        encoded = self.policy.encoding.transform(contexts, self._unknown)
        self._outliers.add(encoded)
        self.rows += len(encoded)
        if available is None:
            return encoded, None
        from pymoo_offpolicy.tables.masks import availability

        return encoded, availability(available, contexts, len(encoded), self.policy.action_names).T

    def _probabilities(self, encoded: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """A×rows."""
        step = max(1, CELLS_AT_ONCE // len(self.policy.action_names))
        if 0 < len(encoded) <= step:
            return np.asarray(self.policy.rule.probabilities(encoded, mask), float)
        probabilities = np.empty((len(self.policy.action_names), len(encoded)))
        for start in range(0, len(encoded), step):
            rows = slice(start, start + step)
            offered = None if mask is None else mask[:, rows]
            probabilities[:, rows] = self.policy.rule.probabilities(encoded[rows], offered)
        return probabilities

    def _source(self, encoded: np.ndarray, probabilities: np.ndarray) -> draws.Uniform:
        """Under one seed equal requests get equal draws, which is harmless only if few are."""
        if not isinstance(self.seed, int | np.integer):
            return draws.by_generator(self.seed, len(encoded))
        digest, rows = draws.digest(self.seed, encoded), len(encoded)
        is_request = 0 < rows <= draws.REQUEST_ROWS
        if is_request and (self.explore or probabilities.max(0).min() < CERTAIN):
            repeated = self.policy.requests.repeats(digest)
            if repeated and self.explore:
                self._stuck = (
                    "seed: one request keeps coming with the same seed, and would never explore, "
                    f"so it is now drawn afresh each time. {_REMEDY}"
                )
                return draws.by_generator(None, rows)
            contexts = variety(self.policy.summary, self.policy.encoding)
            if repeated or contexts < ENOUGH_REQUESTS ** (1 / rows):
                self._stuck = (
                    "seed: these contexts repeat, and under one seed they always get the same "
                    f"action, whatever its propensity says. {_REMEDY}"
                )
        return draws.by_digest(digest, rows)


def _drawn(probabilities: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Each row's first action whose cumulative probability exceeds its draw, from A×rows."""
    if len(uniform) == 1:
        cumulative = probabilities[:, 0].cumsum()
        return cumulative.searchsorted(uniform * cumulative[-1], "right")
    drawn, limits = np.zeros(len(uniform), np.intp), uniform * sum(probabilities)
    for so_far in accumulate(probabilities[:-1]):  # NumPy's cumsum is slow along this axis.
        drawn += so_far <= limits
    return drawn
