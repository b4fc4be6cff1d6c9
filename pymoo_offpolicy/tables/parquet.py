"""A Parquet file, or a folder of parts, as one table."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from pymoo_offpolicy.tables.cells import PIECE
from pymoo_offpolicy.tables.labels import folded


def dataset_of(path: Path) -> ds.Dataset:
    files, opened = _files(path)
    return opened(files)


def shares_of(path: Path, cells: int) -> list[Callable[[], ds.Dataset]]:
    """Give what opens each run of neighbouring files that together hold so many `cells`."""
    files, opened = _files(path)
    dataset, runs, held = opened(files), list[list[str]](), cells
    for part in dataset.get_fragments():
        if held >= cells:
            runs.append([])
            held = 0
        runs[-1].append(part.path)
        held += part.metadata.num_rows * len(dataset.schema)
    return [partial(opened, run) for run in runs]


def _files(path: Path) -> tuple[list[str], Callable[[list[str]], ds.Dataset]]:
    """List the parts in order, part.2 before part.10, and give what opens any of them.

    The types hold the values of all. What the folders' names say, as offer=007 does, stays text.
    """
    found = ds.dataset(path, format="parquet")
    if not found.files:
        raise ValueError("this is not a table: the folder holds no Parquet parts")
    stored, mixed = _unified(list(found.get_fragments()))
    folders = Path(found.files[0]).absolute().parent.parts[len(path.absolute().parts) :]
    names = [unquote(name.partition("=")[0]) for name in folders if "=" in name]
    keys = [(name, pa.string()) for name in names if name not in stored.names]
    if described := stored.pandas_metadata:  # It may give these columns other types.
        retyped = {*dict(keys), *mixed}
        described["columns"] = [c for c in described["columns"] if c["name"] not in retyped]
        described["index_columns"] = [c for c in described["index_columns"] if str(c) not in mixed]
        stored = stored.with_metadata({"pandas": json.dumps(described)})
    files = sorted(found.files, key=lambda name: re.sub("[0-9]+", lambda m: m[0].zfill(40), name))
    return files, partial(
        ds.dataset,
        schema=pa.schema([*stored, *keys], stored.metadata),
        format="parquet",
        partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=str(path),
    )


def _unified(parts: list[ds.Fragment]) -> tuple[pa.Schema, set[str]]:
    """Give the columns of all parts, and the names of those whose type differs between them."""
    schema, holders = parts[0].physical_schema, dict[str, list[tuple[ds.Fragment, pa.Field]]]()
    for part in parts:
        for name, field in _named(part.physical_schema, list(holders)).items():
            holders.setdefault(name, []).append((part, field))
    fields, mixed = [], set()
    for name, held in holders.items():
        if len(kinds := [*dict.fromkeys(field.type for _, field in held)]) > 1:
            mixed.add(name)
            # The type of a column without values is a writer's guess.
            kinds = [f.type for p, f in held if p.count_rows(ds.field(f.name).is_valid())] or kinds
        fields.append((name, _common(list(dict.fromkeys(kinds)))))
    return pa.schema(fields, schema.metadata), mixed


def _named(own: pa.Schema, names: list[str]) -> dict[str, pa.Field]:
    """Give a part's columns under the `names` that they have, but for their case and spaces."""
    if repeated := [name for name, count in Counter(own.names).items() if count > 1]:
        raise ValueError(f"several columns are called {repeated[0]!r}")
    present = set(own.names)
    lacking, known = {folded(name): name for name in names if name not in present}, set(names)
    return {f.name if f.name in known else lacking.pop(folded(f.name), f.name): f for f in own}


def _common(kinds: list[pa.DataType]) -> pa.DataType:
    """Give a type for the values of all `kinds`: categories if any is, and text if nothing else."""
    is_ = pa.types
    if len(kinds) > 1 and any(map(is_.is_dictionary, kinds)):
        values = [kind.value_type if is_.is_dictionary(kind) else kind for kind in kinds]
        return pa.dictionary(pa.int32(), _common(values))
    if len(set(kinds)) > 1 and any(map(is_.is_decimal, kinds)):
        kinds = [pa.float64() if is_.is_decimal(kind) else kind for kind in kinds]
    for tried in (
        kinds,
        [pa.int8() if is_.is_boolean(kind) else kind for kind in kinds],
        [pa.timestamp(k.unit, k.tz and "UTC") if is_.is_timestamp(k) else k for k in kinds],
    ):
        with suppress(pa.ArrowException):
            schemas = [pa.schema([("", kind)]) for kind in tried]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.large_string()


def _as(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if cells.type == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    if pa.types.is_dictionary(kind):
        cells = cells.cast(kind.value_type).dictionary_encode()
    return cells.cast(kind)


def parquet_pieces(dataset: ds.Dataset, rows: int) -> Iterator[pa.Table]:
    """Give at least one piece of at most so many `rows`."""
    rows = min(rows, PIECE // len(dataset.schema))
    lean = ds.ParquetFragmentScanOptions(
        pre_buffer=False, use_buffered_stream=True, buffer_size=2**20
    )
    if not dataset.count_rows():
        yield dataset.schema.empty_table()
    for part in dataset.get_fragments():
        # Of an index of whole numbers in even steps, pandas stores just a description.
        indexes = (part.physical_schema.pandas_metadata or {}).get("index_columns", [])
        ranges, start = [each for each in indexes if isinstance(each, dict) and each["name"]], 0
        own = _named(part.physical_schema, (schema := dataset.schema).names)
        stored = pa.schema([own.get(field.name, field) for field in schema])
        for batch in part.to_batches(
            stored, batch_size=rows, batch_readahead=1, fragment_scan_options=lean
        ):
            table = pa.table(list(map(_as, batch.columns, schema.types)), schema=schema)
            positions = start + np.arange(len(batch))
            for each in ranges:
                table = table.append_column(
                    each["name"], [each["start"] + each["step"] * positions]
                )
            start += len(batch)
            yield table
