"""A policy as an ONNX model: its own arithmetic, traced on symbolic arrays of the raw columns."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import ndonnx as ndx
import numpy as np
from spox.opset.ai.onnx import v21 as operators
from spox.opset.ai.onnx.ml.v4 import label_encoder

from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.availability import Availability
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.tables.categories import ANSWERS, CategoryIndex
from pymoo_offpolicy.tables.column import Column
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.labels import folded

SPACE = r"[\s\pZ]"


def traced(
    rule: Rule,
    encoding: Encoding,
    availability: Availability,
    about: Mapping[str, Any],
    *,
    available: bool,
) -> bytes:
    """Build and serialise the model. `about` becomes its metadata.

    With `available`, it has an input of that name in place of the availability's own columns.
    """
    columns, A = [column for column, _ in encoding.layout], len(availability.allowed)
    contexts = {folded(column.name) for column in columns}
    flags = (
        [] if available else [name for name in availability.names if folded(name) not in contexts]
    )
    inputs = {str(c.name): argument(c) for c in [*columns, *map(Column, flags)]}
    if not inputs:
        raise ValueError("this policy has no context to take as input: use its predict_proba({})")
    check_names(inputs, ["available"] * available)
    features = encoded(inputs, encoding)
    offered = _offered(inputs, availability)
    if available:
        inputs["available"] = ndx.argument(shape=("rows", A), dtype=ndx.bool)
        offered = inputs["available"].T if offered is None else inputs["available"].T & offered
    probabilities = converted(rule, ndx.asarray).probabilities(features, offered)
    return serialised(inputs, {"probabilities": probabilities.T}, A, about)


def check_names(inputs: Mapping[str, ndx.Array], reserved: list[str]) -> None:
    """Refuse a column that has no name, or that of an output or of another input."""
    if taken := {"", "probabilities", *reserved}.intersection(inputs):
        raise ValueError(f"ONNX cannot have an input for the column {min(taken)!r}: rename it")


def encoded(inputs: Mapping[str, ndx.Array], encoding: Encoding) -> ndx.Array:
    """Give the rows×d features, as `Encoding.transform` does."""
    cells = [_read(inputs[str(column.name)], column) for column, _ in encoding.layout]
    cells = cells or [next(iter(inputs.values()))[:, None][:, :0]]
    return encoding.encode(ndx.concat(cells, axis=1), ndx)


def serialised(
    inputs: dict[str, ndx.Array],
    outputs: dict[str, ndx.Array],
    width: int,
    about: Mapping[str, Any],
) -> bytes:
    """Build a model whose first output is rows×`width`, with `about` as its metadata."""
    model = ndx.build(inputs, outputs)
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "rows"
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = width
    for name, value in about.items():
        text = value if isinstance(value, str) else json.dumps(value)
        model.metadata_props.add(key=name, value=text)
    return model.SerializeToString()


def argument(column: Column) -> ndx.Array:
    """Declare a column's input. Categories that doubles cannot hold are given as strings."""
    kind = ndx.utf8 if column.categories and not column.labels.numbers else ndx.float64
    return ndx.argument(shape=("rows", column.length) if column.length else ("rows",), dtype=kind)


def _read(cells: ndx.Array, column: Column) -> ndx.Array:
    """Give the rows×`width` inputs of a column's features, as `Column.read` does."""
    if column.categories is not None:
        cells = positions(cells, column.labels, many=column.coded)
    components = ndx.asarray([feature.component for feature in column.features])
    return ndx.take(cells if column.length else cells[:, None], components, axis=1)


def _offered(inputs: Mapping[str, ndx.Array], availability: Availability) -> ndx.Array | None:
    """Give the mask of the available actions, A×rows or A×1, from those columns that are inputs."""
    if not any(availability.restricted):
        return None
    offered = ndx.asarray(np.array(availability.allowed)[:, None])
    for name, cells in inputs.items():
        needs = np.array(
            [c is not None and folded(c) == folded(name) for c in availability.columns]
        )
        if needs.any():
            offered = offered & (ndx.asarray(~needs[:, None]) | (positions(cells, ANSWERS) == 1.0))
    return offered


def positions(cells: ndx.Array, index: CategoryIndex, *, many: bool = False) -> ndx.Array:
    """Give each cell's position among the categories, or NaN if it is none of them."""
    if cells.dtype == ndx.float64:
        counted = _looked_up(cells, index.numbers)
    elif many:
        # Regular expressions for many labels are too large. Splitting off nothing trims a cell.
        trimmed = ndx.asarray(operators.string_split(cells.unwrap_spox(), maxsplit=0)[0])
        counted = ndx.sum(_looked_up(trimmed, index.spellings), axis=1)
    else:
        counted = _matched(cells, index.spellings)
    return ndx.where(counted > 0.0, counted - 1.0, math.nan)


def _looked_up(cells: ndx.Array, places: Mapping[Any, int]) -> ndx.Array:
    """Give one more than each cell's entry in `places`, or 0 if it has none."""
    counted = label_encoder(
        cells.unwrap_spox(),
        keys_tensor=np.array(list(places)),
        values_tensor=np.array(list(places.values()), np.int64) + 1,
        default_tensor=np.zeros(1, np.int64),
    )
    return ndx.asarray(counted).astype(ndx.float64)


def _matched(cells: ndx.Array, places: Mapping[str, int]) -> ndx.Array:
    """Do as `_looked_up`, but ignore letter case and stray spaces.

    Each binary digit of the result has one regular expression, which matches the texts with a 1.
    """
    counted = ndx.asarray(0.0)
    for digit in range((max(places.values()) + 1).bit_length()):
        texts = [text for text, j in places.items() if (j + 1) >> digit & 1]
        either = "|".join(f"{SPACE}+".join(map(re.escape, text.split())) for text in texts)
        pattern = f"(?i){SPACE}*(?:{either}){SPACE}*"
        found = ndx.asarray(operators.regex_full_match(cells.unwrap_spox(), pattern=pattern))
        counted = counted + found.astype(ndx.float64) * 2.0**digit
    return counted
