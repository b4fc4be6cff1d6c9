"""From a table with a row for each candidate to one with a row for each decision.

A decision is one shown slot of a request. From here on it is an ordinary logged row: its action is
the slot, its contexts describe the request and the shown candidate, and it carries its
`Candidates`. A request's rows may lie anywhere in its table, so they are first brought together.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.assembly import blaming
from pymoo_offpolicy.logs.blocks import Handle, Storage
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.logs.checks import group_hashes
from pymoo_offpolicy.logs.columns import Roles
from pymoo_offpolicy.logs.rows import collected
from pymoo_offpolicy.logs.schema import RequestColumns
from pymoo_offpolicy.tables.cells import as_text, numbers, refuse, rows_at
from pymoo_offpolicy.tables.frames import column
from pymoo_offpolicy.tables.labels import YES_NO, folded, plain, several
from pymoo_offpolicy.tables.parts import joined
from pymoo_offpolicy.tables.requests import Requests

CONSTANT = "propensity="
"""The name of the column that is made of a propensity which was given as one number."""


class ShownRows(NamedTuple):
    """A piece of the table called `source`, with whole requests, reduced to its shown rows."""

    source: str
    frame: Handle[tuple[pd.DataFrame, np.ndarray]]
    candidates: Handle[Candidates]

    def load(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Give the rows, indexed by their requests, and their positions in the whole table."""
        return self.frame.load()


def decisions_of(
    pieces: Sequence[Any], roles: Roles, storage: Storage
) -> tuple[list[ShownRows], Roles, RequestColumns]:
    """Give pieces of decisions, the roles of their columns, and what describes their requests."""
    sources, found = collected({piece.source: piece} for piece in pieces), list[tuple]()
    for source, own in sources.items():
        with blaming(source, sources):
            scatter = partial(_scattered, roles, storage, len(own))
            bins, zeros, empties = zip(*storage.run(scatter, [*zip(own)], "Sorting"), strict=True)
            storage.discard(piece.frame for piece in own)
            gather = partial(_gathered, roles, storage, source, any(zeros) and any(empties))
            gathered = storage.run(gather, [*zip(*bins, strict=True)], "Finding requests")
            storage.discard(handle for each in bins for handle in each)
            if not any(gathered):
                raise ValueError(f"slot: the column {roles.slot!r} marks no row as shown")
        found += filter(None, gathered)
    shown, counts, last_slots, rows = zip(*found, strict=True)
    seen, slots = joined(counts), list(range(1, max(last_slots) + 1))
    request, item = (c if isinstance(c, int) else str(c) for c in (roles.request, roles.action))
    size = -(-sum(rows) // int(seen["count"].sum()))
    of_decisions = replace(
        roles,
        context=[*roles.describing, roles.action],
        action=roles.slot,
        action_names=slots,
        propensity=roles.propensity if isinstance(roles.propensity, str) else CONSTANT,
        costs={name: [each] * len(slots) for name, each in (roles.costs or {}).items()},
        group=roles.request if roles.group is None else roles.group,
        request=None,
        slot=None,
        features=(),
    )
    context = frozenset(map(folded, several(roles.context)))
    return list(shown), of_decisions, RequestColumns(request, item, context, seen, size)


def _scattered(roles: Roles, storage: Storage, count: int, piece: Any) -> tuple[Any, bool, bool]:
    """Store a piece in `count` bins by request. Say whether its slots have zeros, and empties."""
    frame, positions = piece.load()
    with rows_at(positions):
        requests, cells = column(frame, roles.request, "request"), column(frame, roles.slot, "slot")
        refuse(requests.isna().to_numpy(), requests, "request", "is missing: every row needs one")
        slots = numbers(cells, "slot", yes_no=True)
        wrong = ~np.isnan(slots) & (np.isinf(slots) | (slots < 0) | (slots != slots.round()))
        refuse(wrong, cells, "slot", "is no slot: give 1, 2, … for what was shown, and else 0")
        bins: list[Any] = [slice(None)]
        if count > 1:
            keys = group_hashes(requests, "request") % count
            bins = [np.flatnonzero(keys == k) for k in range(count)]
    handles = storage.put(*((frame.iloc[rows], positions[rows], slots[rows]) for rows in bins))
    zero = as_text(cells.iloc[np.flatnonzero(slots == 0)[:1]])
    return handles, bool((~zero.isin(list(YES_NO))).any()), bool(np.isnan(slots).any())


def _gathered(
    roles: Roles, storage: Storage, source: str, from_zero: bool, *parts: Handle[Any]
) -> tuple[ShownRows, pd.DataFrame, int, int] | None:
    """Check the requests of one bin, and store their shown rows and their candidates.

    Returns:
        The piece, how often it shows each item, its last slot, and its number of candidates; or
        None if it shows nothing.
    """
    frames, *arrays = zip(*(part.load() for part in parts), strict=True)
    frame, (positions, slots) = joined(frames), map(np.concatenate, arrays)
    shown = np.flatnonzero(slots + from_zero > 0)
    with rows_at(positions[shown]):
        shown = np.delete(shown, roles.weightless(frame.iloc[shown]))
    if not len(shown):
        return None
    table = roles.candidates(frame)
    owners, names = pd.factorize(table.iloc[:, 0])
    sizes, order = np.bincount(owners), owners.argsort(kind="stable")
    own, slots = frame.iloc[shown], slots[shown] + from_zero
    requests = pd.Index(names[owners[shown]], name="request")

    def refuse_request(bad: Any, cause: str) -> None:
        if (bad := np.asarray(bad)).any():
            row, hint = bad.argmax(), ". The column has zeros and empty cells, so 0 is a slot"
            where = f"the request {plain(requests[row])!r}, in row {positions[shown[row]]},"
            raise ValueError(cause.format(where, slots[row] - from_zero) + hint * from_zero)

    pairs = pd.DataFrame({"request": owners[shown], "slot": slots})
    refuse_request(pairs.duplicated(), "slot: {} has a second item in slot {:g}")
    refuse_request(slots > sizes[owners[shown]], "slot: {} has too few candidates for slot {:g}")
    if (groups := roles.optional(own, "group")) is not None:
        varies = pairs.assign(slot=pd.factorize(groups)[0]).groupby("request").slot.diff().abs() > 0
        refuse_request(varies, "group: {} has a second group, but a request is one cluster")
    # With this index, an error about any cell of a decision names its request.
    own = own.reset_index([name for name in own.index.names if name and name not in own])
    own[roles.slot], own.index = slots.astype(np.int64), requests
    if not isinstance(roles.propensity, str):
        own[CONSTANT] = roles.propensity
    nothing = np.empty((len(order), 0))
    layout = Requests(nothing[: len(sizes)], np.r_[0, sizes.cumsum()], nothing, 0 * order, 0)
    candidates = Candidates(table, order, layout, order.argsort()[shown])
    items = table.iloc[shown, -1].value_counts().rename_axis("label").reset_index()
    handles = storage.put((own, positions[shown]), candidates)
    return ShownRows(source, *handles), items, int(slots.max()), len(order)  # type: ignore[arg-type]
