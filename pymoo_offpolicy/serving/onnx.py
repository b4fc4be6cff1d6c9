"""A policy as an ONNX model: its own arithmetic, traced on symbolic arrays of the raw columns."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

import ndonnx as ndx
import numpy as np
from spox.opset.ai.onnx import v21 as operators
from spox.opset.ai.onnx.ml.v4 import label_encoder

from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.tables.encoding import Column, Encoding
from pymoo_offpolicy.tables.labels import YES_NO, key, numeral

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
    if cells.dtype == ndx.float64:
        counted = _looked_up(cells, {float(c): j for j, c in enumerate(column.categories or ())})
    elif column.coded:
        # Expressions for so many labels outgrow the runtime. Splitting off nothing trims a cell.
        trimmed = ndx.asarray(operators.string_split(cells.unwrap_spox(), maxsplit=0)[0])
        cases = str.lower, str.upper, str.title, str.capitalize
        counted = ndx.sum(_looked_up(trimmed, _spellings(column, *cases)), axis=1)
    else:
        counted = _matched(cells, _spellings(column))
    return ndx.where(counted > 0.0, counted - 1.0, math.nan)


def _spellings(column: Column, *cases: Callable[[str], str]) -> dict[str, int]:
    """Texts that Python takes for one of the categories, with its position."""
    own = {text for c in column.categories or () for text in (str(c), key(c), numeral(c)) if text}
    own |= {*YES_NO, "0", "1"}
    own |= {f"{text}.0" for text in own if numeral(text)}
    own |= {case(text) for text in own for case in cases}
    own |= {unicodedata.normalize(form, text) for text in own for form in ("NFC", "NFD")}
    return {text: j for text in sorted(own) if (j := column.labels.find(text)) is not None}


def _looked_up(cells: ndx.Array, positions: Mapping[Any, int]) -> ndx.Array:
    """One more than each cell's position, or 0."""
    counted = label_encoder(
        cells.unwrap_spox(),
        keys_tensor=np.array(list(positions)),
        values_tensor=np.array(list(positions.values()), np.int64) + 1,
        default_tensor=np.zeros(1, np.int64),
    )
    return ndx.asarray(counted).astype(ndx.float64)


def _matched(cells: ndx.Array, positions: Mapping[str, int]) -> ndx.Array:
    """The same, whatever the case and the spaces. Each binary digit has one regular expression."""
    counted = ndx.asarray(0.0)
    for digit in range((max(positions.values()) + 1).bit_length()):
        texts = [text for text, j in positions.items() if (j + 1) >> digit & 1]
        either = "|".join(f"{SPACE}+".join(map(re.escape, text.split())) for text in texts)
        pattern = f"(?i){SPACE}*(?:{either}){SPACE}*"
        found = ndx.asarray(operators.regex_full_match(cells.unwrap_spox(), pattern=pattern))
        counted = counted + found.astype(ndx.float64) * 2.0**digit
    return counted
