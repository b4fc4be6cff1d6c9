"""Reading a table from a file in any supported format, whole or in pieces."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TextIO
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pandas.io.common import get_handle

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.files import local_path
from pymoo_offpolicy._util.tasks import system_allocator
from pymoo_offpolicy.tables.cells import PIECE
from pymoo_offpolicy.tables.delimited import delimited_pieces
from pymoo_offpolicy.tables.layout import HEAD, TextLayout
from pymoo_offpolicy.tables.numerals import Numerals
from pymoo_offpolicy.tables.output import PARQUET
from pymoo_offpolicy.tables.parquet import dataset_of, parquet_pieces
from pymoo_offpolicy.tables.sheets import sheet_table

JSON_LINES, WORKBOOKS = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
ARROW, STATA = (".feather", ".arrow", ".arrows", ".ipc"), (".dta",)
TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", *JSON_LINES)
ROWS = 50_000  # in a piece, by default
_FORMATS = "CSV or other delimited text, JSON Lines, xlsx, Parquet, Feather, Arrow and Stata"


@strict_keywords
def read_table(
    path: str | PathLike[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    labels: Iterable[Hashable] = (),
    verbatim: bool = False,
    empty_rows: bool = False,
) -> pd.DataFrame:
    """Read delimited text, JSON Lines, xlsx, Parquet, Feather, Arrow or Stata, by its extension.

    Text may be compressed, and Parquet may be a folder of parts. A title above the header is
    skipped, and cells are trimmed. "NA" and "None" are missing among numbers, and otherwise text.
    For text and workbooks, the index holds the line numbers.

    Args:
        path: a local file or folder.
        encoding: the encoding of a text file.
        decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
        sheet: the name of the sheet, where a workbook has several tables.
        labels: the columns whose numbers are labels, so that 1.10 is not 1.1.
        verbatim: convert nothing, so that ids such as +44123 stay as they are written.
        empty_rows: keep the rows whose cells are all empty.
    """
    with system_allocator():
        [table] = read_pieces(**locals(), rows=None)
    return table


@strict_keywords
def read_pieces(
    path: str | PathLike[str],
    *,
    rows: int | None = ROWS,
    share: Callable[[], ds.Dataset] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    labels: Iterable[Hashable] = (),
    verbatim: bool = False,
    empty_rows: bool = False,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `read_table` in order, in one or more pieces of at most `rows` rows.

    A workbook or a Stata file is one piece, and so is any file if `rows` is None. A column may be
    numbers in one piece and text in another, where that piece shows it to hold labels. For a
    folder, `share` may be one of the subsets of its files that `parquet.shares_of` lists.
    """
    path, size = local_path(path), rows or ROWS
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    path.stat()
    with explained(path, encoding), ExitStack() as files:
        pieces: Iterable[pd.DataFrame]
        # In a format with types of its own, only the `untyped` columns are searched for numbers.
        separator, untyped, suffix = None, None, path.suffix.lower()
        if path.is_dir() or suffix in PARQUET:
            dataset = share() if share else dataset_of(path)
            untyped = dataset.partitioning.schema.names
            pieces = _from_arrow(parquet_pieces(dataset, size), rows, verbatim)
        elif suffix in ARROW:
            untyped, pieces = [], _from_arrow(_arrow_pieces(path, size), rows, verbatim)
        elif suffix in STATA:
            untyped, pieces = [], [pd.read_stata(path)]
        elif suffix in WORKBOOKS:
            pieces = [_typed(sheet_table(path, sheet))]
        elif _has_suffix(path, JSON_LINES):
            pieces = map(_typed, _json_lines(path, encoding, rows))
        else:
            head = _head(file := files.enter_context(_opened(path, encoding)))
            separator = (layout := TextLayout.of(head)).separator
            pieces = delimited_pieces(head, file, layout, size)
            pieces = pieces if rows else [pd.concat(pieces)]
        numerals = Numerals(separator, decimal, labels)
        for table in pieces:
            if not empty_rows and (untyped is not None or table.shape[1] > 1):
                table = _without_empty_rows(table)
            yield table if verbatim else numerals.convert(table, untyped)


def size_of(path: Path, encoding: str) -> tuple[int, int]:
    """Estimate the numbers of rows and of cells in a file, without parsing it."""
    size = path.stat().st_size
    if path.is_fifo() or path.is_char_device():
        return 0, 0  # A pipe can be read only once.
    with explained(path, encoding):
        if path.is_dir() or path.suffix.lower() in PARQUET:
            dataset = dataset_of(path)
            return (rows := dataset.count_rows()), rows * len(dataset.schema)
        if path.suffix.lower() in (*WORKBOOKS, *ARROW, *STATA):
            return size // 50, size // 5
        lines = characters = 0
        with _opened(path, encoding) as file:
            while text := file.read(PIECE):
                lines, characters = lines + text.count("\n"), characters + len(text)
    return max(lines - 1, 0), characters // 6  # A cell has about six characters.


