"""Checks of scalar arguments."""

import math
from numbers import Integral, Real


def whole(name: str, value: object, *, at_least: int = 1) -> int:
    """`value` as an int, or a ValueError that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)


def number(name: str, value: object, *, at_least: float = 0.0, at_most: float = math.inf) -> float:
    """`value` as a finite float, or a ValueError that names the argument."""
    if not (
        isinstance(value, Real) and math.isfinite(value) and at_least <= float(value) <= at_most
    ):
        raise ValueError(f"{name} must be a number in [{at_least:g}, {at_most:g}], not {value!r}")
    return float(value)


def error_chance(confidence: object) -> float:
    """δ = 1 − `confidence`, or a ValueError."""
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    return 1 - float(confidence)


def no_others(owner: str, keywords: dict[str, object]) -> None:
    """Refuse leftover keywords, which pymoo's base classes would swallow."""
    if keywords:
        raise ValueError(f"{owner} has no argument {next(iter(keywords))!r}")
