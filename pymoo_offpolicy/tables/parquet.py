"""A Parquet file, or a folder of parts, as one table."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from pymoo_offpolicy.tables.cells import PIECE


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
    stored = pa.unify_schemas(
        [part.physical_schema for part in found.get_fragments()], promote_options="permissive"
    )
    folders = Path(found.files[0]).absolute().parent.parts[len(path.absolute().parts) :]
    names = [unquote(name.partition("=")[0]) for name in folders if "=" in name]
    keys = [(name, pa.string()) for name in names if name not in stored.names]
    if described := stored.pandas_metadata:  # It may give the keys other types.
        described["columns"] = [c for c in described["columns"] if c["name"] not in dict(keys)]
        stored = stored.with_metadata({"pandas": json.dumps(described)})
    files = sorted(found.files, key=lambda name: re.sub("[0-9]+", lambda m: m[0].zfill(40), name))
    return files, partial(
        ds.dataset,
        schema=pa.schema([*stored, *keys], stored.metadata),
        format="parquet",
        partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=str(path),
    )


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
        for batch in part.to_batches(
            dataset.schema, batch_size=rows, batch_readahead=1, fragment_scan_options=lean
        ):
            table, positions = pa.table(batch), start + np.arange(len(batch))
            for each in ranges:
                table = table.append_column(
                    each["name"], [each["start"] + each["step"] * positions]
                )
            start += len(batch)
            yield table
