"""A ranking policy as an ONNX model, which takes a long table with any number of requests."""

from collections.abc import Mapping
from typing import Any

import ndonnx as ndx
import numpy as np

from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.onnx import argument, check_names, encoded, positions, serialised
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.tables.categories import CategoryIndex
from pymoo_offpolicy.tables.requests import RequestEncoding


def traced_ranking(
    rule: Rule,
    encoding: RequestEncoding,
    allowed: list[Any] | None,
    n_slots: int,
    about: Mapping[str, Any],
    *,
    available: bool,
) -> bytes:
    """Build and serialise the model, which may show only the `allowed` labels, if there are any.

    With `available`, it has an input of that name, with one boolean for each row.
    """
    inputs = {str(column.name): argument(column) for column, _ in encoding.layout}
    inputs.setdefault(str(encoding.request), ndx.argument(shape=("rows",), dtype=ndx.utf8))
    check_names(inputs, ["scores", *["available"] * available])
    features, labels = encoded(inputs, encoding), inputs[str(encoding.item.name)]
    owners, codes = _numbered(inputs[str(encoding.request)]), features[:, -2].astype(ndx.int64)
    new = len(encoding.item.categories or ())
    pairs = ndx.unique_all(owners * 2**32 + ndx.where(codes < new, codes, new + _numbered(labels)))
    rows = ndx.cumulative_sum(ndx.ones_like(owners)) - 1
    offered = ndx.take(pairs.indices, pairs.inverse_indices) == rows
    if allowed is not None:
        offered = offered & (positions(labels, CategoryIndex(allowed), many=True) >= 0.0)
    if available:
        inputs["available"] = ndx.argument(shape=("rows",), dtype=ndx.bool)
        offered = offered & inputs["available"]
    scores = ndx.where(offered, converted(rule, ndx.asarray).scores(features)[0, :], -np.inf)

    # This is `slot_chances`, with ranks in place of the bits of the single-precision scores.
    first, ties = _places(owners * 2**32 + _numbered(-scores.astype(ndx.float32)))
    beyond = ndx.asarray(np.arange(n_slots)) - (first - _places(owners)[0])[:, None]
    shares = (offered.astype(ndx.float64) / ties.astype(ndx.float64))[:, None]
    chances = ndx.where((beyond >= 0) & (beyond < ties[:, None]), shares, 0.0)
    return serialised(inputs, {"probabilities": chances, "scores": scores}, n_slots, about)


def _numbered(values: ndx.Array) -> ndx.Array:
    """Give each value its position among the sorted distinct values."""
    return ndx.unique_inverse(values).inverse_indices


def _places(keys: ndx.Array) -> tuple[ndx.Array, ndx.Array]:
    """Count for each key the smaller keys, and the equal ones."""
    distinct = ndx.unique_all(keys)
    counts, index = distinct.counts, distinct.inverse_indices
    return ndx.take(ndx.cumulative_sum(counts) - counts, index), ndx.take(counts, index)
