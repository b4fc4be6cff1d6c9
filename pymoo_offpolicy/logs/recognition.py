"""Computing a log's `Provenance` from its blocks: digests of whole columns, and a sketch."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import slices
from pymoo_offpolicy.logs import digests
from pymoo_offpolicy.logs.blocks import Block, BlockHandle, Storage
from pymoo_offpolicy.logs.rows import Rows, collected
from pymoo_offpolicy.logs.schema import Schema
from pymoo_offpolicy.logs.selection import unloaded_contexts
from pymoo_offpolicy.tables.cells import spellings
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.labels import folded, key
from pymoo_offpolicy.tables.provenance import BUCKETS, Provenance, Sketch


def provenance_of(
    schema: Schema, storage: Storage, blocks: Sequence[BlockHandle], known: Mapping[str, Provenance]
) -> Provenance:
    """Give the provenance of a new log, and refuse it if two of its loggers share rows.

    `known` holds what is already known about each logger's rows.
    """
    calls, sums = [(block,) for block in blocks], {}
    if len(blocks) > 1:
        found = collected(storage.run(partial(_column_sums, schema), calls, "Summing columns"))
        sums = {name: np.sum(each, axis=0) for name, each in found.items()}
    summaries = storage.run(partial(_summaries, schema, sums), calls, "Taking digests")
    views, sketches = (collected(each) for each in zip(*summaries, strict=True))
    parts = []
    for name in schema.declared.loggers:
        before, sketch = known.get(name, Provenance()), Sketch.total(sketches[name])
        within = before.within | digests.digests(views.get(name, views[None]))
        parts.append(Provenance(within, before.apart, sketch=sketch, logger=name))
    if len(parts) == 1:
        return parts[0]
    _refuse_shared_rows(parts, grouped=blocks[0].load().rows.groups is not None)
    sketch = Sketch.total([each for own in sketches.values() for each in own])
    return Provenance(frozenset(digests.digests(views[None])), parts=tuple(parts), sketch=sketch)


def split_provenance(
    schema: Schema,
    whole: Provenance,
    first: tuple[Block, Block],
    sketches: Sequence[Sequence[Mapping[str, Sketch]]],
) -> list[Provenance]:
    """Give the provenance of the two sides of a split.

    Args:
        first: the two sides of the first block, whose digests identify the split.
        sketches: for each side, each block's sketches by logger.
    """
    views = [_views(schema, block, {}) for block in first]

    def sides(provenance: Provenance, name: str | None) -> tuple[Provenance, Provenance]:
        return provenance.split(*(digests.digests([v[name]] if name in v else []) for v in views))

    by_logger = {part.logger: sides(part, part.logger) for part in whole.parts}
    found = []
    for k, side in enumerate(sides(whole, None)):
        own = {name: Sketch.total(each) for name, each in collected(sketches[k]).items()}
        parts = [replace(pair[k], sketch=own[n]) for n, pair in by_logger.items() if n in own]
        found.append(replace(side, parts=tuple(parts), sketch=Sketch.total(list(own.values()))))
    return found


def _refuse_shared_rows(parts: Sequence[Provenance], *, grouped: bool) -> None:
    """Refuse loggers that hold the same decisions. A group may keep its draw in later rounds."""
    earlier = None
    for k, part in enumerate(parts):
        assert part.sketch is not None
        if same := next(filter(part.same_origin, parts[:k]), None):
            raise ValueError(f"{same.logger} and {part.logger} share rows, which would count twice")
        if earlier and not grouped and earlier.recurs_in(part.sketch):
            raise ValueError(
                f"{part.logger} repeats decisions of an earlier logger more often than chance "
                "allows: remove the rows that they share, or give group if customers kept a draw"
            )
        earlier = Sketch.total([earlier, part.sketch]) if earlier else part.sketch


def sketches_of(
    schema: Schema, block: Block, masks: Sequence[np.ndarray]
) -> list[dict[str, Sketch]]:
    """For each of the `masks` (n booleans), sketch each logger's rows where it is true."""
    terms = [_sketch_terms(schema, rows) for rows in block.by_logger.values()]
    return [
        {
            name: Sketch.of(*(each[keep] for each in own))
            for name, own, keep in zip(block.by_logger, terms, block.divided(mask), strict=True)
            if keep.any()
        }
        for mask in masks
    ]


def partial_sketch(
    schema: Schema, columns: Container[str], grouped: bool, block: BlockHandle
) -> Sketch:
    """Sketch a block as if it had only these folded `columns`, and no groups unless `grouped`."""
    parts = (r if grouped else replace(r, groups=None) for r in block.load().by_logger.values())
    return Sketch.total([Sketch.of(*_sketch_terms(schema, rows, columns)) for rows in parts])


