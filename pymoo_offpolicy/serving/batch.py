"""One call of a policy. Its rows may come in pieces, and get the draws of the whole."""

import warnings
from itertools import accumulate
from typing import Any, Protocol, Self

import numpy as np

from pymoo_offpolicy._util.arguments import number
from pymoo_offpolicy._util.cores import CACHED_CELLS
from pymoo_offpolicy.serving import draws
from pymoo_offpolicy.serving.availability import Availability
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.serving.summary import RangeCheck, Summary, distinct_contexts
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.unknown import UnknownValues

# Under one seed, this many different requests keep the explored share within about one point.
ENOUGH_REQUESTS = 1000
# If the likeliest action has at least this probability, repeating a draw does no harm.
CERTAIN = 0.99
_REMEDY = "Give keys, such as the customer's or the request's id, or leave the seed out"


class Served(Protocol):
    """What a batch needs of a policy."""

    action_names: list
    rule: Rule
    summary: Summary | None
    requests: draws.RequestCounter

    @property
    def encoding(self) -> Encoding: ...

    @property
    def availability(self) -> Availability: ...


class Batch:
    """A context manager that decides for one piece of rows after another.

    It collects the warnings of all pieces, and issues them on exit. If there are several pieces,
    the first must have at least `draws.HASHED_ROWS` rows, because these seed the draws.

    Args:
        availability: What to apply in place of the policy's own.
    """

    def __init__(
        self,
        policy: Served,
        seed: int | np.random.Generator | None = None,
        explore: float = 0.0,
        availability: Availability | None = None,
    ) -> None:
        self.policy, self.seed, self.rows = policy, seed, 0
        self.explore = number("explore", explore, at_most=1)
        self._availability = availability or policy.availability
        self._unknown, self._ranges = UnknownValues(), self._range_checks()
        self._uniform: draws.Uniform | None = None
        self._stuck: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        unknown = self._unknown.warning(self.rows, self.policy.encoding.columns)
        for message in unknown, *(check.warning() for check in self._ranges), self._stuck:
            if message and not error:
                warnings.warn(message, stacklevel=4)

    def probabilities(self, contexts: Any, available: Any) -> np.ndarray:
        """Give the rows×A probabilities, without exploration."""
        return self._probabilities(*self._read(contexts, available)).T

    def sample(self, contexts: Any, available: Any, keys: Any) -> tuple[np.ndarray, np.ndarray]:
        """Draw the index of each row's action, and give its propensity too."""
        encoded, mask = self._read(contexts, available)
        probabilities, n = self._probabilities(encoded, mask), len(encoded)
        if self.explore:
            even = 1 / len(probabilities) if mask is None else mask / mask.sum(0)
            probabilities += self.explore * (even - probabilities)
        if keys is not None:
            rows = range(self.rows - n, self.rows)
            uniform = draws.by_key(draws.listed_keys(keys, contexts, n), self.seed, rows)
        else:
            self._uniform = self._uniform or self._source(encoded, n, probabilities)
            uniform = self._uniform(n)
        drawn = _drawn(probabilities, uniform)
        return drawn, probabilities[drawn, np.arange(n)]

    def _range_checks(self) -> list[RangeCheck]:
        return [RangeCheck(self.policy.summary, self.policy.encoding)]

    def _read(self, contexts: Any, available: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Give the rows×d encoded contexts, and any A×rows mask of the available actions."""
        encoding = self.policy.encoding
        if self._availability.names and not isinstance(contexts, dict | list | np.ndarray):
            from pymoo_offpolicy.tables.frames import as_frame

            contexts = as_frame(contexts)  # A lazy frame must be computed only once.
        encoded = encoding.transform(contexts, self._unknown)
        self._ranges[0].add(encoded)
        self.rows += len(encoded)
        return encoded, self._availability.mask(contexts, encoding, len(encoded), available)

    def _probabilities(self, encoded: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Give the A×rows probabilities, computed in chunks that fit in cache."""
        step = max(1, CACHED_CELLS // len(self.policy.action_names))
        if 0 < len(encoded) <= step:
            return np.asarray(self.policy.rule.probabilities(encoded, mask), float)
        probabilities = np.empty((len(self.policy.action_names), len(encoded)))
        for start in range(0, len(encoded), step):
            rows = slice(start, start + step)
            offered = None if mask is None else mask[:, rows]
            probabilities[:, rows] = self.policy.rule.probabilities(encoded[rows], offered)
        return probabilities

    def _source(self, encoded: np.ndarray, rows: int, probabilities: np.ndarray) -> draws.Uniform:
        """Choose the source of uniform numbers for `rows` draws without keys.

        Under one seed, equal requests get equal draws. Where that would falsify the logged
        propensities, this notes a warning, and a request that must explore is drawn afresh.
        """
        if not isinstance(self.seed, int | np.integer):
            return draws.by_generator(self.seed, rows)
        digest = draws.digest(self.seed, encoded)
        is_request = 0 < rows <= draws.REQUEST_ROWS
        if is_request and (self.explore or probabilities.max(0).min(initial=1) < CERTAIN):
            repeated = self.policy.requests.repeats(digest)
            if repeated and self.explore:
                self._stuck = (
                    "seed: one request keeps coming with the same seed, and would never explore, "
                    f"so it is now drawn afresh each time. {_REMEDY}"
                )
                return draws.by_generator(None, rows)
            contexts = distinct_contexts(self.policy.summary, self.policy.encoding)
            if repeated or contexts < ENOUGH_REQUESTS ** (1 / rows):
                self._stuck = (
                    "seed: these contexts repeat, and under one seed they always get the same "
                    f"action, whatever its propensity says. {_REMEDY}"
                )
        return draws.by_digest(digest, rows)


def _drawn(probabilities: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Draw from A×rows probabilities by inverse transform sampling, at the `uniform` numbers."""
    if len(uniform) == 1:
        cumulative = probabilities[:, 0].cumsum()
        return cumulative.searchsorted(uniform * cumulative[-1], "right")
    drawn, limits = np.zeros(len(uniform), np.intp), uniform * sum(probabilities)
    for so_far in accumulate(probabilities[:-1]):  # NumPy's cumsum is slow along this axis.
        drawn += so_far <= limits
    return drawn
