"""The checks at the door: each takes an argument as given and returns a checked copy."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import as_text, by_action, floats, key, listed, plain, refuse

MAX_ACTIONS = 1_000_000


class KeywordError(ValueError, TypeError):
    """A misspelt or missing keyword: bad input, and also what Python calls a TypeError."""


def keywords(function: Callable[..., Any], unknown: Mapping[str, Any]) -> None:
    """Refuse the keywords that `function` does not take, and suggest what was meant."""
    for name in unknown:
        known = list(inspect.signature(function).parameters)[:-1]
        close = get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the keywords are {listed(known)}"
        raise KeywordError(f"unknown keyword {name!r}; {hint}")


def required(**arguments: Any) -> None:
    """Refuse the arguments that were left out."""
    for name, value in arguments.items():
        if value is None:
            raise KeywordError(f"{name} is required, and is never assumed")


def same_length(n: int, **arguments: Any) -> None:
    """Require one row for each of the n logged actions."""
    for what, values in arguments.items():
        if values is not None and len(values) != n:
            raise ValueError(f"lengths differ: {what} has {len(values)} rows, and actions has {n}")


def actions(given: Any) -> np.ndarray:
    """Give the n logged actions as integers from 0."""
    values = floats(given, "actions")
    if values.ndim != 1:
        raise ValueError(f"actions must have one dimension, not the shape {values.shape}")
    if not len(values):
        raise ValueError("the logs are empty: actions has no rows")
    bad = (values < 0) | (values >= MAX_ACTIONS) | (values != values.round())
    refuse(bad, given, "actions", f"is an unknown action: use integers from 0 to {MAX_ACTIONS - 1}")
    return values.astype(np.int64)


def action_names(
    given: Sequence[Any] | None, logged: np.ndarray, n_actions: int | None, **tables: int | None
) -> list[Any]:
    """Name the actions, whose number all the arguments that state one must agree on."""
    if n_actions is not None and not (isinstance(n_actions, Integral) and n_actions > 0):
        raise ValueError(f"n_actions must be a positive integer, not {n_actions!r}")
    names = None if given is None else [plain(name) for name in given]
    counts = {"n_actions": n_actions, "action_names": None if names is None else len(names)}
    stated = {what: count for what, count in (counts | tables).items() if count is not None}
    told = ", ".join(f"{what} has {count}" for what, count in stated.items())
    if len(set(stated.values())) > 1:
        raise ValueError(f"the numbers of actions differ: {told}")
    count = next(iter(stated.values()), int(logged.max()) + 1)
    refuse(logged >= count, logged, "actions", f"is an unknown action: {told} actions, from 0")
    if names is None:
        return list(range(count))
    if len({key(name) for name in names} - {""}) < count:
        raise ValueError(f"action_names must be distinct and not blank: {listed(names)}")
    return names


def available(given: Any) -> np.ndarray:
    """Give n×A booleans."""
    if isinstance(given, np.ndarray) and given.dtype == bool:
        values = given.copy()
    else:
        values = floats(given, "available", yes_no=True)
        refuse((values != 0) & (values != 1), given, "available", "is neither true nor false")
    if values.ndim != 2:
        raise ValueError(f"available must be n×A, not of the shape {values.shape}")
    return values.astype(bool, copy=False)


def offered(available: np.ndarray, logged: np.ndarray, names: list[Any], rows: Any) -> None:
    """Require every logged action to be available in its row."""
    if (absent := ~available[np.arange(len(logged)), logged]).any():
        labels = pd.Series([names[a] for a in logged], rows)
        refuse(absent, labels, "available", "was logged, but is not available")


def groups(given: Any) -> np.ndarray:
    """Give n codes from 0, in the order in which the groups first appear."""
    if np.ndim(given) != 1:
        raise ValueError(f"groups must hold one label for each row, not {np.shape(given)}")
    cells = pd.Series(given)
    labels = cells if cells.dtype.kind in "biufM" else as_text(cells).replace("", None)
    codes, _ = pd.factorize(labels)
    refuse(codes < 0, cells, "groups", "is missing: every row needs a group")
    return codes.astype(np.int64)


def costs(given: Mapping[str, Any] | None, action_names: list[Any]) -> dict[str, np.ndarray]:
    """Give each known objective's A values, from a sequence or a dict by action."""
    if not isinstance(given, Mapping | None):
        raise ValueError("costs must map a name to each action's cost")
    checked = {}
    for name, values in (given or {}).items():
        what = f"costs[{name!r}]"
        if isinstance(values, Mapping | pd.Series):
            values = by_action(dict(values), action_names, what)
        if np.shape(values) != (len(action_names),):
            raise ValueError(f"{what} must hold a cost for each of the {len(action_names)} actions")
        checked[name] = floats(pd.Series(values, pd.Index(action_names, name="action")), what)
    return checked


def objectives(
    names: Sequence[str] | None, maximize: Any, m: int, costs: Sequence[str]
) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    """Give the names and directions of the m rewards, followed by those of the costs."""
    if names is None:
        names = [f"y{j + 1}" for j in range(m)]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != m:
        raise ValueError(f"names has {len(names)} entries, and rewards has {m} columns")
    directions = np.asarray(maximize)
    if (directions.size and directions.dtype != bool) or directions.shape not in [(), (m,)]:
        raise ValueError(f"maximize must be one boolean or {m} of them, not {maximize!r}")
    names = [str(name) for name in (*names, *costs)]
    if not names:
        raise ValueError("there is no objective: give rewards to maximize or minimize, or costs")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the objective {listed(twice)} is named twice")
    return tuple(names), (*np.broadcast_to(directions, m).tolist(), *[False] * len(costs))


def bounds(
    given: Mapping[str, Any] | None, rewards: pd.DataFrame, costs: Mapping[str, np.ndarray]
) -> dict[str, tuple[float, float]]:
    """Give the ranges that are known: as given, of costs, and of rewards that are all 0 or 1."""
    if not isinstance(given, Mapping | None):
        raise ValueError("bounds must map an objective's name to its (lowest, highest) value")
    known = {name: (0.0, 1.0) for name, y in rewards.items() if ((y == 0) | (y == 1)).all()}
    for name, limits in (given or {}).items():
        what = f"bounds[{name!r}]"
        if name not in rewards:
            raise ValueError(f"{what}: no such objective; they are {listed(list(rewards))}")
        if np.shape(limits) != (2,) or np.diff(floats(limits, what))[0] <= 0:
            raise ValueError(f"{what} must be (lowest, highest), not {limits!r}")
        lo, hi = known[name] = (float(limits[0]), float(limits[1]))
        # Rewards that were once float32 may lie a rounding error outside.
        y, slack = rewards[name], 1e-7 * max(abs(lo), abs(hi))
        outside = ((y < lo - slack) | (y > hi + slack)).to_numpy()
        refuse(outside, y, "rewards", f"is outside its bounds [{lo:g}, {hi:g}]")
    return known | {name: (float(c.min()), float(c.max())) for name, c in costs.items()}
