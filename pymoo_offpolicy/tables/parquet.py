"""Reading a Parquet file, or a folder of Parquet parts, as one table with one schema."""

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

TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}


def dataset_of(path: Path) -> ds.Dataset:
    """Open a file, or all parts in a folder."""
    files, opened = _files(path)
    return opened(files)


def shares_of(path: Path, cells: int) -> list[Callable[[], ds.Dataset]]:
    """Group consecutive files until they hold `cells` cells, and return each group's opener."""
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
    """List the parts in natural order (part.2 before part.10), with a function to open a subset.

    Every subset has the same schema. Hive partition keys, such as offer=007, are read as text.
    """
    found = ds.dataset(path, pa.schema([]), format="parquet")
    if path.is_dir():
        _refuse_table_formats({path, *(Path(name).parent for name in found.files)})
    if not found.files:
        raise ValueError("this is not a table: the folder holds no Parquet parts")
    stored, mixed = _unified(list(found.get_fragments()))
    folders = Path(found.files[0]).absolute().parent.parts[len(path.absolute().parts) :]
    names = [unquote(name.partition("=")[0]) for name in folders if "=" in name]
    keys = [(name, pa.string()) for name in names if name not in stored.names]
    if described := stored.pandas_metadata:  # pandas would restore the stored types from it.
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


def _refuse_table_formats(folders: set[Path]) -> None:
    """Refuse folders within a table whose own metadata says which of its files are current."""
    resolved = {folder.resolve() for folder in folders}
    for folder in resolved.union(*(each.parents for each in resolved)):
        for name, marker in TABLE_FORMATS.items():
            if any(folder.glob(marker)):
                raise ValueError(
                    f"{folder} is a table in the {name} format, whose folder also keeps deleted "
                    "and replaced rows; read it with that format's own library, and pass the "
                    "frame to Logs.from_frame or export it as plain Parquet"
                )


def _unified(parts: list[ds.Fragment]) -> tuple[pa.Schema, set[str]]:
    """Return a schema for all parts, and the names of the columns whose type varies."""
    schema, holders = parts[0].physical_schema, dict[str, list[tuple[ds.Fragment, pa.Field]]]()
    for part in parts:
        for name, field in _named(part.physical_schema, list(holders)).items():
            holders.setdefault(name, []).append((part, field))
    fields, mixed = [], set()
    for name, held in holders.items():
        if len(kinds := [*dict.fromkeys(field.type for _, field in held)]) > 1:
            mixed.add(name)
            # Ignore the type of a column without values, which its writer had to guess.
            kinds = [f.type for p, f in held if p.count_rows(ds.field(f.name).is_valid())] or kinds
        fields.append((name, _common(list(dict.fromkeys(kinds)))))
    return pa.schema(fields, schema.metadata), mixed


def _named(own: pa.Schema, names: list[str]) -> dict[str, pa.Field]:
    """Key a part's fields by the known `names`, which match whatever their case and spaces."""
    if repeated := [name for name, count in Counter(own.names).items() if count > 1]:
        raise ValueError(f"several columns are called {repeated[0]!r}")
    present = set(own.names)
    lacking, known = {folded(name): name for name in names if name not in present}, set(names)
    return {f.name if f.name in known else lacking.pop(folded(f.name), f.name): f for f in own}


def _common(kinds: list[pa.DataType]) -> pa.DataType:
    """Promote `kinds` to one type: categorical if any of them is, and text as a last resort."""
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
    """Yield one or more tables in the schema of `dataset`, each of at most `rows` rows."""
    rows = min(rows, PIECE // len(dataset.schema))
    lean = ds.ParquetFragmentScanOptions(
        pre_buffer=False, use_buffered_stream=True, buffer_size=2**20
    )
    if not dataset.count_rows():
        yield dataset.schema.empty_table()
    for part in dataset.get_fragments():
        # pandas stores a RangeIndex only as metadata, so a named one is rebuilt as a column.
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
