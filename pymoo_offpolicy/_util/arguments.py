"""Checks of keywords and of scalar arguments."""

import inspect
import math
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


class KeywordError(ValueError, TypeError):
    """A misspelt or missing keyword: a ValueError like all bad input, and Python's TypeError."""


def whole(name: str, value: object, *, at_least: int = 1) -> int:
    """Return `value` as an int, or raise a ValueError that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)


def number(name: str, value: object, *, at_least: float = 0.0, at_most: float = math.inf) -> float:
    """Return `value` as a finite float, or raise a ValueError that names the argument."""
    if not (
        isinstance(value, Real) and math.isfinite(value) and at_least <= float(value) <= at_most
    ):
        span = f"in [{at_least:g}, {at_most:g}]" if math.isfinite(at_least) else "that is finite"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def error_chance(confidence: object) -> float:
    """Return the significance level δ = 1 − `confidence`, or raise a ValueError."""
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence!r}")
    return 1 - float(confidence)


def no_others(owner: str, keywords: Iterable[str], known: Iterable[str] = ()) -> None:
    """Refuse the `keywords` that are not `known`, and suggest what was meant."""
    known = list(known)
    for name in keywords:
        if name not in known:
            close = get_close_matches(name.lower(), lowered := {k.lower(): k for k in known}, n=1)
            hint = f"; did you mean {lowered[close[0]]!r}?" if close else ""
            raise KeywordError(f"{owner} has no argument {name!r}{hint}")


def strict_keywords(function: Function) -> Function:
    """Decorate a public function, so that a misspelt keyword is refused with a suggestion."""
    known = set(inspect.signature(function).parameters) - {"self", "cls"}

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if not known.issuperset(keywords):
            constructs = function.__name__ == "__init__"
            owner = type(arguments[0]).__name__ if constructs else function.__qualname__
            no_others(owner, keywords, known)
        return function(*arguments, **keywords)

    return cast(Function, checked)


def strict_methods(cls: Class) -> Class:
    """Apply `strict_keywords` to a class's constructor and to its public methods.

    A method that takes `**keywords` passes them on, and is left as it is.
    """
    for name, member in vars(cls).items():
        method = member.__func__ if isinstance(member, classmethod) else member
        is_public = inspect.isfunction(method) and (name == "__init__" or name[0] != "_")
        if is_public and not inspect.getfullargspec(inspect.unwrap(method)).varkw:
            checked = strict_keywords(method)
            setattr(cls, name, checked if method is member else classmethod(checked))
    return cls
