"""Splitting a large table into parts that workers can read independently, piece by piece."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import pandas as pd

from pymoo_offpolicy._util.files import local_path
from pymoo_offpolicy._util.tasks import is_lazy
from pymoo_offpolicy.tables.cells import PIECE
from pymoo_offpolicy.tables.files import explained, read_pieces
from pymoo_offpolicy.tables.parquet import shares_of

PIECE_BYTES = 2**27
Part: TypeAlias = pd.DataFrame | Callable[[], Iterable[pd.DataFrame]]


def parts_of(source: Any, **options: Any) -> list[Part]:
    """List the parts of a file, a folder or a Dask frame. The `options` are `read_table`'s."""
    if is_lazy(source) and getattr(source, "ndim", None) == 2:
        return source.to_delayed()
    if not isinstance(source, str | PathLike):
        raise ValueError(
            f"source must be a file, a folder or a Dask frame, not a {type(source).__name__}; "
            "Logs.from_frame takes a table that is in memory"
        )
    read = partial(read_pieces, path := local_path(source).absolute(), **options)
    if not path.is_dir():
        return [read]
    with explained(path, options["encoding"]):
        return [partial(read, share=each) for each in shares_of(path, PIECE // 2)]


def pieces_of(part: Part) -> Iterator[pd.DataFrame]:
    """Yield a part's rows in pieces of about `PIECE` cells, or of `PIECE_BYTES` if that is less."""
    if isinstance(part, pd.DataFrame):
        rows = PIECE // (part.shape[1] or 1) + 1
        yield from (part.iloc[start : start + rows] for start in range(0, len(part), rows))
        return
    held, cells, size = [], 0, 0
    for table in part():
        held.append(table)
        cells, size = cells + table.size, size + table.memory_usage().sum()
        if cells >= PIECE or size >= PIECE_BYTES:
            yield joined(held)
            held, cells, size = [], 0, 0
    if cells:
        yield joined(held)


def joined(pieces: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate pieces. A column that is categorical or text in any piece becomes so in all."""
    whole = pd.concat(pieces := [each for each in pieces if len(each)] or pieces[:1])
    for j, (name, cells) in enumerate(whole.items()):
        if cells.dtype.kind == "O" and whole.columns.is_unique:
            own = [each[name] for each in pieces if name in each]
            if any(isinstance(each.dtype, pd.CategoricalDtype) for each in own):
                whole.isetitem(j, cells.astype("category"))
            elif cells.dtype == object and any(each.dtype.kind in "iuf" for each in own):
                text = cells.map(lambda cell: str(cell).removesuffix(".0"), na_action="ignore")
                whole.isetitem(j, text.astype("string[pyarrow]"))
    return whole
