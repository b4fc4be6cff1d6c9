"""Joining the logs of several loggers, which may differ in their actions and categories."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.actions import labelled
from pymoo_offpolicy.logs.audit import repeats_decisions
from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.logs.rows import Logger, Rows
from pymoo_offpolicy.logs.splitting import group_text
from pymoo_offpolicy.tables.cells import distinct
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import Labels, folded, key, listed


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say whose rows an error is about."""
    try:
        yield
    except ValueError as error:
        raise type(error)(f"{name}: {error}") from None


def named_parts(parts: Any) -> dict[str, Any]:
    """Give the `parts` by their names, or by their numbers."""
    given = list(parts.values()) if isinstance(parts, Mapping) else parts
    if not (isinstance(given, Sequence) and given and all(isinstance(p, Rows) for p in given)):
        raise ValueError("parts must be a list of Logs, or a dict of name to Logs, and not empty")
    names = parts if isinstance(parts, Mapping) else (f"logger-{j + 1}" for j in range(len(given)))
    return dict(zip(map(str, names), given, strict=True))


def separate(parts: Any) -> dict[str, Rows]:
    """Give each logger's rows by its name, where a part may itself have several loggers."""
    own = {
        f"{name}, {inner}" if part._loggers else name: each
        for name, part in named_parts(parts).items()
        for inner, each in part.loggers.items()
    }
    return own if isinstance(parts, Mapping) else named_parts(list(own.values()))


def arguments(named: Mapping[str, Rows]) -> dict[str, Any]:
    """Give the arguments of `Logs` for all the rows, with each one's logged propensity."""
    parts = list(named.values())
    current, actions = parts[-1], all_actions([part.action_names for part in parts])
    check_alike(named)
    positions = [_positions(part, actions) for part in parts]
    measured = [name for name in current.names if name not in current.cost_terms]
    rewards = np.vstack([p.rewards[:, [p.names.index(name) for name in measured]] for p in parts])
    available = (
        [
            _widened(
                np.ones((len(p), p.n_actions), bool) if p.available is None else p.available,
                own,
                actions,
                True,
            )
            for p, own in zip(parts, positions, strict=True)
        ]
        if any(p.available is not None for p in parts)
        else None
    )
    taken = [own[p.actions] for p, own in zip(parts, positions, strict=True)]
    features = _latest([p.action_features for p in parts], positions, actions)
    return {
        **_contexts(parts),
        "actions": labelled(np.concatenate(taken), actions),
        "rewards": rewards,
        "propensities": np.concatenate([p.logged_propensities for p in parts]),
        "action_names": actions,
        "action_features": features or None,
        "available": available and np.vstack(available),
        "names": measured,
        "maximize": list(current.maximize[: len(measured)]),
        "bounds": _bounds(parts, dict(zip(measured, rewards.T, strict=True))),
        "groups": _groups(parts),
        "times": _times(parts),
        "costs": {
            name: _latest(
                [p.cost_terms[name].entries(p.encoding) for p in parts], positions, actions
            )
            for name in current.cost_terms
        },
        "truth": current.truth if all(p.truth is current.truth for p in parts) else None,
    }


def loggers(
    named: Mapping[str, Rows], joined: Rows, sizes: Sequence[int] | None = None
) -> dict[str, Any]:
    """Give what `joined` remembers of its parts, and the propensities that serve all rows alike.

    If it is a block of a longer log, the loggers have these `sizes` in the whole.
    """
    actions, own = joined.action_names, []
    for name, part in named.items():
        known, columns = part._propensities, _positions(part, joined.action_names)
        table = (
            None if known.distribution is None else _widened(known.distribution, columns, actions)
        )
        supported = _widened(known.supported, columns, actions)
        widened = replace(known, given=known.logged, supported=supported, distribution=table)
        if known.estimates is not None:
            widened = replace(widened, estimates=_widened(known.estimates, columns, actions))
        own.append(Logger(name, widened, part.provenance))
    pooled = _pooled([logger.propensities for logger in own], joined.actions, sizes)
    last = list(named.values())[-1]
    return {
        "_loggers": tuple(own),
        "_propensities": pooled,
        "_library": last._library,
        "_dated": last._dated,
        "_available_columns": last._available_columns,
    }


def refuse_shared_rows(joined: Rows) -> None:
    """Refuse parts that hold the same decisions, which would count twice."""
    for (first, a), (second, b) in combinations(joined.loggers.items(), 2):
        if a.provenance.overlaps(b.provenance):
            raise ValueError(f"{first} and {second} share rows, which would count twice")
        if joined.groups is None and repeats_decisions(
            a.contexts, a.actions, b.contexts, b.actions, b.logged_propensities, None
        ):
            raise ValueError(
                f"{second} repeats decisions of {first} more often than chance allows: remove the "
                "rows that they share, or give group if customers kept their draw"
            )


