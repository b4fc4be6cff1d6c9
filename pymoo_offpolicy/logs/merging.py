"""Joining the logs of several loggers, which may differ in their actions and categories."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.actions import Actions
from pymoo_offpolicy.logs.assembly import assembled
from pymoo_offpolicy.logs.base import BaseLogs, Contents
from pymoo_offpolicy.logs.blocks import BlockHandle, Handle, Storage
from pymoo_offpolicy.logs.propensities import widened
from pymoo_offpolicy.logs.recognition import provenance_of
from pymoo_offpolicy.logs.rows import Rows, RowsByLogger
from pymoo_offpolicy.logs.schema import Schema
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import folded, listed
from pymoo_offpolicy.tables.parts import joined


@dataclass(frozen=True)
class _Axes:
    """The actions, outcomes and context columns of a joined log, and the optional fields it has."""

    actions: Actions
    outcomes: list[str]
    columns: list[Any]
    fields: set[str]
    request: Any


def joined_logs(parts: Mapping[str, BaseLogs], *, numbered: bool) -> Contents:
    """Join the `parts`, on disk if any of them is. The loggers may be `numbered` afresh."""
    contents = {name: part._contents for name, part in parts.items()}
    schemas = [each.schema for each in contents.values()]
    fields = _common_fields(contents)
    storage = max((each.storage for each in contents.values()), key=lambda s: s.on_disk).another()

    names, known = dict[tuple[str, str | None], str](), {}
    for name, part in parts.items():
        inner = {each.logger: each for each in part.provenance.parts} or {None: part.provenance}
        for logger, provenance in inner.items():
            own = name if logger is None else f"{name}, {logger}"
            names[name, logger] = own = f"logger-{len(names) + 1}" if numbered else own
            known[own] = provenance

    current, actions = schemas[-1], Actions.union([each.declared.actions for each in schemas])
    outcomes, request = list(current.declared.outcomes), getattr(current.encoding, "request", None)
    axes = _Axes(actions, outcomes, current.encoding.columns, fields, request)
    calls = [
        (each.schema, {inner: own for (outer, inner), own in names.items() if outer == name}, block)
        for name, each in contents.items()
        for block in each.blocks
    ]
    found = storage.run(partial(_relabelled, axes, storage), calls, "Joining")
    sizes = {name: sum(own.get(name, 0) for _, own in found) for name in known}

    labelled = {folded(c.name) for s in schemas for c, _ in s.encoding.layout if c.categories}
    items = {folded(s.declared.requests.item) for s in schemas if s.declared.requests}
    truths = [each.declared.truth for each in schemas]
    if requests := current.declared.requests:
        described = [s.declared.requests for s in schemas if s.declared.requests]
        shown, size = joined([each.shown for each in described]), max(s.size for s in schemas)
        requests = requests._replace(shown=shown, size=size)
    declared = replace(
        current.declared,
        actions=actions,
        requests=requests,
        bounds=[{k: v for k, v in s.bounds.items() if k in axes.outcomes} for s in schemas],
        loggers=sizes,
        categorical=[name for name in axes.columns if folded(name) in labelled - items],
        truth=truths[-1] if all(truth is truths[-1] for truth in truths) else None,
    )
    pieces = [piece for piece, _ in found]
    schema = Schema.infer(declared, storage, pieces)
    blocks = assembled(schema, storage, pieces)
    return Contents(schema, storage, blocks, provenance_of(schema, storage, blocks, known))


def _common_fields(parts: Mapping[str, Contents]) -> set[str]:
    """Refuse parts that cannot be joined, and name the fields of `Rows` that any of them has."""
    *_, current = parts.values()
    compared = {"objectives": _objectives, "contexts": _columns, "subgroups": _subgroups}
    for name, part in parts.items():
        for what, of in compared.items():
            if (own := of(part.schema)) != (wanted := of(current.schema)):
                raise ValueError(
                    f"{name}: its {what} are {listed(own)}, "
                    f"and the last part's are {listed(wanted)}"
                )
    fields = [part.blocks[0].load().rows.given_fields() for part in parts.values()]
    kinds = zip(fields, parts.values(), strict=True)
    if len({("times" in own, part.schema.declared.dated) for own, part in kinds}) > 1:
        raise ValueError(
            "time must be given for all parts or for none, and be dates in all or none"
        )
    if len({"weights" in own for own in fields}) > 1:
        raise ValueError("weight must be given for all parts or for none, and in one scale")
    return set().union(*fields)


def _objectives(schema: Schema) -> list[str]:
    outcomes = schema.declared.outcomes.items()
    goals = [f"{'maximize' if up else 'minimize'} {name}" for name, up in outcomes]
    return sorted([*goals, *(f"cost {name}" for name in schema.costs)])


def _columns(schema: Schema) -> list[str]:
    names = sorted(map(folded, schema.encoding.columns))
    if own := schema.declared.requests:
        names = [name if name in own.context else f"{name} (of a candidate)" for name in names]
        names += [f"{folded(own.request)} (the request)", f"{folded(own.item)} (the action)"]
    return names


def _subgroups(schema: Schema) -> list[str]:
    return sorted(map(str, schema.subgroups))


def _relabelled(
    axes: _Axes, storage: Storage, schema: Schema, names: Mapping[Any, str], block: BlockHandle
) -> tuple[Handle[RowsByLogger], dict[str, int]]:
    """Store a part's block on the joined `axes`. `names` maps its loggers to their new names."""
    piece = {}
    for logger, rows in block.load().by_logger.items():
        name = names.get(None) or names[logger]
        piece[name] = _on_axes(axes, schema, name, rows)
    return storage.put(piece)[0], {name: len(rows) for name, rows in piece.items()}


def _on_axes(axes: _Axes, schema: Schema, name: str, rows: Rows) -> Rows:
    """Give one logger's rows with the joined log's axes, and with their contexts unencoded."""
    n_actions, own = len(axes.actions), schema.declared.actions
    positions, changes = own.positions_in(axes.actions.labels), dict[str, Any]()
    if "frame" in axes.fields:
        given = rows.frame
        if given is None:
            given = pd.DataFrame(rows.contexts, rows.positions, schema.encoding.columns)
        columns = {each: column(given, each, "context").array for each in axes.columns}
        changes |= {"frame": pd.DataFrame(columns, given.index), "contexts": rows.contexts[:, :0]}
    if (candidates := rows.candidates) is not None:
        names = axes.request, *axes.columns
        table = pd.concat([column(candidates.table, each, "context") for each in names], axis=1)
        changes["candidates"] = replace(candidates, table=table)
    if "available" in axes.fields:
        mask = np.ones((len(rows), len(own)), bool) if rows.available is None else rows.available
        changes["available"] = widened(mask, positions, n_actions, fill=True)
    if "groups" in axes.fields and rows.groups is None:  # Each row is a group of its own.
        changes["groups"] = rows.keys() ^ pd.util.hash_array(np.array([name], object))
    return replace(
        rows,
        actions=positions[rows.actions],
        rewards=rows.rewards[:, list(map(schema.names.index, axes.outcomes))],
        propensities=rows.propensities.widened(positions, n_actions),
        **changes,
    )
