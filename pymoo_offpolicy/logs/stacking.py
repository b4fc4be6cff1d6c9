"""Putting blocks of one log together again."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.logs.rows import Rows
from pymoo_offpolicy.logs.splitting import group_text
from pymoo_offpolicy.tables.parts import joined

Block = TypeVar("Block", bound=Rows)


def stacked(blocks: Sequence[Block], loggers: Sequence[str]) -> Block:
    """Join `blocks` that share no group, with the rows of the `loggers` following each other."""
    if len(blocks) == 1:
        return blocks[0]
    runs, own = [] if loggers else list(blocks), []
    for name in loggers:
        found = []
        for block in blocks:
            start = 0
            for each in block._loggers:
                rows = np.arange(start, start := start + len(each.propensities.logged))
                if each.name == name:
                    runs.append(block._with(rows, _propensities=block._propensities.take(rows)))
                    found.append(each)
        if found:
            own.append(found[0]._replace(propensities=_joined([e.propensities for e in found])))
    first, state = runs[0], dict[str, Any](_loggers=tuple(own))
    for name in "contexts", "positions", "actions", "rewards", "available", "times":
        if getattr(first, name) is not None:
            state[name] = np.concatenate([getattr(run, name) for run in runs])
    if first.groups is not None:
        labels = pd.concat([run._group_labels for run in runs])
        text = group_text(labels) if labels.dtype == object else labels
        state |= {"_group_labels": labels, "groups": pd.factorize(text)[0]}
    state["_frame"] = joined([run._frame for run in runs])
    state["_propensities"] = _joined([run._propensities for run in runs])
    return first._with(slice(0), **state)


def _joined(parts: Sequence[Propensities]) -> Propensities:
    """A table of one row that all parts share stays one."""
    sizes, tables = [len(part.logged) for part in parts], dict[str, Any]()
    for name in (field.name for field in fields(Propensities)):
        each = [getattr(part, name) for part in parts]
        if any(table is None for table in each):
            tables[name] = None
        elif isinstance(each[0], np.ndarray):
            shared = each[0].ndim == 2 and all(len(t) == 1 and (t == each[0]).all() for t in each)
            whole = (
                np.broadcast_to(t, (n, *t.shape[1:])) for t, n in zip(each, sizes, strict=True)
            )
            tables[name] = each[0] if shared else np.concatenate(list(whole))
    return replace(parts[0], **tables)
