"""Arithmetic that is written once, in the array API, for several libraries.

A *part* is a frozen dataclass of arrays, plain values, other parts and tuples of them. Its methods
run on torch tensors in fitting, on NumPy arrays in serving, and on symbolic arrays in an export.
So they write into no array, branch on no value, and ask only their own arrays for a shape.
"""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

from pymoo_offpolicy._util.cores import keep_freed_memory, mapped

Array: TypeAlias = Any
# For one row, NumPy's functions spend most of their time in dispatch, so the methods are called
# directly. Unlike NumPy's own, this `sum` and this `max` must be given an axis.
_METHODS = {name: getattr(np.ndarray, name) for name in ("astype", "clip", "reshape", "take")}
_NUMPY = SimpleNamespace(**vars(np) | _METHODS | {"sum": np.add.reduce, "max": np.maximum.reduce})


def namespace(array: Array) -> Any:
    """Give the array API namespace of the array's library."""
    return _NUMPY if isinstance(array, np.ndarray) else array_namespace(array)


def combined(weights: Array, columns: Array) -> Array:
    """Give …×rows from …×C weights and C×rows columns. One product is faster than a batch."""
    xp, (*shape, C) = namespace(weights), weights.shape
    return xp.reshape(xp.reshape(weights, (math.prod(shape), C)) @ columns, (*shape, -1))


def converted(part: Any, convert: Callable[[Array], Array]) -> Any:
    """Copy a part, and convert each of its arrays."""
    if isinstance(part, tuple):
        return tuple(converted(each, convert) for each in part)
    if is_dataclass(part) and not isinstance(part, type):
        own = {field.name: getattr(part, field.name) for field in fields(part)}
        return replace(part, **{name: converted(value, convert) for name, value in own.items()})
    return convert(part) if hasattr(part, "shape") else part


def in_chunks(function: Callable[[Array], Array], values: Array, step: int) -> Array:
    """Apply a function from rows×d to …×rows in chunks of `step` rows, or whole if symbolic."""
    n = values.shape[0]
    if n is None or n <= step:
        return function(values)
    keep_freed_memory()
    parts = [values[start : start + step] for start in range(0, n, step)]
    chunks = mapped(function, parts, n if isinstance(values, np.ndarray) else 0)
    return namespace(values).concat(chunks, axis=-1)
