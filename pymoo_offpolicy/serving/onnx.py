"""A policy as an ONNX model: its own arithmetic, traced on symbolic arrays of the raw columns."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as operators

from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.tables.encoding import Column, Encoding
from pymoo_offpolicy.tables.labels import YES_NO, Labels, key, numeral

SPACE = r"[\s\pZ]"


def traced(rule: Rule, encoding: Encoding, about: Mapping[str, Any], *, available: bool) -> bytes:
    """The serialised model. `about`, with the `action_names`, becomes its metadata."""
    names, A = [str(name) for name in encoding.columns], len(about["action_names"])
    if not names:
        raise ValueError("this policy has no context to take as input: use its predict_proba({})")
    if taken := {"", "probabilities", *["available"] * available}.intersection(names):
        raise ValueError(f"ONNX cannot have an input for the column {min(taken)!r}: rename it")
    inputs, cells = {}, []
    for name, (column, _) in zip(names, encoding.layout, strict=True):
        kind = ndx.utf8 if column.name in encoding.text_columns else ndx.float64
        inputs[name] = ndx.argument(shape=("rows",), dtype=kind)
        cells.append(inputs[name] if column.categories is None else _codes(inputs[name], column))
    if available:
        inputs["available"] = ndx.argument(shape=("rows", A), dtype=ndx.bool)
    contexts = _encoded(ndx.stack(cells, axis=1), encoding)
    offered = inputs["available"].T if available else None
    probabilities = converted(rule, ndx.asarray).probabilities(contexts, offered)
    model = ndx.build(inputs, {"probabilities": probabilities.T})
    rows, actions = model.graph.output[0].type.tensor_type.shape.dim
    rows.dim_param, actions.dim_value = "rows", A
    for name, value in about.items():
        text = value if isinstance(value, str) else json.dumps(value)
        model.metadata_props.add(key=name, value=text)
    return model.SerializeToString()


def _encoded(cells: ndx.Array, encoding: Encoding) -> ndx.Array:
    """What `Column.encode` gives, from rows×columns numbers and codes that are NaN if unknown."""
    source = np.repeat(np.arange(len(encoding.layout)), [c.width for c, _ in encoding.layout])
    fill, code = np.full((2, encoding.width), np.nan)
    is_number, is_flag = np.zeros((2, encoding.width), dtype=bool)
    for column, own in encoding.layout:
        is_number[own.start], is_flag[own.stop - 1] = column.categories is None, column.missing
        fill[own.start] = math.nan if column.fill is None else column.fill
        count = len(column.categories or ())
        if column.coded:
            is_number[own.start], is_flag[own.stop - 1], fill[own.start] = True, True, count
        else:
            code[own][:count] = range(count)
    cells = ndx.take(cells, ndx.asarray(source), axis=1)
    unknown = ndx.isnan(cells)
    indicators = (cells == ndx.asarray(code)) | (unknown & ndx.asarray(is_flag))
    numbers = ndx.where(unknown, ndx.asarray(fill), cells)
    return ndx.where(ndx.asarray(is_number), numbers, indicators.astype(ndx.float64))


def _codes(cells: ndx.Array, column: Column) -> ndx.Array:
    """Each cell's position among the categories, or NaN."""
    categories = column.categories or []
    if cells.dtype == ndx.float64:
        matches = cells[:, None] == ndx.asarray(np.array(categories, dtype=float))
        counted = matches.astype(ndx.float64) @ ndx.asarray(np.arange(1.0, len(categories) + 1))
    else:
        # One expression for each binary digit of the count keeps many categories fast.
        patterns, counted = _patterns(categories), ndx.asarray(0.0)
        for digit in range(len(categories).bit_length()):
            either = "|".join(p for p, position in patterns.items() if (position + 1) >> digit & 1)
            pattern = f"(?i){SPACE}*(?:{either}){SPACE}*"
            found = ndx.asarray(operators.regex_full_match(cells.unwrap_spox(), pattern=pattern))
            counted = counted + found.astype(ndx.float64) * 2.0**digit
    return ndx.where(counted > 0.0, counted - 1.0, math.nan)


def _patterns(categories: list[Any]) -> dict[str, int]:
    """Regular expressions for the spellings that `Labels` accepts, with their positions."""
    own = [text for c in categories for text in (str(c), key(c), numeral(c)) if text]
    own += [unicodedata.normalize("NFD", text) for text in own]
    labels, patterns = Labels(categories), {}
    for text in *own, *YES_NO, "0", "1":
        if (position := labels.find(text)) is not None:
            pattern = f"{SPACE}+".join(map(re.escape, text.split()))
            patterns[pattern + r"(?:\.0)?" * (labels.find(f"{text}.0") == position)] = position
    return patterns
