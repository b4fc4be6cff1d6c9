"""Checks of the arguments of `Logs`. Each takes an argument as given and returns a checked copy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.actions import Actions
from pymoo_offpolicy.logs.propensities import same_length, stated
from pymoo_offpolicy.logs.rows import Rows
from pymoo_offpolicy.tables import dates
from pymoo_offpolicy.tables.cells import as_text, floats, matrix, positions_of, refuse
from pymoo_offpolicy.tables.frames import as_frame, in_action_order, record, simplified
from pymoo_offpolicy.tables.labels import listed
from pymoo_offpolicy.tables.masks import booleans

NO_WEIGHT = "weight: it is 0 in every row, so the logs are empty"


def rows(
    actions: Actions,
    contexts: Any,
    taken: np.ndarray,
    rewards: Any,
    propensities: Any,
    *,
    available: Any,
    groups: Any,
    times: Any,
    weights: Any,
    counts: np.ndarray,
    shared: bool = True,
    subgroups: pd.DataFrame | None = None,
    date_format: dates.DateFormat | None = None,
) -> tuple[Rows, bool]:
    """Check n rows of one logger. Give them unencoded, and whether their times are dates.

    Args:
        taken: n positions among the `actions`.
        counts: A, how often the logger took each action in the whole log.
        shared: whether the caller could later change a frame of `contexts`, so that it is copied.
        date_format: that of the whole column, if these rows are only a part of it.
    """
    n, frame = len(taken), contexts.copy(shared) if isinstance(contexts, pd.DataFrame) else None
    contexts = matrix(contexts, "contexts") if frame is None else np.empty((len(frame), 0))
    index = rewards.index if isinstance(rewards, pd.Series | pd.DataFrame) else None
    rewards, dated = matrix(rewards, "rewards", yes_no=True), False
    if groups is not None:
        groups = group_hashes(_column(groups, "groups"))
    if times is not None:
        times, dated = dates.times(_column(times, "time"), "time", date_format)
    if weights is not None:
        weights = floats(cells := _column(weights, "weights"), "weight")
        refuse(weights < 0, cells, "weight", "is negative")
    same_length(n, contexts=contexts, rewards=rewards, groups=groups, times=times, weights=weights)
    if available is not None:
        available = _available(available, taken, actions.labels, index)
    known = stated(as_frame(propensities), taken, actions.labels, available, counts)
    optional = frame, available, groups, times, weights, subgroups
    return Rows(np.array(positions_of(n)), taken, rewards, known, contexts, *optional), dated


def _column(given: Any, what: str) -> pd.Series:
    if np.ndim(given := as_frame(given)) != 1:
        raise ValueError(f"{what} must hold one value for each row, not {np.shape(given)}")
    return simplified(pd.Series(given), what)


def group_hashes(cells: pd.Series, what: str = "groups") -> np.ndarray:
    """Hash n labels, so that 7, 7.0 and "7" agree in whichever piece or log they stand."""
    labels = cells if cells.dtype.kind in "biufM" else as_text(cells).replace("", None)
    codes, values = pd.factorize(labels)
    refuse(codes < 0, cells, what, f"is missing: every row needs a {what.removesuffix('s')}")
    text = as_text(pd.Series(values).convert_dtypes())
    text = text.str.replace(r"(\.0| 00:00:00)$", "", regex=True)
    return pd.util.hash_array(text.to_numpy(object), categorize=False)[codes]


def _available(given: Any, taken: np.ndarray, labels: list[Any], index: Any) -> np.ndarray:
    """Give n×A booleans, in which every logged action is available."""
    if (values := booleans(in_action_order(as_frame(given), labels, "available"))).ndim != 2:
        raise ValueError(f"available must be n×A, not of the shape {values.shape}")
    same_length(len(taken), available=values)
    if (absent := ~values[np.arange(len(taken)), taken]).any():
        cells = pd.Series([labels[a] for a in taken], index)
        refuse(absent, cells, "available", "was logged, but is not available")
    return values


def outcomes(
    names: Sequence[str] | None, maximize: Any, m: int, costs: Sequence[str]
) -> dict[str, bool]:
    """Give the name of each of the m rewards, and whether it is maximised."""
    if names is None:
        names = [f"y{j + 1}" for j in range(m)]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != m:
        raise ValueError(f"names has {len(names)} entries, and rewards has {m} columns")
    if isinstance(by_name := record(maximize), Mapping):
        if set(by_name) != set(names):
            raise ValueError(f"maximize: {listed(list(by_name))} are not the names {listed(names)}")
        maximize = [by_name[name] for name in names]
    directions = np.asarray(maximize)
    if (directions.size and directions.dtype != bool) or directions.shape not in [(), (m,)]:
        raise ValueError(f"maximize must be one boolean or {m} of them, not {maximize!r}")
    if not (counts := Counter(map(str, (*names, *costs)))):
        raise ValueError("there is no objective: give rewards to maximize or minimize, or costs")
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"the objective {listed(twice)} is named twice")
    return dict(zip(map(str, names), np.broadcast_to(directions, m).tolist(), strict=True))


def bounds(given: Mapping[str, Any] | None, names: list[str]) -> dict[str, tuple[float, float]]:
    """Give the (lowest, highest) value of some of the objectives with these `names`."""
    if not isinstance(given, Mapping | None):
        raise ValueError("bounds must map an objective's name to its (lowest, highest) value")
    for name, limits in (given := given or {}).items():
        what = f"bounds[{name!r}]"
        if name not in names:
            raise ValueError(f"{what}: no such objective; they are {listed(names)}")
        if np.shape(limits) != (2,) or np.diff(floats(limits, what))[0] <= 0:
            raise ValueError(f"{what} must be (lowest, highest), not {limits!r}")
    return {name: (float(lo), float(hi)) for name, (lo, hi) in given.items()}


def within(known: Mapping[str, tuple[float, float]], rewards: pd.DataFrame) -> None:
    """Refuse a reward outside its `known` bounds, beyond the rounding of single precision."""
    for name, (lo, hi) in known.items():
        y, slack = rewards[name], 1e-7 * max(abs(lo), abs(hi))
        outside = ((y < lo - slack) | (y > hi + slack)).to_numpy()
        refuse(outside, y, "rewards", f"is outside its bounds [{lo:g}, {hi:g}]")
