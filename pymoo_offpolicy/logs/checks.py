"""The checks at the door: each takes an argument as given and returns a checked copy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import KeywordError
from pymoo_offpolicy.logs.costs import Cost
from pymoo_offpolicy.tables import dates
from pymoo_offpolicy.tables.cells import as_text, floats, matrix, refuse
from pymoo_offpolicy.tables.frames import as_frame, has_labels, in_action_order, record, simplified
from pymoo_offpolicy.tables.labels import by_action, listed, several
from pymoo_offpolicy.tables.masks import booleans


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


def available(given: Any, logged: np.ndarray, names: list[Any], rows: Any) -> np.ndarray:
    """Give n×A booleans, in which every logged action is available."""
    if (values := booleans(in_action_order(given, names, "available"))).ndim != 2:
        raise ValueError(f"available must be n×A, not of the shape {values.shape}")
    same_length(len(logged), available=values)
    if (absent := ~values[np.arange(len(logged)), logged]).any():
        labels = pd.Series([names[a] for a in logged], rows)
        refuse(absent, labels, "available", "was logged, but is not available")
    return values


def action_features(given: Any, names: list[Any]) -> np.ndarray:
    """Give A×q numbers, from such a table, a dict by action, or a frame indexed by action."""
    given = as_frame(given)
    if isinstance(given, pd.Series | pd.DataFrame) and has_labels(given.index):
        given = dict(zip(given.index, matrix(given, "action_features"), strict=True))
    if isinstance(given, Mapping):
        given = by_action(given, names, "action_features")
    if len(values := matrix(given, "action_features")) != len(names):
        raise ValueError(
            f"the numbers of actions differ: action_features has {len(values)}, and the logs have "
            f"{len(names)}: {listed(names)}"
        )
    return values


def rewards(given: Any, names: Any) -> np.ndarray:
    """Give n×m numbers. A frame whose columns are the `names` goes by them."""
    if isinstance(given, pd.DataFrame) and Counter(several(names)) == Counter(set(given.columns)):
        given = given[several(names)]
    return matrix(given, "rewards", yes_no=True)


def groups(given: Any) -> tuple[np.ndarray, pd.Series]:
    """Give n codes from 0, in the order in which the groups first appear, and the n labels."""
    if np.ndim(given) != 1:
        raise ValueError(f"groups must hold one label for each row, not {np.shape(given)}")
    cells = simplified(pd.Series(given), "groups")
    labels = cells if cells.dtype.kind in "biufM" else as_text(cells).replace("", None)
    codes, _ = pd.factorize(labels)
    refuse(codes < 0, cells, "groups", "is missing: every row needs a group")
    return codes.astype(np.int64), labels.copy()


def times(given: Any) -> tuple[np.ndarray, bool]:
    """Give n numbers in the order of time, and whether they stand for dates."""
    if np.ndim(given := as_frame(given)) != 1:
        raise ValueError(f"times must hold one date or number for each row, not {np.shape(given)}")
    return dates.times(simplified(pd.Series(given), "time"), "time")


def objectives(
    names: Sequence[str] | None, maximize: Any, m: int, costs: Sequence[str]
) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    """Give the names and directions of the m rewards, followed by those of the costs."""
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
    names = [str(name) for name in (*names, *costs)]
    if not names:
        raise ValueError("there is no objective: give rewards to maximize or minimize, or costs")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the objective {listed(twice)} is named twice")
    return tuple(names), (*np.broadcast_to(directions, m).tolist(), *[False] * len(costs))


def bounds(
    given: Mapping[str, Any] | None, rewards: pd.DataFrame, costs: Mapping[str, Cost]
) -> dict[str, tuple[float, float]]:
    """Give the known ranges: as given, of constant costs, and of rewards that are 0 or 1."""
    if not isinstance(given, Mapping | None):
        raise ValueError("bounds must map an objective's name to its (lowest, highest) value")
    known = {name: (0.0, 1.0) for name, y in rewards.items() if set(pd.unique(y)) == {0, 1}}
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
    for name, cost in costs.items():
        if not cost.slopes.any():
            known[name] = float(cost.constants.min()), float(cost.constants.max())
        elif name not in (given or {}):
            known.pop(name, None)
    return known
