"""Reading a table from a file, as programs write it and as people save it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.tables.delimited import delimited
from pymoo_offpolicy.tables.numerals import Numerals
from pymoo_offpolicy.tables.output import PARQUET
from pymoo_offpolicy.tables.parquet import dataset_of, parquet_pieces
from pymoo_offpolicy.tables.sheets import sheet_table

JSON_LINES, WORKBOOKS = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
ROWS = 50_000  # at a time: what Python holds of them is small, and so is the cost of a piece
_FORMATS = "text with separated cells, JSON Lines, xlsx or Parquet"


@strict_keywords
def read_table(
    path: str | PathLike[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    labels: Iterable[Any] = (),
    verbatim: bool = False,
    empty_rows: bool = False,
) -> pd.DataFrame:
    """Read text with separated cells, JSON Lines, an xlsx workbook or Parquet, by its name's end.

    Text may be compressed, and Parquet may be a folder of parts. A title above the header is
    skipped, and cells are trimmed. "NA" and "None" are missing among numbers, and otherwise text.
    Except for Parquet, the index holds the line numbers.

    Args:
        path: a file, or a folder.
        encoding: that of a text file.
        decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
        sheet: the name of the sheet, where a workbook has several tables.
        labels: the columns whose numbers are labels, so that 1.10 is not 1.1.
        verbatim: convert nothing, so that ids such as +44123 stay as they are written.
        empty_rows: keep the rows whose cells are all empty.
    """
    [table] = read_pieces(**locals(), rows=None)
    pa.default_memory_pool().release_unused()  # Arrow would keep the room that the text took.
    return table


@strict_keywords
def read_pieces(
    path: str | PathLike[str],
    *,
    rows: int | None = ROWS,
    share: Callable[[], Any] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    labels: Iterable[Any] = (),
    verbatim: bool = False,
    empty_rows: bool = False,
) -> Iterator[pd.DataFrame]:
    """Give the rows of `read_table` in order, in one or more pieces of up to about `rows`.

    A workbook is one piece, and so is any file if `rows` is None. A column may be numbers in one
    piece and text in another, where that piece shows it to hold labels. Of a folder, `share` may be
    one of `parquet.shares_of`.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    path.stat()
    with explained(path, encoding), ExitStack() as files:
        pieces: Iterable[pd.DataFrame]
        separator, spelt = None, None  # Only some of Parquet's columns are spelt, as text.
        if path.is_dir() or path.suffix.lower() in PARQUET:
            dataset = share() if share else dataset_of(path)
            spelt, pieces = dataset.partitioning.schema.names, _parquet(dataset, rows, verbatim)
        elif path.suffix.lower() in WORKBOOKS:
            pieces = [_typed(sheet_table(path, sheet))]
        elif {suffix.lower() for suffix in path.suffixes[-2:]} & set(JSON_LINES):
            pieces = map(_typed, _json_lines(path, encoding, rows))
        else:
            pieces, separator = delimited(files.enter_context(_lines(path, encoding)), rows or ROWS)
            pieces = pieces if rows else [pd.concat(pieces)]
        numerals = Numerals(separator, decimal, labels)
        for table in pieces:
            if not empty_rows and (spelt is not None or table.shape[1] > 1):
                table = _without_empty_rows(table)
            yield table if verbatim else numerals.convert(table, spelt)


def size_of(path: Path, encoding: str) -> tuple[int, int]:
    """Give about how many rows and cells a file has."""
    size = path.stat().st_size
    if path.is_fifo() or path.is_char_device():
        return 0, 0  # It can be read only once.
    with explained(path, encoding):
        if path.is_dir() or path.suffix.lower() in PARQUET:
            dataset = dataset_of(path)
            return (rows := dataset.count_rows()), rows * len(dataset.schema)
        if path.suffix.lower() in WORKBOOKS:
            return size // 50, size // 5
        with _lines(path, encoding) as lines:
            lengths = Counter(map(len, lines))
    # A cell has about six characters.
    return lengths.total() - 1, sum(length * rows for length, rows in lengths.items()) // 6


@contextmanager
def explained(path: Path, encoding: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into a ValueError that names the file."""
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path}: this is not {encoding.upper()} text. Give its encoding, such as 'cp1252' or "
            f"'utf-16'; or else it is not a table that can be read: {_FORMATS}"
        ) from None
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Each reader and each compression fails in ways of its own.
        known = type(error) in (ValueError, LookupError, ImportError)
        cause = "" if known else "this is not a table that can be read, or it is damaged: "
        raise ValueError(f"{path}: {cause}{str(error).strip()}") from error


@contextmanager
def _lines(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    """Open a text file, which may be compressed."""
    with ExitStack() as files:
        source: Any = path
        if path.suffix.lower() == ".zip":
            archive = files.enter_context(ZipFile(path))
            names = [n for n in archive.namelist() if n[-1] != "/" and "__MACOSX/" not in n]
            if len(names) != 1:
                raise ValueError(f"the archive must hold one table, not {len(names)} files")
            source = files.enter_context(archive.open(names[0]))
        file = files.enter_context(get_handle(source, "r", encoding=encoding, compression="infer"))
        yield chain([next(file.handle, "").removeprefix("\ufeff")], file.handle)


def _parquet(dataset: Any, rows: int | None, verbatim: bool) -> Iterator[pd.DataFrame]:
    pieces, start = parquet_pieces(dataset, rows or ROWS), 0
    for piece in pieces if rows else [pa.concat_tables(pieces)]:
        table = piece.to_pandas(types_mapper=pd.ArrowDtype if verbatim else None)
        if isinstance(table.index, pd.RangeIndex):
            table.index = pd.RangeIndex(start, start + len(table))
        start += len(table)
        yield table


def _json_lines(path: Path, encoding: str, rows: int | None) -> Iterator[pd.DataFrame]:
    """Nested keys become columns such as "user.age". A row need not have every key."""

    def pieces() -> Iterator[pd.DataFrame]:
        with _lines(path, encoding) as lines:
            filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
            while batch := dict(islice(filled, rows or ROWS)):
                yield _objects(batch)

    held = [] if rows else list(pieces())
    if not (headings := list(dict.fromkeys(name for piece in held or pieces() for name in piece))):
        raise ValueError("the file is empty")
    yield from (each.reindex(columns=headings) for each in pieces()) if rows else [pd.concat(held)]


def _objects(lines: dict[int, str]) -> pd.DataFrame:
    """Each number stays as it is written."""
    rows, decode = [], json.JSONDecoder(parse_float=str, parse_int=str).decode
    for number, line in lines.items():
        try:
            rows.append({**decode(line.removeprefix("\ufeff"))})
        except (json.JSONDecodeError, TypeError):
            cause = f"line {number} is not one whole object, as JSON Lines has for each row"
            raise ValueError(f"this is not a table: {cause}") from None
    nested = any(line.count("{") > 1 for line in lines.values())
    table = pd.json_normalize(rows) if nested else pd.DataFrame(rows)
    return table.set_axis(pd.Index(lines, name="line"))


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """Give each column the type that its cells share, if any."""
    for j, (_, cells) in enumerate(table.items()):
        text = pd.api.types.infer_dtype(cells.dropna().astype(object)) in ("string", "empty")
        table.isetitem(j, cells.astype("string[pyarrow]") if text else cells.infer_objects())
    return table


def _without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(how="all") if all(cells.hasnans for _, cells in table.items()) else table
