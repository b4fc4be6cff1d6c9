"""From parsed rows to encoded blocks. Every way of making logs ends here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs import checks
from pymoo_offpolicy.logs.blocks import Block, BlockHandle, Storage
from pymoo_offpolicy.logs.estimation import estimated
from pymoo_offpolicy.logs.rows import Rows, merged
from pymoo_offpolicy.logs.schema import Pieces, Schema
from pymoo_offpolicy.tables.cells import numbers, rows_at
from pymoo_offpolicy.tables.requests import RequestEncoding


@contextmanager
def blaming(name: str, among: Sequence | Mapping) -> Iterator[None]:
    """Put the `name` of a logger or a file before an error's message, if it is `among` several."""
    try:
        yield
    except ValueError as error:
        if len(among) == 1:
            raise
        raise type(error)(f"{name}: {error}") from None


def assembled(schema: Schema, storage: Storage, pieces: Pieces) -> tuple[BlockHandle, ...]:
    """Shuffle the `pieces` into blocks, each a random sample of whole groups, and encode them."""
    count = storage.count_blocks(sum(schema.declared.loggers.values()), schema.width)
    parts = storage.shuffled(pieces, count)
    blocks = storage.run(partial(_block, schema, storage), [(p,) for p in parts], "Making blocks")
    storage.discard(handle for own in parts for handle in own)
    return tuple(blocks)


def _block(schema: Schema, storage: Storage, parts: Pieces) -> BlockHandle:
    loggers = schema.declared.loggers
    by_logger = merged((part.load() for part in parts), loggers)
    for name, rows in by_logger.items():
        in_order = (np.diff(rows.positions) > 0).all()
        with blaming(name, loggers):
            by_logger[name] = encoded(
                schema, rows if in_order else rows.take(rows.positions.argsort())
            )
    return storage.put_block(Block(by_logger))


def encoded(schema: Schema, rows: Rows) -> Rows:
    """Encode one logger's contexts, add the known costs, and estimate any unknown propensities.

    Rows that have been encoded before are not encoded again.
    """
    frame, contexts, propensities = rows.frame, rows.contexts, rows.propensities
    with rows_at(rows.positions):
        if frame is not None and contexts.shape[1] < schema.encoding.width:
            contexts = schema.encoding.transform(frame)
            frame = _with_numbers(frame, schema)
            for column, at in schema.encoding.layout if schema.declared.from_file else ():
                is_number = column.categories is None and not column.missing
                if is_number and frame[column.name].dtype == np.float64:
                    # The column equals its feature, so a view of that saves its memory.
                    frame[column.name] = pd.Series(contexts[:, at.start], frame.index, copy=False)
            if (own := rows.candidates) is not None:
                assert isinstance(schema.encoding, RequestEncoding)
                own = own.encoded(schema.encoding)
                rows = replace(
                    rows, candidates=replace(own, table=_with_numbers(own.table, schema))
                )
        costs = [cost.logged(contexts, rows.actions) for cost in schema.costs.values()]
        rewards = np.column_stack([schema.outcomes(rows), *costs])
        index = None if frame is None else frame.index
        checks.within(schema.bounds, pd.DataFrame(rewards, index, schema.names, copy=False))
    if propensities.awaits_estimation:
        n_actions, groups = len(schema.declared.actions), rows.clusters().groups
        decisions = rows.actions, n_actions, rows.available, groups, rows.weights
        propensities = estimated(contexts, schema.encoding.coded, *decisions)
    return replace(
        rows, frame=frame, contexts=contexts, rewards=rewards, propensities=propensities, table=None
    )


def _with_numbers(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Convert the numeric contexts that a file spells as text, so that policies get numbers."""
    frame = frame.copy(deep=False)
    for name in schema.encoding.numeric_columns if schema.declared.from_file else ():
        if frame[name].dtype.kind not in "iuf":
            frame[name] = numbers(frame[name], "context")
    return frame
