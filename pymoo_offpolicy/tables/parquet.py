"""A Parquet file, or a folder of parts, as one table."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from pymoo_offpolicy.tables.cells import PIECE


def dataset_of(path: Path) -> ds.Dataset:
    """Take the parts in order, part.2 before part.10, with types that hold the values of all.

    What the folders' names say, as offer=007 does, stays text.
    """
    found = ds.dataset(path, format="parquet", partitioning="hive" if path.is_dir() else None)
    if not found.files:
        raise ValueError("this is not a table: the folder holds no Parquet parts")
    stored = pa.unify_schemas(
        [part.physical_schema for part in found.get_fragments()], promote_options="permissive"
    )
    keys = [(name, pa.string()) for name in found.schema.names if name not in stored.names]
    return ds.dataset(
        sorted(found.files, key=lambda name: re.sub("[0-9]+", lambda m: m[0].zfill(40), name)),
        pa.schema([*stored, *keys], stored.metadata),
        format="parquet",
        partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=str(path),
    )


def parquet_pieces(dataset: ds.Dataset, rows: int) -> Iterator[pa.Table]:
    """Give at least one piece of at most so many `rows`."""
    rows = min(rows, PIECE // len(dataset.schema))
    lean = ds.ParquetFragmentScanOptions(pre_buffer=False)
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
