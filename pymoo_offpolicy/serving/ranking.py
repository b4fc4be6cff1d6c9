"""A policy that ranks each request's own candidates, and fills its slots without repeats.

The ranking is deterministic, except that tied candidates come in random order. With the chance
`explore`, a uniformly random ranking replaces it. So every chance has a closed form.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.cores import THREADED_ROWS
from pymoo_offpolicy.serving import draws
from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.batch import Batch
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.summary import RangeCheck, Summary
from pymoo_offpolicy.tables.categories import CategoryIndex
from pymoo_offpolicy.tables.requests import RequestEncoding, Requests


@dataclass(eq=False)
class RankingPolicy(Policy):
    """A `Policy` for requests that bring their own candidates, as a table with a row for each.

    Candidates are ranked by the rule's score for the first slot. An item that comes again in the
    same request is never shown again, and a request with too few candidates leaves slots empty.

    Attributes:
        action_names: The items that training saw, followed by any other allowed ones.
        allowed: A boolean for each of those. With None, it may show any item, also a new one.
        n_slots: The number of slots that it fills.
    """

    encoding: RequestEncoding = field(repr=False)
    n_slots: int = field(default=1, kw_only=True)

    @strict_keywords
    def predict_proba(self, contexts: Any, available: ArrayLike | None = None) -> np.ndarray:
        """Give each row's chance in each slot (rows×slots), in the table's own order of rows.

        Args:
            contexts: A table with a row for each candidate of each request, in any order.
            available: A yes or no for each row. Only rows with a yes may be shown.
        """
        with RankingBatch(self) as batch:
            return batch.probabilities(contexts, available)

    @strict_keywords
    def sample(
        self,
        contexts: Any,
        seed: int | np.random.Generator | None = None,
        available: ArrayLike | None = None,
        *,
        explore: float = 0.0,
        keys: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill the slots, and give each row's slot (from 1) and propensity, or 0 if not shown.

        Args:
            contexts: As for `predict_proba`.
            seed: As for `Policy.sample`.
            available: As for `predict_proba`.
            explore: The chance that a request gets a uniformly random ranking.
            keys: One text or whole number for each row, the same throughout a request, or one
                for a single request. The draw then depends only on it, the seed and those rows,
                in whatever order they come.
        """
        with RankingBatch(self, seed, explore) as batch:
            return batch.sample(contexts, available, keys)

    def to_sql(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse, because only a tree over fixed actions is written in SQL."""
        raise ValueError(
            f"{self.name} ranks candidates by a model's forecasts, and only a tree over fixed "
            "actions can be written in SQL: export this one with to_onnx"
        )

    def _traced(self, about: Mapping[str, Any], available: bool) -> bytes:
        from pymoo_offpolicy.serving.onnx_ranking import traced_ranking

        allowed = None if self.allowed is None else [*compress(self.action_names, self.allowed)]
        parts = self.rule, self.encoding, allowed, self.n_slots, about
        return traced_ranking(*parts, available=available)

    def __repr__(self) -> str:
        return f"RankingPolicy(name={self.name!r}, n_slots={self.n_slots})"

    @cached_property
    def items(self) -> CategoryIndex:
        """The index that finds an item among the `action_names` by any spelling."""
        return CategoryIndex(self.action_names)

    @cached_property
    def summaries(self) -> list[Summary | None]:
        """The parts of the `summary` that describe the context and the candidates' features."""
        own, parts = self.summary, (slice(d := self.encoding.context.width), slice(d, -2))
        return [own and Summary(own.low[part], own.high[part], None) for part in parts]

    def chances(self, requests: Requests) -> np.ndarray:
        """Give the R×slots chances for requests that this policy's encoding has encoded."""
        return slot_chances(requests, self.scores(requests), self.n_slots)

    def scores(self, requests: Requests) -> np.ndarray:
        """Score the R candidate rows, with −∞ for those that may not be shown."""

        def score(rows: np.ndarray) -> np.ndarray:
            return np.asarray(self.rule.scores(requests.inputs(rows)))[0]

        rows, excluded = np.arange(len(requests.items)), requests.repeated
        if self.allowed is not None:
            excluded = excluded | ~np.append(self.allowed, False).take(requests.items, mode="clip")
        scores = in_chunks(score, rows, 4 * THREADED_ROWS) if len(rows) else rows
        return np.where(excluded, -np.inf, scores)


def listed_items(encoding: RequestEncoding, allowed: list | None) -> tuple[list, np.ndarray | None]:
    """List the known items and any others that are `allowed`, and mark the allowed ones."""
    labels = list(encoding.item.categories or ())
    if allowed is None:
        return labels, None
    found = [encoding.item.labels.find(label) for label in allowed]
    new = [label for label, code in zip(allowed, found, strict=True) if code is None]
    known = np.isin(np.arange(len(labels)), [code for code in found if code is not None])
    return labels + new, np.r_[known, np.ones(len(new), bool)]


def slot_chances(requests: Requests, scores: np.ndarray, n_slots: int) -> np.ndarray:
    """Give the R×slots chances of a ranking by R scores, in which a score of −∞ is never shown.

    The k candidates of a tie each have a chance of 1/k in each of the k places that they share.
    """
    keys, offsets, owners = sort_keys(requests, scores), requests.offsets, requests.owners
    # The stable sort is four times as fast here, because the requests are already in order.
    ordered, chances = np.sort(keys, kind="stable"), np.zeros((n_slots, len(keys)))
    last = ordered[np.minimum(offsets[:-1] + n_slots, offsets[1:]) - 1]
    (rows,) = ((keys <= last[owners]) & (scores > -np.inf)).nonzero()
    first, stop = ordered.searchsorted(keys[rows]), ordered.searchsorted(keys[rows], "right")
    slots = offsets[owners[rows]] + np.arange(n_slots)[:, None]
    chances[:, rows] = ((first <= slots) & (slots < stop)) / (stop - first)
    return chances.T


def sort_keys(requests: Requests, scores: np.ndarray) -> np.ndarray:
    """Give R integers that order the rows by request, and within it by falling score.

    Scores are compared in single precision, so that the rounding errors of a matrix product do not
    decide between equal candidates.
    """
    bits = np.abs(scores).astype(np.float32).view(np.int32)
    return (requests.owners << 32) - np.where(scores < 0, -bits, bits)


class RankingBatch(Batch):
    """A batch of a `RankingPolicy`. Each piece must hold whole requests."""

    policy: RankingPolicy

    def probabilities(self, contexts: Any, available: Any) -> np.ndarray:
        requests, order, scores = self._scored(contexts, available)
        return _unsorted(slot_chances(requests, scores, self.policy.n_slots), order)

    def sample(self, contexts: Any, available: Any, keys: Any) -> tuple[np.ndarray, np.ndarray]:
        """Draw each row's slot, and give its propensity too. Both are 0 if it is not shown."""
        requests, order, scores = self._scored(contexts, available)
        owners, n_slots, offered = requests.owners, self.policy.n_slots, scores > -np.inf
        chances = slot_chances(requests, scores, n_slots)
        if keys is not None:
            uniform = self._by_key(keys, contexts, requests, order)
        else:
            if self._uniform is None:
                first = requests.inputs(slice(draws.HASHED_ROWS))
                self._uniform = self._source(first, len(requests), chances[None, chances > 0])
            uniform = self._uniform(len(requests))
        uniform, places = uniform[owners], np.arange(len(owners)) - requests.offsets[owners]
        scores[(uniform < self.explore) & offered] = 0
        by_item = _unsorted(places, np.lexsort((requests.items, owners)))
        ranking = np.lexsort((draws.shuffled(uniform, by_item), sort_keys(requests, scores)))
        kept = (places < n_slots) & offered[ranking]
        shown, places = ranking[kept], places[kept]
        even, chances = 1 / np.bincount(owners, offered)[owners[shown]], chances[shown, places]
        slots, propensities = np.zeros(len(order), np.int64), np.zeros(len(order))
        slots[order[shown]] = 1 + places
        propensities[order[shown]] = chances + self.explore * (even - chances)
        return slots, propensities

    def _scored(self, table: Any, available: Any) -> tuple[Requests, np.ndarray, np.ndarray]:
        """Give the requests, their rows' positions in the table, and those rows' scores."""
        requests, order = self.policy.encoding.group(table, self._unknown, self.policy.items)
        for check, values in zip(self._ranges, (requests.contexts, requests.features), strict=True):
            check.add(values)
        self.rows += len(order)
        scores = self.policy.scores(requests)
        if available is not None:
            from pymoo_offpolicy.tables.masks import row_mask

            scores[~row_mask(available, table, len(order))[order]] = -np.inf
        return requests, order, scores

    def _range_checks(self) -> list[RangeCheck]:
        """Check a context once for each request, and the features in each row."""
        encoding, (context, features) = self.policy.encoding, self.policy.summaries
        return [
            RangeCheck(context, encoding.context, unit="requests"),
            RangeCheck(features, encoding.features),
        ]

    def _by_key(self, keys: Any, table: Any, requests: Requests, order: np.ndarray) -> np.ndarray:
        """Give each request the uniform number of its key."""
        rows = np.arange(self.rows - len(order), self.rows)
        if len(requests) == 1 and isinstance(keys, str | int):
            return draws.by_key(draws.listed_keys(keys, table, 1), self.seed, rows)
        cells, firsts = draws.listed_keys(keys, table, len(order))[order], requests.offsets[:-1]
        uniform = draws.by_key(cells[firsts], self.seed, rows[order[firsts]])
        if (varies := cells != cells[firsts][requests.owners]).any():
            row = rows[order[varies.argmax()]]
            raise ValueError(f"keys, row {row}: the key differs from others of the same request")
        return uniform


def _unsorted(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Undo the indexing of the first axis by the permutation `order`."""
    result = np.empty(values.shape, values.dtype)
    result[order] = values
    return result