def _pooled(
    parts: Sequence[Propensities], actions: np.ndarray, weights: Sequence[int] | None
) -> Propensities:
    """Give the loggers' mixture where each has one distribution for all rows.

    Otherwise a row keeps its own propensity, times the share of the rows whose logger had that
    action: the rows that had it stand in for those that did not.
    """
    sizes, given = [len(p.logged) for p in parts], np.concatenate([p.logged for p in parts])
    tables = [p.distribution for p in parts if p.distribution is not None]
    if len(tables) == len(parts) and all((table == table[0]).all() for table in tables):
        mixture = np.average([table[0] for table in tables], axis=0, weights=weights or sizes)[None]
        return Propensities(given, mixture[0, actions], mixture > 0, mixture)

    def stacked(each: Sequence[np.ndarray]) -> np.ndarray:
        return np.vstack(
            [np.broadcast_to(t, (n, t.shape[1])) for t, n in zip(each, sizes, strict=True)]
        )

    had = np.array([p.supported.any(axis=0) for p in parts])
    everywhere = np.any([p.supported.all(axis=0) for p in parts], axis=0)
    supported = stacked(
        [p.supported | (everywhere & ~own) for p, own in zip(parts, had, strict=True)]
    )
    shares = np.average(had, axis=0, weights=weights or sizes)
    distribution = stacked(tables) if len(tables) == len(parts) and (had == had[0]).all() else None
    estimated = any(p.estimated for p in parts)
    return Propensities(given, given * shares[actions], supported, distribution, estimated)


def check_alike(named: Mapping[str, Rows]) -> None:
    """Refuse parts whose objectives or contexts are not the last one's."""

    def goals(logs: Rows) -> list[str]:
        kinds = [
            "cost" if n in logs.cost_terms else "maximize" if up else "minimize"
            for n, up in zip(logs.names, logs.maximize, strict=True)
        ]
        return sorted(f"{kind} {name}" for kind, name in zip(kinds, logs.names, strict=True))

    def columns(logs: Rows) -> list[str]:
        return sorted(map(folded, logs.encoding.columns))

    *_, current = named.values()
    for name, part in named.items():
        for what, of in ("objectives", goals), ("contexts", columns):
            if of(part) != of(current):
                raise ValueError(
                    f"{name}: its {what} are {listed(of(part))}, and the last part's are "
                    f"{listed(of(current))}"
                )


def all_actions(parts: Sequence[list[Any]]) -> list[Any]:
    """List all actions: sorted if each part's are, and otherwise as they first appear."""
    actions: list[Any] = []
    for part in parts:
        known, keys = Labels(actions), set(map(key, part))
        for name in part:
            # A label that this part spells out itself is not also another spelling of `name`.
            found = known.find(name)
            if found is None or key(actions[found]) in keys - {key(name)}:
                actions.append(name)

    def ordered(labels: list[Any]) -> list[Any]:
        return distinct(pd.Series(labels, dtype=object))

    return ordered(actions) if all(ordered(p) == p for p in parts) else actions


def _positions(part: Rows, actions: list[Any]) -> np.ndarray:
    return np.array(list(map(Labels(actions).find, part.action_names)))


def _widened(
    table: np.ndarray, columns: np.ndarray, actions: list[Any], fill: Any = 0
) -> np.ndarray:
    wide = np.full((len(table), len(actions)), fill, table.dtype)
    wide[:, columns] = table
    return wide


def _latest(
    tables: Sequence[Any], positions: Sequence[np.ndarray], actions: list[Any]
) -> dict[Any, Any]:
    """Give a dict by action, from the last part whose table has an entry for it."""
    return {
        actions[j]: entry
        for table, own in zip(tables, positions, strict=True)
        if table is not None
        for j, entry in zip(own, table, strict=True)
    }


def _contexts(parts: Sequence[Rows]) -> dict[str, Any]:
    if all(part._frame is None for part in parts):
        return {"contexts": np.vstack([part.contexts for part in parts])}
    frames = [
        pd.DataFrame(p.contexts, columns=p.encoding.columns) if p._frame is None else p._frame
        for p in parts
    ]
    labelled = {folded(c.name) for p in parts for c, _ in p.encoding.layout if c.categories}
    joined = {
        name: pd.concat([column(frame, name, "context") for frame in frames], ignore_index=True)
        for name in parts[-1].encoding.columns
    }
    contexts = pd.DataFrame(joined, pd.RangeIndex(sum(map(len, parts))))
    return {
        "contexts": contexts,
        "categorical": [name for name in joined if folded(name) in labelled],
    }


def _bounds(parts: Sequence[Rows], rewards: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Give the widest range that any part has for an outcome, if all the rows lie within it."""
    bounds = {}
    for name, values in rewards.items():
        ends = [end for part in parts for end in part.bounds.get(name, ())]
        if ends and min(ends) <= values.min() and values.max() <= max(ends):
            bounds[name] = min(ends), max(ends)
    return bounds


def _groups(parts: Sequence[Rows]) -> pd.Series | None:
    """In a part without groups, each row is one."""
    if all(part.groups is None for part in parts):
        return None
    labels = [
        f"\0{k}/" + pd.Series(range(len(part))).astype("string[pyarrow]")
        if part._group_labels is None
        else group_text(part._group_labels)
        for k, part in enumerate(parts)
    ]
    return pd.concat(labels, ignore_index=True)


def _times(parts: Sequence[Rows]) -> np.ndarray | None:
    times = [part.times for part in parts if part.times is not None]
    if times and (len(times) < len(parts) or len({part._dated for part in parts}) > 1):
        raise ValueError(
            "time must be given for all parts or for none, and be dates in all or none"
        )
    return np.concatenate(times) if times else None