@contextmanager
def explained(path: Path, encoding: str) -> Iterator[None]:
    """Turn any failure in reading into a ValueError that names the file and the likely cause."""
    try:
        yield
    except UnicodeError as error:
        cause = f"this is not a table that can be read; the formats are {_FORMATS}"
        if _has_suffix(path, TEXT) or b"\0" not in getattr(error, "object", b""):
            cause = (
                f"this is not {encoding.upper()} text. Give its encoding, as in encoding='cp1252' "
                f"or encoding='utf-16' (--encoding in a command); or else {cause}"
            )
        raise ValueError(f"{path}: {cause}") from None
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Each reader and each compression has its own types of error.
        known = type(error) in (ValueError, LookupError, ImportError)
        cause = "" if known else "this is not a table that can be read, or it is damaged: "
        raise ValueError(f"{path}: {cause}{str(error).strip()}") from error


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    """Tell whether the name ends in one of the `suffixes`, before any for compression."""
    return any(suffix.lower() in suffixes for suffix in path.suffixes[-2:])


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file, which may be compressed."""
    with ExitStack() as files:
        source: Any = path
        if path.suffix.lower() == ".zip":
            archive = files.enter_context(ZipFile(path))
            names = [n for n in archive.namelist() if n[-1] != "/" and "__MACOSX/" not in n]
            if len(names) != 1:
                raise ValueError(f"the archive must hold one table, not {len(names)} files")
            source = files.enter_context(archive.open(names[0]))
        file = files.enter_context(get_handle(source, "rb", compression="infer", is_text=False))
        yield TextIOWrapper(file.handle, encoding)


def _head(file: TextIO) -> list[str]:
    """Read the first lines, and refuse a file that is plainly not delimited text."""
    head = [file.readline().removeprefix("\ufeff"), *islice(file, HEAD)]
    if "\0" in head[0]:
        raise UnicodeDecodeError("text", b"\0", 0, 1, "text holds no null characters")
    if "".join(head).lstrip().startswith(('{"', "{\n", "[{", "[\n", "<!", "<?", "<html", "%PDF")):
        raise ValueError("this is not a table of separated cells; JSON Lines must end in .jsonl")
    return head


def _arrow_pieces(path: Path, rows: int) -> Iterator[pa.Table]:
    """Read Arrow's file format, which is also Feather's, or its streaming format."""
    source = pa.memory_map(str(path))
    is_file = source.read_at(6, 0) == b"ARROW1"
    source.seek(0)
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all()
    return (table.slice(start, rows) for start in range(0, len(table) or 1, rows))


def _from_arrow(
    pieces: Iterable[pa.Table], rows: int | None, verbatim: bool
) -> Iterator[pd.DataFrame]:
    start = 0
    for piece in pieces if rows else [pa.concat_tables(pieces)]:
        table = piece.to_pandas(types_mapper=pd.ArrowDtype if verbatim else None)
        if isinstance(table.index, pd.RangeIndex):
            table.index = pd.RangeIndex(start, start + len(table))
        start += len(table)
        yield table


def _json_lines(path: Path, encoding: str, rows: int | None) -> Iterator[pd.DataFrame]:
    """Read JSON Lines. A row may lack keys, so pieces need a first pass to list all columns."""

    def pieces() -> Iterator[pd.DataFrame]:
        with _opened(path, encoding) as lines:
            filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
            while batch := dict(islice(filled, rows or ROWS)):
                yield _objects(batch)

    held = [] if rows else list(pieces())
    if not (headings := list(dict.fromkeys(name for piece in held or pieces() for name in piece))):
        raise ValueError("the file is empty")
    yield from (each.reindex(columns=headings) for each in pieces()) if rows else [pd.concat(held)]


def _objects(lines: dict[int, str]) -> pd.DataFrame:
    """Parse numbered lines. Numbers stay text, and nested keys become columns like "user.age"."""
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
    """Give each column of Python objects the type that its cells share, if there is one."""
    for j, (_, cells) in enumerate(table.items()):
        text = pd.api.types.infer_dtype(cells.dropna().astype(object)) in ("string", "empty")
        table.isetitem(j, cells.astype("string[pyarrow]") if text else cells.infer_objects())
    return table


def _without_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.dropna(how="all") if all(cells.hasnans for _, cells in table.items()) else table