def _sketch_terms(
    schema: Schema, rows: Rows, columns: Container[str] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the bucket, sign and score of each of n rows, as `Sketch` describes them.

    The rows of a group share a bucket, since their actions may depend on each other.
    """
    context = schema.encoding.context
    hashes = context_hashes(context, rows.contexts[:, : context.width], columns)
    if rows.groups is not None:
        hashes = pd.util.hash_array(hashes + rows.groups)
    buckets = (hashes if rows.groups is None else rows.groups) % BUCKETS
    weights = 1 if rows.weights is None else rows.weights  # They restore a score's mean of 0.
    if rows.candidates is not None:
        own = rows.candidates.compact()
        index, labels = spellings(own.items)
        items, hashes = (
            _text_hashes(map(key, labels))[index],
            hashes + rows.actions.astype(np.uint64),
        )
        each = hashes.repeat(own.sizes) ^ items[own.requests.rows_of(own.owners)]
        taken, offered = (
            1 - 2.0 * (pd.util.hash_array(h) & 1) for h in (hashes ^ items[own.shown], each)
        )
        sums = np.add.reduceat(offered, own.sizes.cumsum() - own.sizes)
        return buckets.astype(np.intp), taken, weights * (taken / rows.propensities.logged - sums)
    multipliers = _text_hashes(map(key, schema.declared.actions.labels)) | np.uint64(1)

    def signs(multiplier: Any) -> np.ndarray:
        return np.where((hashes * multiplier).view(np.int64) < 0, -1.0, 1.0)

    known, taken = rows.propensities, signs(multipliers[rows.actions])
    distribution = known.estimates if known.estimated else known.implied(rows.actions)
    table = known.supported if distribution is None else distribution
    total = sum(share * signs(m) for share, m in zip(table.T, multipliers, strict=True))
    if distribution is None:
        return buckets.astype(np.intp), taken, weights * (taken / known.logged - total)
    return buckets.astype(np.intp), taken - total, weights * (taken - total)


def context_hashes(
    encoding: Encoding, contexts: np.ndarray, columns: Container[str] | None = None
) -> np.ndarray:
    """Hash each of n×d encoded contexts, by its columns' names and their values as given.

    The hash does not depend on the order of the columns, on the other categories that a log has,
    or on the median that stands for a missing number. It sums the bits of each number times an odd
    multiplier, as in multilinear hashing, and a term for each category or missing value.
    With `columns`, only those with these folded names count.
    """
    total, multipliers = np.ones(len(contexts), np.uint64), np.zeros(encoding.width, np.uint64)
    names = _text_hashes(map(folded, encoding.columns))
    for name, (column, own) in zip(names, encoding.layout, strict=True):
        if columns is not None and folded(column.name) not in columns:
            continue
        if column.categories is not None:
            terms = pd.util.hash_array(name + _text_hashes([*map(key, column.categories), ""]))
            total += terms[column.positions(contexts[:, own])]
            continue
        numbers = multipliers[own][: column.length or 1]
        numbers[:] = pd.util.hash_array(name + np.arange(len(numbers), dtype=np.uint64)) | 1
        if column.missing:
            term = name - digests.number_bits(np.array([column.fill])) * numbers.sum()
            total[contexts[:, own.stop - 1] == 1] += term
    for rows in slices(*contexts.shape):
        total[rows] += np.einsum("nd,d", digests.number_bits(contexts[rows]), multipliers)
    return pd.util.hash_array(total)


def _text_hashes(texts: Iterable[str]) -> np.ndarray:
    return pd.util.hash_array(np.array(list(texts), object), categorize=False)


def _digested_parts(schema: Schema, block: Block) -> dict[str | None, Rows]:
    """Give the rows that have digests: all under None, and each logger's if there are several."""
    return dict([(None, block.rows), *block.by_logger.items()][: None if schema.several else 1])


def _digested(schema: Schema, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Give the contexts and the outcomes. The code of a shown item stands for the action."""
    contexts = unloaded_contexts(rows)
    return contexts if rows.candidates is None else contexts[:, :-2], schema.outcomes(rows)


def _column_sums(schema: Schema, block: BlockHandle) -> dict[str | None, np.ndarray]:
    parts = _digested_parts(schema, block.load())
    return {k: digests.column_sums(*_digested(schema, p)) for k, p in parts.items()}


def _views(schema: Schema, block: Block, sums: Mapping[Any, np.ndarray]) -> dict[str | None, Any]:
    return {
        name: digests.views(rows.taken, *_digested(schema, rows), sums.get(name))
        for name, rows in _digested_parts(schema, block).items()
    }


def _summaries(schema: Schema, sums: Mapping[Any, np.ndarray], handle: BlockHandle) -> tuple:
    block = handle.load()
    return _views(schema, block, sums), *sketches_of(schema, block, [np.ones(block.size, bool)])
